"""The words of memory through which Python, the native loop and a compiled program talk.

A frame is an array of int64. Python describes a job in one, and each thread then works from its own copy. The names
here are positions in that array, and in the other small arrays that a frame points to.
"""

(
    # Addresses: of the program's `step` function, of the pool of threads, and of the memory that kernels use.
    STEP, POOL, WEIGHTS, MOMENTS, ARENA, LOCAL,
    # A step leaves its TOTALS in float32, and the loop adds them to SUMS in float64. RATES has one for each step.
    TOTALS, SUMS, RATES,
    # ORDER lists the rows of this pass. If they are shuffled, UNSHUFFLED lists them as they were given.
    ORDER, UNSHUFFLED,
    # For each slot, the last stage in which a thread claimed it. The profiler's counters. The trials of team size.
    CLAIMS, TIMES, TRIALS,
    # The program's sizes: the words in a frame, the bytes local to a thread, and the values in TOTALS.
    WORDS, LOCAL_SIZE, TOTAL_COUNT, CHUNK, SLOTS,
    # Estimates that decide how many threads to use. And where, in an ndarray object, the address of its data stands.
    FIXED_CYCLES, CHUNK_CYCLES, CYCLES_PER_THREAD, DATA_OFFSET,
    # The job. STEPS is lowered if it stops early, and SHUFFLED_FOR is the number of the pass that ORDER holds.
    MOST_THREADS, SEQUENTIAL, LAST_ROW, ROW_COUNT, BATCH_SIZE, PER_PASS, SEED, FIRST_STEP, STEPS, SHUFFLED_FOR,
    # How the job went.
    THREADS, IS_TRIAL, ROWS_RUN, FINITE,
    # Where a thread is: in the job, among the slots of a stage, and in its chunk.
    THREAD, ROWS, ROWS_DONE, CLOCK,
    STAGE, SLOTS_USED, SLOTS_TRIED, SLOT,
    CHUNK_NUMBER, CHUNK_START, CHUNK_ROWS, STARTS_SLOT,
    # The iterations of all dynamic loops before the current one. And the count of those taken, for a lone thread.
    ITERATIONS_BEFORE, OWN_ITERATIONS_TAKEN,
    # The address of each input, then of each output.
    PORTS,
) = range(52)  # fmt: skip

# What kernels read about the step: a float32 or an int32 each, in the first cache line of a thread's local memory.
SCALARS = ("rows", "rate", "step", "seed", "order_offset", "last_row")
ROWS_SCALAR, RATE_SCALAR, STEP_SCALAR, SEED_SCALAR, ORDER_OFFSET_SCALAR, LAST_ROW_SCALAR = range(len(SCALARS))

# The pool is a header and then a mailbox for each thread. All are of this many words, so no two share a cache line.
MAILBOX = 32
# The header. POSTED is the frame of the job that has the pool.
BUSY, WORKERS, POSTED, CALLERS_CORE, ITERATIONS_TAKEN = 0, 1, 2, 3, 8
# A mailbox. LOCK is what its worker sleeps on, and ARRIVALS counts the barriers that the thread has reached.
STATE, LOCK, NUMBER, ARRIVALS = 0, 1, 2, 16
IDLE, CALLED, ASLEEP = range(3)

# The trials of team size. COSTS has two words: the time for a unit of work on all threads, and on one thread ALONE.
ALONE, WARMED_UP, LAST_SEEN, ELAPSED, WORK, COSTS = range(6)
TRIAL_WORDS = COSTS + 2
