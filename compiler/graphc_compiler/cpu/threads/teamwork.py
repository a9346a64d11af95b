"""How threads meet and share out work. Programs call these from `step`, each thread with its own frame."""

from collections.abc import Callable, Iterator

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.language.loops import Count, LoopSchedule, count, counting, when
from graphc_compiler.cpu.language.system import Frame, RawArray, Variable, call, cycle_count, forever, pause
from graphc_compiler.cpu.language.values import Value, equal, maximum, minimum, where
from graphc_runtime.execution import frame as at


def mailbox(pool: Value, thread: Count) -> RawArray:
    return RawArray(pool + (thread + 1) * (8 * at.MAILBOX))


def wait_until(condition: Callable[[], Value], sleep: Callable[[], None] = lambda: call("usleep", 50)) -> None:
    """Spins, then yields its core, and after about a millisecond sleeps."""
    iterations = Variable(0)
    with forever() as leave_if:
        leave_if(condition())
        iterations.value += 1
        pause()
        with when((iterations.value > tuning.SPINS) & (iterations.value <= tuning.YIELDS)):
            call("sched_yield")
        with when(iterations.value > tuning.YIELDS):
            sleep()


def barrier(frame: Frame) -> None:
    """Each thread counts its own arrivals and reads the others', so no cache line has two writers."""
    with when(frame.threads > 1):
        own = mailbox(frame.pool, frame.thread)
        arrivals = own.acquire(at.ARRIVALS) + 1
        own.release(at.ARRIVALS, arrivals)
        for thread in counting(frame.threads):
            other = mailbox(frame.pool, thread)
            wait_until(lambda: other.acquire(at.ARRIVALS) >= arrivals)  # noqa: B023 (it is called at once)


def next_chunk(frame: Frame) -> Value:
    """Moves the frame on to this thread's next chunk of rows. Gives zero if the stage has none left for it.

    The chunks are dealt to the slots in equal runs. A thread claims a slot, and takes all of its chunks in order, so
    the slot's partial results are the same whichever thread that is.
    """
    chunks, slots = (frame.rows + frame.chunk - 1) // frame.chunk, frame.slots_used
    frame.chunk_number += 1
    starts_slot = equal(frame.chunk_number, 0) | equal(frame.chunk_number, (frame.slot + 1) * chunks // slots)
    with when(starts_slot):
        _claim_slot(frame)
        frame.chunk_number = where(frame.slots_tried > 0, frame.slot * chunks // slots, -1)
    frame.starts_slot = where(starts_slot, count(1), 0)
    frame.chunk_start = frame.chunk_number * frame.chunk
    frame.chunk_rows = minimum(frame.chunk, frame.rows - frame.chunk_start)
    return frame.slots_tried


def _claim_slot(frame: Frame) -> None:
    """Work stealing: a thread tries its own slots first, which are in its cache, and then those that others have left.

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
        claims = RawArray(frame.claims)
        with when(claims.acquire(frame.slot) < stage):  # a plain read first, which takes no cache line from other cores
            leave_if(claims.exchange(frame.slot, stage) < stage)


def dynamic(frame: Frame) -> LoopSchedule:
    """Threads take a loop's iterations as they come free, fewer at a time towards the end, so a slow core delays none.

    One counter runs through all such loops of a job, so that it never has to be reset.
    """

    def schedule(iterations: Value) -> Iterator[tuple[Value, Value]]:
        pooled, own = frame.pool + 8 * at.ITERATIONS_TAKEN, frame.address + 8 * at.OWN_ITERATIONS_TAKEN
        counter, passed = RawArray(where(frame.threads > 1, pooled, own)), frame.iterations_before
        frame.iterations_before = passed + iterations
        with forever() as leave_if:
            first = counter.acquire(0) - passed
            leave_if(first >= iterations)
            last = first + maximum((iterations - first) // (2 * frame.threads), 1)
            with when(counter.compare_and_swap(0, passed + first, passed + last)):
                yield first, last

    return schedule


def tick(frame: Frame, probe: int) -> None:
    """Charges the time since the last tick to a probe. Only thread 0's time is kept: it is the step's own."""
    now = cycle_count()
    with when(equal(frame.thread, 0) & (frame.clock > 0)):
        RawArray(frame.times)[probe] += now - frame.clock
    frame.clock = now
