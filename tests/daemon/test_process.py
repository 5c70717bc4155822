"""The daemon as a process: starting, refusing, reloading and logging. It needs no broker."""

import json
import resource
import socket
import subprocess
import sys
import time

import pytest

from tests.parts.daemon import Daemon

BAD = [{"prediction": n % 2, "label": n // 2 % 2} for n in range(400)]


def append(file, events):
    with file.open("a") as lines:
        lines.writelines(f"{json.dumps(event)}\n" for event in events)


def refusal(folder, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", "mccmon", *arguments], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert "Traceback" not in done.stderr
    return done.returncode, done.stderr.splitlines()[-1]


def task(**settings):
    return {"sources": [{"file": "events.jsonl"}], **settings}


def test_it_follows_a_file_and_waits_for_the_rest_of_a_line(tmp_path):
    file = tmp_path / "events.jsonl"
    file.write_text('{"id":"a","prediction":1}\n{"id":"a","lab')
    with Daemon(tmp_path, "--file", file.name, "--log-format", "json") as daemon:
        assert daemon.caught_up(1).value("mccmon_join_waiting", kind="predictions") == 1
        with file.open("a") as lines:
            lines.write('el":1}\n')
        assert daemon.caught_up(2).cells("1h") == {("1", "1"): 1}
        assert daemon.get("/-/healthy")[0] == 200
        code, message = refusal(tmp_path, "run", "--file", file.name, "--listen", "127.0.0.1:0")
        assert (code, "in use by another mccmon" in message) == (1, True)
    assert {"level": "info", "task": "default"}.items() <= json.loads(daemon.log.splitlines()[1]).items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Task default has nothing to read."),
        (("--config", "missing.yaml"), "missing.yaml: No such file or directory."),
        (("--file", "x", "--window", "soon"), '"soon" is not a duration'),
        (("--file", "x", "--reset", "other"), 'there is no task "other"'),
    ],
)
def test_bad_settings_get_one_message_and_exit_code_2(tmp_path, arguments, message):
    code, said = refusal(tmp_path, "run", *arguments)
    assert (code, message in said) == (2, True)


def test_a_port_in_use_gets_one_message(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        code, message = refusal(tmp_path, "run", "--file", "x", "--listen", address)
    assert (code, address in message, "in use" in message) == (1, True, True)


def test_sighup_swaps_good_settings_in_and_leaves_the_old_in_force_after_bad_ones(tmp_path):
    append(tmp_path / "events.jsonl", BAD)
    low = [{"name": "low", "below": 0.5}]
    with Daemon(tmp_path, settings={"tasks": {"a": task()}}) as daemon:
        daemon.caught_up(400)

        def reloaded(tasks, holds):
            daemon.configure({"tasks": tasks})
            daemon.reload()
            return daemon.until(holds)

        both = {"a": task(alerts=low), "b": task()}
        reloaded(
            both,
            lambda m: m.value("mccmon_alert_firing", alert="low") and m.total("mccmon_messages_total") == 800,
        )
        for bad, cause in (
            ({"windows": ["soon"]}, "not a duration"),
            ({"sources": [{"file": "events.jsonl", "fields": {"id": "key"}}]}, "would match no new event"),
        ):
            metrics = reloaded(
                {"a": task(), "b": task(**bad)}, lambda m: m.value("mccmon_reload_successful") == 0
            )
            assert metrics.value("mccmon_alert_firing", alert="low") == 1
            reloaded(both, lambda m: m.value("mccmon_reload_successful") == 1)
            assert cause in daemon.log

        append(tmp_path / "events.jsonl", BAD)
        metrics = reloaded(
            {"a": task(alerts=low)},
            lambda m: not m.all("mccmon_pairs", task="b") and m.total("mccmon_messages_total") == 800,
        )
    assert metrics.value("mccmon_pairs", window="all") == 800


def test_a_disk_that_takes_no_more_shows_in_the_metrics_and_loses_nothing(tmp_path):
    file = tmp_path / "events.jsonl"
    append(file, BAD)
    with Daemon(tmp_path, settings={"checkpoint_every": "100ms", "tasks": {"a": task()}}) as daemon:
        daemon.caught_up(400)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (2**19, resource.RLIM_INFINITY))
        append(file, [{"id": n, "prediction": 1, "label": 1} for n in range(50_000)])
        metrics = daemon.until(
            lambda m: m.value("mccmon_checkpoint_failing") and m.total("mccmon_messages_total") == 50_400
        )
        assert metrics.value("mccmon_checkpoint_failures_total") > 0
        daemon.kill()
        daemon.start()
        assert daemon.caught_up(50_400).value("mccmon_pairs", window="all") == 50_400
    assert "The last good checkpoint stands" in daemon.log


def test_dates_that_only_the_end_of_a_long_file_explains_are_all_counted(tmp_path):
    rows = "1,1,04/05/2026 10:00\n" * 400_000 + "0,0,04/13/2026 10:00\n"
    (tmp_path / "history.csv").write_text(f"prediction,label,timestamp\n{rows}")
    (tmp_path / "unclear.csv").write_text("prediction,label,timestamp\n1,0,04/05/2026 10:00\n")
    with Daemon(tmp_path, "--file", "*.csv") as daemon:
        assert daemon.caught_up(400_002).cells() == {("1", "1"): 400_000, ("0", "0"): 1}
        daemon.until(lambda _: "unclear.csv:2: `timestamp` does not show whether the day" in daemon.log)


def test_a_line_break_in_data_cannot_forge_a_log_line(tmp_path):
    append(tmp_path / "events.jsonl", [event | {"model": "x\n2026 ERROR forged\x1b[2J"} for event in BAD])
    with Daemon(tmp_path, "--file", "events.jsonl", "--alert-below", "0.5") as daemon:
        daemon.until(lambda _: "is firing" in daemon.log or "Rejected" in daemon.log)
    assert not any(line.startswith("2026 ERROR") or "\x1b" in line for line in daemon.log.splitlines())


def test_sigterm_does_not_wait_for_the_first_compile(tmp_path):
    cache = tmp_path / "compiled"
    with Daemon(tmp_path, "--file", "x", env={"NUMBA_CACHE_DIR": str(cache)}) as daemon:
        while not any(cache.rglob("*.nbc")):
            assert daemon.process.poll() is None
            time.sleep(0.05)
        assert daemon.stop() == 0
    assert not any(cache.glob("mccmon.join.*.nbc"))
