"""Gives a table the columns that were not read from its file."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mccmon.sources.files.options import letters
from mccmon.sources.files.paths import partitions_of

_NULL = "__HIVE_DEFAULT_PARTITION__"


def completed(table: pa.RecordBatch, names: Sequence[str], file: str) -> pa.RecordBatch:
    """Of the file's `names`, those of no use hold nulls, so that a message can still list them all.

    Spark, pandas and DuckDB also move columns out of their files, into folders such as `model=v3`. The
    file's own column goes before a folder's, and an inner folder before an outer one.
    """
    if table.num_columns < len(names):
        read, nulls = dict(zip(table.schema.names, table.columns, strict=True)), pa.nulls(len(table))
        table = pa.record_batch([read.get(name, nulls) for name in names], list(names))
    for name, value in partitions_of(file):
        if letters(name) not in map(letters, table.schema.names):
            table = table.append_column(name, _repeated("" if value == _NULL else value, len(table)))
    return table


def _repeated(text: str, count: int) -> pa.Array:
    # Not with `pa.repeat`, for which pyarrow imports pandas.
    data = text.encode()
    ends = np.arange(count + 1, dtype=np.int64) * len(data)
    return pa.LargeStringArray.from_buffers(count, pa.py_buffer(ends), pa.py_buffer(data * count))
