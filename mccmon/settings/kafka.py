"""How to reach Kafka."""

from mccmon.settings.values import Section


class KafkaSettings(Section):
    bootstrap_servers: str = "localhost:9092"
    """Brokers to ask first, as `host:port`, separated by commas."""
