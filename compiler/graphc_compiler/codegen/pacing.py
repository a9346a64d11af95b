"""Finds out, while a program runs, whether its threads pay. They may not where cores are far apart, or are busy.

The time is cut into trials, each on all threads or on one, and the next trial takes the way that has cost less.
The other way's cost is slowly forgotten, so it is tried again: the worse it was, the later. Results are the same.
"""

from graphc_compiler.codegen.loops import when
from graphc_compiler.codegen.system import Array, Frame, microseconds
from graphc_compiler.codegen.values import Value, equal, maximum, minimum, where
from graphc_runtime.execution import frame as at

_TRIAL = 2000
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
        # The workers' first trial does not count: they wake, perhaps on the caller's core, with cold caches.
        with when((alone > 0) | (pace[at.SETTLED] > 0)):
            _judge(pace, alone)
        pace[at.SETTLED], pace[at.ELAPSED], pace[at.WORK] = 1 - (alone | pace[at.ALONE]), 0, 0
    return ~equal(pace[at.ALONE], alone)


def _judge(pace: Array, alone: Value) -> None:
    own, other = at.COSTS + alone, at.COSTS + 1 - alone
    seen, known = (pace[at.ELAPSED] << 32) // pace[at.WORK], pace[own]
    # Any trial may be interrupted, so a cost rises only by steps.
    pace[own] = where(known > 0, minimum(seen, known + (known >> 2)), seen - (seen >> 2) * (1 - alone))
    pace[at.ALONE] = where(pace[other] < pace[own], 1 - alone, alone)
    pace[other] -= pace[other] >> 7
    # Beside a busy process threads can seem very slow, which must not keep them idle long after it has gone.
    with when(alone > 0):
        pace[other] = minimum(pace[other], pace[own] + (pace[own] >> 1))
