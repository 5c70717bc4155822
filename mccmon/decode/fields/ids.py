"""Values → one hash for each event's id."""

import re
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from mccmon.base.arrays import Bytes
from mccmon.decode.fields.batches import BatchRows
from mccmon.decode.fields.conventions import Ambiguity, Conventions
from mccmon.decode.paths.mapping import Found
from mccmon.decode.rejects import Rejects
from mccmon.decode.values.column import INTEGER, TEXT, Values
from mccmon.decode.values.hashing import NO_INTEGER, Hashes, combine, hash_ids
from mccmon.decode.values.meanings import spell

# How R writes a round number. One that was rounded has a capital E (spreadsheets) or six digits (C's %g).
_ROUND_NUMBER = re.compile(r"[1-9](?:\.\d{1,4}|\d{0,4})e\+?(?:0?\d|1[0-4])")
_LONGEST_TEXT = 200


class Ids:
    """`rows_are_named` says that some source of the task has `fields.row`."""

    def __init__(self, rows_are_named: bool, conventions: Conventions) -> None:
        self._rows_are_named = rows_are_named
        self._conventions = conventions

    def read(self, found: Found, rows: BatchRows | None, rejects: Rejects) -> Hashes:
        """NO_ID where an event has none."""
        ids = np.zeros(len(rejects.kept), np.uint64)
        for index, values in enumerate(found.ids):
            hashes, marks = hash_ids(values)
            self._read_round_numbers(values, hashes, marks, Ambiguity(f"id {index}"))
            rejects.reject_marked(marks, "`id`")
            ids = combine(ids, hashes) if index else hashes
        if self._rows_are_named:
            position = np.zeros(len(ids), np.int64) if rows is None else rows.row * (rows.count > 1)
            hashes, marks = hash_ids(found.fields["row"].or_else(Values.numbers(INTEGER, position)))
            rejects.reject_marked(marks, "`row`")
            ids = combine(ids, hashes)
        elif rows is not None and np.count_nonzero(shared := rows.count > 1):
            # The length is part of the id, so that a list of another length joins nothing.
            hashes, _ = hash_ids(Values.numbers(INTEGER, rows.count << 32 | rows.row))
            ids = np.where(shared, combine(ids, hashes), ids)
        return ids

    def texts(self, found: Found, rows: BatchRows | None) -> NDArray[np.bytes_]:
        """Each event's id for people to read, with its parts and its place in a batch between bars."""
        parts = [values.tolist() for values in (*found.ids, *([found.fields["row"]] * self._rows_are_named))]
        if rows is not None and (not self._rows_are_named or found.fields["row"].absent):
            parts.append(
                [
                    row if count > 1 else None
                    for row, count in zip(rows.row.tolist(), rows.count.tolist(), strict=True)
                ]
            )
        by_event = zip(*parts or [[None] * len(found.fields["row"])], strict=True)
        texts = ("|".join(spell(part) for part in each if part is not None) for each in by_event)
        return np.array([text.encode(errors="replace")[:_LONGEST_TEXT] for text in texts], np.bytes_)

    def _read_round_numbers(self, values: Values, hashes: Hashes, marks: Bytes, question: Ambiguity) -> None:
        """`3e3` is 3000 among ids that are all integers. Among others it is a code, perhaps in hex."""
        shown = self._conventions.answers(question)
        if "text" in shown or (shown and not np.count_nonzero(marks)):
            return
        number, text = np.zeros(len(values), np.int64), np.zeros(len(values), np.bool_)
        for row in np.flatnonzero((marks != 0) & (values.kind == TEXT)):
            written = str(values[row : row + 1].tolist()[0]).strip()
            if _ROUND_NUMBER.fullmatch(written) and Decimal(written) % 1 == 0:
                number[row] = int(Decimal(written))
            elif marks[row] == NO_INTEGER:
                text[row] = True
                break
        showing = {"integers": (marks == 0) & (hashes != 0), "text": text}
        answer, doubtful = self._conventions.decide(question, showing, number > 0)
        if answer == "integers" and len(rows := np.flatnonzero((number > 0) & ~doubtful)):
            hashes[rows], marks[rows] = hash_ids(Values.numbers(INTEGER, number[rows]))
