"""Events as columns: what decoding makes and the join takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mccmon.base.arrays import Bools, Floats, Ints

NO_ID = 0
ABSENT = -1
WITHDRAWN = -2
"""In `Events.actual`: this outcome retracts the label."""
UNKNOWN = -2
"""In a slice: the event was decoded before the task had that slice."""


@dataclass(frozen=True, slots=True)
class Coded:
    """A column of names. Each int32 code is an index into `names`, or negative for none."""

    codes: Ints
    names: Sequence[str]

    def __getitem__(self, rows: Ints | Bools | slice) -> "Coded":
        return Coded(self.codes[rows], self.names)

    def pruned(self) -> "Coded":
        """Without the names that no row uses."""
        seen = np.zeros(len(self.names) + 2, np.bool_)
        seen[self.codes] = True  # The two negative codes land past the names.
        if (seen := seen[:-2]).all():
            return self
        table = np.concatenate([seen.cumsum() - 1, [WITHDRAWN, ABSENT]], dtype=np.int32)
        return Coded(table.take(self.codes), [self.names[code] for code in np.flatnonzero(seen).tolist()])

    def translate(self, table: Sequence[int]) -> Ints:
        """The codes with `table[i]` in place of each `i`. Negative codes stay."""
        return np.array([*table, WITHDRAWN, ABSENT], np.int32).take(self.codes)

    @classmethod
    def concat(cls, columns: Sequence["Coded"]) -> "Coded":
        merged: dict[str, int] = {}
        codes = [c.translate([merged.setdefault(name, len(merged)) for name in c.names]) for c in columns]
        return cls(np.concatenate(codes), list(merged))


@dataclass(frozen=True, slots=True)
class Events:
    """Predictions and outcomes in reading order. An event with both classes is both."""

    id: NDArray[np.uint64]
    """A well-mixed hash of the id, or NO_ID for a ready pair without one."""
    model: Coded
    """ABSENT where the event names none."""
    predicted: Coded
    actual: Coded
    time: Ints
    """The prediction's time (int64).

    Without a prediction it tells only this: NO_TIME marks an *undated* outcome, whose `label_time` is not its
    own or its record's, but that of reading or of the row before.
    """
    label_time: Ints
    """The outcome's time (int64). Means nothing without an outcome."""
    arrival: Ints
    """The task's clock when a live run would have read the event (int64)."""
    score: Floats
    """float32, NaN where absent."""
    weight: Floats
    """float32, positive and finite, or NaN where absent."""
    slices: tuple[Coded, ...]
    """One for each of the task's slices, ABSENT where the field is missing or null."""
    id_text: NDArray[np.bytes_] | None = None
    """The id as it was written, in UTF-8. Only where the task keeps `examples`."""

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        columns = {name: getattr(self, name)[rows] for name in _COLUMNS}
        texts = None if self.id_text is None else self.id_text[rows]
        return type(self)(**columns, slices=tuple(column[rows] for column in self.slices), id_text=texts)

    @classmethod
    def none(cls) -> Self:
        times, numbers, names = (
            np.empty(0, np.int64),
            np.empty(0, np.float32),
            Coded(np.empty(0, np.int32), ()),
        )
        return cls(np.empty(0, np.uint64), names, names, names, times, times, times, numbers, numbers, ())

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        columns = {name: _concat([getattr(part, name) for part in parts]) for name in _COLUMNS}
        slices = zip(*(part.slices for part in parts), strict=True)
        texts = [part.id_text for part in parts if part.id_text is not None]
        id_text = np.concatenate(texts) if len(texts) == len(parts) else None
        return cls(**columns, slices=tuple(map(Coded.concat, slices)), id_text=id_text)


_COLUMNS = [field.name for field in fields(Events) if field.name not in ("slices", "id_text")]


def _concat(columns: Sequence[Any]) -> Any:
    return Coded.concat(columns) if isinstance(columns[0], Coded) else np.concatenate(columns)


@dataclass(frozen=True, slots=True)
class Rejection:
    """The messages of one batch that were skipped for one reason."""

    reason: str
    """From a small fixed set, since it becomes a metric label."""
    count: int
    place: str
    """Where the first of them is."""
    detail: str
    """The cause and the remedy. It is logged and served, so it never quotes a message."""


@dataclass(frozen=True, slots=True)
class Decoded:
    events: Events
    messages: int
    """All that were read, rejected and ignored ones too."""
    ignored: int
    """Left out on purpose: by `where`, or as tombstones."""
    rejections: tuple[Rejection, ...]
    faults: Mapping[str, int]
    """The events that lost a field and were counted all the same, by cause, such as `future_time`."""
