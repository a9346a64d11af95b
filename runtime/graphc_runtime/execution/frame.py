"""The words of memory through which Python, the native loop and a program talk."""

# A frame is an array of int64. The runtime describes a job in one, and each thread works from its own copy.
(
    # Addresses. A step leaves its TOTALS in float32, and the loop adds them to SUMS.
    STEP, POOL, WEIGHTS, MOMENTS, ARENA, LOCAL, TOTALS, SUMS, RATES, ORDER, UNSHUFFLED, TIMES, PACE,
    # The program.
    WORDS, LOCAL_SIZE, TOTAL_COUNT, CHUNK, SLOTS, FIXED_CYCLES, CHUNK_CYCLES, CYCLES_PER_SHARE, DATA_OFFSET,
    # The job. STEPS is lowered if it stops early, and SHUFFLED_FOR says which pass ORDER holds.
    MOST_THREADS, SEQUENTIAL, LAST_ROW, ROW_COUNT, BATCH_SIZE, PER_PASS, SEED, FIRST_STEP, STEPS, SHUFFLED_FOR,
    # How it went.
    THREADS, PACED, ROWS_RUN, FINITE,
    # Where a thread has got to.
    THREAD, ROWS, ROWS_DONE, STAGE, SLOTS_USED, SLOTS_TRIED, SLOT, FRESH, CHUNK_NUMBER, CHUNK_START, CHUNK_ROWS, CLOCK,
    # The turns of queued loops that it has left behind; and, if it has no pool, those that it has taken.
    TURNS_PASSED, OWN_TURNS_TAKEN,
    # The address of each input, then of each output.
    PORTS,
) = range(51)  # fmt: skip

# What kernels read of the step: four bytes each, in the first cache line of a thread's local memory.
SCALARS = ("rows", "rate", "step", "seed", "first_row", "last_row")
ROWS_SCALAR, RATE_SCALAR, STEP_SCALAR, SEED_SCALAR, FIRST_ROW_SCALAR, LAST_ROW_SCALAR = range(len(SCALARS))

# The pool is a header and then a seat for each thread, all of SEAT words, so that no two share a cache line.
SEAT = 32
BUSY, WORKERS, POSTED, CALLERS_CORE, TURNS_TAKEN, CLAIMS = 0, 1, 2, 3, 8, 16
MOST_SLOTS = SEAT - CLAIMS
"""Each has a word in the header, which holds the last stage in which a thread claimed it."""
STATE, LOCK, NUMBER, ARRIVALS = 0, 1, 2, 16
IDLE, CALLED, ASLEEP = range(3)

# What a workspace has learned of whether threads pay. There are two COSTS: on all threads, and ALONE.
ALONE, SETTLED, LAST_SEEN, ELAPSED, WORK, COSTS = range(6)
PACE_WORDS = COSTS + 2
