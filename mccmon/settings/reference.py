"""Writes docs/settings.md from the settings' own types and docstrings: `make docs`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from mccmon.settings.root import Settings
from mccmon.settings.values import keys_of, sections_from

_INTRODUCTION = """\
# Settings

<!-- Generated from mccmon/settings by `make docs`. -->

Flags win over the environment, which wins over the file given as `--config`. [config/](../config) has
commented examples.

- In the environment, join a key's parts with `__` after `MCCMON_`: `MCCMON_KAFKA__BOOTSTRAP_SERVERS`.
- An unknown key is an error. Values load as typed: YAML's bare `no` is the class `no`.
- Durations are written `90s`, `15m`, `24h`, `7d` or `1h30m`, and sizes `512MiB` or `2GB`.
- Without a file there is one task, named `default`. `--slice`, `--window` and `--alert-below` apply to every
  task.
- [Changing settings](operating.md#changing-settings) says what each change does to the stored counts.
"""


def reference() -> str:
    return "\n".join([_INTRODUCTION, *_tables()])


def _tables() -> Iterator[str]:
    seen = set()
    for path, section in sections_from(Settings):
        rows = [
            f"| `{key}` | {_default(field)} | {_meaning(field)} |\n"
            for key, field in keys_of(section).items()
            if field.description
        ]
        if rows and section not in seen:
            heading = f"`{path}`" if path else "Top level"
            yield f"## {heading}\n\n| key | default | meaning |\n|---|---|---|\n{''.join(rows)}"
        seen.add(section)


def _default(field: FieldInfo) -> str:
    value: Any = field.get_default(call_default_factory=True)
    if field.is_required():
        return "required"
    if value in (None, (), {}) or isinstance(value, BaseModel):
        return ""
    if isinstance(value, tuple):
        value = ", ".join(value)
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _meaning(field: FieldInfo) -> str:
    meaning = " ".join((field.description or "").split())
    for annotation in (field.annotation, *get_args(field.annotation)):
        if get_origin(annotation) is Literal:
            meaning += f" One of {', '.join(f'`{choice}`' for choice in get_args(annotation))}."
    return meaning.replace("|", "\\|")


if __name__ == "__main__":
    Path("docs/settings.md").write_text(reference())
