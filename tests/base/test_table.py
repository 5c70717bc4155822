import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mccmon.base.table import Table

ROW = np.dtype([("a", "<i8"), ("b", "u1")])


def empty():
    return Table("t", np.zeros(1, ROW), np.zeros((1, 2), "<u2"), np.zeros((1, 0), "<f4"))


def save(table, stored):
    changes = dict(table.changes())
    table.saved()
    stored.update(changes)
    for key in [key for key, value in changes.items() if value is None]:
        del stored[key]
    return sum(len(value or b"") for value in changes.values())


def grow(table, rows, mark):
    table.reserve(table.length + rows)
    table.columns[0]["a"][table.length : table.length + rows] = mark
    table.length += rows


@given(
    st.lists(
        st.sampled_from(["grow", "grow much", "change", "shrink", "save", "fail", "restart"]), max_size=40
    )
)
def test_whatever_happens_a_restart_finds_the_rows_as_last_saved(steps):
    rng, table, stored = np.random.default_rng(0), empty(), {}
    for mark, step in enumerate([*steps, "restart"]):
        if step.startswith("grow"):
            grow(table, 50_000 if step == "grow much" else 3, mark)
        elif step == "change" and table.length:
            rows = rng.integers(0, table.length, rng.integers(1, table.length + 1))
            table.columns[1][rows] = mark
            table.touch(rows)
        elif step == "shrink":
            table.length //= 2
            table.renumbered()
        elif step == "fail":
            list(table.changes())
        elif step in ("save", "restart"):
            save(table, stored)
        if step == "restart":
            before, table = table, empty()
            table.restore(stored)
            assert table.length == before.length
            for old, new in zip(before.columns, table.columns, strict=True):
                assert np.array_equal(old[: before.length], new[: table.length])


def test_a_checkpoint_costs_what_changed_and_the_log_stays_bounded():
    table, stored = empty(), {}
    grow(table, 100_000, 1)
    whole = save(table, stored)
    assert save(table, stored) == 0

    written = []
    for row in range(500):
        table.touch(np.array([row]))
        written.append(save(table, stored))
    assert np.median(written) < 100
    assert len(stored) < 150
    assert sum(map(len, stored.values())) < 3 * whole
