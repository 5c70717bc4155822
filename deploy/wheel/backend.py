"""Builds as hatchling does, except that a wheel comes with its kernels compiled for the building machine.

A build hook could do that too, but an editable install would then also wait for what compiling needs.
"""

import shutil
import subprocess
import sys
import tomllib
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling import build
from hatchling.build import build_editable, build_sdist, get_requires_for_build_editable

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_wheel",
]


def get_requires_for_build_wheel(config_settings=None):
    return tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    """It works in a copy, since the checkout may be read-only."""
    wheel_directory = Path(wheel_directory).resolve()
    with TemporaryDirectory() as copy:
        shutil.copytree("mccmon", Path(copy, "mccmon"), ignore=shutil.ignore_patterns("__pycache__"))
        for file in ("pyproject.toml", "README.md"):
            shutil.copy(file, copy)
        # If this fails, the wheel is still whole: it compiles on first use.
        subprocess.run([sys.executable, "-Bm", "deploy.wheel.kernels", Path(copy, "mccmon", "machine_code")])
        with chdir(copy):
            return build.build_wheel(str(wheel_directory), config_settings, metadata_directory)
