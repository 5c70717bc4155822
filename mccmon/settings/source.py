"""Where a task's events come from, and how their fields are found."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from mccmon.settings.paths import parse_choice
from mccmon.settings.places import Place
from mccmon.settings.presets import PRESETS
from mccmon.settings.values import Duration, Section, written

EPOCH_UNITS = {"epoch_s": 10**9, "epoch_ms": 10**6, "epoch_us": 10**3, "epoch_ns": 1}
"""The nanoseconds in each unit."""
DAY_COUNTS = {"epoch_days": 0, "excel_days": 25_569}
"""The number that each way of counting days gives to 1 January 1970."""


def _checked_path(text: str) -> str:
    parse_choice(text)
    return text


def _paths(text: str) -> set[str]:
    """Case-folded, as a table's columns are matched."""
    return {repr(path).casefold() for path in parse_choice(text)}


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value,)


PathText = Annotated[str, AfterValidator(_checked_path)]
_Paths = Annotated[
    tuple[PathText, ...],
    BeforeValidator(_listed, json_schema_input_type=str | list[str]),
    Field(min_length=1),
]
_Texts = Annotated[tuple[str | None, ...], BeforeValidator(_listed)]


class Fields(Section):
    id: _Paths | None = ("id",)
    """The decision's id. A list makes one id of several fields."""
    model: PathText | None = "model"
    """The model's name."""
    prediction: PathText | None = "prediction"
    """The predicted class, or a list of them for a batch."""
    probabilities: PathText | Annotated[dict[str, PathText], Field(min_length=2)] | None = None
    """A list with one number for each class, or a path for each class. The largest gives the prediction."""
    score: PathText | None = "score"
    """The probability that the model gave."""
    label: PathText | None = "label"
    """The actual class, or a list of them for a batch."""
    timestamp: PathText | None = "timestamp"
    """The event's time."""
    label_timestamp: PathText | None = "label_timestamp"
    """The outcome's time, where it differs."""
    weight: PathText | None = None
    """How many decisions this one stands for."""
    row: PathText | None = None
    """Which row of a batch an event is about, counted from 0."""
    slices: dict[str, PathText | None] = Field(default_factory=dict)
    """Where this source has each of the task's slices. By default a slice's name is its path."""

    @field_validator("label")
    @classmethod
    def _not_the_prediction(cls, label: str | None, info: ValidationInfo) -> str | None:
        prediction = info.data.get("prediction")
        if label and prediction and _paths(label) & _paths(prediction):
            raise ValueError(
                f'the prediction and the label would both be read from "{label}", so every pair would be '
                "right. Give each its own field, or in `fields` write null for the one that is not there"
            )
        return label


class Condition(Section):
    """Written as one value, a list of values, or `{not: ...}`. null stands for a missing field."""

    model_config = ConfigDict(populate_by_name=True)

    one_of: _Texts = ()
    """The field must have one of these values."""
    none_of: _Texts = Field(default=(), alias="not")
    """The field must have none of these values."""

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"one_of": value}


class SourceSettings(Place):
    """A place, and the mapping from its messages to events, which is the same for every kind."""

    name: str | None = None
    """The `source` label in metrics. By default the topic, pattern or file."""
    preset: str | None = None
    """Settings for a well-known producer, such as `kserve` or `debezium`. Those given here go on top."""
    format: Literal["auto", "text", "open-inference"] = "auto"
    """`auto` reads JSON, and Avro, Protobuf or JSON Schema as a schema registry frames them."""
    key_format: Literal["auto", "text", "integer", "framed"] = "auto"
    """How to read `$key`. `framed` is as a schema registry's serializers write it."""
    root: PathText | None = None
    """The part of a message where paths start."""
    fields: Fields = Fields()
    """A path for each field. null turns a field off."""
    where: dict[PathText, Condition] = Field(default_factory=dict)
    """Paths, each with the values it must have. Other messages are ignored."""
    delete_when: dict[PathText, Condition] = Field(default_factory=dict)
    """A message that meets any of these conditions is a delete."""
    withdraw_on: Annotated[tuple[Literal["delete", "tombstone"], ...], BeforeValidator(_listed)] = ()
    """Which of `delete` and `tombstone` retract an outcome. Otherwise they are ignored."""
    score_threshold: float | None = None
    """A score from this up is the class `1`, and a lower one is `0`."""
    vector_classes: tuple[str, ...] | None = Field(default=None, min_length=2)
    """The class at each position of a vector of probabilities. By default 0, 1, 2 and so on."""
    lists: Literal["auto", "batches", "vectors"] = "auto"
    """Whether a prediction or label such as `[0, 1]` has a class for each row or a number for each class."""
    decimal_mark: Literal[".", ","] | None = None
    """Of weights and banded slices that are written as text. By default the data must show it."""
    time_format: str | None = None
    """A strptime format such as `%d/%m/%Y %H:%M`, or `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns`,
    `epoch_days` or `excel_days`."""
    time_zone: str = "UTC"
    """The zone of times that name none, such as `Europe/Amsterdam`."""

    @property
    def label(self) -> str:
        return self.name or self.place

    @property
    def weighted(self) -> bool:
        """Whether events from here may carry a weight."""
        return self.fields.weight is not None

    @property
    def classes_by_position(self) -> tuple[str, ...] | None:
        """The class at each position of a vector, unless that is the position itself."""
        probabilities = self.fields.probabilities
        return tuple(probabilities) if isinstance(probabilities, dict) else self.vector_classes

    @model_validator(mode="before")
    @classmethod
    def _on_top_of_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(name := given.get("preset"), str):
            return given
        if name not in PRESETS:
            raise ValueError(f'preset: "{name}" is not a preset. Choose from {", ".join(PRESETS)}')
        merged = {**PRESETS[name], **given}
        for key, value in PRESETS[name].items():
            if isinstance(value, dict) and isinstance(given.get(key), dict):
                merged[key] = value | given[key]
        return merged

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.vector_classes and isinstance(self.fields.probabilities, dict):
            raise ValueError("`fields.probabilities` names the classes already. Remove `vector_classes`")
        if self.score_threshold is not None and len(self.classes_by_position or ()) > 2:
            raise ValueError("`score_threshold` needs two classes, and more are named. Remove it")
        if self.repeats and self.fields.id is None:
            raise ValueError(
                "fields.id: some rows of a query are read twice, so they need ids. Name the column"
            )
        return self

    @field_validator("time_format")
    @classmethod
    def _gives_a_date(cls, layout: str | None) -> str | None:
        if layout is None or layout in EPOCH_UNITS | DAY_COUNTS:
            return layout
        sample = datetime(2026, 11, 23, tzinfo=UTC)
        try:
            if datetime.strptime(sample.strftime(layout), layout).date() == sample.date():  # noqa: DTZ007
                return layout
        except (ValueError, re.error):
            pass
        raise ValueError(
            f'"{layout}" does not give a year, a month and a day. '
            f"Write it like %d/%m/%Y %H:%M:%S, or choose from {', '.join(EPOCH_UNITS | DAY_COUNTS)}"
        )

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            return name if name == "UTC" else ZoneInfo(name).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f'"{name}" is not a time zone. Write it like Europe/Amsterdam') from None


class RegistrySettings(Section):
    url: str
    """The schema registry's address."""
    username: str | None = None
    """For basic authentication. On Confluent Cloud, the API key."""
    password: SecretStr | None = None
    """For basic authentication. On Confluent Cloud, the API secret."""
    token: SecretStr | None = None
    """A bearer token, in place of a username and password."""
    ca_file: FilePath | None = None
    """Certificates to trust, in place of the system's."""
    cert_file: FilePath | None = None
    """A client certificate, for mutual TLS."""
    key_file: FilePath | None = None
    """The client certificate's key, if it is not in `cert_file`."""
    timeout: Duration = written("5s", gt=0)
    """How long to wait for an answer before pausing and trying again."""

    @field_validator("url")
    @classmethod
    def _plain_address(cls, url: str) -> str:
        parts = urlsplit(url)
        if "@" in url:
            raise ValueError("the address is logged, so it may hold no secret. Use `username` and `password`")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError(f'"{url}" is not an address. Write it like https://registry:8081')
        return url.rstrip("/")

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("`username` and `password` go together. Give both")
        if self.token is not None and self.username is not None:
            raise ValueError("give either `token` or `username` and `password`")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        return self
