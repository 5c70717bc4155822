import gzip
import io
import json
import os
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from mccmon.base.time import HOUR, NO_TIME, SECOND, wall_clock
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import Limits
from mccmon.sources.batch import Progress
from mccmon.sources.files import watch
from mccmon.sources.files.formats import text
from mccmon.sources.files.reader import FileReader
from tests.sources.files.contents import items


class Folder:
    """A folder that is followed, and the clock by which its files are written and read."""

    def __init__(self, path):
        self.path = Path(path)
        self.now = wall_clock()
        self.positions = {}
        self.reader = None
        self.written_again = False

    def follow(self, pattern):
        self.pattern = pattern
        self.restart()

    def restart(self):
        if self.reader:
            self.reader.close()
        source = SourceSettings(file=str(self.path / self.pattern))
        stored = json.loads(json.dumps(self.positions))
        self.reader = FileReader({0: source}, stored, Limits(message_size=1000), lambda: self.now)

    def write(self, name, data, mode="wb"):
        with (self.path / name).open(mode) as file:
            file.write(data.encode() if isinstance(data, str) else data)
        self.now += 1_000
        os.utime(self.path / name, ns=(self.now * 1_000,) * 2)

    def append(self, name, data):
        self.write(name, data, "ab")

    def rename(self, name, to):
        (self.path / name).rename(self.path / to)

    def copy(self, name, to):
        self.write(to, (self.path / name).read_bytes())

    def gzip(self, name):
        (self.path / f"{name}.gz").write_bytes(gzip.compress((self.path / name).read_bytes()))
        shutil.copystat(self.path / name, self.path / f"{name}.gz")
        (self.path / name).unlink()

    def poll(self):
        self.batch = self.reader.poll(0)
        self.positions = self.batch.positions
        self.written_again |= any(part.read_before != NO_TIME for _, part in self.batch.parts)
        return items(part for _, part in self.batch.parts)

    def read(self, after=0):
        """All that is new, `after` so many seconds."""
        self.now += after * SECOND
        found = self.poll()
        while self.batch.parts or self.batch.health[0].lag != 0:
            found += self.poll()
        return [json.loads(item)["n"] if isinstance(item, bytes) else int(item[0]) for item in found]

    def read_all(self):
        """All that is new, once every wait is over."""
        return self.read() + self.read(after=70) + self.read(after=70)

    @property
    def problem(self):
        return self.batch.health[0].problem


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    yield folder
    folder.reader.close()


def jsonl(numbers):
    return "".join(f'{{"n": {number}, "label": 1}}\n' for number in numbers)


def table(numbers, label=1):
    return "n,label\n" + "".join(f"{number},{label}\n" for number in numbers)


def parquet_bytes(numbers):
    parquet.write_table(pa.table({"n": list(numbers)}), file := io.BytesIO(), row_group_size=2)
    return file.getvalue()


def test_what_was_there_is_a_backlog_and_the_rest_is_live(folder):
    folder.write("a.jsonl", jsonl([1]))
    folder.follow("a.jsonl")
    assert folder.poll()
    assert (folder.batch.progress, folder.batch.watermark) == (Progress.BACKFILL, None)
    assert folder.read() == []
    folder.append("a.jsonl", jsonl([2]))
    assert folder.poll()
    assert (folder.batch.progress, folder.batch.watermark) == (Progress.LIVE, folder.now)


def test_new_files_of_any_format_are_picked_up_oldest_first(folder):
    folder.follow("*")
    assert folder.read() == []
    assert "no such file" in folder.problem
    folder.write("c.jsonl", jsonl([1]))
    folder.write("b.csv", table([2]))
    folder.write("a.parquet", parquet_bytes([3]))
    assert (folder.read(), folder.problem) == ([1, 2, 3], None)


def test_a_half_written_line_is_waited_for_and_counted_once(folder):
    folder.write("a.jsonl", jsonl([1]) + '{"n": 2, "lab')
    folder.follow("a.jsonl")
    assert folder.read() == [1]
    folder.restart()
    folder.append("a.jsonl", 'el": 1}')
    assert folder.read() == [2]
    folder.append("a.jsonl", "\n" + jsonl([3]))
    assert folder.poll()
    assert folder.batch.parts[0][1].place(0).endswith("a.jsonl:3")


def test_half_a_json_line_is_waited_for_however_long_it_takes(folder):
    folder.write("a.jsonl", '{"n": 2, "lab')
    folder.follow("a.jsonl")
    assert folder.read_all() == []
    folder.append("a.jsonl", 'el": 1}\n')
    assert folder.read() == [2]


def test_a_last_csv_row_without_a_line_break_counts_once_the_file_is_quiet(folder):
    folder.write("a.csv", "n,label\n1,1\n2")
    folder.follow("a.csv")
    assert folder.read_all() == [1]
    folder.append("a.csv", "3,1")
    assert folder.read(after=10) == []
    assert folder.read(after=60) == [23]


def test_a_quoted_line_break_is_waited_for(folder):
    folder.write("a.csv", 'n,note\n1,x\n2,"first\n')
    folder.follow("a.csv")
    assert folder.read() == [1]
    folder.append("a.csv", 'second"\n')
    assert folder.poll() == [("2", "first\nsecond")]


def test_an_over_long_line_is_refused_once_across_a_restart(folder):
    folder.write("a.jsonl", "x" * 2000)
    folder.follow("a.jsonl")
    assert [len(line) for line in folder.poll()] == [1001]
    folder.restart()
    folder.append("a.jsonl", "x" * 2000 + "\n" + jsonl([1]))
    assert folder.read() == [1]


def by_rename(folder, to):
    folder.rename("a.jsonl", to)
    folder.write("a.jsonl", "")


def by_copy(folder, to):
    folder.copy("a.jsonl", to)
    folder.write("a.jsonl", "")


@pytest.mark.parametrize("rotate", [by_rename, by_copy])
@pytest.mark.parametrize("pattern", ["a.jsonl", "a.jsonl*"])
@pytest.mark.parametrize("count", [2, 200])
@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("packed", [False, True])
def test_rotation_loses_and_repeats_nothing(folder, rotate, pattern, count, stopped, packed):
    folder.write("a.jsonl", jsonl(range(count)))
    folder.follow(pattern)
    assert folder.read() == list(range(count))
    folder.append("a.jsonl", jsonl([1000]))
    rotate(folder, "a.jsonl.1")
    if packed:
        folder.gzip("a.jsonl.1")
    folder.append("a.jsonl", jsonl([1001]))
    if stopped:
        folder.restart()
    assert (sorted(folder.read_all()), folder.written_again) == ([1000, 1001], False)


def test_a_writer_may_go_on_with_the_renamed_file(folder):
    folder.write("a.jsonl", jsonl([1]))
    folder.follow("a.jsonl")
    folder.read()
    by_rename(folder, "a.jsonl.1")
    assert folder.read() == []
    folder.append("a.jsonl.1", jsonl([2]))
    assert folder.read() == [2]


def test_a_file_that_is_moved_away_is_finished(folder):
    folder.write("a.jsonl", jsonl([1]))
    folder.follow("a.jsonl")
    folder.read()
    folder.append("a.jsonl", jsonl([2]))
    (folder.path / "a.jsonl").unlink()
    assert folder.read() == [2]


@pytest.mark.parametrize("emptied", [False, True])
def test_a_copy_of_a_file_that_went_on_growing_is_not_counted(folder, emptied):
    folder.write("a.jsonl", jsonl(range(200)))
    folder.follow("a.jsonl*")
    folder.read()
    folder.copy("a.jsonl", "a.jsonl.1")
    assert folder.read() == []
    folder.append("a.jsonl", jsonl([1000]))
    assert folder.read() == [1000]
    if emptied:
        folder.write("a.jsonl", "")
    assert folder.read_all() == []


def test_small_files_that_are_alike_by_chance_all_count(folder):
    folder.follow("*.csv")
    for name in ("1.csv", "2.csv"):
        folder.write(name, table([7]))
        assert folder.read() == [7]
    (folder.path / "1.csv").unlink()
    folder.write("3.csv", table([7]))
    assert folder.read() == [7]


def test_the_same_bytes_in_another_partition_are_no_copy(folder):
    folder.follow("**/*.csv")
    for model in "ab":
        (folder.path / f"model={model}").mkdir()
        folder.write(f"model={model}/part-0.csv", table(range(500)))
        assert len(folder.read_all()) == 500


def test_dashes_under_the_header_wait_for_the_row_that_shows_what_they_are(folder):
    folder.write("a.csv", "prediction,label\n-,-\n")
    folder.follow("*.csv")
    assert folder.poll() == []
    folder.append("a.csv", "+,+\n")
    assert folder.poll() == [("-", "-"), ("+", "+")]


def test_totals_that_end_an_export_are_left_unread(folder):
    folder.follow("a.csv")
    for count in (500, 501):
        folder.write("a.csv", table(range(count)) + f"Total,{count}\n")
        found = folder.read_all()
    assert (found, folder.written_again) == ([500], False)


def test_an_export_that_only_gained_rows_gives_only_those(folder):
    folder.write("labels.csv", table(range(500)))
    folder.follow("labels.csv")
    folder.read()
    for written in (0, 300):  # The export is seen while it is being written again.
        folder.write("labels.csv", table(range(written)))
        assert folder.read(after=5) == []
    folder.write("labels.csv", table(range(502)))
    assert folder.read_all() == [500, 501]


def test_under_a_new_name_an_export_that_gained_rows_gives_only_those_and_any_other_gives_all(folder):
    folder.write("monday.csv", table(range(2_000)))
    folder.follow("*.csv")
    folder.read()
    folder.write("tuesday.csv", table(range(2_002)))
    assert folder.read_all() == [2_000, 2_001]
    folder.write("other-server.csv", table(range(1, 2_000)))
    assert (folder.read_all(), folder.written_again) == ([*range(1, 2_000)], False)


def test_a_correction_in_the_middle_of_an_export_is_noticed(folder):
    folder.write("labels.csv", table(range(300_000)))
    folder.follow("labels.csv")
    folder.read()
    folder.now += 24 * HOUR
    folder.write("labels.csv", table(range(300_001)).replace("\n150000,1", "\n150000,0"))
    assert 150_000 in folder.read_all()


@pytest.mark.parametrize("count", [3, 500])
def test_an_export_that_undoes_a_correction_is_read_again(folder, count):
    folder.follow("labels.csv")
    first = table(range(count))
    for export in (first, first[:-2] + "0\n", first):
        folder.write("labels.csv", export)
        assert count - 1 in folder.read_all()


def test_a_shorter_export_that_starts_like_an_old_one_is_no_copy(folder):
    folder.write("labels.csv", table(range(500)))
    folder.follow("labels*")
    folder.read_all()
    folder.write("labels.csv", "")
    folder.write("labels-2.csv", table([*range(400), 999]))
    assert 999 in folder.read_all()


def test_a_lone_csv_row_without_a_line_break_counts(folder):
    folder.write("a.csv", "n,label\n1,1")
    folder.follow("a.csv")
    assert folder.read_all() == [1]


def test_a_gzip_file_that_never_rests_is_still_read(folder):
    folder.follow("a.jsonl.gz")
    found = []
    for number in range(400):
        folder.append("a.jsonl.gz", gzip.compress(jsonl([number]).encode()))
        found += folder.read(after=1)
    assert found
    assert found + folder.read_all() == list(range(400))


def test_an_export_with_other_rows_is_read_whole(folder):
    folder.write("labels.csv", table([1, 2, 3]))
    folder.follow("labels.csv")
    folder.read()
    folder.write("new", table([4, 5]))
    folder.rename("new", "labels.csv")
    assert folder.read() == [4, 5]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.parquet", parquet_bytes(range(900))),
        ("a.csv.gz", gzip.compress(table(range(900)).encode(), mtime=0)),
    ],
    ids=["parquet", "gzip"],
)
def test_a_file_that_is_still_being_written_is_counted_once(folder, name, data):
    folder.write(name, data[: len(data) // 2])
    folder.follow(name)
    assert (folder.read(), folder.problem) == ([], None)
    found = folder.read(after=10)
    assert "Let it be finished" in folder.problem
    folder.append(name, data[len(data) // 2 :])
    assert (found + folder.read_all(), folder.problem) == (list(range(900)), None)


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.csv.gz"])
def test_reading_resumes_in_the_middle_of_a_renamed_file(folder, monkeypatch, name):
    monkeypatch.setattr(text, "BLOCK", 2**14)
    numbers = range(1000 if "parquet" in name else 30_000)
    data = parquet_bytes(numbers) if "parquet" in name else table(numbers).encode()
    folder.write(name, gzip.compress(data) if name.endswith("gz") else data)
    folder.now += HOUR
    folder.follow("*")
    first = [int(row[0]) for row in folder.poll()]
    assert 0 < len(first) < len(numbers)
    folder.rename(name, f"old-{name}")
    folder.restart()
    assert first + folder.read() == list(numbers)


def test_files_that_come_back_on_another_disk_are_known_again(folder):
    folder.write("a.jsonl", jsonl([1]))
    folder.follow("a.jsonl")
    folder.read()
    folder.rename("a.jsonl", "elsewhere")
    folder.read()
    folder.copy("elsewhere", "a.jsonl")
    folder.append("a.jsonl", jsonl([2]))
    folder.restart()
    assert folder.read_all() == [2]


STORED_IN_FORMAT_1 = """{"a.jsonl* #1": {
    "1": {"path": "a.jsonl", "done": true, "gone": true, "overwritten": true,
          "stamp": {"device": 1, "inode": 7, "size": 4490, "modified": 1700000000000000000},
          "bookmark": {"offset": 4490, "lines": 200, "skipping": false, "checksum": 2674245411,
                       "head": [1024, 402934900], "tail": [1024, 2052341996]}},
    "2": {"path": "a.jsonl", "done": true, "gone": false, "overwritten": false,
          "stamp": {"device": 1, "inode": 7, "size": 24, "modified": 1700000001000000000},
          "bookmark": {"offset": 24, "lines": 1, "skipping": false, "checksum": 3519032102,
                       "head": [24, 3519032102], "tail": [24, 3519032102]}}}}"""


def test_positions_of_format_1_resume_where_they_stood(folder):
    folder.write("a.jsonl.1", jsonl(range(201)))
    folder.write("a.jsonl", jsonl([1000, 1001]))
    folder.positions = json.loads(STORED_IN_FORMAT_1)
    folder.follow("a.jsonl*")
    assert folder.read_all() == [200, 1001]


def test_a_wider_glob_reads_only_the_further_files(folder):
    folder.write("a.jsonl", jsonl([1]))
    folder.write("b.jsonl", jsonl([2]))
    folder.follow("a.jsonl")
    folder.read()
    folder.follow("*.jsonl")
    assert folder.read_all() == [2]


def test_an_unreadable_file_is_a_problem_and_holds_up_no_other(folder):
    folder.write("a.csv", table([1]).encode("utf-16"))
    folder.write("b.csv", table([2]))
    folder.follow("*.csv")
    assert folder.read_all() == [2]
    assert "a.csv: this is neither UTF-8" in folder.problem
    folder.write("a.csv", table([1]))
    assert (folder.read(), folder.problem) == ([1], None)


def test_many_idle_files_are_not_all_looked_at_on_every_poll(folder, monkeypatch):
    for number in range(1000):
        folder.write(f"{number}.jsonl", jsonl([number]))
    folder.follow("*.jsonl")
    assert folder.read_all() == list(range(1000))
    listings = []
    matching = watch.matching
    monkeypatch.setattr(watch, "matching", lambda pattern: listings.append(1) or matching(pattern))
    folder.append("999.jsonl", jsonl([1000]))
    assert (folder.read(after=1), listings) == ([1000], [])
    folder.write("new.jsonl", jsonl([1001]))
    assert folder.read() == [1001]
    folder.append("0.jsonl", jsonl([1002]))
    assert folder.read(after=5) == [1002]


STEPS = st.sampled_from(["write", "write much", "rename", "copy", "gzip", "poll", "wait", "restart"])


@settings(max_examples=150)
@given(st.lists(STEPS, max_size=25))
def test_every_line_is_read_once_whatever_befalls_the_files(tmp_path_factory, steps):
    folder = Folder(tmp_path_factory.mktemp("logs"))
    folder.write("a.jsonl", "")
    folder.follow("a.jsonl*")
    written, found, rotated = 0, [], []
    for number, step in enumerate(steps):
        if step.startswith("write"):
            count = 100 if step == "write much" else 1
            folder.append("a.jsonl", jsonl(range(written, written + count)))
            written += count
        elif step in ("rename", "copy"):
            rotated.append(f"a.jsonl.{number}")
            (by_rename if step == "rename" else by_copy)(folder, rotated[-1])
        elif step == "gzip" and rotated:
            folder.gzip(rotated.pop(0))
        elif step == "restart":
            folder.restart()
        else:
            found += folder.read(after=3 if step == "wait" else 0)
    assert sorted(found + folder.read_all()) == list(range(written))
    assert not folder.written_again
    folder.reader.close()
