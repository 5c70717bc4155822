"""Kafka topics as batches of raw messages.

`fetcher` brings each partition's bytes over `network`, `records` splits them into columns, and `merge` hands
those on in time order. `reader` joins the three for one task, and follows its `topics`.
"""
