"""What only the data can show about how it is written, such as whether the day or the month comes first.

This is all that decoding learns. A row is read by what the rows up to it have shown, and that is stored with
the positions, so neither the size of a batch nor a restart changes a result. In a file, `lookahead` lets a
later row speak too.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mccmon.base.arrays import Bools
from mccmon.sources.batch import Part, Rows

Learned: TypeAlias = Mapping[str, Mapping[str, Any]]
"""By file and question: the answers in the order shown, or a count. Plain JSON, never changed in place."""

WHOLE_SOURCE = ""
"""In place of a file's name."""
_MOST_FILES = 1_000
"""A file that is forgotten has to show its conventions again."""


class Ambiguity(NamedTuple):
    about: str
    file: str = WHOLE_SOURCE


def file_of(part: Part) -> str:
    """Each file may be another program's export, and so has its own dates and numbers."""
    if isinstance(part, Rows):
        return part.name
    stream = part.streams[0] if len(part.streams) == 1 else None
    return stream.name if stream and stream.partition is None else WHOLE_SOURCE


class Conventions:
    def __init__(self, learned: Learned | None = None) -> None:
        self.learned: Learned = learned or {}
        self.file = WHOLE_SOURCE
        """Of the part that is being decoded."""
        self.unanswered: set[Ambiguity] = set()
        """What some row of that part asked before any had shown the answer."""

    def begin(self, part: Part) -> None:
        self.file, self.unanswered = file_of(part), set()

    def answers(self, question: Ambiguity) -> list[str]:
        return [*self._get(question, ())]

    def adopt(self, question: Ambiguity, answer: str) -> None:
        if answer not in (answers := self.answers(question)):
            self._set(question, [*answers, answer])

    def decide(
        self, question: Ambiguity, showing: Mapping[str, Bools], asking: Bools
    ) -> tuple[str | None, Bools]:
        """The first answer that was ever shown, and the rows that it does not hold for.

        Those are the rows that show another, and those that ask before it or after another.
        """
        since = dict.fromkeys(self.answers(question), 0)
        for row, answer in sorted((int(rows.argmax()), each) for each, rows in showing.items() if rows.any()):
            since.setdefault(answer, row)
            self.adopt(question, answer)
        start, stop = [*since.values(), len(asking), len(asking)][:2]
        if asking[:start].any():
            self.unanswered.add(question)
        first, doubtful = next(iter(since), None), asking.copy()
        doubtful[start:stop] = False
        for answer in showing.keys() - {first}:
            doubtful |= showing[answer]
        return first, doubtful

    def count(self, question: Ambiguity) -> int:
        return int(self._get(question, 0))

    def beyond(self, question: Ambiguity, rows: Bools, allowed: int) -> Bools:
        """Those of the rows that come after the first `allowed`, counted over all parts."""
        before = self.count(question)
        if before < allowed and rows.any():
            self._set(question, min(allowed, before + int(rows.sum())))
        late: Bools = rows & (before + np.cumsum(rows) > allowed)
        return late

    def _get(self, question: Ambiguity, otherwise: Any) -> Any:
        return self.learned.get(question.file, {}).get(question.about, otherwise)

    def _set(self, question: Ambiguity, value: Any) -> None:
        learned = {**self.learned}
        learned[question.file] = {**learned.get(question.file, {}), question.about: value}
        if len(learned) > _MOST_FILES:
            del learned[next(file for file in learned if file != WHOLE_SOURCE)]
        self.learned = learned
