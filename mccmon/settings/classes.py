"""Class names, and the spellings that mean each."""

from typing import TypeAlias

Classes: TypeAlias = dict[str, list[str]]
"""Each class with its aliases."""


def class_name(spelling: str, classes: Classes | None) -> str | None:
    """The class that a spelling means, or None if it means none."""
    return spelling.strip().casefold()
