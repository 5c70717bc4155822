"""Lays flags over the environment over the file, and says clearly what is wrong with the result."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import EnvSettingsSource, SettingsError

from mccmon.base.errors import BadInput
from mccmon.settings.root import DEFAULT_TASK, Environment, Settings
from mccmon.settings.values import keys_of, section_in, sections_from
from mccmon.settings.yaml_file import read_yaml

_MOST_ERRORS = 10
_STARTS_WITH_A_PLACE = re.compile(r"[a-z_]+(\[\d+\])?(\.[\w.-]+)*: ")
_PLAINER = {
    "missing": "this is required",
    "model_type": "this takes keys with values",
    "dict_type": "this takes keys with values",
    "tuple_type": "this takes a list, such as [a, b]",
    "list_type": "this takes a list, such as [a, b]",
}

Layer = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Flags:
    """What the command line can set. Those that belong to a task apply to every task."""

    listen: str | None = None
    state_dir: Path | None = None
    bootstrap_servers: str | None = None
    topics: Sequence[str] | None = None
    files: Sequence[str] | None = None
    slices: Sequence[str] | None = None
    windows: Sequence[str] | None = None
    alert_below: float | None = None
    log_format: str | None = None
    cluster: str | None = None


NO_FLAGS = Flags()


def load_settings(path: Path | str | None = None, flags: Flags = NO_FLAGS) -> Settings:
    try:
        layers = {
            str(path): read_yaml(Path(path)) if path else {},
            "environment": EnvSettingsSource(Environment)(),
        }
    except SettingsError as error:
        raise BadInput(f"environment: {error}. Give it as JSON, or set its parts, joined by `__`.") from None
    tasks = reduce(_merge, layers.values()).get("tasks")
    layers["command line"] = _flag_layer(flags, tasks or {DEFAULT_TASK: {}})
    return validated(layers)


def require_sources(settings: Settings, tasks: Iterable[str]) -> None:
    for name in tasks:
        if not settings.tasks[name].sources:
            raise BadInput(
                f"Task {name} has nothing to read. Give --topic or --file, or `sources` in --config."
            )


def validated(layers: dict[str, Layer]) -> Settings:
    """Each layer is laid over those before it, and an error names the one at fault."""
    try:
        return Settings.model_validate(reduce(_merge, layers.values()))
    except ValidationError as error:
        lines = [_explain(details, layers) for details in error.errors(include_input=False)]
        raise BadInput("\n".join(lines[:_MOST_ERRORS])) from None


def _merge(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _merge(below.get(key), value) for key, value in above.items()}


def _slice(flag: str) -> str | dict[str, list[str]]:
    """`amount=10,100` is a slice with bands."""
    banded = re.fullmatch(r"(.+)=([-+\d.,e ]+)", flag)
    return {banded[1]: banded[2].split(",")} if banded else flag


def _given(**values: Any) -> Layer:
    return {key: value for key, value in values.items() if value}


def _flag_layer(flags: Flags, tasks: Any) -> Layer:
    layer = _given(
        listen=flags.listen,
        state_dir=flags.state_dir,
        kafka=_given(bootstrap_servers=flags.bootstrap_servers),
        cluster=_given(name=flags.cluster),
        log=_given(format=flags.log_format),
    )
    if not isinstance(tasks, dict):
        return layer
    sources = [{"topic": each} for each in flags.topics or ()] + [
        {"file": each} for each in flags.files or ()
    ]
    if sources and len(tasks) > 1:
        raise BadInput(
            "--topic and --file cannot say which task they are for. List them under its `sources`."
        )
    layer["tasks"] = {}
    for name, task in tasks.items():
        if isinstance(task, dict):
            slices = [*map(_slice, flags.slices or ())]
            layer["tasks"][name] = _given(sources=sources, slices=slices, windows=flags.windows)
            if flags.alert_below is not None and isinstance(alerts := task.get("alerts", []), list):
                others = [
                    rule for rule in alerts if not (isinstance(rule, dict) and rule.get("name") == "low")
                ]
                layer["tasks"][name]["alerts"] = [*others, {"name": "low", "below": flags.alert_below}]
    return layer


def _explain(details: ErrorDetails, layers: dict[str, Layer]) -> str:
    location = details["loc"]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    cause = _PLAINER.get(details["type"]) or details["msg"].removeprefix("Value error, ").rstrip(".")
    if details["type"] == "extra_forbidden":
        cause = f"unknown key. {_remedy(str(location[-1]), _keys_beside(location))}"
    if _STARTS_WITH_A_PLACE.match(cause):
        location = (*location, *re.findall(r"[a-z_]+", cause)[:1])
        place = f"{place}.{cause.split(': ')[0]}".lstrip(".")
        cause = cause.split(": ", 1)[1]
    # The layer that reaches furthest along the place is the one that put it there.
    origin = max(reversed(layers), key=lambda name: _reach(layers[name], location))
    return f"{origin}: {place}: {cause}" + ("" if cause.endswith("?") else ".")


def _remedy(key: str, known: list[str]) -> str:
    """An unknown key may be misplaced, misspelled or neither."""
    homes = [path for path, section in sections_from(Settings) if key in keys_of(section)]
    places = " or ".join(f"under `{path}`" if path else "at the top level" for path in homes)
    hints = [f"It belongs {places}."] if homes else []
    hints += [f"Did you mean `{close}`?" for close in get_close_matches(key, known, n=1)]
    return " ".join(hints).rstrip(".") or f"Use one of: {', '.join(known)}"


def _reach(layer: Any, location: Sequence[int | str]) -> int:
    try:
        return 1 + _reach(layer[location[0]], location[1:])
    except (LookupError, TypeError):
        return 0


def _keys_beside(location: Sequence[int | str]) -> list[str]:
    section: type[BaseModel] = Settings
    for previous, part in zip((None, *location), location[:-1], strict=False):
        if previous != "tasks" and part in section.model_fields:
            section = section_in(section.model_fields[str(part)].annotation) or section
    return [*keys_of(section)]
