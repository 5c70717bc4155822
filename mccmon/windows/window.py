"""The kinds of window. Each is a tally, and a rule for which of its buckets count at a given time."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import msgspec
import numpy as np

from mccmon.base.arrays import Bools, Ints, Records
from mccmon.base.durable import Composite, Document, Durable
from mccmon.base.time import NEVER, NO_TIME, spell_duration
from mccmon.join.records import NONE, Changes
from mccmon.stats.clustering import LEAST_BATCHES
from mccmon.windows.cells import Cells, Timeline
from mccmon.windows.silence import Settling
from mccmon.windows.tally import FIRST_SLICE, SKIP, WHOLE, Tally, WayStation, of_facets, select, summed

STEPS = 60
_FOLDED = NO_TIME
"""The one bucket of `all` for everything whose time no longer matters."""
_TREND_BUCKETS = 240

# What a row costs at the worst moment, as benchmarks/memory.py finds it.
_ROW_BYTES = 80
"""In a tally, with its index and room to grow."""
_BUCKETED_ROW_BYTES = 150
"""Besides that, for a row that snapshots copy with its bucket."""
_CELL_BYTES = 120
"""Besides that, for a row that is the only one of its cell, and so has a copy in the window's sum."""
_SAMPLE = np.arange(256) * 2_654_435_761


class Detail(IntEnum):
    """What a window holds. It is less than everything only for want of memory."""

    NOTHING = 0
    NO_SLICES = 1
    """But for those that an alert watches."""
    EVERYTHING = 2


@dataclass(frozen=True, slots=True)
class Delta:
    """A batch's changes, added up by cell and by a tick that divides every window's step."""

    rows: Records
    times: Ints


class Window(Composite, ABC):
    def __init__(self, key: str, bucketed: Sequence[int] = ()) -> None:
        """`bucketed` names the facets whose intervals need their pairs bucket by bucket."""
        self._facets = np.arange(max([FIRST_SLICE, *bucketed]) + 2)
        """The last stands for all further ones."""
        self._bucketed = np.isin(self._facets, bucketed)
        self.tally = Tally(f"{key}/cells")
        self._detail = Document(f"{key}/detail", Detail, Detail.EVERYTHING)
        self._tidy_at = 0
        self._cached: tuple[Hashable, int, Cells] = (None, NONE, Cells())
        self._cells_held: int | None = None

    @property
    def size(self) -> int:
        """The bytes that it takes, with what snapshots make of it, judged by a sample of its rows."""
        rows = self.tally.rows
        sample = rows.take(_SAMPLE % len(rows)) if len(rows) else rows
        bucketed = np.count_nonzero(of_facets(sample, self._bucketed) | (sample["facet"] == WHOLE)) / len(
            _SAMPLE
        )
        cells = min(len(rows), self._cells_held or len(rows))
        return int(len(rows) * (_ROW_BYTES + bucketed * _BUCKETED_ROW_BYTES) + cells * _CELL_BYTES)

    @property
    def reductions(self) -> list[str]:
        """What it has given up for want of memory, in words."""
        words = {Detail.NOTHING: ["is empty"], Detail.NO_SLICES: ["has no slices"]}
        return words.get(self._detail.value, [])

    def parts(self) -> Iterable[Durable]:
        return [self.tally, self._detail]

    def cells(self, now: int, omit_from: int) -> Cells:
        """They may lack the facets from `omit_from` on that no alert watches, which are most of the work."""
        state, (cached_state, omitted_from, cells) = self._state(now), self._cached
        if state != cached_state or omitted_from < omit_from:
            cells = self._sum(self._rows(omit_from), now)
            self._cached = state, omit_from, cells
            self._cells_held = len(cells.rows) if omit_from == NONE else self._cells_held
        return cells

    def tidy(self, now: int) -> None:
        """Drop the rows that can never count again, if they are many."""
        held = self.tally.rows
        buckets = self._kept(held, held["bucket"], now)
        if np.count_nonzero((buckets != held["bucket"]) | (held["count"] == 0)) > len(held) // 4:
            self._replace(buckets)
        self._tidy_at = 2 * len(self.tally.rows) + 256

    def coarsen(self, fewest_steps: int) -> bool:
        """Double the step, if it has one and that leaves this many. Returns whether it did."""
        return False

    def drop_slices(self) -> bool:
        """Returns whether it had any."""
        return self._reduce_to(Detail.NO_SLICES)

    def drop_pairs(self) -> bool:
        """Empty a window that nothing else can make smaller. Returns whether it did."""
        return False

    def regain_detail(self) -> None:
        """Take everything from now on."""
        self._detail.value = Detail.EVERYTHING

    def hold(self, rows: Records, now: int) -> None:
        """Hold just these rows, as far as they can still count."""
        self.tally.replace(rows, self._kept(rows, rows["bucket"], now))

    @abstractmethod
    def _kept(self, rows: Records, buckets: Ints, now: int) -> Ints:
        """For each row the bucket to keep it in, or SKIP if it can never count again."""

    @abstractmethod
    def _sum(self, rows: Records, now: int) -> Cells: ...

    def _state(self, now: int) -> Hashable:
        """All that its cells depend on."""
        return self.tally.version

    def _rows(self, omit_from: int) -> Records:
        rows = self.tally.rows
        is_whole = omit_from == NONE or (left := self._left(rows, omit_from)).all()
        return rows if is_whole else select(rows, left)

    def _left(self, rows: Records, omit_from: int) -> Bools:
        return of_facets(rows, self._bucketed | (self._facets < omit_from))

    def _add(self, rows: Records, buckets: Ints, now: int) -> None:
        buckets = self._kept(rows, buckets, now)
        if self._detail.value is not Detail.EVERYTHING:
            buckets = np.where(self._belong_to(self._detail.value, rows), buckets, SKIP)
        self.tally.add(rows, buckets)
        # Waiting until the tally has doubled keeps this to a constant cost for each row.
        if len(self.tally.rows) > self._tidy_at:
            self.tidy(now)

    def _belong_to(self, detail: Detail, rows: Records) -> Bools:
        return self._left(rows, FIRST_SLICE) & (detail is not Detail.NOTHING)

    def _reduce_to(self, detail: Detail) -> bool:
        rows = self.tally.rows
        if (kept := self._belong_to(detail, rows)).all():
            return False
        self._detail.value = detail
        self._replace(np.where(kept, rows["bucket"], SKIP))
        return True

    def _replace(self, buckets: Ints) -> None:
        self._cached = None, NONE, Cells()
        self.tally.replace(self.tally.rows, buckets)


class _Edges(msgspec.Struct):
    """How wide a window's buckets are, and from when on it is whole."""

    step: int
    whole_after: int = NO_TIME
    """A window that was added later lacks pairs up to this time, and shows nothing until they are past."""


class Timed(Window):
    """A window whose buckets are steps of time."""

    def __init__(self, key: str, step: int, settling: Settling, bucketed: Sequence[int] = ()) -> None:
        super().__init__(key, bucketed)
        self._edges = Document(f"{key}/edges", _Edges, _Edges(step))
        self._settling = settling

    @property
    def step(self) -> int:
        return self._edges.value.step

    def parts(self) -> Iterable[Durable]:
        return [*super().parts(), self._edges]

    def add(self, delta: Delta, now: int) -> None:
        self._add(delta.rows, delta.times // self.step, now)

    def rewind(self, clock: int, now: int) -> None:
        """Keep what counts by the `clock`, which has run ahead, and date none of it later than `now`."""
        rows = self.tally.rows
        self._replace(np.minimum(self._kept(rows, rows["bucket"], clock), now // self.step))
        self.lacks_pairs_up_to(min(self._edges.value.whole_after, now))

    def lacks_pairs_up_to(self, time: int) -> None:
        self._edges.value.whole_after = time

    def span(self, now: int) -> tuple[int, int]:
        """The first bucket that counts, and the one after the last."""
        first = self._first(now)
        if NO_TIME < first * self.step <= self._edges.value.whole_after:
            return first, first
        return first, self._settling.end(now, self.step)

    def unsettled(self, now: int, omit_from: int) -> Cells:
        return self._between(self._rows(omit_from), self.span(now)[1], NEVER)

    def timeline(self, first: int, end: int) -> Timeline:
        rows = self.tally.rows
        rows = select(rows, self._counts(rows, first, end) & (rows["facet"] == WHOLE) & (rows["count"] > 0))
        return Timeline(self.step, self._settling.with_silence(rows)[0])

    @abstractmethod
    def _first(self, now: int) -> int: ...

    def _double_step(self) -> bool:
        buckets = self.tally.rows["bucket"]
        self._edges.value.step *= 2
        self._replace(np.where(buckets == _FOLDED, _FOLDED, buckets // 2))
        return True

    def _state(self, now: int) -> Hashable:
        return self.tally.version, self.span(now), self._settling.blind_spans

    def _sum(self, rows: Records, now: int) -> Cells:
        return self._between(rows, *self.span(now))

    def _between(self, rows: Records, first: int, end: int) -> Cells:
        counts = self._counts(rows, first, end)
        # A window that has been made very coarse has too few buckets to tell anything by.
        telling = counts & of_facets(rows, self._bucketed) & (end - first >= LEAST_BATCHES)
        bucketed = self._settling.with_silence(select(rows, telling))[0]
        return Cells(*self._settling.with_silence(summed(rows, np.where(counts, 0, SKIP))), bucketed)

    def _counts(self, rows: Records, first: int, end: int) -> Bools:
        buckets = rows["bucket"]
        return self._settling.unless_blind((buckets >= first) & (buckets < end), buckets, self.step)


class Sliding(Timed):
    """A time window, such as `24h`. It moves on by a 60th of its length at a time."""

    def __init__(self, key: str, length: int, settling: Settling, bucketed: Sequence[int]) -> None:
        super().__init__(key, length // STEPS, settling, bucketed)
        self.length = length

    @property
    def reductions(self) -> list[str]:
        coarse = self.step > self.length // STEPS
        return [f"moves in steps of {spell_duration(self.step)}"] * coarse + super().reductions

    def coarsen(self, fewest_steps: int) -> bool:
        return 2 * self.step * fewest_steps <= self.length and self._double_step()

    def regain_detail(self) -> None:
        super().regain_detail()
        if (factor := self.step // (self.length // STEPS)) > 1:
            self._edges.value.step //= factor
            self._replace(self.tally.rows["bucket"] * factor)

    def _first(self, now: int) -> int:
        if self._settling.after:
            return self._settling.end(now, self.step) - self.length // self.step
        return (now - self.length) // self.step

    def _kept(self, rows: Records, buckets: Ints, now: int) -> Ints:
        return np.where(buckets >= self._first(now), buckets, SKIP)


class Lifetime(Timed):
    """`all`. It keeps buckets apart only while they have yet to settle."""

    def __init__(self, key: str, step: int, settling: Settling) -> None:
        super().__init__(key, step, settling)
        self._handed_on = Document("windows/settled", int, NO_TIME)
        """The first bucket that `newly_settled` has yet to give."""

    def parts(self) -> Iterable[Durable]:
        return [*super().parts(), self._handed_on]

    def newly_settled(self, now: int) -> Records | None:
        """The rows that have settled since the last call, apart by bucket."""
        first, end = self._handed_on.value, self.span(now)[1]
        if not self._settling.after or end <= first:
            return None
        self._handed_on.value, rows = end, self.tally.rows
        wanted = self._counts(rows, max(first, _FOLDED + 1), end) & (rows["count"] > 0)
        return self._settling.with_silence(select(rows, wanted))[0]

    def rewind(self, clock: int, now: int) -> None:
        super().rewind(clock, now)
        self._handed_on.value = min(self._handed_on.value, self.span(now)[1])

    def coarsen(self, fewest_steps: int) -> bool:
        """Its steps are how late pairs settle, so they stay as fine as a time window's."""
        if 2 * self.step * STEPS > self._settling.after:
            return False
        if self._handed_on.value != NO_TIME:
            self._handed_on.value = -(-self._handed_on.value // 2)
        return self._double_step()

    def _first(self, now: int) -> int:
        return _FOLDED

    def _kept(self, rows: Records, buckets: Ints, now: int) -> Ints:
        if not self._settling.after:
            return np.full(len(rows), _FOLDED)
        final = buckets < self._settling.final_before // self.step
        return np.where(self._settling.unless_blind(final, buckets, self.step), _FOLDED, buckets)


class LifetimeTimeline(Timed):
    """The timeline of `all`: whole models since the first start, in steps that double as time goes on."""

    def __init__(self, key: str, step: int, settling: Settling) -> None:
        super().__init__(key, step, settling)
        self._began = Document(f"{key}/began", int, NEVER)

    def parts(self) -> Iterable[Durable]:
        return [*super().parts(), self._began]

    def add(self, delta: Delta, now: int) -> None:
        if now > NO_TIME:
            self._began.value = min(self._began.value, now - STEPS * self.step)
        while now - self._began.value > _TREND_BUCKETS * self.step:
            self._double_step()
        super().add(delta, now)

    def rewind(self, clock: int, now: int) -> None:
        super().rewind(clock, now)
        self._began.value = min(self._began.value, now - STEPS * self.step)

    def coarsen(self, fewest_steps: int) -> bool:
        buckets = self.tally.rows["bucket"]
        return bool(len(buckets) and np.ptp(buckets) >= 2 * fewest_steps) and self._double_step()

    def drop_pairs(self) -> bool:
        """Charts of more than a day come from the history, as far back as that goes."""
        return self._reduce_to(Detail.NOTHING)

    def _first(self, now: int) -> int:
        return self._began.value // self.step

    def _kept(self, rows: Records, buckets: Ints, now: int) -> Ints:
        return np.where((rows["facet"] == WHOLE) & (buckets >= self._first(now)), buckets, SKIP)


class Newest(Window):
    """`last_N`. Its buckets are the pairs' serial numbers, so a correction finds the pair that it moves."""

    def __init__(self, key: str, pairs: int, serials: Ints, bucketed: Sequence[int]) -> None:
        super().__init__(key, bucketed)
        self.pairs = pairs
        self._serials = serials
        self._way_station = WayStation()

    def add(self, changes: Changes, now: int) -> None:
        records = changes.records
        rows = self._way_station.sum_of(changes, self._kept(records, records["serial"], now), scores=False)
        if len(rows):
            self._add(rows, rows["bucket"], now)

    def drop_pairs(self) -> bool:
        return self._reduce_to(Detail.NOTHING)

    def _kept(self, rows: Records, buckets: Ints, now: int) -> Ints:
        return np.where(
            buckets > np.maximum(self._serials.take(rows["model"]) - self.pairs, 0), buckets, SKIP
        )

    def _sum(self, rows: Records, now: int) -> Cells:
        kept = self._kept(rows, rows["bucket"], now)
        # Runs of neighbouring pairs, counted from the window's own start, serve as its buckets.
        runs = (kept - self._serials.take(rows["model"]) - 1) // -(-self.pairs // STEPS)
        bucketed = summed(rows, np.where((kept != SKIP) & of_facets(rows, self._bucketed), runs, SKIP))
        return Cells(summed(rows, np.minimum(kept, 0)), bucketed=bucketed)
