"""Compares a file that is new here with all that has been read."""

import io
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mccmon.sources.files.bookmark import BLOCK, BROKEN_GZIP, Bookmark, checksums, content
from mccmon.sources.files.ledger import Entry, Ledger, Stamp, possible_stems, stem

_COPIED_WITHIN = 60 * 10**9
"""Nanoseconds between a copy and the last line of the log that it was taken from."""


@dataclass(frozen=True, slots=True)
class Likeness:
    continues: int | None
    """The entry whose content the file starts with."""
    longer: list[Entry]
    """Entries that start as the file does, and go on past its end."""


def compare(file: io.BufferedReader, path: str, stamp: Stamp, ledger: Ledger) -> Likeness:
    alike = {number: ledger[number] for number in ledger.lookalikes(file, path, stamp)}
    reached = dict(checksums(file, {entry.bookmark.offset for entry in alike.values()}))
    fitting = {n: e for n, e in alike.items() if reached.get(e.bookmark.offset) == e.bookmark.checksum}
    best = max(fitting, key=lambda n: (fitting[n].bookmark.offset, fitting[n].gone, n), default=None)
    if best is not None:
        others = [entry for number, entry in alike.items() if number not in fitting]
        others += ledger.once_at(path) if fitting[best].path == path else ()
        # An export that goes back to an older version undoes the corrections in between, so it is news.
        if any(fitting[best].stamp.modified < other.stamp.modified < stamp.modified for other in others):
            best = None
    return Likeness(best, [entry for entry in alike.values() if entry.bookmark.offset not in reached])


def early_copy(file: io.BufferedReader, path: str, stamp: Stamp, longer: list[Entry]) -> Bookmark | None:
    """The end of the file, if it was copied from one that has since been read further."""
    whole = _end_of(file)
    for entry in longer:
        if not entry.gone:
            with suppress(OSError), Path(entry.path).open("rb") as original:
                if whole.fits(original):
                    return whole
        # An original that was then emptied leaves nothing to compare with but its name and time.
        elif (
            entry.overwritten
            and entry.path != path
            and stem(entry.path) in possible_stems(path)
            and abs(stamp.modified - entry.stamp.modified) < _COPIED_WITHIN
        ):
            return whole
    return None


def _end_of(file: io.BufferedReader) -> Bookmark:
    bookmark, data = Bookmark(), content(file)
    with suppress(*BROKEN_GZIP):
        while block := data.read1(BLOCK):
            bookmark = replace(bookmark.after(block), lines=bookmark.lines + block.count(b"\n"))
    return bookmark
