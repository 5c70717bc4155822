import csv
import json
import os
import pty
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from mccmon.sources.files.formats import text
from tests import flights
from tests.parts.daemon import Metrics
from tests.replay.commands import invoke

FORMATS = ["jsonl", "csv", "parquet"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return invoke("replay", "--format", "json", *arguments)


def save(name, rows):
    """A column of mixed types is text in Parquet, spelled as in JSON."""
    names = list({name: None for row in rows for name in row})
    if name.endswith(".jsonl"):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif name.endswith(".csv"):
        with Path(name).open("w", newline="") as file:
            writer = csv.DictWriter(file, names)
            writer.writeheader()
            writer.writerows(rows)
    else:
        columns = {name: [row.get(name) for row in rows] for name in names}
        for key, values in columns.items():
            if len({type(value) for value in values if value is not None}) > 1:
                columns[key] = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
        parquet.write_table(pa.table(columns), name)
    return name


def pairs(*classes):
    return [{"label": actual, "prediction": predicted} for actual, predicted in classes]


def at(clock, day=1):
    return f"2026-03-{day:02}T{clock}:00Z"


def test_a_file_gives_the_figures_of_a_plain_count(tmp_path):
    rows = flights.made_up(2_000)
    file = flights.save(rows, tmp_path / "flights.csv")
    flights.assert_expected(Metrics(invoke("replay", file, "--slice=origin", "--format=metrics").out), rows)


@pytest.mark.parametrize("stream", flights.REAL)
def test_the_real_flights_give_the_published_matrices(shared_data, stream):
    metrics = Metrics(invoke("replay", shared_data / stream, "--slice", "origin", "--format", "metrics").out)
    expected = flights.assert_published(metrics, shared_data, stream)
    assert metrics.total("mccmon_messages_total") == expected["rows"]


def test_shuffled_files_of_either_side_and_any_format_give_what_one_file_gives(monkeypatch):
    rows = pd.read_csv(flights.save(flights.made_up(10_000), Path("flights.csv")))
    rows.to_csv("one.csv", index=False)
    flags = "--slice", "origin", "--window", "24h", "--alert-below", 0.5
    whole = run("one.csv", *flags).task
    rows = rows.sample(frac=1, random_state=1)
    rows.drop(columns=["label", "label_timestamp"]).to_parquet("predictions.parquet", row_group_size=5_000)
    outcomes = rows.dropna()[["id", "model", "label", "label_timestamp"]]
    outcomes.to_json("outcomes.jsonl.gz", orient="records", lines=True)
    monkeypatch.setattr("mccmon.order.EVENTS_AT_ONCE", 3_000)
    monkeypatch.setattr("mccmon.state.spill._ROWS_PER_RUN", 3_000)
    monkeypatch.setattr("mccmon.replay.run._MEMORY_SHARE", 2**20)  # So they are sorted on disk.
    apart = run("outcomes.jsonl.gz", "predictions.parquet", *flags).task
    assert whole["history"]
    assert apart["history"] == whole["history"]
    for one, other in zip(apart["models"], whole["models"], strict=True):
        assert one["windows"]["24h"]["mcc"] == other["windows"]["24h"]["mcc"]
        assert one["windows"]["all"]["detail"] == other["windows"]["all"]["detail"]


def test_the_learned_alerts_say_the_same_from_another_core(monkeypatch):
    rng, minutes = np.random.default_rng(0), np.arange(20_000)
    label = rng.random(len(minutes)) < 0.4
    wrong = rng.random(len(minutes)) < np.where((minutes > 12_000) & (minutes < 15_000), 0.45, 0.05)
    rows = {"timestamp": 1_767_225_600 + 60 * minutes, "label": label, "prediction": label ^ wrong}
    pd.DataFrame(rows).to_parquet("rows.parquet")
    monkeypatch.setattr("mccmon.order.EVENTS_AT_ONCE", 3_000)
    alone = run("rows.parquet").task
    monkeypatch.setattr("mccmon.replay.run._WORTH_TRAILING", 0)
    assert [change["alert"] for change in alone["history"]].count("drift") == 2
    assert run("rows.parquet").task == alone


@pytest.mark.parametrize("suffix", FORMATS)
class TestAlikeFromEveryFormat:
    def test_spellings_of_a_class_are_one_class(self, suffix):
        rows = pairs(*((1, spelling) for spelling in (True, "True", 1, 1.0, "1")), ("false", 0))
        assert run(save(f"a.{suffix}", rows)).cells() == {("1", "1"): 5, ("0", "0"): 1}

    def test_words_stand_beside_numbers(self, suffix):
        ran = run(save(f"a.{suffix}", pairs(("cat", "cat"), (404, 404))))
        assert (len(ran.cells()), ran.window()["mcc"]["value"]) == (2, 1)

    def test_a_missing_label_is_no_class_and_a_later_one_joins(self, suffix):
        labels = [1, 0, None, float("nan"), ""]
        rows = [{"id": n, "prediction": int(n != 1), "label": label} for n, label in enumerate(labels)]
        first = save(f"a.{suffix}", rows)
        assert run(first).cells() == {("1", "1"): 1, ("0", "0"): 1}
        assert run(first, save(f"b.{suffix}", [{"id": 3, "label": 0}])).cells()["0", "1"] == 1

    def test_unused_fields_do_no_harm(self, suffix):
        rows = [{"prediction": 1, "label": 1, "age": None, "features": [0.123456] * 15_000}]
        assert run(save(f"a.{suffix}", rows * 2)).cells() == {("1", "1"): 2}

    def test_one_class_gives_counts_and_no_mcc(self, suffix):
        window = run(save(f"a.{suffix}", pairs((1, 1)))).window()
        assert (window["pairs"], window["mcc"]) == (1, None)

    def test_a_class_may_be_seen_late(self, suffix):
        rows = pairs("aa", "bb", "ca")
        rows = [row | {"timestamp": at("10:00", day)} for row, day in zip(rows, (1, 1, 30), strict=True)]
        assert run(save(f"a.{suffix}", rows)).window()["mcc"]["value"] == pytest.approx(0.6124, abs=1e-4)

    def test_epoch_units_give_one_instant(self, suffix):
        rows = [{"prediction": 1, "label": 1, "timestamp": 1772366400 * 1000**n} for n in range(3)]
        ran = run(save(f"a.{suffix}", rows), "--window", "1s")
        assert (ran.task["clock"], ran.window(window="1s")["pairs"]) == (at("12:00"), 3)

    def test_a_later_date_shows_the_order_of_day_and_month(self, suffix):
        rows = [{"prediction": 1, "label": 1, "timestamp": day} for day in ("04/05/2026", "25/05/2026")]
        ran = run(save(f"a.{suffix}", rows), "--window", "22d")
        assert (ran.task["clock"], ran.window(window="22d")["pairs"]) == ("2026-05-25T00:00:00Z", 2)

    def test_dates_that_show_nothing_ask_for_the_format(self, suffix):
        file = save(f"a.{suffix}", [{"prediction": 1, "label": 1, "timestamp": "04/05/2026"}])
        assert (run(file).code, "--time-format" in run(file).err) == (2, True)
        assert run(file, "--time-format", "%d/%m/%Y").task["clock"] == "2026-05-04T00:00:00Z"

    def test_ids_compare_as_text(self, suffix):
        predictions = save(f"p.{suffix}", [{"id": 42, "prediction": 1}])
        outcomes = save(f"o.{suffix}", [{"id": "42", "label": 1}, {"id": "042", "label": 0}])
        assert run(predictions, outcomes).cells() == {("1", "1"): 1}

    def test_a_null_slice_value_does_no_harm(self, suffix):
        rows = [{"prediction": 1, "label": 1, "tier": tier} for tier in (None, 3)]
        metrics = Metrics(
            invoke("replay", save(f"a.{suffix}", rows), "--slice", "tier", "--format", "metrics").out
        )
        assert metrics.value("mccmon_slice_pairs", window="all", slice_value="3") == 1

    def test_a_silent_model_leaves_its_window(self, suffix):
        rows = [row | {"model": "old", "timestamp": at("10:00")} for row in pairs((1, 1), (0, 0))]
        ran = run(save(f"a.{suffix}", [*rows, rows[0] | {"model": "new", "timestamp": at("12:00")}]))
        assert (ran.window("old", "1h")["mcc"], ran.window("old")["mcc"]["value"]) == (None, 1)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_lists_are_batches(suffix):
    rows = [{"id": "r1", "prediction": ["spam", "ham"], "label": ["spam"] * size} for size in (2, 3)]
    ran = run(save(f"a.{suffix}", rows))
    assert ran.cells() == {("spam", "spam"): 1, ("spam", "ham"): 1}
    assert "1 rejected (batch_length)" in ran.err


def test_the_date_that_shows_the_order_may_come_blocks_later(monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 2**15)
    days = ["04/05/2026"] * 20_000 + ["25/05/2026"]
    file = save("a.csv", [{"prediction": 1, "label": 1, "timestamp": day} for day in days])
    assert run(file, "--window", "22d").window(window="22d")["pairs"] == len(days)


def test_leading_rows_take_the_first_time_even_if_it_comes_blocks_later(monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 2**15)
    times = [""] * 20_000 + [at("10:00", day=1), at("10:00", day=9)]
    ran = run(save("a.csv", [{"prediction": 1, "label": 1, "timestamp": time} for time in times]))
    assert (ran.window(window="7d")["pairs"], ran.window()["pairs"], ran.err) == (1, len(times), "")


@pytest.mark.parametrize("with_ids", [True, False])
def test_no_label_is_seen_early(with_ids):
    rng = random.Random(1)
    rows = [
        {"prediction": n % 2, "label": rng.randrange(2), "timestamp": at("10:00")}
        | {"label_timestamp": at(f"{n // 60:02}:{n % 60:02}", day=3)}
        | ({"id": n} if with_ids else {})
        for n in range(600)
    ]
    history = json.loads(run(save("a.csv", rows), "--alert-below", 0.9).out)["alert_history"]
    [fired] = [change for change in history if change["alert"] == "low"]
    assert fired["state"] == "firing"
    assert at("00:00", day=3) < fired["time"] < at("03:00", day=3)


def test_a_rows_outcome_keeps_the_rows_model():
    row = {"id": "a", "prediction": 1, "timestamp": at("10:00"), "label_timestamp": at("11:00")}
    ran = run(save("a.csv", [row | {"model": "x", "label": 1}, row | {"model": "y", "label": 0}]))
    assert (ran.cells("x"), ran.cells("y")) == ({("1", "1"): 1}, {("0", "1"): 1})


@pytest.mark.parametrize("files", [["o.csv", "p.csv"], ["zeros.csv", "p.csv"], ["both.jsonl"]])
def test_outcomes_without_times_give_the_windows_and_alerts_of_the_joined_file(files, monkeypatch):
    monkeypatch.setattr("mccmon.state.dating._IDS_AT_ONCE", 100)
    outcomes = [{"id": n, "label": n % 2 if n < 800 else n // 2 % 2} for n in range(1200)]
    predictions = [
        {"id": n, "prediction": n % 2, "timestamp": at("10:00", day=1 + n // 400)} for n in range(1200)
    ]
    joined = run(
        save("a.csv", [p | o for p, o in zip(predictions, outcomes, strict=True)]), "--alert-below", 0.3
    )
    save("p.csv", predictions)
    save("o.csv", outcomes)
    save("zeros.csv", [each | {"timestamp": 0} for each in outcomes])
    save("both.jsonl", predictions + outcomes)
    apart = run(*files, "--alert-below", 0.3)
    assert [change["alert"] for change in joined.task["history"]].count("low") == 1
    assert (apart.task["models"], apart.task["history"]) == (joined.task["models"], joined.task["history"])


def test_an_outcome_without_a_time_corrects_one_that_has_a_time():
    save("p.csv", [{"id": n, "prediction": 1, "timestamp": at("10:00", day=n)} for n in (1, 9)])
    save("first.csv", [{"id": 1, "label": 0, "timestamp": at("10:00", day=2)}])
    ran = run(save("o.csv", [{"id": 1, "label": 1}, {"id": 5, "label": 0}]), "first.csv", "p.csv")
    assert (ran.cells(), ran.cells(window="1h")) == ({("1", "1"): 1}, {})
    assert "o.csv: no times were found" in ran.err


def test_flags_name_the_fields_of_separate_files():
    save("p.csv", [{"shop": 1, "order": n, "p": n / 4} for n in (1, 3)])
    save("o.csv", [{"shop": 1, "order": n, "fraud": n == 3} for n in (1, 3)])
    flags = "--id", "shop", "--id", "order", "--score", "p", "--score-threshold", 0.5, "--label", "fraud"
    assert run("p.csv", "o.csv", *flags).cells() == {("0", "0"): 1, ("1", "1"): 1}
    misspelled = run("p.csv", "o.csv", *flags, "--timestamp", "when")
    assert misspelled.code == 2
    assert "column \"when\". The columns are 'shop', 'order', 'p', 'fraud'" in misspelled.err


def test_one_column_cannot_be_both_the_prediction_and_the_label():
    ran = run(save("a.csv", [{"label": 1, "truth": 0}]), "--prediction", "label")
    assert (ran.code, ran.err.startswith("--label: the prediction and the label")) == (2, True)
    assert run("a.csv", "--prediction", "label", "--label", "truth").cells() == {("0", "1"): 1}


def test_ids_that_start_again_in_each_file_are_pointed_out_but_repeats_are_not():
    monday = [{"id": 1, "model": "a", "prediction": 1, "label": 1}, {"id": 1, "model": "b", "prediction": 0}]
    assert "another class" not in str(run(save("mon.csv", monday), save("copy.csv", monday)).task["notices"])
    tuesday = [{"id": 1, "model": "a", "prediction": 0, "label": 0}]
    assert "another class: 1." in str(run("mon.csv", save("tue.csv", tuesday)).task["notices"])


def test_a_spreadsheets_day_numbers_ask_for_their_format():
    file = save("a.csv", [{"prediction": 1, "label": 1, "timestamp": 46082.5}])
    assert (run(file).code, "excel_days" in run(file).err) == (2, True)
    assert run(file, "--time-format", "excel_days").task["clock"] == "2026-03-01T12:00:00Z"


@pytest.mark.parametrize("suffix", FORMATS)
def test_no_value_in_any_letter_case_is_no_class(suffix):
    labels = ["1", "NAN", "Null", "n/a", "#VALUE!"]
    ran = run(save(f"a.{suffix}", [{"id": n, "prediction": 1, "label": y} for n, y in enumerate(labels)]))
    assert ran.cells() == {("1", "1"): 1}


def test_an_accent_is_the_same_however_it_is_composed():
    ran = run(save("a.jsonl", pairs(("cafe\N{COMBINING ACUTE ACCENT}", "café"))))
    assert ran.cells() == {("café", "café"): 1}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_folders_of_a_partitioned_table_are_columns(suffix):
    for model, pair in ("v%2F1", (1, 1)), ("v2", (0, 1)), ("__HIVE_DEFAULT_PARTITION__", (0, 0)):
        Path(folder := f"table/label=x/model={model}").mkdir(parents=True)
        save(f"{folder}/part-0.{suffix}", pairs(pair))
    ran = run("table")
    assert [*map(ran.cells, ("v/1", "v2", "default"))] == [{("1", "1"): 1}, {("0", "1"): 1}, {("0", "0"): 1}]


def test_flags_name_the_model_the_weight_and_the_labels_time():
    row = {"id": 1, "prediction": 1, "label": 1, "by": "v2", "stands_for": 3, "timestamp": at("10:00")}
    flags = "--model", "by", "--weight", "stands_for", "--label-timestamp", "decided"
    ran = run(save("a.csv", [row | {"decided": at("12:00")}]), *flags)
    assert (ran.cells("v2"), ran.task["clock"]) == ({("1", "1"): 3}, at("12:00"))


def test_a_preset_can_be_given_as_a_flag():
    file = save("a.jsonl", [{"op": "c", "after": {"prediction": 1, "label": 0}}])
    assert run(file, "--preset", "debezium").cells() == {("0", "1"): 1}


def test_a_file_that_is_named_twice_counts_once():
    assert run(save("a.csv", pairs((1, 1))), "./a.csv", "*.csv").cells() == {("1", "1"): 1}


CONFIG = """
tasks:
  other:
    sources: [{file: other.csv}]
  fraud:
    sources:
      - topic: scores
      - topic: chargebacks
        fields: {id: txn.id, label: is_fraud}
      - topic: reviews
        fields: {id: case, label: is_fraud}
"""


def test_a_file_uses_the_mapping_of_the_source_that_can_read_it():
    Path("c.yaml").write_text(CONFIG)
    save("p.csv", [{"id": "a", "prediction": 1}])
    save("o.jsonl", [{"txn": {"id": "a"}, "is_fraud": False}])
    ran = run("p.csv", "o.jsonl", "--config", "c.yaml", "--task", "fraud")
    assert ran.cells() == {("0", "1"): 1}
    assert [source["name"] for source in ran.task["sources"]] == ["scores", "chargebacks"]


def test_where_two_sources_could_read_a_file_its_name_decides():
    Path("c.yaml").write_text(CONFIG)
    save("p.csv", [{"id": "a", "prediction": 1}])
    rows, flags = [{"txn": {"id": "b"}, "case": "a", "is_fraud": True}], ("-c", "c.yaml", "--task", "fraud")
    assert "several of the task's sources" in run("p.csv", save("o.jsonl", rows), *flags).err
    assert run("p.csv", save("reviews-may.jsonl", rows), *flags).cells() == {("1", "1"): 1}


def test_without_files_the_tasks_own_are_read():
    Path("c.yaml").write_text(CONFIG)
    save("other.csv", pairs((1, 1)))
    assert run("-c", "c.yaml", "--task", "other").cells() == {("1", "1"): 1}
    assert run("-c", "c.yaml").err == "--task: choose one of other, fraud."


def test_poison_and_a_line_that_is_cut_off_are_reported():
    good = b'{"prediction":1,"label":1}\n'
    Path("a.jsonl").write_bytes(good + b'{"id":\n\xff\xfe\n' + good * 9 + b'{"id":"a","lab')
    ran = run("a.jsonl")
    assert ran.cells() == {("1", "1"): 10}
    assert "2 rejected (malformed), such as a.jsonl:2" in ran.err
    assert "1 rejected (cut_off), such as a.jsonl:13" in ran.err


def test_the_table_says_which_rows_were_rejected_and_why():
    Path("a.csv").write_text("Title\n\nprediction;label\n1;1\n\n0,93;1\n0;0\n1")
    out = invoke("replay", "a.csv").out
    assert "a.csv:6: `prediction` is a fraction" in out
    assert "a.csv:8: the file ends in the middle of this row" in out


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "there is no such file"),
        ("", "there are no rows"),
        ("prediction,label\n", "there are no rows"),
        ("guess,truth\n1,1\n", "The columns are 'guess', 'truth'"),
        ("prediction  label\n----------  -----\n1           1\n", "no separator was found"),
        ("id,prediction,truth\na,1,1\n", "'truth'. Name the right one with --label"),
        ("prediction,label\n0.2,1\n0.4,1\n", "none of the 2 rows could be used.\n2 rejected (fraction)"),
    ],
)
def test_a_file_with_nothing_usable_is_bad_input(content, message):
    if content is not None:
        Path("a.csv").write_text(content)
    ran = run("a.csv")
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err


def test_a_bad_flag_is_named():
    ran = run(save("a.csv", pairs((1, 1))), "--time-zone", "Mars")
    assert (ran.code, ran.err.startswith('--time-zone: "Mars" is not a time zone')) == (2, True)


def test_a_report_is_written_but_never_over_the_data():
    save("a.csv", pairs((1, 1), (0, 0)))
    assert run("a.csv", "--report", "out.html").code == 0
    assert Path("out.html").read_text().lower().startswith("<!doctype html")
    assert run("a.csv", "--report", "a.csv").code == 2


def test_a_terminal_shows_progress_while_a_pipe_is_read():
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "mccmon", "replay", "/dev/stdin", "--format", "json"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal}
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **pipes) as process:
        os.close(terminal)
        process.stdin.write(b"prediction,label\n1,1\n")
        process.stdin.close()
        shown = b""
        with suppress(OSError), os.fdopen(screen, "rb", 0) as file:  # A closed terminal ends in an error.
            while more := file.read(4096):
                shown += more
        assert json.load(process.stdout)["tasks"][0]["sources"][0]["messages"] == 1
    assert b"Replaying" in shown
