import time
from contextlib import closing

from mccmon.daemon.feed import Feed
from mccmon.settings.root import Settings
from mccmon.sources.batch import Progress
from mccmon.sources.kinds import open_readers
from tests.parts.daemon import PATIENCE


def test_a_file_whose_lines_are_all_rejected_takes_its_source_down_until_a_line_is_of_use(tmp_path):
    task = {"sources": [{"file": f"{tmp_path}/*.jsonl"}], "outcomes": {"settle_after": "1d", "default": "0"}}
    settings = Settings.model_validate({"tasks": {"t": task}})

    def problem_after(name, text):
        (tmp_path / name).write_text(text)
        deadline = time.monotonic() + PATIENCE
        while not feed.poll(0.1).decoded:
            assert time.monotonic() < deadline
        assert (delivery := feed.poll(0)).progress is not Progress.BLOCKED
        (state,) = feed.states().values()
        assert bool(delivery.outages) == bool(state.problem)
        return state.problem

    with closing(Feed(settings, "t", {}, open_readers)) as feed:
        assert problem_after("a.jsonl", '{"stray": 1}\n') is None
        assert "b.jsonl:1" in problem_after("b.jsonl", '{"junk": 1}\n' * 10)
        assert problem_after("c.jsonl", '{"id": 1, "label": 1}\n') is None
