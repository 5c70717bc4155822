"""A query's rows, from PostgreSQL and SQLite."""

import re
import sqlite3
import sys
import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from mccmon.base.errors import BadInput
from mccmon.base.time import HOUR, MILLISECOND, MINUTE, wall_clock
from mccmon.daemon.feed import Feed
from mccmon.settings.root import Settings
from mccmon.sources.batch import Progress
from mccmon.sources.kinds import open_readers
from mccmon.sources.sql import database, scan
from tests.parts.postgres import PASSWORD, execute
from tests.sources.polling import PATIENCE, Polling

EVERY = 20 * MILLISECOND


class Table:
    """`labels`, with an `id`, a `label` and the cursor `at`."""

    def __init__(self, url, cursor_type):
        self.url = url
        self.run(f"create table labels (id int, label int default 1, at {cursor_type})")

    def run(self, statement):
        if not self.url.startswith("sqlite"):
            return execute(self.url, statement)
        with closing(sqlite3.connect(self.url.removeprefix("sqlite:///"))) as db, db:
            return db.execute(statement).fetchall()

    def add(self, id, at):
        self.run(f"insert into labels (id, at) values ({id}, '{at}')")

    def add_many(self, count, at):
        """`at` is SQL, and may use the id."""
        ids = f"with recursive ids(id) as (select 0 union all select id + 1 from ids where id + 1 < {count})"
        self.run(f"{ids} insert into labels (id, at) select id, {at} from ids")

    def polling(self, positions=None, **sql):
        return closing(Polling(settings_of({"url": self.url} | sql), positions))


def settings_of(sql, **source):
    sql = {"query": "select * from labels", "cursor": "at", "every": f"{EVERY // MILLISECOND}ms"} | sql
    return Settings.model_validate({"tasks": {"task": {"sources": [{"sql": sql} | source]}}})


@pytest.fixture(params=["postgresql", "sqlite"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/the labels.db"
    return request.getfixturevalue("postgres").create_schema()


def ago(**duration):
    return datetime.now(UTC).replace(microsecond=0) - timedelta(**duration)


def polled_again(polling):
    """The ids that come until a poll that began after this call is through."""
    before = len(polling.ids[0])
    for _ in range(2):  # The first poll to end may have begun earlier.
        next_due = wall_clock() + EVERY
        polling.until(lambda batch, next_due=next_due: (batch.watermark or 0) > next_due)
    return polling.ids[0][before:]


def problem_of(polling):
    polling.until(lambda batch: batch.health[0].problem)
    assert (polling.batch.progress, polling.batch.watermark) == (Progress.BLOCKED, None)
    return polling.batch.health[0].problem


@pytest.mark.parametrize(
    "cursor_type", ["timestamptz default now()", "timestamp default now()", "date default now()", "bigserial"]
)
def test_a_transaction_that_commits_late_with_an_older_cursor_is_read(postgres, cursor_type):
    table = Table(postgres.create_schema(), cursor_type)
    with table.polling() as polling, psycopg.connect(table.url) as slow:
        slow.execute("insert into labels (id) values (1)")
        table.run("insert into labels (id) values (2)")
        assert polled_again(polling) == [2]
        positions = polling.checkpoint()
        slow.commit()
        assert polled_again(polling) == [1]
    with table.polling(positions) as restarted:
        assert restarted.until_live().ids[0] == [1]


@pytest.mark.parametrize(
    "spell", [str, datetime.isoformat, lambda time: f"{time:%FT%TZ}", lambda time: f"{time:%F %T}"]
)
def test_a_poll_goes_back_over_the_overlap_and_no_further(url, spell):
    table = Table(url, "timestamptz")
    table.add(1, spell(ago(days=3)))
    with table.polling() as polling:
        polling.until_live()
        table.add(2, spell(ago(days=3, minutes=59)))
        table.add(3, spell(ago(days=5)))
        assert polled_again(polling) == [2]


def test_numbers_of_any_size_are_read_again_for_as_long_as_the_overlap(url, monkeypatch):
    table, start = Table(url, "bigint"), scan.wall_clock()
    table.add(1, 10**15)
    with table.polling() as polling:
        polling.until_live()
        table.add(2, 10**15 + 10**9)
        assert polled_again(polling) == [2]
        monkeypatch.setattr(scan, "wall_clock", lambda: start + 59 * MINUTE)
        polled_again(polling)
        table.add(3, 10**15 + 5)
        assert polled_again(polling) == [3]
        for hours in (2, 4):
            monkeypatch.setattr(scan, "wall_clock", lambda hours=hours: start + hours * HOUR)
            polled_again(polling)
        table.add(4, 10**15 + 6)
        table.add(5, 10**15 + 10**9 - 9_999)
        assert polled_again(polling) == [5]


def test_an_overlap_may_be_a_count(url):
    table = Table(url, "numeric")
    table.add(1, 100.5)
    with table.polling(overlap=10) as polling:
        polling.until_live()
        table.add(2, 90.5)
        table.add(3, 80)
        assert polled_again(polling) == [2]


def test_of_the_overlap_only_new_and_changed_rows_are_handed_on(url):
    table = Table(url, "timestamptz")
    table.add_many(5, f"'{ago(minutes=1)}'")
    with table.polling(page=2) as polling:
        assert sorted(polled_again(polling)) == [*range(5)]
        table.run("update labels set label = 0 where id = 3")
        assert polled_again(polling) == [3]


@pytest.mark.parametrize(("stored", "again"), [(100, []), (3, [3, 4])])
def test_a_restart_repeats_no_row_but_the_newest_of_a_large_overlap(url, stored, again, monkeypatch):
    monkeypatch.setattr(scan, "_DIGESTS_STORED", stored)
    table = Table(url, "bigint")
    table.add_many(5, "case when id > 0 then id end")
    table.add(5, -(10**6))
    with table.polling() as polling:
        positions = polling.until_live().checkpoint()
    table.add(6, 6)
    with table.polling(positions) as restarted:
        assert restarted.until_live().ids[0] == [*again, 6]


def test_100_000_rows_with_one_cursor_value_outlast_a_page_and_a_kill(url):
    table = Table(url, "bigint")
    table.add_many(102_000, "case when id < 1000 then id when id < 101000 then 1000 else id end")
    with table.polling(page=700, overlap=1) as killed:
        killed.until(lambda _: len(killed.ids[0]) > 1_000)
        positions = killed.checkpoint()
    assert len(killed.ids[0]) < 101_000
    with table.polling(positions, page=700, overlap=1) as restarted:
        restarted.until_live()
    assert {*killed.ids[0], *restarted.ids[0]} == {*range(102_000)}
    assert min(restarted.ids[0]) == 699  # It went on from the end of the first page.


def test_rows_without_a_cursor_value_are_read_once(url):
    table = Table(url, "timestamptz")
    table.add(1, ago(hours=1))
    with table.polling() as polling:
        polling.until_live()
        table.run("insert into labels (id) values (2)")
        assert polled_again(polling) == [2]


def test_a_row_dated_in_the_future_hides_none_that_follow(url):
    table = Table(url, "timestamptz")
    table.add(1, ago(hours=1))
    table.add(2, ago(days=-900))
    with table.polling() as polling:
        polling.until_live()
        table.add(3, ago(minutes=1))
        assert polled_again(polling) == [3]


def test_a_table_that_starts_again_from_1_is_read_from_there(url):
    table = Table(url, "bigint")
    table.add(1, 10**9)
    with table.polling() as polling:
        positions = polling.until_live().checkpoint()
    table.run("delete from labels")
    table.add(2, 1)
    with table.polling(positions) as polling:
        assert polling.until_live().ids[0] == [2]


def test_another_query_starts_from_the_first_row(url):
    table = Table(url, "bigint")
    table.add_many(3, "id * 1000000")
    with table.polling(query="select * from labels where id > 0") as polling:
        positions = polling.until_live().checkpoint()
    with table.polling(positions) as polling:
        assert polling.until_live().ids[0] == [0, 1, 2]


@pytest.mark.parametrize(
    "query",
    [
        "select * from labels;\n",
        "select * from labels -- all of them",
        'select id, label, at as "At" from labels',
        "with l as (select * from labels) select * from l order by id desc",
        "select *, ':name 100% ?' as note from labels where 'a%' like 'a%'",
    ],
)
def test_a_query_is_taken_as_people_write_it(url, query):
    table = Table(url, "bigint")
    table.add_many(3, "id")
    with table.polling(query=query, page=2) as polling:
        assert polled_again(polling) == [0, 1, 2]


def test_a_database_that_restarts_pauses_reading_and_loses_nothing(postgres):
    table = Table(postgres.create_schema(), "bigint")
    table.add_many(3_000, "id")
    with table.polling(page=100, overlap=1) as polling:
        polling.until(lambda _: polling.ids[0])
        postgres.crash()
        try:
            problem = problem_of(polling)
        finally:
            postgres.start()
        assert "sql:labels: the database cannot be reached" in problem
        assert {*polling.until_live().ids[0]} == {*range(3_000)}


def test_a_database_that_does_not_answer_holds_the_watermark_and_then_counts_as_down(postgres):
    table = Table(postgres.create_schema(), "bigint")
    with table.polling(timeout="1s") as polling:
        polling.until_live()
        postgres.freeze()
        try:
            frozen = wall_clock()
            problem = problem_of(polling)
        finally:
            postgres.thaw()
        assert "has not answered for 1s" in problem
        assert polling.watermark < frozen + 500_000
        polling.until_live()


def test_no_transaction_waits_for_counting(postgres, monkeypatch):
    monkeypatch.setattr(database, "_CHUNK", 10)
    table = Table(postgres.create_schema(), "bigint")
    table.add_many(1_000, "0")
    with table.polling() as polling:
        polling.until(lambda _: polling.ids[0])
        assert len(polling.ids[0]) < 1_000
        assert table.run("select state from pg_stat_activity where application_name = 'mccmon'") == [
            ("idle",)
        ]


def test_a_query_cannot_write(postgres):
    table = Table(postgres.create_schema(), "bigserial")
    table.add(1, 1)
    with table.polling(query="select *, nextval('labels_at_seq') from labels") as polling:
        assert "read-only transaction" in problem_of(polling)


def test_a_missing_sqlite_file_is_not_created(tmp_path):
    with closing(Polling(settings_of({"url": f"sqlite:///{tmp_path}/absent.db"}))) as polling:
        assert "unable to open database file" in problem_of(polling)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ({"query": "select * from absent"}, "the query failed (.*absent.*). Check `query`"),
        ({"cursor": "rowid"}, "`rowid` is not among the query's columns, which are .*id.*label.*at"),
        ({"query": "select *, 0 as label from labels"}, "several columns called `label`"),
        ({"query": "select id, 'infinity' as at from labels"}, "`at` holds 'infinity', which is neither"),
        ({"overlap": 5}, "the cursor holds times, so give `overlap` a unit"),
    ],
)
def test_a_query_that_cannot_be_followed_says_why(url, sql, said):
    table = Table(url, "timestamptz")
    table.add(1, ago(hours=1))
    with table.polling(**sql) as polling:
        assert re.search(said, problem_of(polling))


def test_the_url_may_come_from_the_environment_or_a_file_that_changes(postgres, tmp_path, monkeypatch):
    table, file = Table(postgres.create_schema(), "bigint"), tmp_path / "url"
    table.add(1, 1)
    monkeypatch.setenv("LABELS_URL", table.url.replace("postgresql:", "postgres:"))
    with closing(Polling(settings_of({"url_env": "LABELS_URL"}))) as polling:
        assert polling.until_live().ids[0] == [1]
    file.write_text(table.url.replace(PASSWORD, "expired-s3cret"))
    with closing(Polling(settings_of({"url_file": file}))) as polling:
        problem = problem_of(polling)
        assert "password authentication failed" in problem and "s3cret" not in problem
        file.write_text(f"\ufeff{table.url}\r\n")
        assert polling.until_live().ids[0] == [1]


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ({"url": "me:s3cret@127.0.0.1/labels"}, "the URL cannot be understood"),
        ({"url": "postgresql://me:very@s3cret@127.0.0.1/labels"}, "%40 for any other @"),
        ({"url": "postgresql://me:s3cret/labels"}, "the URL cannot be understood"),
        ({"url": "postgrs://me:s3cret@127.0.0.1/labels"}, "`postgrs` is unknown"),
        (
            {"url": "postgresql://me:s3cret@127.0.0.1/labels"},
            r"`psycopg` is not installed.*mccmon\[postgresql\]",
        ),
        ({"url": "mysql://me:s3cret@127.0.0.1/labels"}, r"`pymysql` is not installed.*mccmon\[mysql\]"),
        ({"url_env": "NOT_SET"}, "the variable that `url_env` names is not set"),
        ({"url_file": "postgresql://me:s3cret@127.0.0.1/labels"}, "`url_file` names cannot be read"),
    ],
)
def test_an_address_that_can_never_work_is_refused_at_once_without_its_password(sql, said, monkeypatch):
    for driver in ("psycopg", "pymysql"):
        monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(BadInput, match=said) as refusal:
        open_readers(settings_of(sql), "task", {})
    assert "s3cret" not in str(refusal.value)


def test_no_poller_is_left_behind_if_another_source_cannot_be_opened(tmp_path):
    sql = {"url": f"sqlite:///{tmp_path}/absent.db", "query": "select 1", "cursor": "at"}
    sources = [{"name": "left behind", "sql": sql}, {"push": {"token_file": tmp_path / "absent"}}]
    with pytest.raises(BadInput, match="token_file"):
        open_readers(Settings.model_validate({"tasks": {"task": {"sources": sources}}}), "task", {})
    assert "left behind" not in [thread.name for thread in threading.enumerate()]


def test_rows_that_lack_a_needed_column_wait_until_it_is_there(url):
    table, events, watermarks = Table(url, "bigint"), [], set()
    table.add_many(3, "id * 1000000")
    table.run("alter table labels rename column label to verdict")
    with closing(Feed(settings_of({"url": url}), "task", {}, open_readers)) as feed:

        def poll_until(reached):
            deadline = time.monotonic() + PATIENCE
            while not reached():
                assert time.monotonic() < deadline
                time.sleep(0.1)  # A whole poll gathers, as it does while the task is busy.
                delivery = feed.poll(0.05)
                events.extend(len(decoded.events) for _, decoded in delivery.decoded)
                watermarks.add(delivery.watermark)

        poll_until(lambda: feed.states()["sql:labels"].problem)
        assert "The columns are 'id', 'verdict', 'at'" in feed.states()["sql:labels"].problem
        assert (events, [each["floor"] for each in feed.positions["sql"].values()]) == ([], [None])
        assert watermarks == {None}
        table.run("alter table labels rename column verdict to label")
        poll_until(lambda: sum(events) == 3)
