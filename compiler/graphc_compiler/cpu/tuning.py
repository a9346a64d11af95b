"""The numbers that were fitted to timings on CPUs. They decide how fast a program runs, never what it means.

The coefficients of the estimate that ranks tiles stand in its formulas, in `tile/cost_model.py`.
"""

from dataclasses import dataclass

from graphc_runtime.execution.program import CYCLES_PER_THREAD


@dataclass(frozen=True)
class Thresholds:
    """The sizes at which passes take a special path. The fuzzer lowers them, so that small networks take every path."""

    # Rewrites
    winograd_channels: int = 24
    winograd_positions: int = 32
    winograd_positions_in_step: int = 256
    """With fewer channels or positions, transforming the data or the filter costs more than is saved."""

    # Chunks and threads
    longest_chunk: int = 256
    """In rows."""
    cycles_per_thread: int = CYCLES_PER_THREAD
    worth_dividing: int = 600
    """In cycles. A shorter kernel runs on one thread."""
    worth_dynamic: int = 2_000_000
    """In cycles. A shorter kernel gains more from fixed shares, which each thread finds still in its own cache."""
    owned_columns: int = 1024
    """Threads that divide a weight's columns share cache lines at the edges, so the columns must be this many."""

    # Kernels
    longest_body: int = 160
    """The most instructions that fusion may put in one kernel."""
    long_row: int = 128
    """In bytes. The gather of such rows prefetches them itself. Shorter rows are prefetched by another kernel."""
    tlb_reach: int = 64 * 4096
    """The bytes whose addresses a core translates without delay. Long strides through more are slow."""
    worth_skipping: float = 4
    """The vector multiplications that skipping zeros must save for each value, to pay for transposing it."""
    worth_unrolling: int = 200_000
    """In cycles for each step. The gain is a few percent, and compiling takes longer."""
    terms_per_row: int = 32
    """A sum over rows that takes this many terms from each adds to its result after every row."""
    longest_sum: int = 4096
    """The terms that one float32 register may add up. A longer sum moves into float64 after every quarter of this."""

    # Division among threads
    most_slots: int = 64
    """The partial results that a sum over rows may have, and so the threads that can work on chunks at once."""
    shortest_part: int = 128
    terms_per_partial_row: int = 16
    """An owned sum gets over two parts only if each keeps this many terms, in all and for each row of the batch."""

    tile_seed: int = 0
    """Unless zero, kernels get random tiles and not the cheapest, since any tile must give the right result."""


# Which program a call gets
SPARSE_BELOW = 0.3
"""The share of non-zeros in the data under which skipping the zeros pays."""
NARROWEST_SPARSE = 64
"""A row of fewer values is not searched for zeros."""
FEW_ROWS, WEIGHTS_PER_ROW = (32, 256), 2048
"""A model with this many weights for each row has its own programs for so few rows, which pack no weights."""

# Rewrites and fusion
WINOGRAD_LARGEST_ROW = 160_000
"""In values. A row's transforms are four times its size, and must stay in the caches."""
WIDEST_IN_LOOP, FEWEST_ROWS_IN_LOOP = 32, 8
"""A product with more inputs or fewer rows stays outside a loop over time, where all the steps serve as its rows."""
HEAVIEST_EPILOGUE = 16
"""A product's epilogue is written out for every register of its tile.

Past this cost, a kernel of its own is as fast.
"""

# Chunks
CHUNK_SHARE_OF_L2 = 1 / 4
"""How much of the L2 cache one chunk's activations should take."""
TYPICAL_CHUNKS = 16
"""What estimates assume of a batch that has no limit."""
MOST_ROWS_UNCHUNKED = 512
"""With fewer rows than this, moving a large weight between threads costs more than moving the rows."""
USES_OF_SMALL_WEIGHT, USES_OF_LARGE_WEIGHT, USES_FOR_GRADIENT = 16, 48, 4
"""How often a chunk should use each weight to pay for loading it; and the factor on that if it adds to a gradient."""
SLOT_OVERHEAD, SHORTEST_SLOT = 1 / 50, 8
"""The share of a step that adding up slots may take; and a slot's least work, in multiples of `cycles_per_thread`."""
FEWEST_ROWS_TO_SKIP = 32
"""A weight's gradient skips zeros only in a sum over this many rows."""
BYTES_PER_CYCLE_BEYOND_L2 = 12

# Tiles
TEAM_SIZES = (2, 4, 8, 16)
"""A tile decides the order of sums, so one tile serves any number of threads. It is chosen for its time on these."""
SKIP_BLOCK = 64
"""The terms in one packed block of a product that skips zeros: one word of the mask that marks them."""
STREAM_BAND = 16
"""The rows of a weight that a streaming product reads side by side. The hardware's prefetcher follows no more."""
ROOM_UNPACKED, ROOM_PACKED = 0.3, 2.5
"""The sizes, as shares of the L2 cache, up to which an operand is quick to read again and again."""
MOST_UNROLLED = 48
"""The operations in a short loop that is written out in full."""
LONG_CHAIN = 15
"""The cost of a chain of operations beyond which several vectors go through it side by side."""

# Prefetching
ROW_BYTES_AHEAD, FEWEST_ROWS_AHEAD, MOST_ROWS_AHEAD = 4096, 4, 16
"""How far ahead the gather of long rows prefetches."""
PACKING_STEPS_AHEAD, PANEL_VALUES_AHEAD = 8, 256
"""How far ahead packing prefetches its source, and a product its panel, where these overflow the L1 cache."""

# Generated code and threads
LONG_CALL = 500
"""In cycles. The code between such calls is not worth optimising."""
SPINS, YIELDS = 2000, 4000
"""A waiting thread spins for so many iterations, of some tens of nanoseconds; then yields its core; then sleeps."""
TRIAL_MICROSECONDS = 2000
"""How long a program is timed on one thread, or on all, before they are compared."""
LONG_STEP = 2**22
"""In cycles. A prediction that takes longer uses all threads without a trial."""
