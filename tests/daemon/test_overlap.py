import threading

import pytest

from mccmon.daemon.overlap import overlap


def test_the_next_part_is_read_while_the_last_is_counted_and_all_that_was_read_is_counted():
    parts, counted, both = iter([2, 3, 4]), [], threading.Barrier(2, timeout=30)

    def read():
        both.wait()
        return next(parts)

    def count(part):
        if part == 1:
            both.wait()
        counted.append(part)

    overlap(1, read, count, more=lambda part: part == 1)
    assert (counted, [*parts]) == ([1, 2], [3, 4])


def test_an_error_in_reading_is_raised_once_the_part_before_is_counted():
    counted = []
    with pytest.raises(ZeroDivisionError):
        overlap(1, lambda: 1 / 0, counted.append, more=bool)
    assert counted == [1]


def test_an_error_in_counting_is_raised_only_once_reading_has_ended():
    failing, read = threading.Event(), []

    def count(_):
        failing.set()
        raise ValueError

    with pytest.raises(ValueError):
        overlap(1, lambda: read.append(failing.wait(30)), count, more=bool)
    assert read == [True]
