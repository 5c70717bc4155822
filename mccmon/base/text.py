"""Wording that messages share."""

from collections.abc import Sequence


def listing(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and how many are left out."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def printable(text: str) -> str:
    """With control characters spelled out, so that a user's text cannot steer a terminal or forge a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
