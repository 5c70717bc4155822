"""The same stages across machines, with Kafka as the engine.

A consumer group deals out a task's shards to its `member`s. A `shard` decodes its share of the input, sends
each event to the shard that its id belongs to, and joins what it is sent. The `leader`, beside shard 0, adds
up the shards' cells and runs the alerts. Each is a `role` that saves its state and sends its messages in
one transaction of the `store`, so whoever takes over goes on exactly where it ended.
"""
