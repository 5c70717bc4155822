"""The memory that all the tasks of a process share, and the bound on the whole."""

import resource

from mccmon.base.process import release_spare_memory
from mccmon.settings.root import Settings
from mccmon.windows.budget import WindowBudget

_OVERHEAD = 600 * 2**20
"""The program itself, what is fetched ahead, batches in work, and answers in the making."""
_OVERHEAD_OF_A_TASK = 4 * 2**20
_SHORT_WITHIN = 400 * 2**20
"""This near to the bound, freed memory goes back to the system. Further off, reusing it saves time."""

window_budget = WindowBudget(Settings().window_memory)


def bound(settings: Settings) -> int:
    tasks = sum(task.join.max_memory + _OVERHEAD_OF_A_TASK for task in settings.tasks.values())
    return _OVERHEAD + settings.window_memory + tasks


def tend(settings: Settings) -> None:
    """Call it about twice a second."""
    if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 > bound(settings) - _SHORT_WITHIN:
        release_spare_memory()
