"""How threads meet and share out work. Programs call these from `step`, each thread with its own frame."""

from collections.abc import Callable, Iterator

from graphc_compiler.codegen.loops import Count, Share, count, counting, when
from graphc_compiler.codegen.system import Array, Frame, Variable, call, cycle_count, forever, pause
from graphc_compiler.codegen.values import Value, equal, maximum, minimum, where
from graphc_runtime.execution import frame as at

_SPINS, _YIELDS = 2000, 4000
"""Turns of a waiting loop, each some tens of nanoseconds."""


def seat(pool: Value, thread: Count) -> Array:
    return Array(pool + (thread + 1) * (8 * at.SEAT))


def wait_until(condition: Callable[[], Value], sleep: Callable[[], None] = lambda: call("usleep", 50)) -> None:
    """Spins, then yields its core, and after about a millisecond sleeps."""
    turns = Variable(0)
    with forever() as leave_if:
        leave_if(condition())
        turns.value += 1
        pause()
        with when((turns.value > _SPINS) & (turns.value <= _YIELDS)):
            call("sched_yield")
        with when(turns.value > _YIELDS):
            sleep()


def barrier(frame: Frame) -> None:
    """Each thread counts its own arrivals and reads the others', so no cache line has two writers."""
    with when(frame.threads > 1):
        own = seat(frame.pool, frame.thread)
        arrivals = own.acquire(at.ARRIVALS) + 1
        own.release(at.ARRIVALS, arrivals)
        for thread in counting(frame.threads):
            other = seat(frame.pool, thread)
            wait_until(lambda: other.acquire(at.ARRIVALS) >= arrivals)  # noqa: B023 (it is called at once)


def next_chunk(frame: Frame) -> Value:
    """Moves to this thread's next chunk of rows, if any. A slot is a run of chunks, with one result on any thread."""
    chunks, slots = (frame.rows + frame.chunk - 1) // frame.chunk, frame.slots_used
    frame.chunk_number += 1
    fresh = equal(frame.chunk_number, 0) | equal(frame.chunk_number, (frame.slot + 1) * chunks // slots)
    with when(fresh):
        _claim_slot(frame)
        frame.chunk_number = where(frame.slots_tried > 0, frame.slot * chunks // slots, -1)
    frame.fresh = where(fresh, count(1), 0)
    frame.chunk_start = frame.chunk_number * frame.chunk
    frame.chunk_rows = minimum(frame.chunk, frame.rows - frame.chunk_start)
    return frame.slots_tried


def _claim_slot(frame: Frame) -> None:
    """First a thread's own, which its cache knows from earlier stages, then what slower threads have left.

    When none is left, `slots_tried` goes back to zero and the next stage begins.
    """
    slots, threads, stage = frame.slots_used, frame.threads, frame.stage + 1
    first = slots * frame.thread // threads
    own, contested = slots * (frame.thread + 1) // threads - first, (threads > 1) & (threads < slots)
    with forever() as leave_if:
        tried = frame.slots_tried
        none_left = equal(tried, where(contested, slots, own))
        frame.slots_tried, frame.stage = where(none_left, 0, tried + 1), where(none_left, stage, frame.stage)
        leave_if(none_left)
        backwards = first - 1 - (tried - own)
        frame.slot = where(tried < own, first + tried, where(backwards < 0, backwards + slots, backwards))
        leave_if(~contested)
        leave_if(Array(frame.pool).exchange(at.CLAIMS + frame.slot, stage) < stage)


def queue(frame: Frame) -> Share:
    """Threads take a loop's turns as they come free, fewer at a time towards the end, so none waits for a slow core.

    One count runs through all such loops of a job, so that it never has to be reset.
    """

    def share(turns: Value) -> Iterator[tuple[Value, Value]]:
        pooled, own = frame.pool + 8 * at.TURNS_TAKEN, frame.address + 8 * at.OWN_TURNS_TAKEN
        counter, passed = Array(where(frame.threads > 1, pooled, own)), frame.turns_passed
        frame.turns_passed = passed + turns
        with forever() as leave_if:
            first = counter.acquire(0) - passed
            leave_if(first >= turns)
            last = first + maximum((turns - first) // (2 * frame.threads), 1)
            with when(counter.replace(0, passed + first, passed + last)):
                yield first, last

    return share


def tick(frame: Frame, probe: int) -> None:
    """Charges the time since the last tick to a probe. Only thread 0's time is kept: it is the step's own."""
    now = cycle_count()
    with when(equal(frame.thread, 0) & (frame.clock > 0)):
        Array(frame.times)[probe] += now - frame.clock
    frame.clock = now
