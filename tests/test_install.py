"""mccmon as users install it: outside the checkout, with only the dependencies that it declares.

It is started as in the image: not as root, and unable to write to its own package.
"""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from tests.parts import as_user
from tests.parts.daemon import Daemon, Metrics
from tests.parts.prometheus import program

CHECKOUT = Path(__file__).parents[1]
AS_USER = as_user(10622 if os.geteuid() == 0 else None)
PAIRS = [(1, 1)] * 4 + [(0, 0)] * 4 + [(1, 0), (0, 1)]
MCC = 0.6


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments):
    output_of(sys.executable, "-m", "uv", "--quiet", *arguments)


def allow_writing(folder, allowed):
    for path, _, _ in os.walk(folder):
        Path(path).chmod(0o755 if allowed else 0o555)


class Installed(Daemon):
    """Runs the installed command in a folder of its own."""

    def __init__(self, home):
        super().__init__(Path(tempfile.mkdtemp(dir=home.parent)))
        self.folder.chmod(0o777)
        events = pd.DataFrame(PAIRS, columns=["label", "prediction"])
        events.to_json(self.folder / "events.jsonl", orient="records", lines=True)
        events.to_csv(self.folder / "events.csv", index_label="id")
        events.to_parquet(self.folder / "events.parquet")
        self._command = *AS_USER, home / "bin/mccmon"
        self._options = {"cwd": self.folder, "env": {"PATH": os.defpath, "NUMBA_CACHE_DIR": "compiled"}}

    @property
    def compiled(self):
        return [file.name for file in self.folder.glob("compiled/*")]

    def says(self, *arguments):
        return output_of(*self._command, *arguments, **self._options)

    @contextmanager
    def serving(self, *arguments):
        with (self.folder / "log").open("w") as log:
            command = (*self._command, *arguments, "--listen", self.address)
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self._options)
        try:
            yield
            assert self.stop() == 0
        finally:
            self.kill()


@pytest.fixture(scope="module")
def home():
    with tempfile.TemporaryDirectory(prefix="mccmon-install-") as folder:
        Path(folder).chmod(0o755)
        home = Path(folder) / "mccmon"
        # Root's own Python may lie where no other user can read it.
        uv("venv", "--python", program("/usr/bin/python3") if AS_USER else sys.executable, home)
        yield home


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, home):
    if request.param == "wheel":
        uv("build", "--wheel", "--out-dir", home.parent, CHECKOUT)
        (package,) = home.parent.glob("*.whl")
    else:
        package = f"git+{CHECKOUT.as_uri()}"  # Only what is committed.
    uv("pip", "install", "--python", home, "--reinstall-package", "mccmon", package)
    allow_writing(home, False)
    yield home
    allow_writing(home, True)


@pytest.fixture
def mccmon(installed):
    return Installed(installed)


def test_the_demo_serves_its_page_and_its_models(mccmon):
    with mccmon.serving("demo"):
        mccmon.until(lambda metrics: metrics.all("mccmon_mcc", window="all"))
        assert [mccmon.get(path)[0] for path in ("/", "/static/bokeh.js", "/api/v1/page")] == [200, 200, 200]
    assert not mccmon.compiled


def test_run_counts_a_file_and_compiles_nothing(mccmon):
    with mccmon.serving("run", "--file", "events.jsonl"):
        assert mccmon.caught_up(len(PAIRS)).value("mccmon_mcc", window="all") == pytest.approx(MCC)
    assert not mccmon.compiled


@pytest.mark.parametrize("file", ["events.jsonl", "events.csv", "events.parquet"])
def test_replay_counts_a_file_and_compiles_nothing(mccmon, file):
    metrics = Metrics(mccmon.says("replay", file, "--format", "metrics"))
    assert metrics.value("mccmon_mcc", window="all") == pytest.approx(MCC)
    assert not mccmon.compiled


def test_every_kernel_comes_compiled_alone_or_within_another(installed):
    (package,) = installed.glob("lib/*/site-packages/mccmon")
    source = "".join(f"{file.read_text()}\n\n" for file in package.rglob("*.py"))
    compiled = re.findall(r"^@(kernel|loop|step)\ndef (\w+)(.*?)\n\n\n", source, re.MULTILINE | re.DOTALL)
    kernels = {name for kind, name, _ in compiled if kind != "step"}
    within = {name for _, _, body in compiled for name in re.findall(r"(\w+)\(", body)}
    alone = {re.search(r"(\w+)-", file.name)[1] for file in package.glob("machine_code/*")}
    assert len(kernels) > 20
    assert not kernels - within - alone
