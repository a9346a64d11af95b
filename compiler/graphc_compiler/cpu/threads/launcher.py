"""The native code that every program shares: the loop over steps, the shuffle, and the life of a worker thread.

It is written in the kernel language, because Numba would take over a second to compile it.
"""

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.language.library import KernelLibrary
from graphc_compiler.cpu.language.loops import counting, when
from graphc_compiler.cpu.language.system import (
    Frame,
    RawArray,
    Variable,
    call,
    flushing_subnormals,
    forever,
    leave_processor,
    processor,
)
from graphc_compiler.cpu.language.values import F32, F64, I32, Value, equal, minimum, to_float, to_int, where
from graphc_compiler.cpu.target import Target
from graphc_compiler.cpu.threads import team_size as pacing
from graphc_compiler.cpu.threads.teamwork import barrier, mailbox, wait_until
from graphc_runtime.execution import frame as at
from graphc_runtime.execution.program import ALIGNMENT, Binary, Element


def build_launcher(target: Target) -> Binary:
    library = KernelLibrary(target)
    for function in (shuffle, run, launch, serve):
        library.routine(function)
    return library.binary()


def shuffle(job: Frame, number: Value) -> None:
    """Fisher and Yates, inside out, on SplitMix64: the order depends only on the seed and the pass's number."""
    source, order = RawArray(job.unshuffled, I32), RawArray(job.order, I32)
    start = job.seed * 0xD1342543DE82EF95 + number * 0xDA942042E4DD58B5
    for row in counting(job.row_count):
        bits = start + (row + 1) * 0x9E3779B97F4A7C15
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = (bits ^ (bits >> shift)) * factor
        other = (bits >> 32) * (row + 1) >> 32
        order[row] = order[other]
        order[other] = source[row]


def run(job: Frame, thread: Value) -> None:
    """One thread's part of a job: for each step, shuffle if a pass begins, call the program, and add up its totals."""
    frame = _own_frame(job, thread)
    step = Variable(0)
    number = Variable(job.first_step // job.per_pass)
    batch = Variable(job.first_step - number.value * job.per_pass)
    order = job.order
    with flushing_subnormals(), forever() as leave_if:
        leave_if(step.value >= job.acquire(at.STEPS))
        with when((frame.unshuffled > 0) & ~equal(frame.shuffled_for, number.value)):
            with when(equal(thread, 0)):
                call("shuffle", job.address, number.value)
            frame.shuffled_for = number.value
            barrier(frame)
        _describe_step(frame, order, step.value, batch.value * frame.batch_size)
        call(frame.step, frame.address)
        frame.rows_done += frame.rows
        step.value += 1
        ends_pass = equal(batch.value + 1, frame.per_pass)
        number.value, batch.value = (
            where(ends_pass, number.value + 1, number.value),
            where(ends_pass, 0, batch.value + 1),
        )
        with when(equal(thread, 0)), when(~_add_totals(frame)):
            job.finite = 0
            job.release(at.STEPS, step.value)
        with (
            when(equal(thread, 0) & (frame.is_trial > 0)),
            when(pacing.record(frame, _cycles(frame, frame.rows)) & (frame.rates > 0)),
        ):
            job.release(at.STEPS, step.value)  # Python calls again for the rest
        barrier(frame)
    with when(equal(thread, 0)):
        job.rows_run, job.shuffled_for = frame.rows_done, frame.shuffled_for


def _own_frame(job: Frame, thread: Value) -> Frame:
    """A copy of the job's frame, at the start of the thread's local memory."""
    frame = Frame(job.local + thread * job.local_size)
    for word in counting(job.words):
        frame[word] = job[word]
    frame.thread, frame.local = thread, frame.address + (job.words * 8 + (ALIGNMENT - 1) & -ALIGNMENT)
    integers = RawArray(frame.local, I32)
    integers[at.SEED_SCALAR], integers[at.LAST_ROW_SCALAR] = to_int(frame.seed), to_int(frame.last_row)
    return frame


def _describe_step(frame: Frame, order: Value, step: Value, start: Value) -> None:
    """Sets what kernels need to know of a batch that begins at position `start` of the order."""
    reals, integers = RawArray(frame.local, F32), RawArray(frame.local, I32)
    frame.rows = rows = minimum(frame.batch_size, frame.row_count - start)
    frame.order = where(frame.sequential > 0, order, order + start * Element.INT32.size)
    integers[at.ORDER_OFFSET_SCALAR] = to_int(where(frame.sequential > 0, start, 0))
    reals[at.ROWS_SCALAR], integers[at.STEP_SCALAR] = to_float(rows), to_int(frame.first_step + step)
    with when(frame.rates > 0):
        reals[at.RATE_SCALAR] = RawArray(frame.rates, F32)[step]
    with when(frame.slots > 1):
        frame.slots_used = minimum(frame.slots, (rows + frame.chunk - 1) // frame.chunk)


def _add_totals(frame: Frame) -> Value:
    """Adds the step's totals to the job's, and gives whether they were all finite."""
    totals, sums, failures = RawArray(frame.totals, F32), RawArray(frame.sums, F64), Variable(0)
    for total in counting(frame.total_count):
        value = totals[total]
        sums[total] += value.convert("fpext", F64)
        failures.value = where(equal(value - value, 0), failures.value, 1)
    return equal(failures.value, 0)


def launch(job: Frame, x: Value, out: Value) -> Value:
    """Runs a job, on as many threads as pay and are free. Given two ndarrays, the job is to fill one from the other."""
    with when(x > 0):
        # An ndarray starts with its data, its rank and its sizes.
        fields = RawArray(x + job.data_offset)
        job[at.PORTS], job[at.PORTS + 1], rows = fields[0], RawArray(out + job.data_offset)[0], RawArray(fields[2])[0]
        job.row_count, job.last_row = rows, rows - 1
        job.steps = job.per_pass = (rows + job.batch_size - 1) // job.batch_size
    cycles, pool = _cycles(job, minimum(job.batch_size, job.row_count)), RawArray(job.pool)
    team = Variable(minimum(minimum(job.most_threads, pool[at.WORKERS] + 1), cycles // job.cycles_per_thread))
    job.finite, job.threads, job.is_trial = 1, 1, 0
    # A long pass that only predicts has few barriers, and cannot change its team size half way.
    with when((team.value > 1) & (job.trials > 0) & ((job.rates > 0) | (cycles < tuning.LONG_STEP))):
        job.is_trial, team.value = 1, where(pacing.prefers_one_thread(job), 1, team.value)
    with when(team.value > 1), when(pool.compare_and_swap(at.BUSY, 0, 1)):
        job.threads, pool[at.POSTED] = team.value, job.address
        _call_workers(job)
    call("run", job.address, 0)
    with when(job.threads > 1):
        for worker in counting(job.threads - 1):
            own = mailbox(job.pool, worker + 1)
            wait_until(lambda: ~equal(own.acquire(at.STATE), at.CALLED))  # noqa: B023 (it is called at once)
        pool.release(at.BUSY, 0)
    return job.finite


def _cycles(job: Frame, rows: Value) -> Value:
    return job.fixed_cycles + job.chunk_cycles * ((rows + job.chunk - 1) // job.chunk)


def _call_workers(job: Frame) -> None:
    RawArray(job.pool)[at.CALLERS_CORE], RawArray(job.pool)[at.ITERATIONS_TAKEN] = processor(), 0
    for slot in counting(job.slots):
        RawArray(job.claims)[slot] = 0
    for thread in counting(job.threads):
        mailbox(job.pool, thread)[at.ARRIVALS] = 0
    for worker in counting(job.threads - 1):
        own = mailbox(job.pool, worker + 1)
        with when(equal(own.exchange(at.STATE, at.CALLED), at.ASLEEP)):
            call("PyThread_release_lock", own[at.LOCK])


def serve(address: Value) -> None:
    """A worker's whole life; `address` is its mailbox.

    It never touches the interpreter, so it cannot hold up an exit.
    """
    own = RawArray(address)
    pool = RawArray(address - (own[at.NUMBER] + 1) * (8 * at.MAILBOX))

    def sleep() -> None:
        with when(own.compare_and_swap(at.STATE, at.IDLE, at.ASLEEP)):
            call("PyThread_acquire_lock", own[at.LOCK], 1)

    with forever():
        wait_until(lambda: equal(own.acquire(at.STATE), at.CALLED), sleep)
        # A system may wake it on the caller's core, and take many milliseconds to notice that another is idle.
        with when(equal(core := processor(), pool[at.CALLERS_CORE]) & (core >= 0)):
            leave_processor(core)
        call("run", pool[at.POSTED], own[at.NUMBER])
        own.release(at.STATE, at.IDLE)
