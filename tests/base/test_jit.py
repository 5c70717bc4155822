"""The cache of compiled code only ever saves time."""

import os
import subprocess
import sys

PROGRAM = """
from mccmon.base.jit import kernel
from steps import scaled

@kernel
def answer(number):
    return scaled(number)

print(answer(21), "loaded" if answer.stats.cache_hits else "compiled")
"""
STEPS = """
from mccmon.base.jit import step

FACTOR = 2

@step
def scaled(number):
    return FACTOR * number
"""


def run(folder, *wrapper, steps=STEPS):
    (folder / "program.py").write_text(PROGRAM)
    (folder / "steps.py").write_text(steps)
    command = [*wrapper, sys.executable, "-B", folder / "program.py"]
    env = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    return subprocess.run(command, capture_output=True, text=True, env=env).stdout.strip()


def test_empty_cache_files_are_replaced(tmp_path):
    assert run(tmp_path) == "42 compiled"
    for file in tmp_path.glob("cache/*"):
        file.write_bytes(b"")
    assert [run(tmp_path), run(tmp_path)] == ["42 compiled", "42 loaded"]


def test_a_kernel_is_compiled_anew_just_when_something_that_it_uses_has_changed(tmp_path):
    assert run(tmp_path) == "42 compiled"
    assert run(tmp_path, steps=f"# A remark.\nUNUSED = 1\n{STEPS}") == "42 loaded"
    assert run(tmp_path, steps=STEPS.replace("= 2", "= 3")) == "63 compiled"
    assert run(tmp_path, steps=STEPS.replace("*", "+")) == "23 compiled"


def test_a_disk_that_takes_no_more_does_not_stop_a_start(tmp_path):
    assert run(tmp_path, "prlimit", "--fsize=1") == "42 compiled"
    assert not any(tmp_path.glob("cache/*"))
