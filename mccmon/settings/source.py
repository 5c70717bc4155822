"""Where a task's events come from, and how their fields are found."""

from mccmon.settings.values import Section


class SourceSettings(Section):
    topic: str | None = None
    """A Kafka topic."""
    topic_pattern: str | None = None
    """A regular expression. Every topic whose whole name matches is read, also one created later."""
    file: str | None = None
    """A path or glob of CSV, Parquet or JSON Lines files."""
    name: str | None = None
    """The `source` label in metrics. By default the topic, pattern or file."""

    @property
    def label(self) -> str:
        return self.name or self.topic or self.topic_pattern or self.file or ""

    @property
    def weighted(self) -> bool:
        """Whether events from here may carry a weight."""
        return False


class RegistrySettings(Section):
    url: str
    """The schema registry's address."""
