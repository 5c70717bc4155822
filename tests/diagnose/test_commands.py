"""The same finding, from every command; and none from real, healthy streams."""

import json
from pathlib import Path

import pytest
from pytest import approx

from tests.replay.commands import invoke

ROWS = [("cat", "cat")] * 40 + [("cat", "dog")] * 10 + [("dog", "cat")] * 5 + [("dog", "dog")] * 45
FILES = {
    "class_mismatch": [f"{n},{a},{p}" for n, (a, p) in enumerate(ROWS + [("Pending", "cat")] * 30)],
    "ids_reused": [f"{n % 20},{a},{p}" for n, (a, p) in enumerate(ROWS)],
    "labels_one_sided": [f"{n},{'' if a == p == 'cat' else a},{p}" for n, (a, p) in enumerate(ROWS * 20)],
    "rows_rejected": [f"{n},{a},{p if a == p else 0.5}" for n, (a, p) in enumerate(ROWS)],
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(rows):
    Path("rows.csv").write_text("\n".join(["id,label,prediction", *rows, ""]))
    return "rows.csv"


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize("name", FILES)
def test_replay_its_report_its_metrics_and_check_tell_the_same(name):
    file = save(FILES[name])
    ran = invoke("replay", file, "--format", "json", "--report", "report.html")
    task = json.loads(ran.out)["tasks"][0]
    (finding,), window = task["findings"], task["models"][0]["windows"]["all"]
    assert (finding["name"], window["mcc"], window["note"]) == (name, None, finding["message"])
    assert ran.code == (2 if name == "rows_rejected" else 0)

    assert json.dumps(finding["message"]) in Path("report.html").read_text()
    assert finding["message"] in words(invoke("replay", file).out)
    assert f'window="all",finding="{name}"}} 1' in invoke("replay", file, "--format", "metrics").out
    checked, cause = invoke("check", "--file", file), finding["message"].partition("withheld")[0]
    assert (checked.code, f"{name}: {cause}" in words(checked.out)) == (2, True)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (
            [f"{n},{a == 'dog'},{p == 'dog'}" for n, (a, p) in enumerate(ROWS * 4) if "dog" in (a, p)],
            "None of the 20 labelled",
        ),
        ([f"{n},{a},{p.replace('cat', '')}" for n, (a, p) in enumerate(ROWS)], "45 outcomes have no"),
    ],
    ids=["only what was flagged or missed", "a blank for the negative class"],
)
def test_a_file_that_lacks_a_part_of_the_matrix_is_one_sided(rows, cause):
    ran = invoke("replay", save(rows), "--format", "json")
    assert [each["name"] for each in ran.task["findings"]] == ["labels_one_sided"]
    assert all(cause in each["note"] for each in ran.task["models"][0]["windows"].values())


@pytest.mark.parametrize(
    ("lowest", "threshold", "withheld"), [(0, 0.5, True), (0, 50, False), (-50, 0.5, False)]
)
def test_a_threshold_for_probabilities_does_not_judge_percentages(lowest, threshold, withheld):
    file = save([f"{n},{int(n > 45)},{lowest + n}" for n in range(100)])
    ran = invoke("replay", file, "--score-threshold", threshold, "--format", "json")
    assert ("the scores' own scale" in (ran.window()["note"] or "")) == withheld
    assert (ran.window()["mcc"] is None) == withheld


def test_a_label_under_missing_counts_as_blank():
    Path("c.yaml").write_text("tasks: {pets: {missing: [pending]}}")
    ran = invoke("replay", save(FILES["class_mismatch"]), "--config", "c.yaml", "--format", "json")
    assert (ran.window()["pairs"], ran.task["join"]["waiting_predictions"]) == (100, 30)
    assert ran.window()["mcc"]["value"] == approx(0.7035, abs=1e-4)


def test_a_word_cannot_be_both_a_class_and_missing():
    Path("c.yaml").write_text("tasks: {pets: {classes: {cat: [tbd], dog: []}, missing: [TBD]}}")
    assert '"TBD" also means the class "cat"' in invoke("replay", save([]), "--config", "c.yaml").err


@pytest.mark.parametrize("stream", ["flights_delay", "arrival_status"])
def test_the_real_flights_never_have_a_finding(shared_data, stream):
    task = invoke("replay", shared_data / f"{stream}.csv.gz", "--slice", "carrier", "--format", "json").task
    assert not task["findings"]
    assert not {change["alert"] for change in task["history"]} & FILES.keys()
