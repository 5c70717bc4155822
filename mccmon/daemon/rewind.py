"""When a task whose clock is ahead of the true time is set back."""

import time

from mccmon.base.time import LASTING_STEP, MINUTE, SECOND, iso, spell_duration

_LEAST_LEAD = MINUTE
"""A clock that is less ahead just stands still until the time has caught up."""


class Rewind:
    """The task waits, and is set back only if the time stays behind.

    A machine may boot with its clock years behind, and a rewind would then cost every pair its time.
    """

    def __init__(self) -> None:
        self.problem: str | None = None
        """Why the task must wait, as of the last check."""
        self.is_due = False
        self._behind_since: float | None = None

    def must_wait(self, clock: int, now: int, step: int = 0) -> bool:
        """`step` is one that the system's time has made and `now` has not. The wait began with it."""
        if clock <= now + step + _LEAST_LEAD:
            self._behind_since = None
        elif self._behind_since is None:
            self._behind_since = time.monotonic()
        self.problem, self.is_due = None, False
        if clock > now + _LEAST_LEAD:
            self.problem = (
                f"The task has counted up to {iso(clock)}, which the system's clock has yet to reach. "
                "Nothing is counted until the clock is right. If it stays so for "
                f"{spell_duration(LASTING_STEP)}, the task goes back to it. Check the machine's time service."
            )
            since = self._behind_since
            self.is_due = since is not None and time.monotonic() - since >= LASTING_STEP / SECOND
        return self.problem is not None
