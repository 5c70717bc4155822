"""The kinds of value that settings are made of."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.fields import FieldInfo

from mccmon.base.time import parse_duration

Severity = Literal["info", "warning", "critical"]


class Section(BaseModel):
    """A group of settings. The docstring under each field is its entry in the settings reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_default=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )


def section_in(annotation: Any) -> type[Section] | None:
    """The section that a setting holds one or many of."""
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def keys_of(section: type[BaseModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in section.model_fields.items()}


def sections_from(section: type[BaseModel], path: str = "") -> Iterator[tuple[str, type[BaseModel]]]:
    """This section and all within it, each with its path, such as `tasks.NAME.sources[]`."""
    yield path, section
    parts: dict[object, str] = {dict: ".NAME", tuple: "[]"}
    for key, field in keys_of(section).items():
        if inner := section_in(field.annotation):
            part = parts.get(get_origin(field.annotation), "")
            yield from sections_from(inner, f"{path}.{key}{part}".lstrip("."))


def _duration(value: Any) -> int:
    return parse_duration(str(value))


Duration = Annotated[int, BeforeValidator(_duration, json_schema_input_type=str)]
"""Written as `90s` or `7d`, held as microseconds. Give a default with `written`."""


def written(default: str, **constraints: Any) -> Any:
    """A default as a user would write it, such as `written("90d")`."""
    return Field(default=default, **constraints)
