"""For each kind of source, a real place that a test can send events to."""

import json
import uuid

from starlette.applications import Starlette
from starlette.testclient import TestClient

from mccmon.settings.root import Settings
from mccmon.sources.push.endpoint import Endpoint
from tests.parts.ports import free_port
from tests.parts.postgres import execute, insert


class Place:
    def __init__(self, request):
        self.folder = request.getfixturevalue("tmp_path")
        self.common = {"state_dir": self.folder / "state"}
        """Settings outside the task."""

    def settings(self, *sources):
        return Settings.model_validate(self.common | {"tasks": {"task": {"sources": sources}}})

    def create(self):
        """The settings of a new source, which holds nothing."""
        raise NotImplementedError

    def send(self, source, events):
        raise NotImplementedError

    def unreachable(self):
        """The settings of a source that cannot be read."""
        raise NotImplementedError


class Files(Place):
    def create(self):
        path = self.folder / f"{len([*self.folder.iterdir()])}.jsonl"
        path.touch()
        return {"file": str(path)}

    def send(self, source, events):
        with (self.folder / source["file"]).open("a") as file:
            file.writelines(f"{json.dumps(event)}\n" for event in events)

    def unreachable(self):
        return {"file": str(self.folder / "absent.jsonl")}


class Objects(Place):
    """The kind `files`, in an object store."""

    def __init__(self, request):
        super().__init__(request)
        self._s3 = request.getfixturevalue("s3")
        self._patch = request.getfixturevalue("monkeypatch")
        self._patch.setattr("mccmon.sources.files.objects.listing.LEAST_REST", 50_000)

    def create(self):
        self.send(source := {"file": self._s3.folder()}, [])
        return source

    def send(self, source, events):
        # Never empty: after an empty upload, the server stalls the next on that connection.
        self._s3.put(f"{source['file']}/{uuid.uuid4().hex}.jsonl", "\n".join(map(json.dumps, events)) + "\n")

    def unreachable(self):
        self._patch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{free_port()}")
        return {"file": "s3://tests/any"}


class Kafka(Place):
    def __init__(self, request):
        super().__init__(request)
        self._broker = request.getfixturevalue("broker")
        self.common["kafka"] = {"bootstrap_servers": self._broker.address}

    def create(self):
        return {"topic": self._broker.create_topic(partitions=2)}

    def send(self, source, events):
        self._broker.produce(source["topic"], events)

    def unreachable(self):
        self.common["kafka"] = {"bootstrap_servers": f"127.0.0.1:{free_port()}"}
        return {"topic": "any"}


class Sql(Place):
    def __init__(self, request):
        super().__init__(request)
        self._postgres = request.getfixturevalue("postgres")

    def create(self):
        url = self._postgres.create_schema()
        execute(url, "create table labels (id int, label int, at timestamptz default now())")
        sql = {"url": url, "query": "select * from labels", "cursor": "at", "every": "20ms"}
        return {"name": url[-8:], "sql": sql}

    def send(self, source, events):
        insert(source["sql"]["url"], "labels", events)

    def unreachable(self):
        url = f"postgresql://127.0.0.1:{free_port()}/any"
        return {"sql": {"url": url, "query": "select * from labels", "cursor": "at"}}


class Push(Place):
    def create(self):
        return {"name": (name := uuid.uuid4().hex), "push": {"token": name}}

    def send(self, source, events):
        with TestClient(Starlette(routes=[Endpoint(lambda: self.settings(source)).route])) as client:
            token = {"Authorization": f"Bearer {source['push']['token']}"}
            client.post("/api/v1/tasks/task/events", json=events, headers=token).raise_for_status()

    def unreachable(self):
        (self.common["state_dir"] / "spool" / "task.sqlite").mkdir(parents=True)
        return self.create()


PLACES = {"files": Files, "objects": Objects, "kafka": Kafka, "sql": Sql, "push": Push}
