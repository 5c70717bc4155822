"""Where a source's events are. The key that a user gives decides the kind of source."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from mccmon.settings.push import PushSettings
from mccmon.settings.sql import SqlSettings
from mccmon.settings.values import Section

KINDS = {
    "file": "files",
    "sql": "sql",
    "topic": "kafka",
    "topic_pattern": "kafka",
    "push": "push",
}
"""For each key, the package in `mccmon.sources` that reads it. A task polls them in this order, so that
stored history comes before the streams that follow on from it."""

STORES = ("s3", "gs", "az")
"""The schemes of the object stores that `file` may name."""


class Place(Section):
    topic: str | None = Field(default=None, min_length=1)
    """A Kafka topic."""
    topic_pattern: str | None = Field(default=None, min_length=1)
    """A regular expression. Every topic whose whole name matches is read, also one created later."""
    file: str | None = Field(default=None, min_length=1)
    """A path, glob or folder of CSV, Parquet or JSON Lines, on disk or at `s3://`, `gs://` or `az://`."""
    sql: SqlSettings | None = None
    """A query on a database."""
    push: PushSettings | None = None
    """Events that are posted to `/api/v1/tasks/TASK/events`."""

    @property
    def repeats(self) -> bool:
        """Whether it may hand on a row twice, so that only a row with an id can be counted once."""
        return self.sql is not None

    @property
    def retains(self) -> bool:
        """Whether it still holds its messages after they are counted."""
        return self.push is None

    @property
    def key(self) -> str:
        """The key that names the place, such as `topic`."""
        return self._keys_given()[0]

    @property
    def kind(self) -> str:
        return KINDS[self.key]

    @property
    def place(self) -> str:
        """The name that the user knows, such as a topic. It is shown and stored, so it is no secret."""
        return str(getattr(self, self.key))

    def _keys_given(self) -> list[str]:
        return [key for key in KINDS if getattr(self, key) is not None]

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if len(self._keys_given()) != 1:
            *others, last = (f"`{key}`" for key in Place.model_fields)
            raise ValueError(f"a source needs exactly one of {', '.join(others)} and {last}")
        return self

    @field_validator("file")
    @classmethod
    def _known_store(cls, file: str | None) -> str | None:
        if url := re.match(r"(\w+)://([^/]*)", file or ""):
            if "@" in url[2] or ":" in url[2]:
                raise ValueError(
                    "the URL is shown, so it may hold no secret. Put credentials in the environment"
                )
            if url[1] not in STORES or not re.fullmatch(r"[\w.-]+", url[2]):
                raise ValueError(
                    "write the URL like s3://bucket/folder, gs://bucket/folder or az://container/folder"
                )
        return file

    @field_validator("topic_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(
                f'"{pattern}" is not a regular expression: {error}. Write .* for "any"'
            ) from None
        return pattern
