"""Reads and decodes the next part of a backlog on a second core, while the last is being counted."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

_Part = TypeVar("_Part")

_LONGEST_SECONDS = 0.3
"""Snapshots, checkpoints and other tasks wait this long."""


def overlap(
    part: _Part, read: Callable[[], _Part], count: Callable[[_Part], None], more: Callable[[_Part], bool]
) -> None:
    """Count this part, and for a short while further ones, as long as `more` says that they are to be had.

    When it returns, all that was read has been counted, so a checkpoint can store the readers' positions.
    """
    deadline = time.monotonic() + _LONGEST_SECONDS
    while more(part) and time.monotonic() < deadline:
        following: Future[_Part] = Future()
        # An executor would do, except that a reader that hangs would then keep the process from ending.
        reader = Thread(target=_fulfil, args=(following, read), daemon=True)
        reader.start()
        try:
            count(part)
        finally:
            reader.join()
        part = following.result()
    count(part)


def _fulfil(future: Future[_Part], read: Callable[[], _Part]) -> None:
    try:
        future.set_result(read())
    except Exception as error:
        future.set_exception(error)
