"""The sizes at which the passes take a special path. They decide how fast a program runs, never what it computes."""

from dataclasses import dataclass

from graphc_runtime.execution.program import CYCLES_PER_THREAD


@dataclass(frozen=True)
class Thresholds:
    """The defaults were fitted to timings. The fuzzer lowers them, so that small networks take every path."""

    # Rewrites
    winograd_channels: int = 24
    winograd_positions: int = 32
    winograd_positions_in_step: int = 256
    """With fewer channels or positions, transforming the data or the taps costs more than is saved."""

    # Chunks and threads
    longest_chunk: int = 256
    """Rows."""
    cycles_per_thread: int = CYCLES_PER_THREAD
    worth_sharing: int = 600
    """Cycles. A shorter kernel runs on one thread."""
    worth_queueing: int = 2_000_000
    """Cycles. A shorter kernel gains more from finding its own share still in its core's cache."""
    owned_columns: int = 1024
    """Threads that divide a weight's columns share cache lines at the edges, so the columns must be this many."""

    # Kernels
    longest_body: int = 160
    """Instructions that fusion may put in one kernel."""
    long_row: int = 128
    """Bytes. A gather of such rows starts to fetch each one early."""
    near_pages: int = 64 * 4096
    """The bytes whose addresses a core translates without delay. Long strides through more are slow."""
    worth_skipping: float = 4
    """The vector multiplications that a value must be expected to save, to pay for its transposition."""
    worth_unrolling: int = 200_000
    """Cycles in a step. The gain is a few percent, and compiling takes longer."""
    much_of_row: int = 32
    """A sum over rows that takes this many terms from each adds to its result after every row."""
    longest_sum: int = 4096
    """Terms that one float32 register may add up. A longer sum goes on in float64, a quarter of this at a time."""

    tile_seed: int = 0
    """Unless zero, kernels get random tilings and not the cheapest, since any must give the right result."""
