"""Requests to a real server on loopback, and what the reader then finds in the spool."""

import base64
import json
import shutil
import socket
import sqlite3
from contextlib import ExitStack, closing

import httpx
import pytest

from mccmon.base.errors import BadInput
from mccmon.decode.decoder import Decoder
from mccmon.export.server import Server
from mccmon.settings.root import Settings
from mccmon.sources.batch import Progress
from mccmon.sources.kinds import open_readers
from mccmon.sources.push.endpoint import Endpoint
from tests.decode.wire import NOW, classes, decode, names, reasons
from tests.sources.polling import Polling

TOKEN = {"Authorization": "Bearer s3cret"}
PATH = "/api/v1/tasks/task/events"
ONE, OTHER = {"id": 1, "label": 1}, {"id": 2, "label": 0}
RESPONSE = {
    "specversion": "1.0",
    "id": "r 1",
    "type": "org.kubeflow.serving.inference.response",
    "source": "http://localhost:9081/",
    "inferenceservicename": "fraud",
    "component": "predictor",
    "time": "2026-03-01T12:00:00.123456789Z",
}


class Service:
    def __init__(self, folder):
        self.folder = folder
        self.configure({})

    def configure(self, *sources, **task):
        sources = [{"push": {"token": "s3cret"}} | source for source in sources]
        self.settings = Settings.model_validate(
            {"state_dir": self.folder, "tasks": {"task": {"sources": sources} | task}}
        )

    def post(self, body, headers=TOKEN, path=PATH, **options):
        content = json.dumps(body) if isinstance(body, dict | list) else body
        return self.client.post(path, content=content, headers=headers, **options)

    def decoded(self):
        """What each source makes of all that is in the spool."""
        task = self.settings.tasks["task"]
        with closing(open_readers(self.settings, "task", {})["push"]) as reader:
            return {i: Decoder(task.sources[i], task).decode(part, NOW) for i, part in reader.poll(0).parts}

    def polling(self, positions=None):
        return closing(Polling(self.settings, positions))


@pytest.fixture(scope="module")
def running():
    current = []
    endpoint = Endpoint(lambda: current[-1].settings)
    with (
        Server("127.0.0.1:0", lambda: None, routes=[endpoint.route]) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client,
    ):
        yield current, client


@pytest.fixture
def service(running, tmp_path):
    current, client = running
    current.append(service := Service(tmp_path))
    service.client = client
    return service


@pytest.mark.parametrize(
    "body",
    [
        json.dumps([ONE, OTHER]),
        json.dumps([ONE, OTHER], indent=2),
        json.dumps([ONE | {"score": float("nan")}, OTHER]),
        "\r".join(json.dumps(event | {"score": float("inf")}) for event in (ONE, OTHER)),
        f"{json.dumps(ONE)}\n{json.dumps(OTHER)}",
        f"\ufeff{json.dumps(ONE)}\r\n\r\n{json.dumps(OTHER)}\r\n",
    ],
)
def test_an_array_and_json_lines_are_read_whatever_the_content_type(service, body):
    answer = service.post(body, TOKEN | {"Content-Type": "application/x-www-form-urlencoded"})
    assert (answer.status_code, answer.json()) == (200, {"accepted": 2})
    assert classes(service.decoded()[0]) == [("1", None), ("0", None)]


def test_an_object_may_span_lines_and_an_empty_batch_is_no_error(service):
    counts = [service.post(body).json()["accepted"] for body in ("[]", json.dumps(ONE, indent=2), "")]
    assert (counts, classes(service.decoded()[0])) == ([0, 1, 0], [("1", None)])


def test_a_bad_line_is_rejected_alone_and_its_place_is_told(service):
    service.post(ONE)
    service.post(f'{json.dumps(ONE)}\n{{"id": \n{json.dumps(OTHER)}')
    found = service.decoded()[0]
    assert (len(found.events), reasons(found), found.rejections[0].place) == (
        3,
        {"malformed": 1},
        "push[2]@2",
    )


@pytest.mark.parametrize(
    "body", ["id,label\n1,1\n", '[{"id": 1},\n{"id": 2}', "[" * 100_000, b"\xff\xfe{\0", '{"id": ']
)
def test_a_body_that_is_no_json_is_refused_whole(service, body):
    answer = service.post(body)
    assert (answer.status_code, service.decoded()) == (400, {})
    assert "Send a JSON object, an array or JSON Lines" in answer.json()["error"]


def test_kserves_logger_posts_directly_with_the_token_in_its_url(service):
    service.configure({"preset": "kserve"})
    for kind, body in (("request", {"instances": [[1], [2]]}), ("response", {"predictions": [1, 0]})):
        attributes = RESPONSE | {"type": f"org.kubeflow.serving.inference.{kind}", "id": "r%201"}
        headers = {f"Ce-{name.title()}": value for name, value in attributes.items()}
        assert service.post(body, headers, auth=("kserve", "s3cret")).status_code == 200
    found = service.decoded()[0]
    assert (classes(found), names(found.events.model), found.ignored) == (
        [(None, "1"), (None, "0")],
        ["fraud"] * 2,
        1,
    )
    assert found.events.id.tolist() == decode({"id": "r 1", "label": [0, 0]}).events.id.tolist()


def test_structured_and_batched_cloudevents_read_as_binary_ones_do_also_between_plain_events(service):
    service.configure({"fields": {"id": "id | $header.ce_id"}})
    encoded = base64.b64encode(b'{"label": 0}').decode()
    one, other = RESPONSE | {"data": {"label": 1}}, RESPONSE | {"id": "r2", "data_base64": encoded, "n": 3}
    service.post([ONE, OTHER])
    service.post(one, TOKEN | {"Content-Type": "Application/CloudEvents+json; charset=UTF-8"})
    service.post(ONE)
    service.post([one, other], TOKEN | {"Content-Type": "application/cloudevents-batch+json"})
    found, ids = service.decoded()[0], (1, 2, "r 1", 1, "r 1", "r2")
    assert [label for label, _ in classes(found)] == [*"101110"]
    assert found.events.id.tolist() == decode(*({"id": id, "label": 1} for id in ids)).events.id.tolist()


@pytest.mark.parametrize(
    "shown", [None, "Bearer", "Bearer s3cre", "Bearer s3crett", "s3cret", "Basic s3cret", b"Bearer \xe9"]
)
def test_a_wrong_token_gets_401(service, shown):
    answer = service.post(ONE, {"Authorization": shown} if shown else {})
    assert (answer.status_code, answer.headers["WWW-Authenticate"], service.decoded()) == (401, "Bearer", {})


def test_a_token_file_may_change_and_an_empty_one_admits_nobody(service, tmp_path):
    (file := tmp_path / "token").write_text("s3cret\n")
    service.configure({"push": {"token_file": file}})
    with service.polling() as polling:
        assert service.post(ONE).status_code == 200
        file.write_text("another")
        assert service.post(ONE).status_code == 401
        file.write_text("\n")
        assert service.post(ONE, {"Authorization": "Bearer"}).status_code == 503
        polling.until(lambda batch: batch.progress is Progress.BLOCKED)
        assert "is empty" in polling.batch.health[0].problem
    with pytest.raises(BadInput, match="is empty"):
        service.decoded()


def test_the_token_or_else_the_name_chooses_the_source(service):
    service.configure({"name": "a"}, {"name": "b"}, {"name": "c", "push": {"token": "own"}})
    assert "?source=NAME" in service.post(ONE).json()["error"]
    assert service.post(ONE, path=f"{PATH}?source=c").status_code == 401
    assert service.post(ONE, path=f"{PATH}?source=d").status_code == 404
    assert service.post(ONE, path="/api/v1/tasks/other/events").status_code == 404
    service.post(ONE, path=f"{PATH}?source=b")
    service.post(OTHER, {"Authorization": "Bearer own"})
    assert {i: classes(found) for i, found in service.decoded().items()} == {
        1: [("1", None)],
        2: [("0", None)],
    }
    service.configure({"name": "renamed"})
    assert len(service.decoded()[0].events) == 2


def test_a_body_over_the_limit_gets_413_before_it_is_sent(service):
    with socket.create_connection(("127.0.0.1", service.client.base_url.port), timeout=60) as connection:
        head = [
            f"POST {PATH} HTTP/1.1",
            "Host: a",
            "Authorization: Bearer s3cret",
            f"Content-Length: {2**40}",
        ]
        connection.sendall("\r\n".join([*head, "", ""]).encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_what_could_not_be_counted_is_refused_and_not_accepted(service):
    service.configure({"push": {"token": "s3cret", "max_body": 1_000}}, limits={"message_size": 100})
    in_chunks = (b'{"id": 1, "label": 1}\n' for _ in range(100))
    assert "`push.max_body`" in service.post(in_chunks).json()["error"]
    assert "`limits.message_size`" in service.post([ONE, {"note": "x" * 100}]).json()["error"]
    assert service.post(ONE, TOKEN | {"Content-Encoding": "gzip"}).status_code == 415
    assert service.decoded() == {}


def batch(number):
    return [{"id": number, "label": 1, "note": "x" * 100_000}]


def test_a_full_spool_gets_503_and_stops_time_until_a_checkpoint_trims_it(service):
    service.configure({"push": {"token": "s3cret", "max_body": "200kB", "max_spool": "1MiB"}})
    answers = [service.post(batch(number)) for number in range(12)]
    accepted = [number for number, answer in enumerate(answers) if answer.status_code == 200]
    assert 5 < len(accepted) < 10
    assert (answers[-1].status_code, answers[-1].headers["Retry-After"]) == (503, "5")
    with service.polling() as polling:
        polling.until(lambda _: polling.ids[0] == accepted)
        assert polling.batch.progress is Progress.BLOCKED and "is full" in polling.batch.health[0].problem
        polling.checkpoint()
        polling.until_live()
        assert service.post(batch(12)).status_code == 200
    assert len(service.decoded()[0].events) == 2  # The newest one was kept for `check`.


def test_state_from_before_the_last_trim_finds_a_gap(service):
    with service.polling() as polling:
        service.post(ONE)
        backup = polling.until_live().checkpoint()
        for number in range(10):
            service.post(batch(number))
        polling.until_live().checkpoint()
    with service.polling(backup) as polling:
        (gap,) = polling.until_live().batch.gaps
        assert gap.message.startswith("The stored state is older than the spool's first request")


@pytest.mark.parametrize("early", [0, 1, 3])
def test_a_spool_older_than_the_state_is_a_gap_and_hides_no_new_request(service, early):
    """`early` requests come before the task is restored."""
    service.post(ONE)
    with (
        closing(sqlite3.connect(service.folder / "spool/task.sqlite")) as spool,
        closing(sqlite3.connect(":memory:")) as backup,
        service.polling() as polling,
    ):
        spool.backup(backup)
        service.post(ONE)
        service.post(ONE)
        positions = polling.until_live().checkpoint()
        backup.backup(spool)
    for id in range(10, 10 + early):
        service.post({"id": id, "label": 1})
    with service.polling(positions) as polling:
        assert "deleted or replaced" in polling.until_live().batch.gaps[0].message
        service.post({"id": 10 + early, "label": 1})
        assert polling.until_live().ids[0] == [*range(10, 11 + early)]
        positions = polling.checkpoint()
    with service.polling(positions) as polling:
        assert (polling.until_live().ids[0], polling.batch.gaps) == ([], ())


def test_a_spool_that_was_deleted_is_a_gap_and_its_successor_is_read_from_the_start(service):
    service.post(ONE)
    with service.polling() as polling:
        positions = polling.until_live().checkpoint()
        shutil.rmtree(service.folder / "spool")
        assert service.post(OTHER).status_code == 200
        assert polling.until_live().ids[0] == [1, 2]
        assert "The spool was deleted" in polling.batch.gaps[0].message
    with service.polling(positions) as polling:
        assert polling.until_live().ids[0] == [2]


def test_a_sender_waits_while_other_bodies_fill_the_memory_and_is_served_once_they_are_gone(service):
    address = service.client.base_url
    head = (
        f"POST {PATH} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer s3cret\r\nContent-Length: {16 * 2**20}\r\n"
    )
    with ExitStack() as stack:
        for _ in range(3):
            sender = stack.enter_context(socket.create_connection((address.host, address.port)))
            sender.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert b"100 Continue" in sender.recv(100)
        with pytest.raises(httpx.ReadTimeout):
            service.post(ONE, timeout=0.3)
    assert service.post(OTHER).json() == {"accepted": 1}
