"""`drift` and `prediction_shift` kept a detector for each model. Their normals and open alerts are handed on.

They become one document for each alert, which its watch takes up: see alerts/drift/inherit.py.
"""

from typing import Any

import numpy as np

from mccmon.base.arrays import Floats
from mccmon.state.draft import Draft

# The columns of a tally, which had a row for each class.
_CORRECT, _MISSED, _CORRECT_PAIRS, _MISSED_PAIRS, _MISTAKEN = 0, 1, 2, 3, 8
# Records were stored as 8-byte words: a model's, and then one for each class.
_DRIFT_CLASS, _EPISODE, _LAST_PREDICTION = 57, slice(31, 40), -2
_SHIFT_MODEL, _PERIOD, _ROWS, _STATE, _SINCE, _DAYS = 37, 3, slice(5, 29), 29, 31, 35
_SHIFT_CLASS, _LOWEST, _HIGHEST, _NORMAL, _SHARE = 29, 24, 25, 26, 27
_FIRING = 2


def migrate(state: Draft) -> None:
    for old, new, convert in (("drift/", "series/pairs", _drift), ("shift/", "series/predictions", _shift)):
        keys = [key for key in state if key.startswith(old) and key.endswith("/counts")]
        found = [(key.split("/"), *each) for key in keys if (each := convert(state, key))]
        if found and "cluster/rounds" not in state:
            models = [model | {"code": int(parts[2])} for parts, model, _ in found]
            start = int(found[0][0][1].split("+")[0]) or None
            now = max(now for *_, now in found)
            state.put(f"{new}/inherited", {"reference_from": start, "now": now, "models": models})
        state.drop(old)


def _drift(state: Draft, key: str) -> tuple[dict[str, Any], int] | None:
    memory, words = state.document(key.removesuffix("counts") + "memory"), np.frombuffer(state[key], "<i8")
    if not memory["armed"]:
        return None
    reference, status, history = memory["reference"], memory["finding"], memory["history"]
    header = len(words) - words[1] * _DRIFT_CLASS
    fall = words[header:].view("<f8").reshape(-1, _DRIFT_CLASS)[:, _EPISODE].copy()
    if not memory["fast"]:
        fall[:] = 0
        for period in history["periods"]:
            tally = _unpacked(period["tally"])
            fall[: len(tally)] += tally * (period["end"] > status["since"])
    normal = _unpacked(reference["tally"])
    used = 1 + max(np.flatnonzero(each.any(axis=1)).max(initial=1) for each in (normal, fall))
    model = {
        "last": max(int(words[:header][_LAST_PREDICTION]), 0),
        "span": reference["span"],
        "normal": _sums(normal[:used]),
        "dispersion": reference["dispersion"],
        "wander": [reference["daily_wander"] ** 2 / max(1 - reference["mcc"] ** 2, 0.01)],
        "since": status["since"] if status["state"] == "firing" else None,
        "fall": _sums(fall[:used]),
    }
    return model, history["end"]


def _shift(state: Draft, key: str) -> tuple[dict[str, Any], int] | None:
    words, period = np.frombuffer(state[key], "<i8"), int(key.split("/")[1].split("+")[1])
    if not words[_STATE]:
        return None
    classes = words[_SHIFT_MODEL:].view("<f8").reshape(-1, _SHIFT_CLASS)
    classes = classes[: 1 + np.flatnonzero(classes.any(axis=1)).max(initial=1)]
    periods = max(int(words[_DAYS]), 7 * 12)
    each_period = max(words[_ROWS].view("<f8").mean(), 5)
    low, high = 2 * np.arcsin(np.sqrt(classes[:, [_LOWEST, _HIGHEST]].T.clip(0, 1)))

    def sums(predictions: Floats) -> list[list[float]]:
        return [[each, 0, 0, each] for each in predictions.tolist()]

    model = {
        "last": int(words[_PERIOD]) * period,
        "span": periods * period,
        "normal": sums(classes[:, _NORMAL] * each_period * periods),
        "wander": [0, *(((high - low) / 3) ** 2).tolist()],
        "dispersion": 1.0,
        "since": int(words[_SINCE]) if words[_STATE] == _FIRING else None,
        "fall": sums(classes[:, _SHARE] * each_period * 12),
    }
    return model, int(words[_PERIOD]) * period


def _unpacked(array: list[Any]) -> Floats:
    return np.frombuffer(array[1]).reshape(array[0])


def _sums(tally: Floats) -> Any:
    """Correct, missed and mistaken weight, and the squares of the first and last together."""
    correct, missed, mistaken = tally[:, [_CORRECT, _MISSED, _MISTAKEN]].T
    units = correct / tally[:, _CORRECT_PAIRS].clip(1), missed.sum() / tally[:, _MISSED_PAIRS].sum().clip(1)
    return np.column_stack((correct, missed, mistaken, correct * units[0] + mistaken * units[1])).tolist()
