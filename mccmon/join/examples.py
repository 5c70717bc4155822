"""The ids of the latest wrong pairs, as text. Everywhere else an id is only a hash."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

import numpy as np

from mccmon.base.durable import Composite, Document, Durable, Stored
from mccmon.events import Events
from mccmon.join.records import NONE, Changes


class Examples(Composite):
    """A pair is made by an event with its id, so the text is at hand in the batch that makes it wrong."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._texts = Document("join/examples", dict[int, str], {})
        self._unnamed: list[int] = []

    @property
    def texts(self) -> Mapping[int, str]:
        """By the id's hash, the oldest first. It is replaced and never changed, so any thread may keep it."""
        return self._texts.value

    def note(self, changes: Changes, silence_means: int | None) -> None:
        """Where silence is a class, a prediction of another is wrong until an outcome says otherwise."""
        if not self._most:
            return
        records = changes.records
        actual = np.where(
            records["actual"] == NONE, NONE if silence_means is None else silence_means, records["actual"]
        )
        wrong = (
            (actual != NONE) & (actual != records["predicted"]) & (records["sign"] > 0) & (records["id"] > 0)
        )
        self._unnamed += records["id"][wrong][-self._most :].tolist()

    def name(self, batches: Sequence[Events]) -> None:
        """Take the texts of the pairs noted so far from the events that made them."""
        if not self._unnamed:
            return
        wanted, self._unnamed = self._unnamed[-self._most :], []
        found: dict[int, str] = {}
        for events in batches:
            if events.id_text is not None:
                rows = np.flatnonzero(np.isin(events.id, np.array(wanted, np.uint64)))
                found |= dict(
                    zip(
                        events.id[rows].tolist(),
                        (text.decode(errors="replace") for text in events.id_text[rows].tolist()),
                        strict=True,
                    )
                )
        texts = self._texts.value.copy()
        for id_ in filter(found.__contains__, wanted):
            texts.pop(id_, None)  # So that it moves to the end.
            texts[id_] = found[id_]
        self._keep(texts)

    def parts(self) -> Iterable[Durable]:
        return [self._texts]

    def restore(self, stored: Stored) -> None:
        super().restore(stored)
        self._keep(self._texts.value)

    def _keep(self, texts: dict[int, str]) -> None:
        for id_ in [*islice(texts, max(len(texts) - self._most, 0))]:
            del texts[id_]
        self._texts.value = texts
