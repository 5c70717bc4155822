"""Events that never reach the windows: `rows_rejected` and `ids_reused`."""

import math
from collections.abc import Mapping

import numpy as np

from mccmon.base.arrays import Floats
from mccmon.diagnose.finding import CheckResult, Finding
from mccmon.diagnose.totals import Increase, Totals, unwanted
from mccmon.stats.matrices import sums
from mccmon.windows.cells import Breakdown

REJECTED, REUSED = "rows_rejected", "ids_reused"

_MOST_REUSED = 0.05
_ALWAYS_ENOUGH_REJECTED = 10
"""Of n events, fewer than √n cannot move MCC by much more than its interval allows for."""
_STRAY_REJECTIONS = 2
"""So many must not raise an alert, even among the first few messages."""
_LEAST_CONFLICTS = 5
_ENOUGH_EVENTS = 100
_STANDARD_ERRORS = 3


def check_rejections(increase: Increase, totals: Totals, limit: float) -> CheckResult[str]:
    """Which sources have lost over `limit` of their events."""
    found, clear = {}, set()
    for source, (events, lost) in increase.sources.items():
        enough = lost >= _ALWAYS_ENOUGH_REJECTED or lost > max(math.sqrt(events), _STRAY_REJECTIONS)
        if enough and _is_over(limit, lost / events, lost, increase):
            found[source] = _rejected(source, events, lost, totals)
        elif events >= _ENOUGH_EVENTS and lost <= limit * events:
            clear.add(source)
    return CheckResult(found, clear.__contains__)


def check_reuse(increase: Increase, codes: Mapping[str, int], disagreement: Floats) -> CheckResult[int]:
    """Which models reuse ids. `disagreement` is the chance that two of a model's decisions differ in class.

    A retry always has the class that it had before, and another decision only by chance. So the repeats with
    another class show how many of all the repeats are other decisions, whatever their times.
    """
    found, clear = {}, set()
    for name, (events, repeats, conflicts) in increase.models.items():
        if (model := codes.get(name)) is None or not events:
            continue
        share = min(repeats, conflicts / max(disagreement[model], 1e-9)) / events if conflicts else 0
        if conflicts >= _LEAST_CONFLICTS and _is_over(_MOST_REUSED, share, conflicts, increase):
            found[model] = _reused(float(share), conflicts)
        elif events >= _ENOUGH_EVENTS and share <= _MOST_REUSED:
            clear.add(model)
    return CheckResult(found, clear.__contains__)


def disagreement_of(lifetime: list[Breakdown], models: int) -> Floats:
    """By model, the chance that two predictions differ. The first breakdown that has the model decides."""
    chance = np.zeros(models)
    for each in reversed(lifetime):
        shares = each.predictions.weight / each.predicted[each.predictions.matrix]
        chance[each.model] = 1 - sums(each.predictions.matrix, shares**2, len(each.model))
    return chance


def _is_over(limit: float, share: float, count: int, increase: Increase) -> bool:
    """A window is tested again and again, so it must be over the limit by more than chance explains."""
    return share * (1 if increase.is_whole else 1 - _STANDARD_ERRORS / math.sqrt(count)) > limit


def _rejected(source: str, events: int, lost: int, totals: Totals) -> Finding:
    reasons = unwanted(totals.sources[source])
    latest = [each for each in totals.rejections if each.source == source and each.reason in reasons]
    example = max(latest, key=lambda each: reasons[each.reason], default=None)
    cause = f" One is {example.place}: {example.detail}." if example else ""
    message = (
        f"{lost:,} of {events:,} events from {source} were rejected ({lost / events:.0%}). The rest may be "
        f"no fair sample, so MCC is withheld.{cause} To accept the loss, raise `limits.rejected`."
    )
    return Finding(REJECTED, message, {"source": source, "events": events, "rejected": lost})


def _reused(share: float, conflicts: int) -> Finding:
    message = (
        f"About {share:.0%} of the predictions have an id that this model already used for another decision. "
        "They are paired with the wrong labels, so MCC is withheld. An id must name one decision: add a "
        "field to `fields.id` (--id), or name the model in `fields.model` (--model)."
    )
    return Finding(REUSED, message, {"share": share, "conflicts": conflicts})
