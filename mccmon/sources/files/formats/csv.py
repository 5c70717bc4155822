"""A block of CSV → rows of text cells.

pyarrow parses the cells. The rows are told apart first, because a followed file may end in half of one,
and so that one bad row is reported by its line and costs no other.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import csv

from mccmon.base.arrays import Bools, Bytes, Ints
from mccmon.sources.batch import Rows, Stream
from mccmon.sources.files.formats.columns import completed
from mccmon.sources.files.formats.csv_rows import BLANK, OPEN_QUOTE, blank_layout, find_rows
from mccmon.sources.files.formats.header import Header
from mccmon.sources.files.options import ReadOptions

_TOO_LONG, _NOT_TEXT, _CUT_OFF, _TOTALS = -2, -3, -4, -5
"""Like OPEN_QUOTE, these stand in place of a row's number of cells."""
_TOTALS_ROW = re.compile(rb'"?(grand )?totals?:?"?[,;|\t][-\d.,;|%"\s]*', re.IGNORECASE)
_CAUSES = {
    _TOTALS: "the row holds a spreadsheet's totals, which are no classes. Remove it",
    _CUT_OFF: "the file ends in the middle of this row, so it is cut off. Let it be finished",
    OPEN_QUOTE: 'a quote is never closed in its row. Close it, and write a quote inside a cell as ""',
    _TOO_LONG: "the row is longer than `limits.message_size`. Shorten it, or raise the limit",
    _NOT_TEXT: "the row is not UTF-8 text. Save the file as UTF-8",
}


@dataclass(frozen=True, slots=True)
class CsvRows(Rows):
    """Rows that know their lines, since blank lines and quoted line breaks may lie between."""

    lines: Ints | None = None

    def place(self, index: int) -> str:
        return Stream(self.name).place(self.first if self.lines is None else int(self.lines[index]))


class Csv:
    def __init__(self, file: str, header: Header, options: ReadOptions) -> None:
        self.header = header.end
        self.header_lines = header.lines
        self._file = file
        self._header = header
        self._longest = options.longest
        self._of_use = options.of_use(header.names)
        self._schema = pa.schema([(name, pa.string()) for name in header.names])

    def cut(self, block: bytes, line: int, time: int, last: bool) -> tuple[Rows, int, int]:
        """The whole rows of a block that starts at `line`, and the bytes and lines that they take up."""
        data = np.frombuffer(block, np.uint8).copy()
        most = np.count_nonzero(data <= ord("\r")) + 2
        starts, lines, cells = np.zeros((3, most), np.int64)
        separator, width = ord(self._header.separator), len(self._schema)
        count = find_rows(data, separator, width, self._longest, last, starts, lines, cells)
        # Only the last row of a file holds totals, so a row like that waits until it is known to be last.
        for row in np.flatnonzero(cells[:count])[-1:]:
            if _TOTALS_ROW.fullmatch(block, starts[row], starts[row + 1]):
                cells[row], count = _TOTALS, count if last else row
        starts, lines, cells = starts[: count + 1], lines[: count + 1], cells[:count]
        header = np.frombuffer(self._header.text, np.uint8)
        blank_layout(data, header, separator, self._header.shortest_rule, starts, cells)
        cells[np.diff(starts) > self._longest] = _TOO_LONG
        if count and 0 < cells[-1] < width and lines[-1] == lines[-2]:
            cells[-1] = _CUT_OFF
        if not block.isascii():
            cells[_not_text(block, starts)] = _NOT_TEXT

        good = cells == width
        bad = np.flatnonzero(~good & (cells != BLANK))
        malformed = tuple(
            zip((line + lines[bad]).tolist(), map(self._cause, cells[bad].tolist()), strict=True)
        )
        table = self._parse(data[: starts[-1]], starts, good)
        rows = CsvRows(table, self._file, line, time, malformed, line + lines[:-1][good])
        return rows, int(starts[-1]), int(lines[-1])

    def too_long(self, start: bytes, line: int, time: int) -> Rows:
        return Rows(self._no_rows(), self._file, line, time, ((line, _CAUSES[_TOO_LONG]),))

    def _cause(self, cells: int) -> str:
        return _CAUSES.get(cells) or (
            f"the header has {len(self._schema)} cells and this row has {cells}. "
            "Give it one for each column, even if empty, and quote any that holds the separator"
        )

    def _parse(self, data: Bytes, starts: Ints, good: Bools) -> pa.RecordBatch:
        if not good.any():
            return self._no_rows()
        if not good.all():
            data = data[np.repeat(good, np.diff(starts))]
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=self._schema.names, block_size=len(data) + 1, use_threads=False),
            csv.ParseOptions(delimiter=self._header.separator, newlines_in_values=True),
            csv.ConvertOptions(column_types=self._schema, check_utf8=False, include_columns=self._of_use),
        )
        return completed(table.combine_chunks().to_batches()[0], self._schema.names, self._file)

    def _no_rows(self) -> pa.RecordBatch:
        # Not from Python lists, for which pyarrow imports pandas.
        table = pa.record_batch([pa.nulls(0, pa.string())] * len(self._schema), schema=self._schema)
        return completed(table, self._schema.names, self._file)


def _not_text(block: bytes, starts: Ints) -> list[int]:
    """The rows that are not UTF-8."""
    if _is_text(block[: starts[-1]]):
        return []
    high = np.flatnonzero(np.frombuffer(block, np.uint8, starts[-1]) > 127)
    suspects = np.unique(np.searchsorted(starts, high, "right") - 1).tolist()
    return [row for row in suspects if not _is_text(block[starts[row] : starts[row + 1]])]


def _is_text(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
