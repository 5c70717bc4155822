"""An answer as a table: aligned for a terminal, or as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from rich.cells import cell_len

from mccmon.base.text import listing, printable
from mccmon.query.document import Answer, WrongPair

# A spreadsheet runs a cell that begins so. Where it takes `;` as the separator, one can begin after that too.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def render_csv(answer: Answer) -> str:
    """The wrong pairs if they were asked for, and else the figures."""
    columns, rows = _wrong_pairs(answer.errors) if answer.errors is not None else _figures(answer)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_for_a_spreadsheet, row) for row in (columns, *rows))
    return text.getvalue()


def render_table(answer: Answer) -> str:
    tables = [_figures(answer)] * bool(answer.rows) + ([_wrong_pairs(answer.errors)] if answer.errors else [])
    return "\n".join("".join(_aligned(*table)) for table in tables)


def remarks(answer: Answer) -> list[str]:
    """What a table has no column for."""
    withheld: dict[str, dict[str, None]] = {}
    for row in answer.rows:
        if row.note:
            withheld.setdefault(row.note, {})[row.model] = None
    lines = [*answer.notes, *(f"{listing([*models])}: {note}" for note, models in withheld.items())]
    if answer.rows and answer.positive_class is None:
        lines.append("Precision, recall and F1 are means over the classes. `--class` gives those of one.")
    return [*map(printable, lines)]


def _figures(answer: Answer) -> tuple[list[str], list[Sequence[Any]]]:
    return answer.columns, [*map(answer.cells, answer.rows)]


def _wrong_pairs(errors: Iterable[WrongPair]) -> tuple[list[str], list[Sequence[Any]]]:
    return [*WrongPair.__struct_fields__], [*map(msgspec.structs.astuple, errors)]


def _for_a_spreadsheet(value: Any) -> Any:
    """An apostrophe keeps a name from being run as a formula. One that is a plain number needs none."""
    if isinstance(value, bool):
        return str(value).lower()
    return _FORMULA.sub("'", value) if isinstance(value, str) and not _NUMBER.fullmatch(value) else value


def _aligned(columns: list[str], rows: list[Sequence[Any]]) -> Iterator[str]:
    lines = [[*map(printable, columns)], *([*map(_shown, columns, row)] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = (" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        cells = zip(line, gaps, rows[0], strict=True)
        yield (
            "  ".join(t + gap if isinstance(like, str) else gap + t for t, gap, like in cells).rstrip() + "\n"
        )


def _shown(column: str, value: Any) -> str:
    if isinstance(value, bool):
        return "*" * value
    if isinstance(value, float):
        return _condition(value) if column == "threshold" else f"{value:.4f}"
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else printable(value)


def _condition(threshold: float) -> str:
    """The shorter of two exact spellings. Rounding would put some scores on the wrong side."""
    lowest, next_below = str(threshold), str(np.nextafter(np.float32(threshold), np.float32("-inf")))
    return f"> {next_below}" if len(next_below) < len(lowest) else f">= {lowest}"
