"""Kafka topics and files → batches of raw messages, and positions."""
