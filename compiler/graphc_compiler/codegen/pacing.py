"""Finds out, while a program runs, whether its threads pay. They may not where cores are far apart, or are busy.

The time is cut into trials, each on all threads or on one, and the next trial takes the way that has cost less.
The other way's cost is slowly forgotten, so it is tried again: the worse it was, the later. Results are the same.
"""

from __future__ import annotations

from graphc_compiler.codegen.loops import when
from graphc_compiler.codegen.system import Array, Frame, microseconds
from graphc_compiler.codegen.values import Value, equal, maximum, minimum, where
from graphc_runtime import frame as at

_TRIAL = 4000
"""Microseconds."""


def prefers_one_thread(job: Frame) -> Value:
    pace = Array(job.pace)
    pace[at.LAST_SEEN] = microseconds()
    return pace[at.ALONE] > 0


def record(frame: Frame, cycles: Value) -> Value:
    """Counts a step of so many estimated cycles. Gives whether the other way should now be taken."""
    pace, now = Array(frame.pace), microseconds()
    alone = pace[at.ALONE]
    pace[at.ELAPSED] += maximum(now - pace[at.LAST_SEEN], 0)  # the clock can be set back
    pace[at.LAST_SEEN], pace[at.WORK] = now, pace[at.WORK] + cycles
    with when(pace[at.ELAPSED] > _TRIAL):
        seen, known, other = (
            (pace[at.ELAPSED] << 32) // pace[at.WORK],
            pace[at.COSTS + alone],
            pace[at.COSTS + 1 - alone],
        )
        # The very first trial is cold, and any may be interrupted, so a cost starts low and rises only by steps.
        cost = where(known > 0, minimum(seen, known + (known >> 2)), where(alone > 0, seen, seen >> 1))
        pace[at.COSTS + alone], pace[at.COSTS + 1 - alone] = cost, other - (other >> 8)
        pace[at.ALONE] = where(other < cost, 1 - alone, alone)
        pace[at.ELAPSED] = pace[at.WORK] = 0
    return ~equal(pace[at.ALONE], alone)
