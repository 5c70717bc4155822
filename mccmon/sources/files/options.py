"""How a file is to be read, whatever its format."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache


class Writer(Enum):
    """What is known of a file's writer. It decides the fate of a last line without a line break."""

    ACTIVE = auto()
    """The line is waited for."""
    PAUSED = auto()
    """It is taken if it is a CSV row with all of its cells, as many exports end."""
    FINISHED = auto()
    """It is taken as it is. The end of a gzip file says so itself."""


@dataclass(frozen=True, slots=True)
class ReadOptions:
    longest: int
    """The most bytes in a line or row."""
    writer: Writer = Writer.FINISHED
    columns: Set[str] | None = None
    """Those of use, whatever their case and spaces. The others keep their names, but hold only nulls."""

    def of_use(self, names: Sequence[str]) -> list[str] | None:
        """None for all of them. Names that repeat cannot be chosen from."""
        if self.columns is None or len(set(names)) < len(names):
            return None
        folded = set(map(letters, self.columns))
        return [name for name in names if letters(name) in folded] or None


@lru_cache(maxsize=2**12)
def letters(name: str) -> str:
    """What is left of a column's name without its letter case, spaces and punctuation.

    A leading underscore stays: `_id` and `_score` are a database's own.
    """
    return "_" * name.startswith("_") + "".join(filter(str.isalnum, name.casefold()))
