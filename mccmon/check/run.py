"""Checks each source of each task."""

from collections import Counter
from collections.abc import Iterable

from rich.console import Console

from mccmon.base.errors import BadInput
from mccmon.check.remarks import Level, about_source, about_task
from mccmon.check.sample import take_sample
from mccmon.check.show import print_examples, print_heading, print_remarks
from mccmon.check.state import about_state
from mccmon.settings.root import Settings
from mccmon.sources.kinds import open_registry


def check(
    settings: Settings, tasks: Iterable[str], limit: int, timeout: float, console: Console, with_state: bool
) -> int:
    """Print what the samples show. Gives the exit code, which warnings leave at 0."""
    console.print("The settings are valid.")
    levels: Counter[Level] = Counter()
    exit_codes = []
    for name in tasks:
        task, samples = settings.tasks[name], []
        for source in task.sources:
            print_heading(console, f"Task {name}, source {source.label}")
            with open_registry(settings) as registry:
                samples.append(sample := take_sample(settings, name, source, registry, limit, timeout))
                remarks = [*about_source(sample, task, registry)]
            print_examples(console, sample.examples, task)
            print_remarks(console, remarks)
            levels.update(remark.level for remark in remarks)
            exit_codes += [sample.error.exit_code] if sample.error else []
        if remarks := [*about_task(samples, task), *(about_state(settings, name) if with_state else ())]:
            print_heading(console, f"Task {name}")
            print_remarks(console, remarks)
            levels.update(remark.level for remark in remarks)
    print_heading(console, f"Problems: {levels[Level.PROBLEM]}. Warnings: {levels[Level.WARNING]}.")
    return max(exit_codes, default=BadInput.exit_code if levels[Level.PROBLEM] else 0)
