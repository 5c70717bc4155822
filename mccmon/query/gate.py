"""Decides whether a challenger is no worse than the champion, and stays right however often it is asked."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mccmon.base.arrays import Bools, Ints, Records
from mccmon.base.text import listing
from mccmon.base.time import DAY, HOUR
from mccmon.join.records import CHANGE, NONE, Changes
from mccmon.query.cells import CellReader, QueryCells, as_cells, require_known, require_times
from mccmon.query.document import Contender, GateAnswer
from mccmon.query.groups import Groups
from mccmon.query.question import GateQuestion
from mccmon.settings.windows import ALL
from mccmon.snapshot import TaskSnapshot
from mccmon.stats.clustering import Bucketed
from mccmon.stats.comparison import Difference, difference, unpaired_difference
from mccmon.stats.figures import measure
from mccmon.stats.matrices import Floats, Matrices, distinct, sums
from mccmon.windows.cells import as_matrices
from mccmon.windows.tally import select, summed

LEAST_MINORITY = 30
"""Independent pairs outside the most common class that each model needs, for the normal law to hold."""
_BUCKETS = 240
_MOST_RECALLED = 2_000_000
"""A daemon holds at most so many predictions and pairs of one model to pair them."""
_RECALLED = np.dtype(
    [(name, CHANGE[name]) for name in ("id", "predicted_at", "weight", "model", "actual", "predicted")]
)


@dataclass(frozen=True)
class _Comparable:
    """The two models' cells, made comparable."""

    groups: Groups
    """One for each of the two models, unless it has no prediction in the range."""
    matrices: Matrices
    """Matrix 0 is the champion's and 1 the challenger's."""
    difference: Difference | None


def gate(task: TaskSnapshot, question: GateQuestion) -> GateAnswer:
    """Raises `BadQuestion`, or `Unavailable` if a newer snapshot must be asked."""
    require_times(task, question.selection)
    reader, models = CellReader(task, question.selection), question.selection.models
    found = shared = _on_shared_ids(task, question)
    if found is None:
        found = reader.cells(period=HOUR, partly_by_day=True)
    if not task.daemon:  # A daemon may yet hear of a model that is just being rolled out.
        for role, model in zip(("champion", "challenger"), models, strict=True):
            require_known([model], found.book.models, role)
    start, end = found.shown_range
    result = GateAnswer(
        task=task.name,
        paired=shared is not None,
        champion=Contender(models[0]),
        challenger=Contender(models[1]),
        margin=question.margin,
        start=start,
        end=end,
        notes=found.notes,
    )
    if unheard := [name for name in models if name not in found.book.models]:
        known = listing(sorted(filter(None, found.book.models)), 20) or "none yet"
        result.message = f"Too early: {unheard[0][:200]} has made no prediction. The models are: {known}."
    else:
        codes = [found.book.models.index(name) for name in models]
        _judge(task, result, (_paired if shared else _unpaired)(task, found, codes), codes)
    return result


def _judge(task: TaskSnapshot, result: GateAnswer, both: _Comparable, codes: list[int]) -> None:
    figures, withheld = measure(both.matrices), [*both.groups.withheld.values()]
    for contender, pairs, mcc in zip(
        (result.champion, result.challenger), figures.pairs, figures.mcc, strict=True
    ):
        contender.pairs, contender.mcc = int(pairs), None if withheld or np.isnan(mcc) else float(mcc)
    champion, challenger = result.champion.model, result.challenger.model
    if withheld and figures.pairs.all():
        result.message = f"No verdict. {withheld[0]}"
        return
    borrowed = np.append(task.view.effects.by_model(task.view.covering(DAY)), 1).take(codes, mode="clip")
    found = both.difference and both.difference.guarded_by(float(borrowed.max()))
    needed = LEAST_MINORITY * (found.design_effect if found else 1)
    if not found or figures.minority.min() < needed:
        among = "on the same ids" if result.paired else "in hours when both served"
        result.message = (
            f"Too early: each model needs {needed:,.0f} pairs outside the most common class, {among}. "
            f"{champion} has {figures.minority[0]:,} and {challenger} has {figures.minority[1]:,}."
        )
        return
    lower, upper = found.confidence_sequence()
    result.difference, result.lower, result.upper = found.value, lower, upper
    if lower >= -result.margin:
        result.verdict, finding = "pass", f"Pass: {challenger} is surely no more than"
    elif upper < -result.margin:
        result.verdict, finding = "fail", f"Fail: {challenger} is surely more than"
    else:
        finding = f"Too early to tell whether {challenger} is more than"
    name = "adjusted MCC" if both.groups.adjusted.any() else "MCC"
    result.message = (
        f"{finding} {result.margin:g} worse than {champion}. Its {name} is {figures.mcc[1]:.3f} against "
        f"{figures.mcc[0]:.3f}, a difference of {found.value:+.3f} ({lower:+.3f} to {upper:+.3f})."
    )


def _on_shared_ids(task: TaskSnapshot, question: GateQuestion) -> QueryCells | None:
    """The champion's cells, with the challenger's class as `value`.

    None unless they share at least half of the ids of the one that has fewer.
    """
    names, models = task.view.names.models, question.selection.models
    if task.remembered is None or not set(names) >= set(models):
        return None
    smaller, larger = sorted(models, key=lambda name: task.view.pairs_made[names.index(name)])
    reader = CellReader(task, replace(question.selection, models=[smaller]))
    found = reader.begin()
    few, one_in = _sample(reader.recall(found, "champion", predictions=True), bounded=bool(task.daemon))
    if not (ids := np.count_nonzero(few["actual"] == NONE)):
        return None
    if one_in > 1:
        found.notes.append(f"The models are compared on a sample of their ids, 1 in {one_in}.")
    others = CellReader(task, replace(question.selection, models=[larger])).recall(
        replace(found, notes=[]), "champion", predictions=True
    )
    records = {smaller: few, larger: _likely_among(others, few["id"])}

    ours, theirs = (records[name] for name in models)
    own_rows, their_rows = _matching(ours, theirs)
    ours = ours.take(own_rows)
    if 2 * np.count_nonzero(ours["actual"] == NONE) < ids:
        return None
    times = ours["predicted_at"]
    step = max(int(np.ptp(times)) // _BUCKETS, 1)
    return reader.finish(found, summed(as_cells(ours, theirs["predicted"][their_rows]), times // step * step))


def _sample(recalled: Iterable[Changes], bounded: bool) -> tuple[Records, int]:
    """The recalled records, and N if only 1 id in N was kept because there were too many."""
    parts, one_in = [np.empty(0, _RECALLED)], 1
    for changes in recalled:
        parts.append(_slimmed(select(changes.records, _is_sampled(changes.records, one_in))))
        if bounded and sum(map(len, parts)) > _MOST_RECALLED:
            one_in *= 2
            parts = [select(part, _is_sampled(part, one_in)) for part in parts]
    return np.concatenate(parts), one_in


def _is_sampled(records: Records, one_in: int) -> Bools:
    kept: Bools = records["id"] & np.uint64(one_in - 1) == 0
    return kept


def _likely_among(recalled: Iterable[Changes], ids: Ints) -> Records:
    """Those with one of these ids, and a few more: it is a Bloom filter on the leading bits of the hashes."""
    bits = (8 * len(ids)).bit_length()
    is_used, shift = np.zeros(1 << bits, bool), np.uint64(64 - bits)
    is_used[(ids >> shift).view(np.int64)] = True
    parts = (select(each.records, is_used[(each.records["id"] >> shift).view(np.int64)]) for each in recalled)
    return np.concatenate([np.empty(0, _RECALLED), *map(_slimmed, parts)])


def _matching(ours: Records, theirs: Records) -> tuple[Ints, Ints]:
    """The rows that have the same id and label on both sides. A prediction's label is NONE."""
    # Ids are hashes, so these keys collide as seldom as the ids do.
    keys = np.concatenate([side["id"] + side["actual"] for side in (ours, theirs)])
    order = keys.argsort()
    first = np.flatnonzero(np.diff(keys[order]) == 0)
    one, other = order[first], order[first + 1]
    return np.minimum(one, other), np.maximum(one, other) - len(ours)


def _slimmed(changes: Records) -> Records:
    records = np.empty(len(changes), _RECALLED)
    for name in _RECALLED.names or ():
        records[name] = changes[name]
    return records


def _paired(task: TaskSnapshot, found: QueryCells, codes: list[int]) -> _Comparable:
    rows = found.rows
    ours, theirs = rows.copy(), rows.copy()
    theirs["model"], theirs["predicted"] = codes[1], rows["value"]
    ours["value"] = theirs["value"] = 0
    groups = Groups(task.view, replace(found, rows=np.concatenate((ours, theirs))), None)

    scale = np.ones(len(rows))
    if groups.adjusted.any():
        # Review follows what either model said, so the strata are the pairs of predicted classes.
        stratum = distinct(rows["predicted"].astype(np.int64) << 16 | rows["value"])[1]
        scale = _scale_to_predictions(rows, stratum) * _by_score(groups, rows, codes[0])
    is_pair = (rows["actual"] != NONE) & ~np.isnan(scale)
    pairs, scale = select(rows, is_pair), scale[is_pair]
    champion = as_matrices(pairs, np.zeros(len(pairs), np.intp), 2).scaled(scale, scale**2)
    challenger = replace(champion, matrix=champion.matrix + 1, predicted=pairs["value"].astype(np.intp))
    columns = (
        champion.actual,
        champion.predicted,
        challenger.predicted,
        champion.pairs,
        champion.weight,
        champion.square,
    )
    return _Comparable(
        groups,
        Matrices.concat(champion, challenger),
        difference(*columns, pairs["bucket"]) if len(pairs) else None,
    )


def _unpaired(task: TaskSnapshot, found: QueryCells, codes: list[int]) -> _Comparable:
    """Each hour weighs the same in both models, so that a growing canary is not judged by other hours.

    That weight is Mantel and Haenszel's, n₁n₂ / (n₁ + n₂), which is 0 for an hour in which one did not serve.
    """
    rows = found.rows
    side, is_pair = (rows["model"] == codes[1]).astype(np.intp), rows["actual"] != NONE
    hours, hour = distinct(rows["bucket"])
    groups = Groups(task.view, found, None)
    scale = np.ones(len(rows))
    if groups.adjusted.any():
        scale = _scale_to_predictions(rows, distinct(side << 16 | rows["predicted"])[1])
        for code in codes:
            scale *= np.where(rows["model"] == code, _by_score(groups, rows, code), 1)
    is_pair &= ~np.isnan(scale)
    held = sums(2 * hour[is_pair] + side[is_pair], (rows["weight"] * scale)[is_pair], 2 * len(hours)).reshape(
        -1, 2
    )
    scale *= (held[:, ::-1] / np.maximum(held.sum(1, keepdims=True), 1e-300))[hour, side]
    is_pair &= held.min(1)[hour] > 0
    scale[~is_pair] = np.nan
    cells = as_matrices(rows, side, 2).scaled(scale, scale**2)
    bucketed = Bucketed(cells, rows["bucket"][is_pair])
    return _Comparable(groups, cells, unpaired_difference(bucketed) if is_pair.any() else None)


@np.errstate(divide="ignore", invalid="ignore")
def _scale_to_predictions(rows: Records, stratum: Ints) -> Floats:
    """For each row, how many predictions of its stratum a unit of its pairs stands for."""
    size, is_pair = int(stratum.max(initial=0)) + 1, rows["actual"] != NONE
    made, labelled = (sums(stratum, rows["weight"] * kind, size) for kind in (~is_pair, is_pair))
    return np.where(labelled > 0, np.maximum(made / labelled, 1), np.nan)[stratum]


def _by_score(groups: Groups, rows: Records, model: int) -> Floats:
    """For each row, the factor that undoes a review by this model's score."""
    actual = np.where(rows["actual"] == NONE, rows["predicted"], rows["actual"]).astype(np.intp)
    scales: Floats = groups.view.coverage.score_scales(
        ALL, np.full(len(rows), model), rows["predicted"], actual
    )[0]
    return scales
