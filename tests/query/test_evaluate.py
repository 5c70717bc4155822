import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest

import mccmon
from mccmon.base.errors import BadInput
from tests import flights
from tests.query.asking import assert_agrees, frame

ROWS = flights.made_up(1_000, days=3)


@pytest.mark.parametrize("kind", ["pandas", "arrow", "polars", "path"])
def test_any_table_or_file_gives_what_pandas_and_scikit_learn_give(kind, tmp_path):
    path = flights.save(ROWS, tmp_path / "a.csv")
    given = {
        "pandas": lambda: pd.read_csv(
            path, parse_dates=["timestamp"], index_col="id", dtype={"origin": "category"}
        ),
        "arrow": lambda: pa.Table.from_pylist(ROWS),
        "polars": lambda: pytest.importorskip("polars").read_csv(path, try_parse_dates=True),
        "path": lambda: path,
    }
    result = mccmon.evaluate(given[kind]())
    assert_agrees(result.query(by="day"), frame(ROWS), ["day"])
    assert_agrees(
        result.query(by="origin", where={"carrier": "UA"}), frame(ROWS).query("carrier == 'UA'"), ["origin"]
    )


def test_it_takes_settings_and_gives_alerts_a_verdict_and_a_report(tmp_path):
    table = pd.DataFrame(ROWS).rename(columns={"label": "late"})
    result = mccmon.evaluate(table, label="late", alerts=[{"name": "low", "below": 0.9, "models": ["hgb"]}])
    assert [(each["model"], each["state"]) for each in result.alerts if each["alert"] == "low"] == [
        ("hgb", "firing")
    ]
    assert result.gate("logreg", "hgb", margin=0.5).verdict == "pass"
    result.report(tmp_path / "report.html")
    assert "logreg" in (tmp_path / "report.html").read_text()


@pytest.fixture(scope="module")
def untimed():
    columns = {"amount": [10, 2.5, -1, None, 10, 0.25], "mcc": [5411] * 6, "id": [*"abcdef"]}
    return mccmon.evaluate(pd.DataFrame({"label": [0, 1] * 3, "prediction": [0, 1, 0, 1, 0, 0], **columns}))


@pytest.mark.parametrize(("value", "pairs"), [(10, 2), (10.0, 2), (None, 1), ([float("nan"), 2.5], 2)])
def test_where_takes_values_as_a_table_has_them(untimed, value, pairs):
    assert [row["pairs"] for row in untimed.query(where={"amount": value})] == [pairs]


def test_where_with_no_values_is_refused_and_does_not_match_everything(untimed):
    with pytest.raises(BadInput, match="empty list"):
        untimed.query(where={"amount": []})


def test_numbers_sort_as_numbers(untimed):
    assert [row["amount"] for row in untimed.query(by="amount")] == ["-1", "0.25", "2.5", "10", "__none__"]


def test_a_field_with_the_name_of_a_figure_keeps_its_column(untimed):
    (row,) = untimed.query(by="mcc")
    assert (row["by_mcc"], row["mcc"]) == ("5411", pytest.approx(0.5**0.5))


def test_predictions_without_times_are_not_dated_to_1970(untimed):
    assert [(each.id, each.time) for each in untimed.query(errors=5).errors] == [("f", None)]
    for question in ({"by": "day"}, {"start": "2026-03-01"}, {"end": "2026-03-01"}):
        with pytest.raises(BadInput, match="have no times"):
            untimed.query(**question)


def test_a_misspelled_setting_is_named():
    with pytest.raises(BadInput, match="Did you mean `slices`"):
        mccmon.evaluate(pd.DataFrame(ROWS), slice=["origin"])


def test_importing_the_package_loads_none_of_this():
    code = "import sys, mccmon; assert not {'numpy', 'numba', 'pyarrow'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_messages_name_keywords_and_no_flags():
    table = pd.DataFrame({"label": [0, 1], "prediction": [0, 1]})
    with pytest.warns(UserWarning, match="name it with `timestamp=`"):
        mccmon.evaluate(table)
    with pytest.raises(BadInput, match="Correct `score=`"):
        mccmon.evaluate(table, score="p")
    with pytest.raises(BadInput, match=r"^`time_zone=`: "):
        mccmon.evaluate(table, time_zone="Mars")
