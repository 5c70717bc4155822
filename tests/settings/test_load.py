from pathlib import Path

import pytest

from mccmon.base.errors import BadInput
from mccmon.base.time import DAY
from mccmon.settings.load import Flags, load_settings

EXAMPLES = sorted((Path(__file__).parents[2] / "config").glob("*.yaml"))


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, encoding="utf-8", **flags):
        Path("mccmon.yaml").write_bytes(text.encode(encoding))
        return load_settings(Path("mccmon.yaml"), Flags(**flags))

    return load


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_every_example_loads(example):
    assert all(task.sources for task in load_settings(example).tasks.values())


def test_without_a_file_there_is_one_task_made_from_the_flags():
    settings = load_settings(flags=Flags(topics=["p", "o"], slices=["country"], alert_below=0.5))
    (name, task), *others = settings.tasks.items()
    assert (name, others, [source.topic for source in task.sources]) == ("default", [], ["p", "o"])
    assert task.window_names == ("1h", "24h", "7d", "last_1000", "all")
    assert [(rule.name, rule.below, rule.window) for rule in task.alerts] == [("low", 0.5, None)]
    assert (task.join.horizon, task.join.max_memory) == (90 * DAY, 2**30)


def test_flags_win_over_the_environment_which_wins_over_the_file(load, monkeypatch):
    monkeypatch.setenv("MCCMON_LISTEN", "env:2")
    monkeypatch.setenv("MCCMON_KAFKA__BOOTSTRAP_SERVERS", "env:2")
    monkeypatch.setenv("MCCMON_TASKS__FRAUD__JOIN__HORIZON", "1d")
    monkeypatch.setenv("MCCMON_SERVICE_HOST", "set by Kubernetes")
    text = (
        "listen: file:1\nstate_dir: file\nkafka: {bootstrap_servers: 'file:1'}\ntasks: {fraud: {slices: [a]}}"
    )
    settings = load(text, listen="flag:3")
    assert (settings.listen, settings.kafka.bootstrap_servers, str(settings.state_dir)) == (
        "flag:3",
        "env:2",
        "file",
    )
    assert (settings.tasks["fraud"].slices, settings.tasks["fraud"].join.horizon) == (("a",), DAY)


def test_alert_below_joins_the_alerts_of_the_file(load):
    text = "tasks: {t: {alerts: [{name: low, below: 0.1}, {name: other, below: 0.2}]}}"
    assert [(r.name, r.below) for r in load(text, alert_below=0).tasks["t"].alerts] == [
        ("other", 0.2),
        ("low", 0),
    ]


def test_class_names_load_as_typed(load):
    assert [*load("tasks: {t: {classes: [no, yes, 007, 1:30, on]}}").tasks["t"].classes] == [
        "no",
        "yes",
        "007",
        "1:30",
        "on",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads(load, encoding):
    assert load("tasks:\r\n  t:\r\n    slices: [é]\r\n", encoding).tasks["t"].slices == ("é",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "tasks: {fraud: {windows: [1h, 24h], alerts: [{name: low, below: 0.5, window: 12h}]}}",
            'mccmon.yaml: tasks.fraud.alerts[0].window: "12h" is not among this task\'s windows '
            "(1h, 24h, all). Add it to `windows`, or name one of those.",
        ),
        (
            "tasks: {join: {windws: [1h]}}",
            "mccmon.yaml: tasks.join.windws: unknown key. Did you mean `windows`?",
        ),
        (
            "tasks: {t: {sources: [{topic: a, feilds: {}}]}}",
            "tasks.t.sources[0].feilds: unknown key. Did you mean `fields`?",
        ),
        (
            "tasks: {t: {sources: [{topic: a, fields: {prediction: Label}}]}}",
            'tasks.t.sources[0].fields.label: the prediction and the label would both be read from "label"',
        ),
        ("classes: [a, b]", "mccmon.yaml: classes: unknown key. It belongs under `tasks.NAME`"),
        ("tasks: {t: {listen: 80}}", "tasks.t.listen: unknown key. It belongs at the top level."),
        ("_env_file: x", "mccmon.yaml: _env_file: unknown key."),
        ("tasks: {t: {windows: [1x]}}", 'tasks.t.windows[0]: "1x" is not a duration.'),
        ("tasks: {t: {windows: 1h}}", "tasks.t.windows: this takes a list"),
        ("tasks: {t: {alerts: [{name: low}]}}", "tasks.t.alerts[0].below: this is required."),
        ("tasks: {t: {alerts: [{name: drift, below: 0}]}}", 'already an alert named "drift"'),
        ("tasks: {t: {outcomes: {default: 0}}}", "`default` needs `settle_after`"),
        ("tasks: {t: {outcomes: {settle_after: 1d}, windows: [last_5]}}", "`last_N` cannot be used"),
        ("tasks: {t: {outcomes: {settle_after: 100d}}}", "tasks.t.join.horizon: ids could be forgotten"),
        ("tasks: {../x: {}}", '"../x" cannot name a task'),
        ("tasks: [a]", "mccmon.yaml: tasks: this takes keys with values."),
        ("listen: 8080", "Write `host:port`"),
        ("listen: a:1\nlisten: b:2", 'mccmon.yaml:2: not valid YAML: "listen" appears twice.'),
        ("tasks:\n\tt: {}", "mccmon.yaml:2: not valid YAML"),
        ("log:\N{NO-BREAK SPACE}{}\nlisten: a:1", "holds no-break spaces"),
        ("listen: !!int x", "does not fit its `!!` tag"),
        ("- a", "settings are keys with values"),
        pytest.param("a: " + "[" * 5_000, "nested too deeply", id="deep"),
        pytest.param("#" * 2**21, "can hold 1 MiB", id="huge"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, text, message):
    with pytest.raises(BadInput) as error:
        load(text)
    assert message in str(error.value)


def test_a_mistake_says_whether_it_is_in_the_environment_or_the_flags(load, monkeypatch):
    with pytest.raises(BadInput, match=r"^command line: tasks\.t\.windows\[0\]"):
        load("tasks: {t: {}}", windows=["soon"])
    monkeypatch.setenv("MCCMON_LOG__FORMAT", "xml")
    with pytest.raises(BadInput, match=r"^environment: log\.format"):
        load("log: {level: info}")


@pytest.mark.parametrize(
    "text", ["kafka: {pasword: hunter2}", 'kafka: {password: "hunter2', "kafka: hunter2"]
)
def test_an_error_never_quotes_a_secret(load, text):
    with pytest.raises(BadInput) as error:
        load(text)
    assert "hunter2" not in str(error.value)
