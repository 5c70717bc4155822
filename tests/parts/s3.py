"""A real S3 server on loopback: SeaweedFS, which micromamba fetches from conda-forge on first use."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from tests.parts import PATIENCE
from tests.parts.kafka import CACHE
from tests.parts.ports import free_port

KEY, SECRET, REGION = "made-up-key", "made-up-s3cret", "us-east-1"
MISSING = "neither SeaweedFS (`weed`) nor micromamba is installed"
_PACKAGE = "seaweedfs=4.18"


def program():
    folder = CACHE / _PACKAGE.replace("=", "-")
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "seaweedfs.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not shutil.which("weed") and not (folder / "bin/weed").exists() and shutil.which("micromamba"):
            channel = ("--override-channels", "--channel", "conda-forge")
            subprocess.run(["micromamba", "create", "-qy", "-p", folder, *channel, _PACKAGE], check=True)
    return shutil.which("weed") or shutil.which(folder / "bin/weed")


def environment(endpoint):
    """With all of this given, a client looks for nothing beyond loopback."""
    return {
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


class S3:
    """As a context manager it is started, and in the end killed."""

    def __init__(self, program, folder):
        self._folder = folder
        self._command = [program, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
        self._command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-s3.config=users.json"]
        self._command += [
            "-master.raftHashicorp",
            "-master.electionTimeout=100ms",
            "-master.heartbeatInterval=50ms",
        ]
        self._command += ["-master.volumeSizeLimitMB=256", "-volume.max=20"]
        names = [
            f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
        ]
        ports = self._ports = [free_port() for _ in names]
        self._command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
        self.environment = environment(f"http://127.0.0.1:{ports[0]}")

    def __enter__(self):
        user = {
            "name": "tests",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin"],
        }
        (self._folder / "users.json").write_text(json.dumps({"identities": [user]}))
        with (self._folder / "log").open("w") as log:
            # A second volume would have to wait until the server is ten seconds old.
            env = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
            self._process = subprocess.Popen(self._command, cwd=self._folder, env=env, stdout=log, stderr=log)
        self._client = Session().create_client(
            "s3",
            region_name=REGION,
            endpoint_url=self.environment["AWS_ENDPOINT_URL_S3"],
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                self._client.create_bucket(Bucket="tests")
                return self
            except (BotoCoreError, ClientError):
                if self._process.poll() is not None or time.monotonic() > deadline:
                    self.__exit__()
                    pytest.fail((self._folder / "log").read_text())
                time.sleep(0.1)

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        for port in self._ports:
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def folder(self):
        """The URL of a folder that no other test uses."""
        return f"s3://tests/{uuid.uuid4().hex}"

    def put(self, url, data):
        self._client.put_object(Bucket="tests", Key=url.removeprefix("s3://tests/"), Body=data)

    def delete(self, url):
        self._client.delete_object(Bucket="tests", Key=url.removeprefix("s3://tests/"))


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not (found := program()):
        pytest.skip(MISSING)
    with S3(found, tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The server that all tests share, with the environment that leads to it. Use a folder of your own."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    yield s3_server
    s3_server.thaw()
