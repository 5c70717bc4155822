"""The memory that all the tasks of a process share, and the bound on the whole."""

import resource

from mccmon.base.process import keep_no_large_blocks, release_spare_memory
from mccmon.settings.root import Settings
from mccmon.windows.budget import WindowBudget

_OVERHEAD = 600 * 2**20
"""The program itself, what is fetched ahead, batches in work, and answers in the making."""
_OVERHEAD_OF_A_TASK = 4 * 2**20
_SHORT_WITHIN = 450 * 2**20
"""This near to the bound, freed memory goes back to the system. Further off, reusing it saves time."""

window_budget = WindowBudget(Settings().window_memory)


def bound(settings: Settings) -> int:
    joins = sum(task.join.max_memory for task in settings.tasks.values())
    # A shard's checkpoint, which is read whole, can be three times its share of the join.
    restoring = 3 * joins // settings.cluster.shards if settings.cluster.name else 0
    return _OVERHEAD + settings.window_memory + joins + restoring + _OVERHEAD_OF_A_TASK * len(settings.tasks)


def tend(settings: Settings) -> None:
    """Call it about twice a second."""
    if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 > bound(settings) - _SHORT_WITHIN:
        keep_no_large_blocks()
        release_spare_memory()
