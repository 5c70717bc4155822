"""Compiles every kernel by using it, and copies the machine code to a folder if one is named."""

import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

import mccmon
from mccmon import task
from mccmon.base import compiled
from mccmon.counting import Counting
from mccmon.decode import decoder
from mccmon.decode.formats import protobuf
from mccmon.join import upkeep
from mccmon.settings.task import TaskSettings
from mccmon.sources.kafka import reader

ROWS = """\
id,timestamp,label_timestamp,model,prediction,score,label,country
1,2026-01-01T00:00:00Z,2026-01-01T01:00:00Z,a,1,0.9,1,NL
1,2026-01-01T00:00:00Z,2026-01-01T01:00:00Z,b,0,0.4,1,NL
2,2026-01-09T00:00:00Z,2026-01-09T01:00:00Z,a,0,0.1,0,DE
"""


def count():
    task.warm_up()
    # The join needs these only when it is full, or when settings change.
    memory, flags = Counting(TaskSettings()).join._memory, np.zeros((1, 1), bool)
    upkeep.doom_older_than(memory, 0)
    upkeep.doom_models(memory, flags[0])
    upkeep.recode_classes(memory, np.zeros(1, np.uint16))
    upkeep.mark_waiting(memory, 0, flags[0], flags)


def read():
    reader.warm_up()
    decoder.warm_up()
    protobuf.split_indexes(b"\2\0")


def replay():
    with TemporaryDirectory() as folder:
        (file := Path(folder, "rows.csv")).write_text(ROWS)
        evaluation = mccmon.evaluate(file, slices=["country"])
        evaluation.query(by=["day", "country"], errors=1)
        evaluation.gate("a", "b")
        (file := Path(folder, "rows.jsonl")).write_text(
            '{"prediction": 1, "label": 1, "timestamp": 1767225600}\n'
        )
        mccmon.evaluate(file)


def fall_and_recover():
    """Some of the learned alerts' kernels first run after learning, in an incident, or for a new class."""
    rng, minutes = np.random.default_rng(0), np.arange(20_000)
    label = rng.random(len(minutes)) < 0.4
    wrong = rng.random(len(minutes)) < np.where((minutes > 12_000) & (minutes < 15_000), 0.45, 0.05)
    predicted = np.where(minutes < 19_990, label ^ wrong, 2)
    rows = {"timestamp": 1_767_225_600 + 60 * minutes, "label": label, "prediction": predicted}
    mccmon.evaluate(pa.table(rows | {"hour": minutes // 60 % 2}), slices=["hour"])


def files_used_by(work):
    work()
    return compiled.in_use


def main(folder=None):
    # numba compiles one kernel at a time in a process. `count` and `read` have none in common.
    with ProcessPoolExecutor(2) as pool:
        files = set().union(*pool.map(files_used_by, (count, read)))
    files = files.union(*map(files_used_by, (replay, fall_and_recover)))
    if folder:
        Path(folder).mkdir()
        for file in files:
            shutil.copy(file, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
