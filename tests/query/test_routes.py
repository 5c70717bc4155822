"""A question that is being answered holds up nothing else."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from starlette.applications import Starlette
from starlette.testclient import TestClient

from mccmon.export.routes import routes_for
from mccmon.query import cells
from tests.query.asking import QUIET, served
from tests.timeline import Timeline, pair

PATIENCE = 60


def test_reading_checkpoints_and_refusals_go_on_while_a_question_is_halfway_through_the_ids(monkeypatch):
    halfway, go_on, as_cells = threading.Event(), threading.Event(), cells.as_cells

    def paused(*arguments):
        halfway.set()
        assert go_on.wait(PATIENCE)
        return as_cells(*arguments)

    def read(ids):
        task.read(*(pair(n % 2, n % 2, at="10:00", id_=n, city="a", device="b") for n in ids))
        published.tasks = [served(task)]

    monkeypatch.setattr(cells, "as_cells", paused)
    task, published = Timeline(slices=["city", "device"], **QUIET), SimpleNamespace(stopped={})
    read(range(10))
    app = Starlette(routes=routes_for(lambda: published))
    with TestClient(app) as client, ThreadPoolExecutor(1) as asker:
        slow = asker.submit(client.get, "/api/v1/query?by=city,device")
        assert halfway.wait(PATIENCE)

        read(range(10, 5_000))
        task.checkpoint()
        assert sum(task.cells().values()) == 5_000
        assert client.get("/api/v1/query?by=day,hour").status_code == 400
        assert not slow.done()

        go_on.set()
        assert [row["pairs"] for row in slow.result().json()["rows"]] == [10]
        assert [row["pairs"] for row in client.get("/api/v1/query").json()["rows"]] == [5_000]
