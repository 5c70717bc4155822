import threading
from contextlib import closing

import pytest

from mccmon.base.second_core import ahead, meanwhile


def test_the_next_item_is_made_while_the_last_is_in_use():
    both, used = threading.Barrier(2, timeout=30), []

    def items():
        yield 1
        both.wait()
        yield 2

    for item in ahead(items()):
        if item == 1:
            both.wait()
        used.append(item)
    assert used == [1, 2]


def test_an_error_in_making_an_item_is_raised_once_the_one_before_is_used():
    used = []
    with pytest.raises(ZeroDivisionError):
        used.extend(ahead(1 // number for number in (1, 0)))
    assert used == [1]


def test_an_error_in_using_an_item_is_raised_only_once_the_next_is_made():
    failing, made = threading.Event(), []

    def items():
        yield 1
        made.append(failing.wait(30))

    with pytest.raises(ValueError), closing(ahead(items())) as early:
        for _ in early:
            failing.set()
            raise ValueError
    assert made == [True]


def test_the_work_of_a_daemon_thread_cannot_keep_the_process_from_ending():
    found = []

    def worker():
        with meanwhile(lambda: found.append(threading.current_thread().daemon)):
            pass

    (thread := threading.Thread(target=worker, daemon=True)).start()
    thread.join()
    assert found == [True]
