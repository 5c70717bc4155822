"""`mccmon query` and `mccmon gate` as users run them: on files, and against a daemon."""

import csv
import io
import json
from datetime import datetime

import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef

from tests import flights
from tests.parts.daemon import Daemon
from tests.parts.ports import free_port
from tests.query.asking import assert_agrees, frame
from tests.replay.commands import invoke

ROWS = flights.made_up(3_000)
QUESTIONS = [
    ([], "pairs == pairs"),
    (["--by", "day", "--model", "hgb"], "model == 'hgb'"),
    (["--by", "week,origin"], "pairs == pairs"),
    (["--by", "carrier,origin", "--model", "logreg"], "model == 'logreg'"),
    (["--where", "origin=JFK", "--where", "origin=LGA"], "origin != 'EWR'"),
    (["--by", "origin", "--where", "carrier=UA"], "carrier == 'UA'"),
    (
        ["--by", "hour", "--from", "{day}T12:00:00Z", "--to", "{day}T18:00:00Z"],
        "'{day}T12' <= hour < '{day}T18'",
    ),
    (["--from", "{day}T12:20", "--to", "{day}T21:00+02:00"], "'{day}T12:20' <= timestamp < '{day}T19'"),
]


def records(*arguments):
    ran = invoke("query", *arguments, "--format", "csv")
    assert ran.code == 0, ran.err
    return list(csv.DictReader(io.StringIO(ran.out)))


def assert_all_agree(source, rows, questions=QUESTIONS):
    table, day = frame(rows).assign(pairs=1), rows[len(rows) * 4 // 5]["timestamp"][:10]
    for flags, condition in questions:
        by = flags[1].split(",") if flags[:1] == ["--by"] else []
        found = records(*source, *(flag.format(day=day) for flag in flags))
        assert_agrees(found, table.query(condition.format(day=day)), by)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return flights.save(ROWS, tmp_path_factory.mktemp("flights") / "flights.csv")


def reading(folder, file, **task):
    return Daemon(
        folder,
        settings={
            "tasks": {"t": {"sources": [{"file": str(file)}], "slices": ["origin", "carrier"], **task}}
        },
    )


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, file):
    with reading(tmp_path_factory.mktemp("daemon"), file, examples=50) as daemon:
        daemon.caught_up(len(ROWS))
        yield daemon


def test_answers_from_files_agree_with_pandas_and_scikit_learn(file):
    assert_all_agree([file], ROWS)


def test_answers_from_a_daemon_agree_too(daemon):
    assert_all_agree(["--url", daemon.address], ROWS)


@pytest.mark.parametrize("name", flights.REAL)
def test_answers_about_the_real_flights_agree_from_files_and_from_a_daemon(shared_data, tmp_path, name):
    rows = flights.real(shared_data, name)
    assert_all_agree([shared_data / name], rows, QUESTIONS[1:4])
    with reading(tmp_path, shared_data / name) as daemon:
        daemon.caught_up(len(rows))
        assert_all_agree(["--url", daemon.address], rows)


def test_csv_has_the_documented_columns(file):
    assert ",".join(records(file, "--by", "origin,day")[0]) == (
        "model,origin,day,pairs,mcc,mcc_lower,mcc_upper,accuracy,precision,recall,f1"
    )


@pytest.mark.parametrize("asks_files", [True, False])
def test_each_threshold_gives_what_scikit_learn_does_and_the_best_is_marked(file, daemon, asks_files):
    found = records(*([file] if asks_files else ["--url", daemon.address]), "--thresholds", "--model", "hgb")
    table = frame(ROWS).query("model == 'hgb'")
    assert len(found) > 15
    for row in found:
        predicted = table.score.astype(float) >= float(row["threshold"])
        assert float(row["mcc"]) == pytest.approx(matthews_corrcoef(table.label == "1", predicted))
    assert [row for row in found if row["best"] == "true"] == [max(found, key=lambda row: float(row["mcc"]))]


def test_errors_are_the_latest_wrong_ids_that_match(file, daemon):
    wrong = frame(ROWS).query("label != prediction and model == 'hgb' and origin == 'JFK'")[::-1]
    flags = "--model", "hgb", "--where", "origin=JFK", "--errors"
    assert [row["id"] for row in records(file, *flags, 10_000)] == [*wrong.id]
    assert [row["id"] for row in records("--url", daemon.address, *flags, 3)] == [*wrong.id[:3]]


def test_pairs_without_ids_can_be_asked_about_by_two_fields(tmp_path):
    rows = [{key: value for key, value in row.items() if key != "id"} for row in ROWS if row["label"]]
    assert_all_agree([flights.save(rows, tmp_path / "pairs.csv")], rows, QUESTIONS[3:4])


def test_a_number_is_asked_about_in_bands_and_other_columns_by_their_flags(tmp_path):
    rows = [{"v": "a", "y": n % 2, "prediction": n % 2, "amount": n} for n in range(200)]
    flags = "--label", "y", "--model-field", "v", "--slice", "amount=20,100", "--by", "amount"
    found = records(flights.save(rows, tmp_path / "a.csv"), *flags)
    assert [(row["model"], row["amount"], row["pairs"]) for row in found] == [
        ("a", "below 20", "20"),
        ("a", "20 to 100", "80"),
        ("a", "from 100", "100"),
    ]


def test_the_table_shows_each_threshold_as_a_short_condition_that_is_exact(file):
    shown = [line.split()[1:3] for line in invoke("query", file, "--thresholds").out.splitlines()[1:]]
    assert [">=", "0.25"] in shown
    assert [">", "0.5625"] in shown
    for (sign, number), row in zip(shown, records(file, "--thresholds"), strict=True):
        lowest = np.nextafter(np.float32(number), np.float32("inf")) if sign == ">" else np.float32(number)
        assert lowest == np.float32(row["threshold"])


def test_a_table_of_means_over_the_classes_says_so(tmp_path):
    rows = [{"label": name, "prediction": name} for name in ("ok", "fraud")]
    file = flights.save(rows, tmp_path / "a.csv")
    assert "means over the classes" in invoke("query", file).err
    assert "means over the classes" not in invoke("query", file, "--class", "fraud").err


def test_a_value_that_no_prediction_has_is_named(daemon):
    ran = invoke("query", "--url", daemon.address, "--where", "origin=JFK", "--where", "origin=lga")
    assert '"origin" has no value "lga". Its values are: EWR, JFK, LGA' in ran.err


def test_a_time_at_the_end_of_the_calendar_is_no_bound(daemon):
    ends = "--from", "0001-01-01T00:00:01+10:00", "--to", "9999-12-31T23:59:59-10:00"
    assert records("--url", daemon.address, *ends) == records("--url", daemon.address)


def test_flags_for_files_are_refused_with_a_url_and_not_ignored(daemon, file):
    for flags, named in ((["--slice", "distance=500"], "--slice"), ([file], "the files")):
        ran = invoke("query", "--url", daemon.address, *flags)
        assert (ran.code, f"Leave out {named}," in ran.err) == (2, True)


def test_names_stay_text_in_a_spreadsheet_and_cannot_steer_a_terminal(tmp_path):
    names = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "a;=1", "-1", "b\x1b[2J"]
    rows = [{"model": name, "label": n, "prediction": 1 - n, "=c": name} for name in names for n in (0, 1)]
    file = flights.save(rows, tmp_path / "a.csv")
    found = records(file)
    assert {row["model"] for row in found} >= {"'=1+1", "'@SUM(A1)", "'-2+3", "'+cmd", "a;'=1", "-1"}
    assert {row["mcc"] for row in found} == {"-1.0"}
    assert "\x1b" not in invoke("query", file).out


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ("by=colour", "not among this task's slices (origin, carrier)"),
        ("by=day,hour", "at most one of hour, day and week"),
        ("by=origin,carrier&thresholds=true", "at most two fields"),
        ("from=yesterday", "from: write a time such as"),
        ("from=2013-06-05&to=2013-06-02", "from: it must be earlier"),
        ("where=origin", "write FIELD=VALUE"),
        ("model=hbg", "The models are: hgb, logreg"),
        ("task=other", "task: choose one of t"),
        ("errors=-1", "a whole number from 0"),
        ("errors=nan", "a whole number from 0"),
        ("class=2", "The classes are: 0, 1"),
        ("form=7d", "form: there is no such parameter"),
    ],
)
def test_a_bad_question_gets_a_400_that_says_why(daemon, parameters, cause):
    code, body = daemon.get(f"/api/v1/query?{parameters}")
    assert code == 400
    assert cause in json.loads(body)["error"]


def test_the_command_words_a_refusal_in_flags_and_never_shows_a_password(daemon, file):
    refused = invoke("query", "--url", daemon.address, "--by", "colour")
    assert (refused.code, refused.err[:6]) == (2, "--by: ")
    assert "Correct --by or --where" in invoke("query", file, "--by", "colour").err
    down = invoke(
        "gate", "--url", f"http://me:secret@127.0.0.1:{free_port()}", "--champion=a", "--challenger=b"
    )
    assert (down.code, "does not answer" in down.err, "secret" in down.err) == (1, True, False)


@pytest.mark.parametrize("asks_files", [True, False])
def test_the_gate_exits_with_its_verdict(file, daemon, asks_files):
    def code(*flags):
        source = [file] if asks_files else ["--url", daemon.address]
        return invoke("gate", *source, "--champion", "logreg", "--challenger", "hgb", *flags).code

    assert [code("--margin", 0.3), code("--margin", 0), code("--to", "2013-06-01T03:00")] == [0, 4, 4]


def test_a_bad_canary_on_split_traffic_fails_the_gate_and_a_critical_alert_fails_the_replay(tmp_path):
    def row(n):
        time, is_new = datetime.fromtimestamp(1.7e9 + 60 * n).astimezone().isoformat(), n % 7 == 0
        wrong = n % 10 < (3 if is_new else 1)
        return {
            "id": n,
            "timestamp": time,
            "model": "new" if is_new else "old",
            "label": n // 10 % 2,
            "prediction": n // 10 % 2 ^ wrong,
        }

    file = flights.save([row(n) for n in range(5_000)], tmp_path / "canary.csv")
    ran = invoke("gate", file, "--champion", "old", "--challenger", "new")
    assert (ran.code, ran.out[:47]) == (3, "Fail: new is surely more than 0.02 worse than o")
    for severity, code in (("warning", 0), ("critical", 3)):
        rule = {"name": "low", "below": 0.7, "severity": severity}
        (tmp_path / "a.yaml").write_text(json.dumps({"tasks": {"t": {"alerts": [rule]}}}))
        assert invoke("replay", file, "--config", tmp_path / "a.yaml").code == code
