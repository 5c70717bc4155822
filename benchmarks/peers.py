"""Runs a heavy peer in a virtual environment of its own, so that its pins never touch the project's."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

CACHE = Path(__file__).parents[1] / ".cache"
# NannyML imports statsmodels without asking for it, and that fails beside pandas 3.
NANNYML = ("nannyml==0.13.1", "statsmodels==0.14.5", "pandas==2.2.3")
NO_TELEMETRY = {"NML_DISABLE_USAGE_LOGGING": "1", "DO_NOT_TRACK": "1"}


def python_with(name: str, requirements: Sequence[str]) -> Path:
    """The interpreter of an environment that holds `requirements`, which are installed on first use."""
    digest = hashlib.sha256(" ".join(requirements).encode()).hexdigest()[:8]
    folder = CACHE / f"{name}-{digest}"
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        print(f"Installing {' '.join(requirements)} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile", *requirements]
        subprocess.run(install, check=True, stdout=sys.stderr)
        ready.touch()
    return python


def run(name: str, requirements: Sequence[str], script: Path, *arguments: str | Path) -> str:
    """Run a script beside the peer and return what it printed."""
    # -P keeps the script's neighbours from shadowing the peer's own modules.
    command = [python_with(name, requirements), "-P", script, *arguments]
    environment = os.environ | NO_TELEMETRY
    return subprocess.run(command, check=True, env=environment, stdout=subprocess.PIPE, text=True).stdout
