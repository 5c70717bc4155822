import json
from pathlib import Path

import pytest

from tests.parts.ports import free_port
from tests.replay.commands import invoke

START = 1_772_366_400


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*rows, flags=(), task=None):
    """Each list of rows is a source."""
    sources = [{"file": f"{number}.jsonl"} for number in range(len(rows))]
    for source, its_rows in zip(sources, rows, strict=True):
        lines = (row if isinstance(row, str) else json.dumps(row) for row in its_rows)
        Path(source["file"]).write_text("\n".join(lines) + "\n")
    Path("c.yaml").write_text(json.dumps({"tasks": {"t": {"sources": sources, **(task or {})}}}))
    return invoke("check", "--config", "c.yaml", *flags)


def predictions(count=100):
    return [{"id": f"a{n}", "prediction": n % 2, "timestamp": START + n} for n in range(count)]


def outcomes(ids=range(50), classes=(0, 1), prefix="a"):
    return [{"id": f"{prefix}{n}", "label": classes[n % 2], "timestamp": START + 999} for n in ids]


def test_a_sound_task_shows_messages_classes_and_ids_and_leaves_nothing_behind():
    ran = run(predictions(), outcomes())
    assert ran.code == 0
    assert any(
        '"id": "a0", "prediction": 0' in line and "prediction 0 at 2026-03-01T12:00:00Z" in line
        for line in ran.out.splitlines()
    )
    for line in (
        "sampled: all 100 messages: 100 predictions",
        "predicted classes: 0 (50), 1 (50)",
        "actual classes: 0 (25), 1 (25)",
        "100.0% of 50 outcome ids have a prediction, and 50.0% of 100 predicted ids an outcome",
        "Problems: 0. Warnings: 0.",
    ):
        assert line in ran.out
    assert sorted(path.name for path in Path().iterdir()) == ["0.jsonl", "1.jsonl", "c.yaml"]


def test_classes_that_the_sides_do_not_share_are_a_problem():
    ran = run(predictions(), outcomes(classes=("no", "yes")))
    assert (ran.code, "Only predictions say 0, 1, and only outcomes say no, yes" in ran.out) == (2, True)


def test_ids_that_do_not_join_are_shown_from_both_sides():
    ran = run(predictions(1), outcomes([0], prefix="A-"))
    assert (ran.code, "ids like 'a0', and outcomes like 'A-0'" in ran.out) == (2, True)


def test_ids_that_do_not_join_in_a_part_of_the_messages_are_no_warning():
    ran = run(predictions(), outcomes(range(50, 100)), flags=("--messages", 20))
    assert (ran.code, "may lie outside the samples" in ran.out) == (0, True)
    assert ("the first 20 messages" in ran.out, "Warnings: 0" in ran.out, "0.0%" in ran.out) == (
        True,
        True,
        False,
    )


def test_ids_that_look_different_on_the_two_sides_are_a_warning_even_then():
    ran = run(predictions(), outcomes(prefix="A-"), flags=("--messages", 20))
    assert (ran.code, "warning: ids that join" in ran.out) == (0, True)


def test_an_id_for_several_decisions_looks_reused_but_a_repeat_does_not():
    again = [{"id": "a1", "prediction": 0, "timestamp": START + 3600}, *predictions()]
    assert "already given their id another class: 1." in run(predictions() + again).out


def test_the_reach_of_the_memory_follows_from_the_rate():
    out = run(predictions(1000), task={"join": {"max_memory": "1MiB"}}).out
    assert "a day, that reaches back 5h. That is less than `join.horizon` (90d)" in out


@pytest.mark.parametrize(
    ("message", "suggestions"),
    [
        (
            {"txn": {"id": "o1"}, "result": {"label": "True", "score": 0.83}, "meta": {"ts": START}},
            ["id: txn.id", "prediction: result.label", "score: result.score", "timestamp: meta.ts"],
        ),
        (
            {"orderId": "o1", "is_fraud": 1, "at": "2026-03-03 09:30:00"},
            ["id: orderId", "label: is_fraud", "timestamp: at"],
        ),
        (
            {"model_id": "m", "request_id": "r", "y_pred": 1, "y_true": 0, "user": {"Country": "NL"}},
            ["id: request_id", "prediction: y_pred", "label: y_true", "slices.country: user.Country"],
        ),
    ],
)
def test_a_field_that_is_not_found_gets_its_likely_path(message, suggestions):
    ran = run([message], flags=("--slice", "country"))
    assert ran.code == 2
    assert [each for each in suggestions if f"Try `fields.{each}`" not in ran.out] == []


def test_a_misspelled_path_gets_the_one_like_it():
    source = {"file": "0.jsonl", "fields": {"label": "chargebak"}}
    out = run([{"id": "a", "chargeback": 1}], task={"sources": [source]}).out
    assert "Nothing is at `chargebak`. Try `fields.label: chargeback`" in out


def test_a_table_with_other_columns_gets_suggestions_too():
    Path("a.csv").write_text("Order ID;Predicted;Actual\n1;a;a\n")
    ran = invoke("check", "--file", "a.csv")
    assert ran.code == 2
    assert "Try `fields.id: Order ID`" in ran.out
    assert "Try `fields.label: Actual`" in ran.out


def test_a_well_known_producer_gets_its_preset():
    change = {"before": None, "after": {"id": 1, "label": True}, "op": "c", "source": {"ts_ms": START * 1000}}
    assert "`preset: debezium`" in run([change]).out


def test_a_rejected_message_is_shown_as_text(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    hostile = {"id": "x", "prediction": 1, "model": "[link=a]\x1b]0;title\x07", "timestamp": START}
    out = run([hostile, "[bold]\x1b[2J not json"]).out
    assert "[bold]\\x1b[2J not json" in out
    assert "[link=a]\\x1b]0;title\\x07" in out
    assert not any(raw in out for raw in ("\x1b[2J", "\x1b]", "\x07"))


def test_a_source_that_cannot_be_read_does_not_hide_the_next():
    Path("a.csv").write_text("prediction,label\n1,1\n")
    ran = invoke("check", "--file", "missing.csv", "--file", "a.csv")
    assert ran.code == 2
    assert "missing.csv: there is no such file" in ran.out
    assert "actual classes: 1 (1)" in ran.out


def test_topics_are_sampled_from_their_newest_records(broker):
    scores, labels = broker.create_topic(partitions=2), broker.create_topic()
    broker.produce(scores, predictions())
    broker.produce(labels, [{"label": n % 2} for n in range(300)], keys=[f"a{n % 100}" for n in range(300)])
    flags = "--bootstrap-servers", broker.address, "--messages", 200, "--timeout", 60
    out = invoke("check", "--topic", scores, "--topic", labels, *flags).out
    assert f"{labels}[0]@100" in out
    assert "all 100 messages: 100 predictions" in out
    assert "the newest 200 messages: 200 rejected" in out
    assert "Try `fields.id: $key`" in out

    task = {"sources": [{"topic": scores}, {"topic": labels, "fields": {"id": "$key"}}]}
    ran = run(task=task, flags=flags)
    assert (ran.code, "100.0% of 100 outcome ids have a prediction" in ran.out) == (0, True)


def test_a_missing_topic_is_a_failure(broker):
    ran = invoke("check", "--topic", "no-such-topic", "--bootstrap-servers", broker.address)
    assert (ran.code, "no-such-topic" in ran.out.partition("cannot be read")[2]) == (1, True)


def test_an_unreachable_broker_is_a_failure():
    address = f"127.0.0.1:{free_port()}"
    ran = invoke("check", "--topic", "a", "--bootstrap-servers", address, "--timeout", 0.5)
    assert (ran.code, address in ran.out) == (1, True)
