import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import pytest

from mccmon.base.errors import BadInput, Failure
from mccmon.export import routes
from mccmon.export import server as server_module
from mccmon.export.server import Server
from mccmon.snapshot import Stoppage
from tests.export.scenes import small, snapshot_of

PATHS = ("/metrics", "/api/v1/status", "/-/ready", "/-/healthy", "/-/alive", "/")


@pytest.fixture(scope="module")
def snapshot():
    return snapshot_of(small())


def codes(latest):
    with Server("127.0.0.1:0", lambda: latest) as server, httpx.Client(base_url=server.url) as client:
        return [client.get(path).status_code for path in PATHS]


def test_while_state_is_restored_it_is_healthy_and_has_no_figures():
    assert codes(None) == [503, 503, 503, 200, 200, 200]


def test_the_probes_follow_the_snapshot(snapshot):
    assert codes(snapshot) == [200, 200, 200, 200, 200, 200]
    assert codes(replace(snapshot, ready=False)) == [200, 200, 503, 200, 200, 200]
    failed, hung = (replace(snapshot, stopped={"test": Stoppage("", hung)}) for hung in (False, True))
    assert codes(failed) == [200, 200, 200, 503, 200, 200]
    assert codes(hung) == [200, 200, 200, 503, 503, 200]


@pytest.mark.parametrize("sent", [b"", b"GET /metr", b"GET /-/alive HTTP/1.1\r\nHost: a\r\n\r\nGET /"])
def test_a_client_that_completes_no_request_is_dropped(monkeypatch, sent):
    monkeypatch.setattr(server_module, "PATIENCE_SECONDS", 0.2)
    with Server("127.0.0.1:0", lambda: None) as server:
        with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=3) as client:
            client.sendall(sent)
            assert client.makefile("rb").read().count(b"Alive.") == sent.count(b"/-/alive")
        assert httpx.get(f"{server.url}/-/alive").status_code == 200


def test_metrics_are_prometheus_text_and_cannot_be_written_to(snapshot):
    with Server("127.0.0.1:0", lambda: snapshot) as server:
        scrape, write = httpx.get(f"{server.url}/metrics"), httpx.post(f"{server.url}/metrics")
    assert scrape.headers["content-type"].startswith("text/plain; version=0.0.4")
    assert 'mccmon_mcc{task="test",model="v1",window="all"} 0.8' in scrape.text
    assert "process_resident_memory_bytes" in scrape.text
    assert write.status_code == 405


def test_a_snapshot_is_rendered_once_and_only_when_asked_for(snapshot, monkeypatch):
    rendered, latest = [], [snapshot]
    monkeypatch.setattr(routes, "render_metrics", lambda each: rendered.append(each) or b"\n")
    with Server("127.0.0.1:0", lambda: latest[0]) as server, httpx.Client(base_url=server.url) as client:
        client.get("/-/ready")
        assert not rendered
        client.get("/metrics"), client.get("/metrics")
        assert len(rendered) == 1
        latest[0] = replace(snapshot)
        client.get("/metrics")
        assert rendered[-1] is latest[0]


def test_probes_answer_while_a_scrape_is_rendered(snapshot, monkeypatch):
    began, probed = threading.Event(), threading.Event()
    monkeypatch.setattr(routes, "render_metrics", lambda _: began.set() or (probed.wait(30) and b"\n"))
    with Server("127.0.0.1:0", lambda: snapshot) as server, ThreadPoolExecutor() as pool:
        scrape = pool.submit(httpx.get, f"{server.url}/metrics", timeout=30)
        assert began.wait(30)
        assert httpx.get(f"{server.url}/-/healthy").status_code == 200
        probed.set()
        assert scrape.result().status_code == 200


def test_a_port_in_use_is_one_clear_failure():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        with (
            pytest.raises(Failure, match=f"{listen}: Address already in use. .*--listen"),
            Server(listen, lambda: None),
        ):
            pass


@pytest.mark.parametrize(
    "listen", ["10622", "localhost", "localhost:http", "localhost:70000", "http://localhost:1"]
)
def test_what_is_no_address_is_bad_input(listen):
    with pytest.raises(BadInput, match="HOST:PORT"), Server(listen, lambda: None):
        pass


def test_the_port_is_free_again_at_once():
    with Server("127.0.0.1:0", lambda: None) as first:
        httpx.get(f"{first.url}/-/healthy")
    with Server(first.url.removeprefix("http://"), lambda: None) as second:
        assert httpx.get(f"{second.url}/-/healthy").status_code == 200
