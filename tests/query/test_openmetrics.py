import subprocess
from types import SimpleNamespace

import pandas as pd
import pytest

from tests import flights
from tests.parts.ports import free_port
from tests.parts.prometheus import Prometheus, program
from tests.query.asking import figures_of, frame
from tests.replay.commands import invoke


def test_history_reaches_the_real_prometheus_through_promtool(tmp_path):
    rows = [row | {"model": f'{row["model"]} "é\\'} for row in flights.made_up(1_000, days=3)]
    ran = invoke("query", flights.save(rows, tmp_path / "a.csv"), "--by", "day", "--format", "openmetrics")
    (tmp_path / "history.om").write_text(ran.out, "utf-8")
    no_alertmanager = SimpleNamespace(address=f"127.0.0.1:{free_port()}")
    prometheus = Prometheus(tmp_path / "prometheus", [], no_alertmanager)
    command = "tsdb", "create-blocks-from", "openmetrics", "history.om", "prometheus/data"
    subprocess.run([program("promtool"), *command], cwd=tmp_path, check=True, capture_output=True)
    with prometheus:
        for (model, day), part in frame(rows).groupby(["model", "day"]):
            end = pd.Timestamp(day).timestamp() + 86_400
            found = prometheus.api("query", query='mccmon_mcc{window="24h"}', time=end)["result"]
            (value,) = (float(each["value"][1]) for each in found if each["metric"]["model"] == model)
            assert value == pytest.approx(figures_of(part.label, part.prediction)[1])


def test_it_needs_a_period():
    assert "openmetrics needs `--by` hour" in invoke("query", "a.csv", "--format", "openmetrics").err
