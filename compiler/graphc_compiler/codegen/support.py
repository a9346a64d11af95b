"""The native code that every program shares: the loop over steps, the shuffle, and the threads.

Every thread runs the same `step` and meets the others at barriers. `graphc_runtime.frame` names the fields.
"""

from __future__ import annotations

import math

import numpy as np
from numba import types

from graphc_compiler.codegen.driver import entry
from graphc_compiler.codegen.intrinsics import (
    acquire,
    call,
    call_with,
    cycle_count,
    exchange,
    float32s,
    float64s,
    flush_subnormals,
    int32s,
    int64s,
    pause,
    release,
    replace_if,
    set_float_mode,
)
from graphc_runtime import frame as at
from graphc_runtime.program import ALIGNMENT

# A waiting thread spins for some tens of microseconds, then yields its core, and after about a millisecond sleeps.
_SPINS, _YIELDS = 2000, 4000

sched_yield = types.ExternalFunction("sched_yield", types.int32())
usleep = types.ExternalFunction("usleep", types.int32(types.uint32))
lock_acquire = types.ExternalFunction("PyThread_acquire_lock", types.int32(types.int64, types.int32))
lock_release = types.ExternalFunction("PyThread_release_lock", types.void(types.int64))


@entry
def shuffle(address: int, number: int) -> int:
    """Fisher and Yates, inside out, on SplitMix64: the order depends only on the seed and the pass's number."""
    job = int64s(address)
    source, order = int32s(job[at.UNSHUFFLED]), int32s(job[at.ORDER])
    state = np.uint64(job[at.SEED]) * np.uint64(0xD1342543DE82EF95) + np.uint64(number) * np.uint64(0xDA942042E4DD58B5)
    for row in range(job[at.ROW_COUNT]):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        other = ((bits >> np.uint64(32)) * np.uint64(row + 1)) >> np.uint64(32)
        order[row] = order[other]
        order[other] = source[row]
    return 0


@entry
def barrier(address: int) -> int:
    """Each thread counts its own arrivals and reads the others', so no cache line has two writers."""
    frame = int64s(address)
    counts = frame[at.POOL] + 8 * (at.SEAT + at.ARRIVALS)
    if frame[at.THREADS] > 1:
        mine = counts + 8 * at.SEAT * frame[at.THREAD]
        arrivals = acquire(mine) + 1
        release(mine, arrivals)
        other = waited = 0
        while other < frame[at.THREADS]:
            if acquire(counts + 8 * at.SEAT * other) >= arrivals:
                other += 1
            elif (waited := waited + 1) < _SPINS:
                pause()
            elif waited < _YIELDS:
                sched_yield()
            else:
                usleep(50)
    return 0


@entry
def next_chunk(address: int) -> int:
    """Moves to this thread's next chunk of rows. A slot is a run of chunks, and has the same result on any thread.

    A thread takes its own slots, which its cache knows from earlier stages, and then what slower ones have left.
    """
    frame = int64s(address)
    chunks, slots = (frame[at.ROWS] + frame[at.CHUNK] - 1) // frame[at.CHUNK], frame[at.SLOTS_USED]
    number, slot, threads = frame[at.CHUNK_NUMBER] + 1, frame[at.SLOT], frame[at.THREADS]
    frame[at.FRESH] = fresh = number == 0 or number == (slot + 1) * chunks // slots
    if fresh:
        first = slots * frame[at.THREAD] // threads
        own, contested = slots * (frame[at.THREAD] + 1) // threads - first, 1 < threads < slots
        claims, stage = frame[at.POOL] + 8 * at.CLAIMS, frame[at.STAGE] + 1
        while True:
            tried = frame[at.SLOTS_TRIED]
            if tried == (slots if contested else own):
                frame[at.CHUNK_NUMBER], frame[at.SLOTS_TRIED], frame[at.STAGE] = -1, 0, stage
                return 0
            frame[at.SLOTS_TRIED] = tried + 1
            slot = first + tried if tried < own else (first + slots - 1 - (tried - own)) % slots
            if not contested or exchange(claims + 8 * slot, stage) != stage:
                break
        number = slot * chunks // slots
    frame[at.CHUNK_NUMBER], frame[at.SLOT], frame[at.CHUNK_START] = number, slot, number * frame[at.CHUNK]
    frame[at.CHUNK_ROWS] = min(frame[at.CHUNK], frame[at.ROWS] - frame[at.CHUNK_START])
    return 1


@entry
def tick(address: int, probe: int) -> int:
    """Charges the time since the last tick to a probe. Only thread 0's time is kept: it is the step's own."""
    frame, now = int64s(address), cycle_count()
    if frame[at.THREAD] == 0 and frame[at.CLOCK]:
        int64s(frame[at.TIMES])[probe] += now - frame[at.CLOCK]
    frame[at.CLOCK] = now
    return 0


@entry
def run(address: int, thread: int) -> int:
    """One thread's part of a job."""
    job = int64s(address)
    own = job[at.LOCAL] + thread * job[at.LOCAL_SIZE]
    frame = int64s(own)
    for word in range(job[at.WORDS]):
        frame[word] = job[word]
    frame[at.THREAD] = thread
    frame[at.LOCAL] = own + (8 * job[at.WORDS] + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
    reals, integers = float32s(frame[at.LOCAL]), int32s(frame[at.LOCAL])
    integers[at.SEED_SCALAR], integers[at.LAST_ROW_SCALAR] = frame[at.SEED], frame[at.LAST_ROW]
    totals, sums, order = float32s(frame[at.TOTALS]), float64s(frame[at.SUMS]), frame[at.ORDER]
    number, batch = frame[at.FIRST_STEP] // frame[at.PER_PASS], frame[at.FIRST_STEP] % frame[at.PER_PASS]
    mode, step = flush_subnormals(), 0
    while step < acquire(address + 8 * at.STEPS):
        if frame[at.UNSHUFFLED] and frame[at.PASS] != number:
            if thread == 0:
                call_with(frame[at.SHUFFLE], address, number)
            frame[at.PASS] = number
            call(frame[at.BARRIER], own)
        start = batch * frame[at.BATCH_SIZE]
        frame[at.ROWS] = rows = min(frame[at.BATCH_SIZE], frame[at.ROW_COUNT] - start)
        frame[at.SLOTS_USED] = min(frame[at.SLOTS], (rows + frame[at.CHUNK] - 1) // frame[at.CHUNK])
        frame[at.ORDER], integers[at.FIRST_ROW_SCALAR] = (
            (order, start) if frame[at.SEQUENTIAL] else (order + 4 * start, 0)
        )
        reals[at.ROWS_SCALAR], integers[at.STEP_SCALAR] = rows, frame[at.FIRST_STEP] + step
        if frame[at.RATES]:
            reals[at.RATE_SCALAR] = float32s(frame[at.RATES])[step]
        call(frame[at.STEP], own)
        frame[at.ROWS_DONE] += rows
        step, batch = step + 1, batch + 1
        if batch == frame[at.PER_PASS]:
            number, batch = number + 1, 0
        if thread == 0:
            finite = True
            for total in range(frame[at.TOTAL_COUNT]):
                sums[total] += totals[total]
                finite &= math.isfinite(totals[total])
            if not finite:
                job[at.FINITE] = 0
                release(address + 8 * at.STEPS, step)
        if frame[at.THREADS] > 1:
            call(frame[at.BARRIER], own)
    set_float_mode(mode)
    if thread == 0:
        job[at.ROWS_RUN], job[at.PASS] = frame[at.ROWS_DONE], frame[at.PASS]
    return 0


@entry
def launch(address: int, x: int, out: int) -> int:
    """Runs a job, on as many threads as pay and are free. Given two ndarrays, the job is to fill one from the other."""
    job = int64s(address)
    if x:
        # An ndarray starts with its data, its rank and its sizes.
        fields = int64s(x + job[at.DATA_OFFSET])
        job[at.PORTS], job[at.PORTS + 1], rows = fields[0], int64s(out + job[at.DATA_OFFSET])[0], int64s(fields[2])[0]
        job[at.ROW_COUNT], job[at.LAST_ROW] = rows, rows - 1
        job[at.STEPS] = job[at.PER_PASS] = (rows + job[at.BATCH_SIZE] - 1) // job[at.BATCH_SIZE]
    chunks = (min(job[at.BATCH_SIZE], job[at.ROW_COUNT]) + job[at.CHUNK] - 1) // job[at.CHUNK]
    cycles, pool = job[at.FIXED_CYCLES] + job[at.CHUNK_CYCLES] * chunks, int64s(job[at.POOL])
    team = min(job[at.MOST_THREADS], pool[at.WORKERS] + 1, cycles // job[at.CYCLES_PER_SHARE])
    job[at.FINITE] = job[at.THREADS] = 1
    if team < 2 or not replace_if(job[at.POOL] + 8 * at.BUSY, 0, 1):
        call_with(job[at.RUN], address, 0)
        return int(job[at.FINITE])

    job[at.THREADS], pool[at.POSTED] = team, address
    for slot in range(job[at.SLOTS]):
        pool[at.CLAIMS + slot] = 0
    for thread in range(team):
        pool[at.SEAT * (thread + 1) + at.ARRIVALS] = 0
    for thread in range(1, team):
        if exchange(job[at.POOL] + 8 * (at.SEAT * (thread + 1) + at.STATE), at.CALLED) == at.ASLEEP:
            lock_release(pool[at.SEAT * (thread + 1) + at.LOCK])
    call_with(job[at.RUN], address, 0)
    for thread in range(1, team):
        waited = 0
        while acquire(job[at.POOL] + 8 * (at.SEAT * (thread + 1) + at.STATE)) == at.CALLED:
            if (waited := waited + 1) > _SPINS // 10:
                sched_yield()
            pause()
    release(job[at.POOL] + 8 * at.BUSY, 0)
    return int(job[at.FINITE])


@entry
def serve(address: int) -> int:
    """A worker's whole life. It never touches the interpreter, so it cannot hold up an exit."""
    seat, waited = int64s(address), 0
    pool = int64s(address - 8 * at.SEAT * (seat[at.NUMBER] + 1))
    while seat[at.LOCK]:
        waited += 1
        if acquire(address + 8 * at.STATE) == at.CALLED:
            call_with(int64s(pool[at.POSTED])[at.RUN], pool[at.POSTED], seat[at.NUMBER])
            release(address + 8 * at.STATE, at.IDLE)
            waited = 0
        elif waited < _SPINS:
            pause()
        elif waited < _YIELDS:
            sched_yield()
        elif replace_if(address + 8 * at.STATE, at.IDLE, at.ASLEEP):
            lock_acquire(seat[at.LOCK], 1)
    return 0


ENTRIES = [shuffle, barrier, next_chunk, tick, run, launch, serve]
