"""Gives the second core something to do. It gains only where the work is mostly in kernels or libraries."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread
from typing import TypeVar

_Result = TypeVar("_Result")


@contextmanager
def meanwhile(
    work: Callable[[], _Result], end: Callable[[], None] = lambda: None
) -> Iterator[Future[_Result]]:
    """Do the work while the block runs. However that ends, `end` is called and the work is waited for."""
    outcome: Future[_Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # An executor would do, except that a daemon thread's work that hangs would keep the process from ending.
    thread = Thread(target=run)
    try:
        thread.start()
        yield outcome
    finally:
        end()
        if thread.is_alive():  # Ctrl-C may have come before it started.
            thread.join()


def ahead(items: Iterator[_Result]) -> Generator[_Result, None, None]:
    """Make the next item while this one is in use. Closing waits for that."""
    item = next(items, None)
    while item is not None:
        with meanwhile(lambda: next(items, None)) as coming:
            yield item
        item = coming.result()
