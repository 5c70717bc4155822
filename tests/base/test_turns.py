import threading
import time

from mccmon.base import turns as module
from mccmon.base.turns import Turns


def start(work, *arguments):
    thread = threading.Thread(target=work, args=arguments)
    thread.start()
    return thread


def test_turns_come_one_at_a_time_in_the_order_of_asking(monkeypatch):
    monkeypatch.setattr(module, "_LONGEST_TURN_SECONDS", 60)
    turns, taken, threads = Turns(), [], []

    def take(number):
        with turns.to_read():
            taken.append(number)

    with turns.to_read():
        for number in range(5):
            last = turns._last
            threads.append(start(take, number))
            while turns._last is last:
                time.sleep(0.001)
        assert taken == []
    for thread in threads:
        thread.join()
    assert taken == [0, 1, 2, 3, 4]


def test_a_turn_that_never_ends_stops_no_other(monkeypatch):
    monkeypatch.setattr(module, "_LONGEST_TURN_SECONDS", 0.01)
    turns, answered = Turns(), threading.Event()

    def answer():
        with turns.to_answer():
            answered.set()

    with turns.to_read():
        start(answer)
        assert answered.wait(20)
