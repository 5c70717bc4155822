"""The work that is done for every row: count it, and after each step of pairs add up the evidence.

Whatever happens seldom is left to Python. A kernel then stops, and is called again from the same row, so
nothing depends on where a batch ends.
"""

from typing import Any

import numpy as np

from mccmon.alerts.drift.table import CHANGED, PLACE, blank
from mccmon.alerts.drift.tally import COLUMNS, DELAY, MISTAKEN, PAIRS, RIGHT, SLOW, WEIGHT, WRONG
from mccmon.base.arrays import Floats, Ints, Records
from mccmon.base.jit import inline, kernel
from mccmon.base.time import NEVER, NO_TIME, SECOND

# Kernels are cached by this file alone, so touch it whenever the tally's columns or the table's marks change.
FALLS = 3
SLOW_SHARE_OF_LIFE = 0.8
WEIGHT_MEMORY = 1000
"""The pairs over which a class's typical weight is followed."""

# One direction's cumulative sums, each for one fall.
SUMS: list[Any] = [
    ("sum", "f8", FALLS),
    ("threshold", "f8", FALLS),
    ("peak", "f8", FALLS),
    ("rising_since", "i8", FALLS),
    ("on", "u1", FALLS),
]
MODEL = blank(
    [
        *PLACE,
        *SUMS,
        ("together", "f8", FALLS),  # The step's evidence from all classes.
        ("time", "i8"),  # Of the newest pair.
        ("read_at", "i8"),  # The task's clock when the last pair came.
        ("pairs", "i8"),
        ("step_pairs", "i8"),
        ("step_size", "i8"),
        ("step_end", "i8"),  # The earliest time at which the step may end.
        ("due_time", "i8"),  # Python wants to be called at this time, or at this many pairs.
        ("due_pairs", "i8"),
        ("alarmed", "?"),  # Some alternative is on.
        ("suspect", "?"),  # Some alternative is well on its way, and `episode` counts.
        ("born", "i8"),  # The earliest and latest prediction, and the longest pause between two.
        ("last_prediction", "i8"),
        ("longest_pause", "i8"),
    ],
    threshold=np.inf,
    time=NO_TIME,
    due_time=NEVER,
    due_pairs=0,
    born=NEVER,
    last_prediction=NO_TIME,
)
CLASS = blank(
    [
        *SUMS,
        ("step", "f8", COLUMNS),
        ("period", "f8", COLUMNS),
        ("episode", "f8", COLUMNS),
        ("scale", "f8"),  # Of pairs predicted as this class.
        ("unit", "f8", 2),
        ("mass", "f8"),  # Fading sums of weights in units, and of their squares.
        ("square", "f8"),
        ("alone", "f8", (FALLS, 2)),
        ("together", "f8", (FALLS, 2)),
    ],
    threshold=np.inf,
    scale=1,
)


@kernel
def note_predictions(models: Records, times: Ints, codes: Ints, row: int) -> int:
    """Returns the first row of a model without a record, or the number of rows."""
    for i in range(row, len(times)):
        if codes[i] >= len(models) or not models[codes[i]].width:
            return i
        model = models[codes[i]]
        model.mark = CHANGED
        model.born = min(model.born, times[i])
        if model.last_prediction != NO_TIME:
            model.longest_pause = max(model.longest_pause, times[i] - model.last_prediction)
        model.last_prediction = max(model.last_prediction, times[i])
    return len(times)


@kernel
def count_pairs(
    models: Records,
    classes: Records,
    times: Ints,
    codes: Ints,
    actual: Ints,
    predicted: Ints,
    count: Ints,
    weight: Floats,
    delay: Floats,
    start: int,
    shortest_step: int,
    now: int,
    row: int,
) -> int:
    """Returns the first row whose model needs room or attention before it goes on, or the number of rows."""
    for i in range(row, len(times)):
        if times[i] < start or count[i] <= 0:
            continue
        if codes[i] >= len(models) or max(actual[i], predicted[i]) >= models[codes[i]].width:
            return i
        model = models[codes[i]]
        model.mark = CHANGED
        # Pairs of one moment may come sorted by cell, so a step never ends among them.
        if times[i] > model.time:
            full = model.step_pairs >= model.step_size and times[i] >= model.step_end
            if full and end_step(models, classes, codes[i]):
                return i
            model.time = times[i]
        if not model.step_pairs:
            model.step_end = model.time + shortest_step
        model.read_at = now
        model.step_pairs += count[i]

        cls, said = classes[model.first + actual[i]], classes[model.first + predicted[i]]
        side = int(actual[i] != predicted[i])
        scaled = weight[i] * said.scale
        cls.step[WEIGHT + side] += scaled
        cls.step[PAIRS + side] += count[i]
        said.step[MISTAKEN] += scaled * side
        cls.square += (scaled * cls.unit[side]) ** 2 / count[i]
        if delay[i] > 0:
            waited = int(delay[i] * SECOND)
            model.born = min(model.born, times[i] - waited)
            cls.step[DELAY + side] += delay[i] * count[i]
            cls.step[SLOW + side] += count[i] * (waited > SLOW_SHARE_OF_LIFE * (times[i] - model.born))
    return len(times)


@kernel
def end_step(models: Records, classes: Records, code: int) -> bool:
    """Weigh a model's step and start the next. Returns whether the model needs attention."""
    model = models[code]
    own = range(model.first, model.first + model.width)
    closest, alarmed = 0.0, False
    for row in own:
        cls = classes[row]
        right, wrong = _typical_pairs(cls)
        for fall in range(FALLS):
            alone = cls.alone[fall, RIGHT] * right + cls.alone[fall, WRONG] * wrong
            model.together[fall] += cls.together[fall, RIGHT] * right + cls.together[fall, WRONG] * wrong
            closest = max(closest, _add_evidence(cls, fall, alone, model.time))
            alarmed |= cls.on[fall] > 0
    for fall in range(FALLS):
        closest = max(closest, _add_evidence(model, fall, model.together[fall], model.time))
        alarmed |= model.on[fall] > 0
        model.together[fall] = 0

    model.suspect = alarmed or closest > 1 / 3
    for row in own:
        cls = classes[row]
        for column in range(COLUMNS):
            cls.period[column] += cls.step[column]
            cls.episode[column] = (cls.episode[column] + cls.step[column]) * model.suspect
            cls.step[column] = 0
    flipped, model.alarmed = alarmed != model.alarmed, alarmed
    model.pairs += model.step_pairs
    model.step_pairs = 0
    return bool(flipped or model.time >= model.due_time or model.pairs >= model.due_pairs)


@inline
def _typical_pairs(cls: Any) -> tuple[float, float]:
    """The step's right and wrong weight, as the number of equal pairs that would tell as much."""
    right, wrong = cls.step[WEIGHT + RIGHT] * cls.unit[RIGHT], cls.step[WEIGHT + WRONG] * cls.unit[WRONG]
    if cls.square <= 0:
        return 0.0, 0.0
    cls.mass += right + wrong
    worth = cls.mass / cls.square
    fade = WEIGHT_MEMORY / (WEIGHT_MEMORY + cls.step[PAIRS + RIGHT] + cls.step[PAIRS + WRONG])
    cls.mass *= fade
    cls.square *= fade
    return right * worth, wrong * worth


@inline
def _add_evidence(sums: Any, fall: int, evidence: float, time: int) -> float:
    """Returns how much of the way to its threshold the sum has come."""
    if sums.sum[fall] == 0:
        sums.rising_since[fall] = time
    # The cap lets the alert resolve as soon after a long fault as after a short one.
    total: float = min(max(sums.sum[fall] + evidence, 0.0), sums.threshold[fall])
    sums.sum[fall] = total
    sums.peak[fall] = max(sums.peak[fall], total)
    sums.on[fall] = total == sums.threshold[fall] or (sums.on[fall] > 0 and total > 0)
    return total / float(sums.threshold[fall])
