"""Reads a Parquet file in batches of rows."""

import io
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
from pyarrow import parquet

from mccmon.base.errors import BadInput
from mccmon.sources.batch import Rows
from mccmon.sources.files.fingerprint import BLOCK, Bookmark
from mccmon.sources.files.formats.columns import completed
from mccmon.sources.files.options import ReadOptions, Writer

_MOST_ROWS = 2**17
_MOST_BYTES = 32 * 2**20
_SAMPLED_ROWS = 128


class ParquetCursor:
    """A Parquet file never grows, so its bookmark covers all of its bytes from the first row on."""

    unfinished = False

    def __init__(
        self, name: str, content: io.BufferedIOBase, bookmark: Bookmark, options: ReadOptions
    ) -> None:
        self.bookmark = bookmark
        self._name = name
        self._content = content
        self._options = options
        self._tables = self._read_tables()
        self.share_read = 0.0

    def read(self, time: int) -> Rows | None:
        try:
            table = next(self._tables, None)
        except (pa.ArrowException, OSError) as error:
            raise BadInput(
                f"{self._name}: this is not a whole Parquet file ({str(error).strip()}). "
                "Let it be finished, or copy it again."
            ) from None
        except UnicodeDecodeError:
            raise BadInput(f"{self._name}: a column's name is not UTF-8 text. Rename the column.") from None
        if table is None:
            return None
        first = self.bookmark.lines + 1
        self.bookmark = replace(self.bookmark, lines=self.bookmark.lines + len(table))
        return Rows(table, self._name, first, time)

    def _read_tables(self) -> Iterator[pa.RecordBatch]:
        file = parquet.ParquetFile(
            self._content, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
        )
        if self._options.writer is not Writer.FINISHED:  # Only a followed file has to be known again.
            self._content.seek(self.bookmark.offset)
            while block := self._content.read(BLOCK):
                self.bookmark = self.bookmark.after(block)
        names = file.schema_arrow.names
        of_use = self._options.of_use(names)
        row = 0
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            if row + group.num_rows <= self.bookmark.lines:
                row += group.num_rows
                continue
            row_bytes = max(group.total_byte_size / max(group.num_rows, 1), 1)
            if (
                group.num_rows > _SAMPLED_ROWS
            ):  # That size counts a dictionary's value once, not for each row.
                sample = next(file.iter_batches(_SAMPLED_ROWS, [index], of_use, use_threads=False))
                row_bytes = max(row_bytes, sample.nbytes / _SAMPLED_ROWS)
            size = min(_MOST_ROWS, 1 + int(_MOST_BYTES / row_bytes))
            for table in file.iter_batches(size, [index], of_use, use_threads=False):
                row += len(table)
                self.share_read = row / file.metadata.num_rows
                if (new := row - self.bookmark.lines) > 0:
                    yield completed(table.slice(len(table) - new), names, self._name)
