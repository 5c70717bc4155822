"""Finds the separator and the header of a CSV file, below whatever title it has."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from statistics import median_low

from mccmon.base.errors import BadInput

_SEPARATORS = ",;\t|"
_LINES = 60
_ROW_NUMBER = re.compile(r'"\d+"')
"""As R's `write.table` puts it before each row."""
_SIGN = re.compile(r"\s*[-+=:]{1,2}\s*")
_USUAL_NAMES = {"id", "model", "prediction", "score", "label", "timestamp", "label_timestamp"}


@dataclass(frozen=True, slots=True)
class Header:
    separator: str
    names: tuple[str, ...]
    text: bytes
    """As it stands in the file."""
    end: int
    """The byte at which the rows start."""
    lines: int
    """The lines before that byte."""
    shortest_rule: int
    """So many dashes in a row draw a line. Fewer may be a class, such as `-` beside `+`."""


@dataclass(frozen=True, slots=True)
class _Row:
    cells: list[str]
    lines: slice

    @property
    def filled(self) -> int:
        return len([*filter(str.strip, self.cells)])


def find_header(file: str, head: bytes, last: bool) -> Header | None:
    """None until the file holds enough to tell. With `last`, no more than `head` is to be had."""
    lines = head.splitlines(keepends=True)[:_LINES]
    if lines and not last and not lines[-1].endswith((b"\n", b"\r")):
        lines.pop()
    text = [line.decode("utf-8-sig", "replace") for line in lines]
    separators = [each for each in _SEPARATORS if any(each in line for line in text)] or [","]
    tables = {separator: _rows(text, separator) for separator in separators}
    separator = max(tables, key=lambda separator: _regularity(tables[separator]))
    rows = tables[separator]
    if not rows or (_regularity(rows)[0] < 2 and not last and len(lines) < _LINES):
        return None
    index = _header_index(rows)
    header, names = rows[index], rows[index].cells
    if any("\N{REPLACEMENT CHARACTER}" in name for name in names):
        raise BadInput(f"{file}:{header.lines.stop}: the header is not UTF-8 text. Save the file as UTF-8.")
    if _holds_values(names, below := rows[index + 1 :]):
        raise BadInput(f"{file}: there is no header, only rows. Put the column names on line 1.")
    underlined = _start_with_underline([*takewhile(lambda row: row.cells != names, below)])
    if underlined and len(below) == 1 and not last:
        return None
    # The rows may have one cell that the header does not name.
    if below and all(len(row.cells) == len(names) + 1 for row in below):
        if not any(row.cells[-1] for row in below):
            names = [*names, ""]
        elif all(_ROW_NUMBER.match(text[row.lines.start]) for row in below):
            names = ["", *names]
    end = sum(map(len, lines[: header.lines.stop]))
    spelled = "".join(text[header.lines]).rstrip("\r\n").encode()
    return Header(separator, tuple(names), spelled, end, header.lines.stop, 1 if underlined else 3)


def _start_with_underline(rows: list[_Row]) -> bool:
    """Whether the first holds only signs, as `-,-,-` does, and some column of it has none further down."""
    signs = [{column for column, cell in enumerate(row.cells) if _SIGN.fullmatch(cell)} for row in rows]
    return bool(rows) and len(signs[0]) == rows[0].filled and bool(signs[0].difference(*signs[1:]))


def _holds_values(names: list[str], below: list[_Row]) -> bool:
    """Whether what stands for a header is a row like the others: its cells recur below, or hold numbers."""
    cells = {column: name for column, name in enumerate(names) if name.strip()}
    if [*cells.values()] == [*map(str, range(len(cells)))]:  # As pandas names columns that have no names.
        return False
    others = [row.cells for row in below if len(row.cells) == len(names) and row.cells != names]
    recurring = {column for column, name in cells.items() if any(row[column] == name for row in others)}
    return len(recurring) >= 2 and all(c in recurring or re.search(r"\d", name) for c, name in cells.items())


def _rows(lines: list[str], separator: str) -> list[_Row]:
    """The rows that are not blank, up to any cell that is too long for the `csv` module."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, start = [], 0
    try:
        for cells in reader:
            rows.append(_Row(cells, slice(start, reader.line_num)))
            start = reader.line_num
    except csv.Error:
        rows += [_Row(line.split(separator), slice(start, start + 1)) for line in lines[start : start + 1]]
    return [row for row in rows if row.filled]


def _regularity(rows: list[_Row]) -> tuple[int, int]:
    """How many rows have the most common number of cells above one, and that number."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _header_index(rows: list[_Row]) -> int:
    """A title fills fewer cells than the rows do. A header may leave one out, above row numbers."""
    usual = median_low(row.filled for row in rows)
    for index, row in enumerate(rows):
        if len(_USUAL_NAMES.intersection(cell.strip().casefold() for cell in row.cells)) >= 2:
            return index
    enough = max(usual, 2) if _regularity(rows)[0] * 2 >= len(rows) else 1
    full = (i for i, row in enumerate(rows) if row.filled + (not row.cells[0].strip()) >= enough)
    return next(full, 0)
