"""A real PostgreSQL on loopback, from Debian's package."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import pytest

from tests.parts import PATIENCE, as_user
from tests.parts.ports import free_port

PASSWORD = "made-up-s3cret"


def _programs():
    return max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")


class Postgres:
    """As a context manager it is started, and at the end removed with its data."""

    def __init__(self):
        self._port = free_port()
        self._bin = Path(_programs()).parent
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        flags = ("-D", "data", "-U", "mccmon", "--pwfile=password", "-A", "password", "-E", "UTF8")
        assert self._launch("initdb", *flags, "--no-locale", "--no-sync").wait() == 0, self._log()
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        flags = ("-D", "data", "-h", "127.0.0.1", "-p", str(self._port), "-k", "", "-F")
        self._process = self._launch("postgres", *flags)
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return psycopg.connect(self.url()).close()
            except psycopg.OperationalError:
                assert self._process.poll() is None and time.monotonic() < deadline, self._log()
                time.sleep(0.05)

    def crash(self):
        """Every connection is cut at once, and the next start recovers from the log."""
        self._process.send_signal(signal.SIGQUIT)
        self.thaw()
        self._process.wait()

    def freeze(self):
        """New connections get no answer."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def url(self, database="postgres"):
        return f"postgresql://mccmon:{PASSWORD}@127.0.0.1:{self._port}/{database}"

    def create_schema(self):
        """A URL whose tables are apart from those of other tests."""
        name = f"test_{uuid.uuid4().hex}"
        execute(self.url(), f"create schema {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def _launch(self, program, *flags):
        with (self._folder / "log").open("a") as log:
            command = (*as_user(self._user), self._bin / program, *flags)
            return subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)

    def _log(self):
        return (self._folder / "log").read_text()


def execute(url, statement):
    """Commit one statement, and return its rows."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def insert(url, table, rows):
    """Dicts that all have the same keys."""
    statement = f"copy {table} ({', '.join(rows[0])}) from stdin"
    with psycopg.connect(url) as connection, connection.cursor().copy(statement) as copy:
        for row in rows:
            copy.write_row([*row.values()])


@pytest.fixture(scope="session")
def postgres():
    """Shared by all tests: use a schema of your own, and start it again if you stop it."""
    if not _programs():
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as running:
        yield running
