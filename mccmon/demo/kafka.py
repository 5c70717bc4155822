"""Sends the simulated traffic to Kafka, for an mccmon that runs with config/demo.yaml."""

import signal
import time
from contextlib import closing, suppress

from kafka import KafkaProducer
from kafka.errors import KafkaError

from mccmon.base.errors import Failure
from mccmon.base.time import DAY, HOUR, MILLISECOND, wall_clock
from mccmon.demo.traffic import TOPICS, Traffic

_HISTORY = 3 * DAY
"""Enough for drift to learn from, and well within the week for which Kafka keeps records."""
_STEP_SECONDS = 0.2


def send_traffic(bootstrap_servers: str) -> None:
    """Until SIGINT or SIGTERM."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Sending to the topics {' and '.join(TOPICS)} at {bootstrap_servers}.", flush=True)
    try:
        with (
            suppress(KeyboardInterrupt),
            closing(KafkaProducer(bootstrap_servers=bootstrap_servers, linger_ms=50)) as producer,
        ):
            traffic = Traffic(wall_clock(), _HISTORY)
            while True:
                _send(producer, traffic, min(traffic.clock + HOUR, wall_clock()))
                if traffic.clock > traffic.start:
                    time.sleep(_STEP_SECONDS)
    except KafkaError as error:
        raise Failure(
            f"Cannot send to Kafka at {bootstrap_servers}: {error}. Check the address, and that the topics "
            f"{' and '.join(TOPICS)} exist or may be created."
        ) from None


def _send(producer: KafkaProducer, traffic: Traffic, now: int) -> None:
    receipts = [
        producer.send(topic, value, timestamp_ms=moment // MILLISECOND)
        for topic, sent in zip(TOPICS, traffic.until(now), strict=True)
        for moment, value in zip(sent.times.tolist(), sent.values, strict=True)
    ]
    producer.flush()
    for receipt in receipts:
        receipt.get()
