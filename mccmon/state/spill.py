"""Keeps sorted runs of events on disk, so that history of any size is put in order in little memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from mccmon.base.arrays import Records
from mccmon.base.errors import Failure
from mccmon.base.time import NO_TIME
from mccmon.events import Coded, Events
from mccmon.order import EVENTS_AT_ONCE, Run, sorted_runs
from mccmon.settings.task import Limits

_ROWS_PER_RUN = EVENTS_AT_ONCE
_BATCHES_PER_RUN = 2**10
_IN_MEMORY = 2**22
_SPARE_NAMES = 10_000
"""Beyond what the task's limits can let in. Further names are junk, and all become one."""
_JUNK = "__other__"
_COLUMNS = [column.name for column in fields(Events) if column.name not in ("slices", "id_text")]


@dataclass(frozen=True, slots=True)
class DiskArray:
    """Rows in a spill's file."""

    read: Callable[[slice], Records]
    write: Callable[[int, Records], None]
    """Replaces the rows from this one on."""


class Spill:
    """Its file has no name, so it goes with the process."""

    def __init__(self, folder: Path | None, limits: Limits, in_memory: int = _IN_MEMORY) -> None:
        """Past `in_memory` bytes it moves to the state's `folder`, or without one to the temporary folder."""
        self._folder = folder
        self._file = SpooledTemporaryFile(in_memory, dir=str(folder) if folder else None)  # noqa: SIM115
        self._size = 0
        self._most_names = max(limits.models, limits.classes, limits.slice_values) + _SPARE_NAMES
        self._codes: dict[int, dict[str, int]] = {}
        """By column. All runs share them."""
        self._names: dict[int, list[str]] = {}
        self._unsorted: dict[tuple[str, bool], list[Events]] = {}
        """By source, and by whether they are undated outcomes. So are the runs."""
        self._unsorted_rows = 0
        self._runs: dict[tuple[str, bool], list[Run]] = {}

    def add(self, source: str, rows: Events) -> None:
        """Rows are collected in long runs, however small the batches or files that they come in."""
        undated = rows.time == NO_TIME
        if undated.any() and not undated.all():
            self.add(source, rows[~undated])
            rows = rows[undated]
        batches = self._unsorted.setdefault((source, bool(undated.any())), [])
        batches.append(rows)
        self._unsorted_rows += len(rows)
        if self._unsorted_rows >= _ROWS_PER_RUN or len(batches) >= _BATCHES_PER_RUN:
            self._flush()

    def runs(self) -> list[Run]:
        """All that has been added, source by source, but for the undated outcomes."""
        self._flush()
        return [run for (_, undated), runs in self._runs.items() if not undated for run in runs]

    def undated_runs(self) -> list[Run]:
        self._flush()
        return [run for (_, undated), runs in self._runs.items() if undated for run in runs]

    def keep(self, events: Events) -> Callable[[slice], Events]:
        """Store the events as they are. The result reads a part of them back."""
        columns: list[Any] = [*(getattr(events, name) for name in _COLUMNS), *events.slices]
        columns += [] if events.id_text is None else [events.id_text]
        columns = [self._plain(index, column) for index, column in enumerate(columns)]
        # Most columns of a run hold one value throughout, or are the same array as another.
        stored = {str(id(column)): column for column in columns if column.strides != (0,)}
        layout = [str(id(column)) if column.strides != (0,) else column[:1].copy() for column in columns]
        rows = np.empty(len(events), [(field, column.dtype) for field, column in stored.items()])
        for field, column in stored.items():
            rows[field] = column
        return partial(self._read_events, self.store(rows), layout)

    def store(self, rows: Records) -> DiskArray:
        stored = DiskArray(partial(self._read, self._size, rows.dtype), partial(self._write, self._size))
        stored.write(0, rows)
        self._size += rows.nbytes
        return stored

    def close(self) -> None:
        self._file.close()

    def _flush(self) -> None:
        for (source, undated), batches in self._unsorted.items():
            for events in sorted_runs(Events.concat(batches)):
                run = Run.of(source, events, self.keep(events))
                self._runs.setdefault((source, undated), []).append(run)
        self._unsorted, self._unsorted_rows = {}, 0

    def _plain(self, index: int, column: Any) -> Any:
        if not isinstance(column, Coded):
            return column
        codes = self._codes.setdefault(index, {})
        names = (name if name in codes or len(codes) < self._most_names else _JUNK for name in column.names)
        table = [codes.setdefault(name, len(codes)) for name in names]
        if len(codes) != len(self._names.setdefault(index, [])):
            self._names[index] = [*codes]
        return column.codes if table == [*range(len(table))] else column.translate(table)

    def _write(self, offset: int, first: int, rows: Records) -> None:
        with self._on_disk():
            self._file.seek(offset + first * rows.itemsize)
            self._file.write(rows.view(np.uint8).data)

    def _read(self, offset: int, dtype: np.dtype[Any], part: slice) -> Records:
        with self._on_disk():
            self._file.seek(offset + part.start * dtype.itemsize)
            return np.frombuffer(self._file.read((part.stop - part.start) * dtype.itemsize), dtype)

    def _read_events(self, array: DiskArray, layout: list[Any], part: slice) -> Events:
        """For each column, `layout` has the field that holds it, or its one value."""
        rows = array.read(part)
        dtype = rows.dtype
        stored = {field: rows[field].copy() for field in dtype.names or ()}
        columns: list[Any] = [
            stored[each] if isinstance(each, str) else each.repeat(len(rows)) for each in layout
        ]
        for index, names in self._names.items():
            columns[index] = Coded(columns[index], names).pruned()
        texts = columns.pop() if any(dtype[field].kind == "S" for field in stored) else None
        named = dict(zip(_COLUMNS, columns, strict=False))
        return Events(**named, slices=tuple(columns[len(_COLUMNS) :]), id_text=texts)

    @contextmanager
    def _on_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            setting = "`--state-dir`" if self._folder else "TMPDIR"
            raise Failure(
                f"{self._folder or 'The temporary folder'}: {error.strerror}. History is sorted there, which "
                f"takes about 30 bytes for each prediction and outcome. Make room, or give another {setting}."
            ) from None
