"""Guesses where a field is, from the names and values in a few messages."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

import msgspec

from mccmon.base.errors import BadInput, Unavailable
from mccmon.base.time import wall_clock
from mccmon.decode.decoder import Decoder
from mccmon.decode.preview import Preview
from mccmon.settings.places import Place
from mccmon.settings.presets import PRESETS
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import TaskSettings
from mccmon.sources.batch import Part
from mccmon.sources.schema import SchemaRegistry

_WORDS = {
    "id": "id uuid guid key ref reference",
    "prediction": "prediction predictions predicted pred preds yhat hat decision verdict guess "
    "result output class",
    "label": "label labels actual truth true gold outcome target observed y is class",
    "model": "model variant version",
    "score": "score probability proba prob confidence",
    "timestamp": "timestamp time ts at date datetime created",
}
"""What each field tends to be called, the likeliest first."""
_TRUTH = {"actual", "truth", "true", "gold"}
_OF_THE_MODEL = {"model", "result", "output", "prediction", "predicted", "pred"}
_DEEPEST = 8
_MOST_LEAVES = 500
_LIKELY = 0.5
_ALIKE = 0.8
_PLAIN_NAME = re.compile(r"[^\s.\[\]|$=\"][^.\[\]|]*")

Leaves = dict[str, list[Any]]
"""For each path, the values found there."""


def leaves_of(previews: Sequence[Preview]) -> Leaves:
    leaves: Leaves = defaultdict(list)
    for each in previews:
        for start, value in (("", each.value), ("$key", each.key), ("$header", each.headers)):
            for path, leaf in islice(_leaves(start, value, 0), _MOST_LEAVES):
                if path and (path in leaves or len(leaves) < _MOST_LEAVES):
                    leaves[path].append(leaf)
    return leaves


def _leaves(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, str) and value.startswith("{"):
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(value)
    if depth > _DEEPEST or value is None or value == "":
        return
    if isinstance(value, dict):
        for name, inner in value.items():
            step = f".{name}" if _PLAIN_NAME.fullmatch(str(name)) else f'["{name}"]'
            yield from _leaves(f"{path}{step}".removeprefix("."), inner, depth + 1)
    elif isinstance(value, list):
        for inner in value[:1]:
            yield from _leaves(f"{path}[*]" if path and isinstance(inner, dict) else path, inner, depth + 1)
    else:
        yield path, value


def suggest_paths(missing: dict[str, str], leaves: Leaves, taken: set[str]) -> dict[str, str]:
    """For each field that is not at its path, the likeliest other. No path is suggested twice."""
    scores = [
        (likelihood(field, given, path, values), field, path)
        for field, given in missing.items()
        for path, values in leaves.items()
        if path.strip().casefold() not in taken
    ]
    found: dict[str, str] = {}
    for score, field, path in sorted(scores, key=lambda each: (-each[0], len(each[2]))):
        if score >= _LIKELY and field not in found and path not in found.values():
            found[field] = path
    return {field: found[field] for field in missing if field in found}


def words_in(path: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", path)]


def likelihood(field: str, given: str, path: str, values: list[Any]) -> float:
    """How likely the field, which is not at the `given` path, is at this one: 0, up to a little over 1."""
    kind = "timestamp" if field == "label_timestamp" else field
    if not could_hold(kind, values):
        return 0
    words, usual = words_in(path), _WORDS.get(kind, "").split()
    score = max((1 - usual.index(word) / (2 * len(usual)) for word in words if word in usual), default=0)
    if kind == "label" and len(words) > 1 and not _TRUTH.isdisjoint(words):  # As in `true_label`.
        score += 0.2
    # In `result.label` the parent says what it is, and in `model_id` the first word does.
    if kind in ("id", "label") and not _OF_THE_MODEL.isdisjoint(words[:-1]):
        score -= 0.4
    last, wanted = (name.rpartition(".")[2].casefold() for name in (path, given))
    alike = max(SequenceMatcher(None, *pair).ratio() for pair in ((last, wanted), (path, given)))
    if alike < _ALIKE:
        return score
    # A path that the user wrote was probably misspelled, which outweighs the usual words.
    return max(score, alike + 0.1) if given != field else score or alike


def could_hold(field: str, values: list[Any]) -> bool:
    texts = [str(value) for value in values]
    distinct, fractions = len(set(texts)), any(re.fullmatch(r"0[.,]\d*[1-9]\d*", text) for text in texts)
    match field:
        case "id":
            return not fractions and (len(texts) < 10 or distinct > len(texts) / 10)
        case "prediction" | "label" | "model":
            return not fractions and (len(texts) < 20 or distinct < len(texts))
        case "score":
            return fractions
        case "timestamp":
            return all(re.search(r"\d{9}|\d[-/.:]\d+[-/.:]\d|\d:\d\d", text) for text in texts)
    return True


def suggest_preset(
    head: Part, source: SourceSettings, task: TaskSettings, registry: SchemaRegistry | None
) -> str | None:
    """The preset that gets the most out of these messages, if any gets something."""
    place = source.model_dump(include={*Place.model_fields})
    counts = {}
    for name in PRESETS:
        trial = SourceSettings.model_validate({**place, "preset": name})
        with suppress(BadInput, Unavailable):
            counts[name] = len(Decoder(trial, task, registry).decode(head, wall_clock()).events)
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None
