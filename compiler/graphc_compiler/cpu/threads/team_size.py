"""Finds out, while a program runs, whether its threads pay. They may not where cores are far apart, or are busy.

The run is cut into short trials, each on all threads or on one alone, and the next trial uses whichever has cost less.
The other's recorded cost decays, so it is tried again in time: the worse it was, the later. Results are the same.
"""

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.language.loops import when
from graphc_compiler.cpu.language.system import Frame, RawArray, microseconds
from graphc_compiler.cpu.language.values import Value, equal, maximum, minimum, where
from graphc_runtime.execution import frame as at


def prefers_one_thread(job: Frame) -> Value:
    trials = RawArray(job.trials)
    trials[at.LAST_SEEN] = microseconds()
    return trials[at.ALONE] > 0


def record(frame: Frame, cycles: Value) -> Value:
    """Counts a step of so many estimated cycles. Gives whether the team size should now change."""
    trials, now = RawArray(frame.trials), microseconds()
    alone = trials[at.ALONE]
    trials[at.ELAPSED] += maximum(now - trials[at.LAST_SEEN], 0)  # the clock can be set back
    trials[at.LAST_SEEN], trials[at.WORK] = now, trials[at.WORK] + cycles
    with when(trials[at.ELAPSED] > tuning.TRIAL_MICROSECONDS):
        # The workers' first trial does not count: they wake, perhaps on the caller's core, with cold caches.
        with when((alone > 0) | (trials[at.WARMED_UP] > 0)):
            _judge(trials, alone)
        trials[at.WARMED_UP], trials[at.ELAPSED], trials[at.WORK] = 1 - (alone | trials[at.ALONE]), 0, 0
    return ~equal(trials[at.ALONE], alone)


def _judge(trials: RawArray, alone: Value) -> None:
    """Records the cost of the trial that has just ended, as time over work in fixed point, and chooses the next."""
    own, other = at.COSTS + alone, at.COSTS + 1 - alone
    seen, known = (trials[at.ELAPSED] << 32) // trials[at.WORK], trials[own]
    # Any trial may be interrupted, so a cost rises only by steps.
    trials[own] = where(known > 0, minimum(seen, known + (known >> 2)), seen - (seen >> 2) * (1 - alone))
    trials[at.ALONE] = where(trials[other] < trials[own], 1 - alone, alone)
    trials[other] -= trials[other] >> 7
    # Beside a busy process threads can seem very slow, which must not keep them idle long after it has gone.
    with when(alone > 0):
        trials[other] = minimum(trials[other], trials[own] + (trials[own] >> 1))
