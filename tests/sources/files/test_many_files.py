"""Work is counted in lines of mccmon that are run, which takes in each look at a file and each block read."""

import json
import sys
import threading
from contextlib import closing
from itertools import count

import pytest

from mccmon.base.time import HOUR, wall_clock
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import Limits
from mccmon.sources.batch import Progress
from mccmon.sources.files.reader import FileReader
from tests.replay.commands import invoke

ROWS = 40
STEP = 40
"""Files. A new one is compared with at most 32 others, so from here on each costs the same."""


def replay(folder):
    return sum(invoke("replay", "--format", "json", folder).cells().values())


def follow(folder):
    """With a restart, which must find all the files again."""
    rows, positions, now = 0, {}, wall_clock() + HOUR
    for _ in range(2):
        with closing(
            FileReader({0: SourceSettings(file=str(folder))}, positions, Limits(), lambda: now)
        ) as reader:
            while (batch := reader.poll(0)).progress is not Progress.LIVE:
                rows += sum(len(part) for _, part in batch.parts)
            positions = batch.positions
    return rows


def work(read, folder, files):
    """All the files start alike, as logs with few classes and no ids do."""
    folder.mkdir()
    for number in range(files):
        rows = [{"prediction": 1, "label": 1}] * (ROWS - 1) + [{"prediction": 0, "label": 0, "n": number}]
        (folder / f"{number:03}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    lines, before = count(), (sys.gettrace(), threading.gettrace())

    def trace(frame, event, _):
        next(lines)
        return trace if frame.f_globals.get("__name__", "").startswith("mccmon.") else None

    sys.settrace(trace)
    threading.settrace(trace)
    try:
        assert read(folder) == files * ROWS
    finally:
        sys.settrace(before[0])
        threading.settrace(before[1])
    return next(lines)


@pytest.mark.parametrize("read", [replay, follow])
def test_each_small_file_costs_the_same_however_many_there_are(read, tmp_path, monkeypatch):
    # Whatever is done for each poll or each sorted run must show with this few files.
    monkeypatch.setattr("mccmon.sources.files.disk.follower._SMALL_FILES_AT_ONCE", 2)
    monkeypatch.setattr("mccmon.state.spill._BATCHES_PER_RUN", 2)
    monkeypatch.setattr("mccmon.replay.wanted._FIRST_FILES", 1)  # These cost more, which would hide growth.
    (tmp_path / "first.jsonl").write_text('{"prediction": 1, "label": 1}\n')
    read(tmp_path)  # Imports and loads what is needed.
    few, more, most = (work(read, tmp_path / str(steps), steps * STEP) for steps in (1, 2, 3))
    assert most - more < 1.01 * (more - few)
