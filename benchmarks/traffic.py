"""Simulated predictions and outcomes. All that is said of a decision follows from its number."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import Producer

SLICES = {"country": 40, "channel": 4, "device": 6, "plan": 3, "merchant": 90}
"""How many values each has. Predictions carry the first two, and more on request."""

# The Java producer's default batch size; librdkafka's own is a megabyte, which few topics ever fill.
PRODUCER = {"batch.size": 16_384, "linger.ms": 20, "enable.idempotence": True, "log_level": 0}
_AT_ONCE = 50_000
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


def now_ms():
    return time.time_ns() // 1_000_000


class Events(NamedTuple):
    """Predictions or outcomes, in time order: their decisions' numbers, and epoch milliseconds."""

    numbers: np.ndarray
    times: np.ndarray


class Topics(NamedTuple):
    predictions: str
    outcomes: str


def _mixed(numbers, salt):
    """SplitMix64, which gives no two numbers the same result."""
    bits = (numbers.astype(np.uint64) + np.uint64(salt << 40)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def _below(limit, numbers, salt):
    return (_mixed(numbers, salt) % limit).astype(np.int64)


def _hex(numbers, salt, digits):
    shifts = np.arange(digits, dtype=np.uint64) * 4
    return pa.array(_HEX[_mixed(numbers, salt)[:, None] >> shifts & 15].view(f"S{digits}").ravel())


def _joined(*pieces):
    """Texts and columns, end to end."""
    columns = [
        piece.encode() if isinstance(piece, str) else pa.array(piece).cast(pa.string()).cast(pa.binary())
        for piece in pieces
    ]
    return pc.binary_join_element_wise(*columns, b"")


def _iso(times):
    return pc.replace_substring(pa.array(times, pa.timestamp("ms")).cast(pa.string()), " ", "T")


@dataclass(frozen=True)
class Shape:
    """What the messages hold, and how they are sent."""

    ids: str = "text"
    models: int = 1
    classes: int = 2
    slices: int = 2
    slice_values: int | None = None
    """How many values each slice has, in place of those in SLICES."""
    features: int = 0
    """The length of a vector in each message that no contestant needs."""
    bad_every: int = 0
    partitions: int = 4
    producer: dict = field(default_factory=dict)
    serialize: Callable[[bytes], bytes] | None = None
    """Turns a JSON message into another format."""

    def model(self, numbers):
        return _below(self.models, numbers, 1)

    def actual(self, numbers):
        if self.classes == 2:
            return (_below(100, numbers, 2) < 20).astype(np.int64)
        return _below(self.classes, numbers, 2)

    def predicted(self, numbers):
        wrong = _below(100, numbers, 3) < 10
        return (self.actual(numbers) + wrong * (1 + _below(self.classes - 1, numbers, 4))) % self.classes

    def cells(self, numbers):
        """Of two classes: TN, FP, FN and TP."""
        return np.bincount(2 * self.actual(numbers) + self.predicted(numbers), minlength=4).tolist()

    def is_bad(self, numbers):
        """Whether a decision's two messages are cut short."""
        return _below(self.bad_every, numbers, 5) == 0 if self.bad_every else np.zeros(len(numbers), bool)

    def keys(self, numbers):
        if self.ids == "integer":
            return _joined(numbers + 10**9, "")
        if self.ids == "uuid":
            a, b, c, d, e = (_hex(numbers, 10 + i, digits) for i, digits in enumerate((8, 4, 3, 3, 12)))
            return _joined(a, "-", b, "-4", c, "-a", d, "-", e)
        return _joined("txn-", _hex(numbers, 10, 16))

    def predictions(self, events, keys):
        numbers, predicted = events.numbers, self.predicted(events.numbers)
        pieces = [',"model":"fraud-v', self.model(numbers), '","prediction":', predicted]
        pieces += [',"score":0.', (predicted > 0) * 4500 + 1000 + _below(4000, numbers, 6)]
        for salt, (name, values) in enumerate([*SLICES.items()][: self.slices], 20):
            pieces += [f',"{name}":"{name[:2]}', _below(self.slice_values or values, numbers, salt), '"']
        return self._messages(events, keys, *pieces, ',"amount":', _below(900, numbers, 7), ".95")

    def outcomes(self, events, keys):
        label = ',"label":', self.actual(events.numbers)
        reviewer = ',"source":"manual-review","reviewer":"agent-', _below(900, events.numbers, 8), '"'
        return self._messages(events, keys, *label, *reviewer)

    def _messages(self, events, keys, *pieces):
        quote = "" if self.ids == "integer" else '"'
        if self.features:
            vectors = np.random.default_rng(0).normal(size=(500, self.features)).round(4)
            texts = pa.array([",".join(map(str, vector)) for vector in vectors])
            pieces += (',"features":[', texts.take(_below(len(texts), events.numbers, 9)), "]")
        ending = ',"timestamp":"', _iso(events.times), 'Z"}'
        messages = _joined(f'{{"id":{quote}', keys, quote, *pieces, *ending).to_pylist()
        for index in np.flatnonzero(self.is_bad(events.numbers)):
            messages[index] = messages[index][: 1 + events.numbers[index] % (len(messages[index]) - 1)]
        return [*map(self.serialize, messages)] if self.serialize else messages


class Sender:
    """Writes to a pair of topics. They are keyed by id, since the stream processors need that."""

    def __init__(self, address, topics, shape):
        self.topics = topics
        self.bytes = 0
        self._shape = shape
        self._errors = []
        reports = {"on_delivery": lambda error, _: self._errors.append(error)}
        options = {"delivery.report.only.error": True, "queue.buffering.max.messages": 8 * _AT_ONCE}
        self._producer = Producer(
            {"bootstrap.servers": address, **PRODUCER, **reports, **options, **shape.producer}
        )
        for topic in self.topics:
            self._producer.list_topics(topic, 60)  # Otherwise librdkafka looks it up a second later.

    @classmethod
    def fresh(cls, broker, shape):
        topics = Topics(*(broker.create_topic(partitions=shape.partitions) for _ in Topics._fields))
        return cls(broker.address, topics, shape)

    def send(self, predictions, outcomes):
        """Returns once the broker has them all."""
        writers = self._shape.predictions, self._shape.outcomes
        for topic, events, write in zip(self.topics, (predictions, outcomes), writers, strict=True):
            for start in range(0, len(events.numbers), _AT_ONCE):
                self._produce(topic, Events(*(column[start : start + _AT_ONCE] for column in events)), write)
        if self._producer.flush(300) or self._errors:
            raise SystemExit(f"Not all messages reached the broker: {self._errors[:1]}")

    def _produce(self, topic, events, write):
        keys, produce = self._shape.keys(events.numbers), self._producer.produce
        values = write(events, keys)
        self.bytes += sum(map(len, values))
        while len(self._producer) > 2 * _AT_ONCE:
            self._producer.poll(0.01)
        for value, key, at in zip(values, keys.to_pylist(), events.times.tolist(), strict=True):
            produce(topic, value, key, -1, None, None, at)


@dataclass(frozen=True)
class Backlog:
    predictions: Events
    outcomes: Events
    shape: Shape

    @classmethod
    def until_now(cls, predictions, shape, *, per_second=30, delay=600, earlier_days=0):
        """Outcomes take `delay` seconds on average, so the newest predictions are still waiting.

        Before them come `earlier_days` with a prediction a minute, from which the alerts can learn.
        """
        end = now_ms()
        gaps = np.repeat([60_000, 1000 / per_second], [1440 * earlier_days, predictions])
        numbers, times = np.arange(len(gaps)), end - gaps[::-1].cumsum()[::-1].astype(np.int64)
        labelled = times + np.random.default_rng(0).exponential(1000 * delay, len(times)) + 1
        known = np.flatnonzero(labelled < end)
        order = known[np.argsort(labelled[known], kind="stable")]
        return cls(Events(numbers, times), Events(order, labelled[order].astype(np.int64)), shape)

    def __len__(self):
        return len(self.predictions.numbers) + len(self.outcomes.numbers)

    @cached_property
    def pairs(self):
        good = ~self.shape.is_bad(self.outcomes.numbers)
        return Events(*(column[good] for column in self.outcomes))

    @property
    def bad_messages(self):
        return sum(int(self.shape.is_bad(side.numbers).sum()) for side in (self.predictions, self.outcomes))

    @property
    def cells(self):
        return self.shape.cells(self.pairs.numbers)

    def send(self, broker):
        sender = Sender.fresh(broker, self.shape)
        sender.send(self.predictions, self.outcomes)
        return sender


def send_live(sender, predictions_per_second, seconds, *, behind=10_000, tick=0.05):
    """Each outcome follows `behind` predictions after its own. Yields how many predictions have been sent.

    A machine that cannot keep up sends fewer.
    """
    Shape().keys(np.arange(1))  # Arrow's first use imports pandas, which must not eat into the seconds.
    started, sent = time.monotonic(), 0
    while (elapsed := time.monotonic() - started) < seconds:
        numbers = np.arange(sent, min(int(elapsed * predictions_per_second), sent + _AT_ONCE // 2))
        labelled, now = numbers[numbers >= behind] - behind, now_ms()
        sender.send(*(Events(each, np.full(len(each), now)) for each in (numbers, labelled)))
        sent += len(numbers)
        yield sent
        time.sleep(max(0, started + elapsed + tick - time.monotonic()))
