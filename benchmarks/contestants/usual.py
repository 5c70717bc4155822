"""The script that most teams start with: kafka-python, json, a dict and River's MCC."""

import json
import sys

from kafka import KafkaConsumer, TopicPartition
from river.metrics import MCC


def main(address, predictions, outcomes, events):
    consumer = KafkaConsumer(bootstrap_servers=address, auto_offset_reset="earliest", max_poll_records=5_000)
    topics = predictions, outcomes
    consumer.assign(
        [TopicPartition(t, number) for t in topics for number in consumer.partitions_for_topic(t)]
    )
    metric, waiting, left = MCC(), {}, int(events)
    while left:
        for partition, records in consumer.poll(1000).items():
            left -= len(records)
            field = "prediction" if partition.topic == predictions else "label"
            for record in records:
                event = json.loads(record.value)
                partner = waiting.pop(event["id"], None)
                if partner is None:
                    waiting[event["id"]] = event[field]
                elif field == "label":
                    metric.update(event[field], partner)
                else:
                    metric.update(partner, event[field])
    print([int(metric.cm[actual][predicted]) for actual in (0, 1) for predicted in (0, 1)])


if __name__ == "__main__":
    main(*sys.argv[1:])
