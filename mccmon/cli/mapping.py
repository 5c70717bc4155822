"""The flags that say how files are read, and a command to try when they do not suffice."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mccmon.base.errors import BadInput, Failure
from mccmon.base.time import wall_clock
from mccmon.check.columns import guess_mapping
from mccmon.check.suggest import leaves_of
from mccmon.decode.decoder import Decoder
from mccmon.decode.lookahead import decode_looking_ahead
from mccmon.decode.preview import preview
from mccmon.events import ABSENT, Events
from mccmon.replay.inputs import FIELD_FLAGS, SETTING_FLAGS, SIDE_FLAGS, Overrides, flag
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import TaskSettings
from mccmon.sources.batch import Part, Rows
from mccmon.sources.files.cursor import files_of, read_file
from mccmon.sources.files.options import ReadOptions, letters

_MOST_FILES = 6
_ROWS = 1_000
_MOST_LOST = 0.05
_REMEDIES: dict[str, dict[str, Any]] = {
    "ambiguous_time": {"time_format": "excel_days"},
    "ambiguous_list": {"lists": "vectors"},
    "bad_time": {"timestamp": None},
}
"""The likeliest cure for a reject reason."""


def overrides_of(flags: Mapping[str, Any]) -> Overrides:
    """`flags` are a command's parameters, by name."""
    given = {name: value for name, value in flags.items() if value not in (None, (), [])}
    if "ids" in given:
        given["id"] = given["ids"]
    if "probabilities" in given:
        given["probabilities"] = _probabilities(given["probabilities"])
    if "vector_classes" in given:
        given["vector_classes"] = given["vector_classes"].split(",")
    fields, settings, sides = (
        {name: given[name] for name in names if name in given}
        for names in (FIELD_FLAGS, SETTING_FLAGS, SIDE_FLAGS)
    )
    return Overrides(fields, settings, sides, has_settings_file=bool(flags.get("config")))


def _probabilities(written: list[str]) -> str | dict[str, str]:
    if len(written) == 1:
        return written[0]
    if not all("=" in each for each in written):
        raise BadInput("--probabilities: give one field that holds a list, or CLASS=FIELD for each class.")
    return dict(each.split("=", 1) for each in written)


def command_to_try(command: str, flags: Mapping[str, Any]) -> str | None:
    """The command with guessed flags added, if that makes pairs of the files' first rows."""
    with suppress(Failure):
        heads = _heads([pattern for name in ("files", *SIDE_FLAGS) for pattern in flags.get(name) or ()])
        if _trial(flags, heads) is None:
            return None
        better = _with_guesses(flags, heads)
        for _ in _REMEDIES:
            if (reason := _trial(better, heads)) not in _REMEDIES:
                break
            better |= {name: value for name, value in _REMEDIES[reason].items() if not flags.get(name)}
        line = shlex.join(["mccmon", command, *_arguments(better)])
        if reason is None and line.isprintable():
            return line
    return None


def _heads(patterns: list[str]) -> dict[str, Part]:
    """By pattern, the first rows of its first file. A pipe cannot be read again."""
    options, heads = ReadOptions(TaskSettings().limits.message_size), {}
    for pattern in dict.fromkeys(patterns[: _MOST_FILES // 2] + patterns[-_MOST_FILES // 2 :]):
        file = next(iter(files_of(pattern)))
        is_pipe = Path(file).exists() and not Path(file).is_file()
        if not is_pipe and (part := next(read_file(file, options), None)):
            heads[pattern] = part.cut(0, _ROWS)
    return heads


def _with_guesses(flags: Mapping[str, Any], heads: Mapping[str, Part]) -> dict[str, Any]:
    """What the user gave stands, and what is the default needs no flag."""
    task = TaskSettings()
    leaves = {name: leaves_of(preview(head, SourceSettings(file=name), task)) for name, head in heads.items()}
    guess = guess_mapping(leaves, flags)
    if guess.get("score") == "prediction":
        del guess["score"]
    if any(flags.get(name) for name in ("prediction", "probabilities")) and "score" in guess:
        del guess["score"]
    only_tables = all(isinstance(head, Rows) for head in heads.values())
    added = {
        name: value
        for name, value in guess.items()
        if (letters(str(value)) if only_tables else value) != name
    }
    if "id" in added:
        added["ids"] = [added.pop("id")]
    if "probabilities" in added:
        added["probabilities"] = [f"{name}={path}" for name, path in added["probabilities"].items()]
    if "vector_classes" in added:
        added["vector_classes"] = ",".join(added["vector_classes"])
    if "outcomes" in added:
        sides = {name: [added.pop(name)] for name in SIDE_FLAGS}
        added |= sides if len(flags.get("files") or ()) == 2 else {}
    better = added | {name: value for name, value in flags.items() if value not in (None, (), [])}
    return better | {"files": []} if "outcomes" in added else better


def _trial(flags: Mapping[str, Any], heads: Mapping[str, Part]) -> str | None:
    """The commonest reason why these flags lose rows. None if they lose few, and find both sides."""
    overrides = overrides_of(flags)
    sides = {pattern: side for side, patterns in overrides.sides.items() for pattern in patterns}
    try:
        sources = [overrides.for_side(sides.get(name)).apply(SourceSettings(file=name)) for name in heads]
        decoders = [Decoder(source, TaskSettings(sources=tuple(sources))) for source in sources]
        decoded = [
            decode_looking_ahead(decoder, head, lambda file: (), wall_clock())
            for decoder, head in zip(decoders, heads.values(), strict=True)
        ]
    except BadInput:
        return "unusable_file"
    rejections = [each for one in decoded for each in one.rejections if each.reason != "no_label"]
    if sum(each.count for each in rejections) > _MOST_LOST * sum(one.messages for one in decoded):
        return max(rejections, key=lambda each: each.count).reason
    events = Events.concat([one.events for one in decoded]) if decoded else Events.none()
    return (
        None
        if all((side.codes != ABSENT).any() for side in (events.predicted, events.actual))
        else "no_class"
    )


def _arguments(flags: Mapping[str, Any]) -> Iterator[str]:
    yield from flags.get("files") or ()
    names = {"ids": "id", "slices": "slice", "windows": "window", "output": "format"}
    for name, given in sorted(flags.items(), key=lambda each: each[0] not in SIDE_FLAGS):
        if name != "files" and given is not None and (name, given) != ("output", "table"):
            for value in given if isinstance(given, list | tuple) else [given]:
                yield from (flag(names.get(name, name)), str(value))
