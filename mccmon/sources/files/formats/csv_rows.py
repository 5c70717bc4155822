"""Tells the rows of a block of CSV apart, and rewrites its quotes in place to the form that pyarrow reads.

Quotes follow RFC 4180. Only where that leads nowhere is `\\"` a quote inside a cell, as Spark writes it.
A *stray* quote starts a cell but does not enclose it. TSV is often written with no quoting at all, so there
it is passed over. With any other separator its row is malformed.
"""

from mccmon.base.arrays import Bytes, Ints
from mccmon.base.jit import loop, step

BLANK, OPEN_QUOTE = 0, -1
"""In place of a row's number of cells."""

_NEWLINE, _RETURN, _QUOTE, _SPACE, _TAB, _BACKSLASH = b'\n\r" \t\\'
_STRAY = -1
_DASHES, _BETWEEN_DASHES = tuple(b"-=_:"), tuple(b'+" ')


@loop
def find_rows(
    data: Bytes, separator: int, width: int, longest: int, last: bool, starts: Ints, lines: Ints, cells: Ints
) -> int:
    """Count the whole rows. Fill in the cells of each, and where each starts, the unfinished one too."""
    row, size = 0, len(data)
    while starts[row] < size:
        at = starts[row]
        separators = breaks = 0
        broken = filled = False
        while at < size:
            byte = data[at]
            if byte > _QUOTE:
                separators += byte == separator
                filled |= byte != separator
            elif byte in (_NEWLINE, _RETURN):
                break
            elif byte == separator:
                separators += 1
            elif byte == _QUOTE and not broken and _cell_start(data, at, separator) >= 0:
                limit = min(size, starts[row] + longest)
                close, inside = _quoted_cell(data, at, separator, separators, width, limit, last)
                if close == size and not last:
                    return row
                data[at] = _SPACE
                if _STRAY < close < size:
                    # pyarrow sees a quote only at the very start of a cell, not behind `, `.
                    data[_cell_start(data, at, separator)] = _QUOTE
                    filled |= close > at + 1
                    at, breaks = close, breaks + inside
                else:
                    broken = separator != _TAB
            at += 1
        if not last and (at == size or (at == size - 1 and data[at] == _RETURN)):
            return row
        cells[row] = OPEN_QUOTE if broken else separators + 1 if filled else BLANK
        crlf = at + 1 < size and data[at] == _RETURN and data[at + 1] == _NEWLINE
        starts[row + 1] = min(at + 1 + crlf, size)
        lines[row + 1] = lines[row] + breaks + (at < size)
        row += 1
    return row


@step
def _cell_start(data: Bytes, at: int, separator: int) -> int:
    """Where the cell starts if only spaces lie between there and `at`, else -1."""
    while at > 0 and data[at - 1] == _SPACE:
        at -= 1
    return at if at == 0 or _ends_cell(data, at - 1, separator) else -1


@step
def _quoted_cell(
    data: Bytes, opening: int, separator: int, column: int, width: int, limit: int, last: bool
) -> tuple[int, int]:
    """Its closing quote, and the line breaks before that. `len(data)` if the quote may yet come."""
    plain = _STRAY, 0
    for escapes in (False, True):
        close, breaks = _closing_quote(data, opening, limit, escapes)
        ends_cell = close != _STRAY and _ends_cell(data, close + 1, separator)
        # Lines further on, a quote that ends no cell opens another row's.
        if breaks and (not ends_cell or _holds_rows(data, opening, close, separator, column, width, last)):
            continue
        if close == len(data) and not last:
            return close, breaks
        if ends_cell and close < len(data):
            if escapes:
                _double_escaped_quotes(data, opening, close)
            return close, breaks
        if not escapes:
            plain = close, breaks  # More text may follow the quotes in their cell.
    return plain


@step
def _closing_quote(data: Bytes, opening: int, limit: int, escapes: bool) -> tuple[int, int]:
    at, breaks = opening + 1, 0
    while at < limit:
        if data[at] == _QUOTE and (at + 1 == len(data) or data[at + 1] != _QUOTE):
            return at, breaks
        breaks += data[at] == _NEWLINE or (
            data[at] == _RETURN and at + 1 < limit and data[at + 1] != _NEWLINE
        )
        at += 2 if data[at] == _QUOTE or (escapes and data[at] == _BACKSLASH) else 1
    return (len(data) if limit == len(data) else _STRAY), breaks


@step
def _double_escaped_quotes(data: Bytes, opening: int, close: int) -> None:
    at = opening + 1
    while at < close:
        escape = data[at] == _BACKSLASH
        if escape and data[at + 1] == _QUOTE:
            data[at] = _QUOTE
        at += 2 if escape else 1


@step
def _holds_rows(
    data: Bytes, opening: int, close: int, separator: int, column: int, width: int, last: bool
) -> bool:
    """Whether the first lines of a quoted cell are whole rows in themselves, which the quote would swallow.

    Text seldom holds tabs, so two such lines show it in TSV. Commas and the like take three, and do not
    count before a space, where they are punctuation.
    """
    wanted, separators = 2 if separator == _TAB else 3, column
    for at in range(opening + 1, len(data) + last):
        if at == len(data) or data[at] == _NEWLINE or data[at] == _RETURN:
            if data[at - 1] == _NEWLINE or data[at - 1] == _RETURN:
                continue
            wanted -= 1
            if separators != width - 1 or wanted == 0 or at > close:
                return separators == width - 1 and wanted == 0
            separators = 0
        elif data[at] == separator:
            separators += separator == _TAB or at + 1 == len(data) or data[at + 1] != _SPACE
    return False


@step
def _ends_cell(data: Bytes, at: int, separator: int) -> bool:
    return at >= len(data) or data[at] == separator or data[at] == _NEWLINE or data[at] == _RETURN


@loop
def blank_layout(
    data: Bytes, header: Bytes, separator: int, shortest_rule: int, starts: Ints, cells: Ints
) -> None:
    """Ruled lines hold no classes. Nor does the header, which files that were joined end to end repeat."""
    for row in range(len(cells)):
        start, end = starts[row], starts[row + 1]
        while end > start and (data[end - 1] == _NEWLINE or data[end - 1] == _RETURN):
            end -= 1
        if _is_header(data, start, end, header) or _ruled(data, start, end, separator) >= shortest_rule:
            cells[row] = BLANK


@step
def _is_header(data: Bytes, start: int, end: int, header: Bytes) -> bool:
    if end - start == len(header) + 3 and data[start] == 0xEF:  # A byte-order mark.
        start += 3
    same = 0
    while same < len(header) == end - start and data[start + same] == header[same]:
        same += 1
    return same == len(header)


@step
def _ruled(data: Bytes, start: int, end: int, separator: int) -> int:
    """The most dashes in a row, or 0 if the line has more than a drawing needs."""
    run = longest = 0
    for at in range(start, end):
        run = run + 1 if data[at] in _DASHES else 0
        if not (run or data[at] == separator or data[at] in _BETWEEN_DASHES):
            return 0
        longest = max(longest, run)
    return longest
