"""Decides how a batch is cut into chunks of rows, and whether threads should share them.

Nothing here knows how many threads will run, so results do not depend on it.
"""

import math
from dataclasses import dataclass

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.target import Target
from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.function import Function
from graphc_compiler.ir.leaves import Placeholder
from graphc_compiler.ir.recurrence import Stacked, loop_membership
from graphc_compiler.ir.reductions import Contract
from graphc_compiler.ir.tensor import Tensor
from graphc_compiler.kernels.instructions import operation_cost
from graphc_compiler.kernels.kernel import ProductSize
from graphc_runtime.execution.program import Element, align


@dataclass(frozen=True)
class Partition:
    target: Target
    capacity: int | None
    """The most rows in a step, or None where there is no limit."""
    chunk: int
    """The rows in a chunk."""
    slots: int
    """How many partial results a reduction over rows has. The chunks of one slot run in order, on one thread."""
    parallel: bool
    smallest_unchunked: float
    """The fewest weights for which a product may take the whole batch at once."""

    @property
    def chunks(self) -> int:
        return -(-self.capacity // self.chunk) if self.capacity else max(tuning.TYPICAL_CHUNKS, self.slots)

    def rows(self, *, chunked: bool) -> int:
        """The rows that one call of a kernel has room for, padding included."""
        return self.chunk * (1 if chunked else self.chunks)

    @property
    def order_length(self) -> int:
        """How much of the order of rows a step may read: its own rows, and those that it prefetches."""
        return self.chunk * self.chunks + max(self.chunk, tuning.MOST_ROWS_AHEAD)

    def is_weight_bound(self, product: ProductSize) -> bool:
        return _is_weight_bound(product, self.capacity, self.smallest_unchunked)


def _is_weight_bound(product: ProductSize, capacity: int | None, smallest: float) -> bool:
    """Whether its weights are large and its rows few, so that threads do better to divide the weights."""
    most_rows = min(tuning.MOST_ROWS_UNCHUNKED, math.isqrt(product.weights))
    return capacity is not None and product.weights >= smallest and capacity * product.uses_per_row <= most_rows


def candidates(function: Function, capacity: int | None, target: Target) -> list[Partition]:
    """The partitions worth planning: the one that fits the cache, and, if its chunk is under a vector, a longer one."""
    work = _Workload(function, capacity, target)
    fitting = int(target.l2 * tuning.CHUNK_SHARE_OF_L2) // max(work.row_bytes, 1)
    natural = work.partition(min(max(fitting, work.rows_wanted), target.thresholds.longest_chunk))
    fills_vector = natural.chunk >= target.lanes or (capacity or target.lanes) < target.lanes
    is_too_large = target.lanes * work.row_bytes > 2 * target.l2
    return [natural] if fills_vector or is_too_large else [natural, work.partition(target.lanes)]


class _Workload:
    """A rough measure of a step, from its tensors alone."""

    def __init__(self, function: Function, capacity: int | None, target: Target) -> None:
        self.capacity, self.target, self.trains = capacity, target, bool(function.updates)
        tensors = function.tensors()
        self.loops = loop_membership(tensors)
        contractions = (x for x in tensors if isinstance(x.op, Contract))
        self.products = {x: ProductSize.of(x) for x in contractions if any(operand.batched for operand in x.inputs)}
        self.row_cycles = sum(self.cycles(x) for x in tensors if x.batched or x in self.products)
        self.step_cycles = sum(map(self.cycles, tensors)) + self.row_cycles * ((capacity or 2**20) - 1)
        stored = (x for x in tensors if x.batched and isinstance(x.op, Contract | Placeholder | Stacked))
        self.row_bytes = sum(x.row_size * Element(x.dtype).size for x in stored)

        # An unchunked product interrupts the loop over chunks. Where a row is much work, that costs more than it saves.
        self.smallest_unchunked = max(target.l1 / Element.FLOAT32.size, 0.02 * self.row_cycles * target.lanes)
        weighted = {x: product for x, product in self.products.items() if product.weights}
        self.unchunked = {
            x: product
            for x, product in weighted.items()
            if x not in self.loops and _is_weight_bound(product, capacity, self.smallest_unchunked)
        }
        self.chunked = {x: product for x, product in weighted.items() if x not in self.unchunked}
        heavy = (product for x, product in self.chunked.items() if self.cycles(x) > 0.03 * self.row_cycles)
        self.rows_wanted = max(map(self._rows_wanted, heavy), default=1)

    def cycles(self, x: Tensor) -> float:
        """For each row, if it has rows. A core is taken to issue two vector operations in a cycle."""
        operations = operation_cost(x.op.name) * x.row_size if isinstance(x.op, Elementwise) else 0
        operations = self.products[x].multiplies if x in self.products else operations
        return operations * (self.loops[x].length if x in self.loops else 1) / (2 * self.target.lanes)

    def _rows_wanted(self, product: ProductSize) -> int:
        """Enough rows in a chunk to pay for loading the weights, or for adding to their partial gradient."""
        is_small = product.weight_bytes <= self.target.l2 // 4
        uses = tuning.USES_OF_SMALL_WEIGHT if is_small else tuning.USES_OF_LARGE_WEIGHT
        return -(-uses * (tuning.USES_FOR_GRADIENT if product.sums_rows else 1) // product.uses_per_row)

    def is_parallel(self) -> bool:
        # Threads that train must also add up their gradients, and hand the new weights to one another.
        least_cycles = (4 if self.trains else 2) * self.target.thresholds.cycles_per_thread
        # However little the arithmetic, weights that overflow one core's cache may fit in several.
        weight_bytes = sum(product.weight_bytes for product in self.unchunked.values())
        return self.step_cycles >= least_cycles or weight_bytes > self.target.l2

    def slots(self) -> int:
        """As many as the step can afford, since each costs one more pass over the partial gradients."""
        target = self.target
        partial_bytes = sum(product.weight_bytes for product in self.chunked.values() if product.sums_rows)
        cost = partial_bytes / target.lanes * (4 if partial_bytes > target.l2 else 1)
        least_work = max(cost / tuning.SLOT_OVERHEAD, tuning.SHORTEST_SLOT * target.thresholds.cycles_per_thread)
        chunked_cycles = self.step_cycles - sum(map(self.cycles, self.unchunked)) * (self.capacity or 0)
        return min(int(2 ** int(math.log2(max(chunked_cycles / least_work, 2)))), target.thresholds.most_slots)

    def partition(self, longest: int) -> Partition:
        """Equal chunks of at most about `longest` rows, in a number that the slots can share evenly."""
        parallel, lanes = self.is_parallel(), self.target.lanes
        slots = self.slots() if parallel else 1
        rows = self.capacity or max(tuning.TYPICAL_CHUNKS, slots) * longest
        # With few rows, threads do better to divide each kernel. A loop over time, though, is divided only by rows.
        shares = min(slots, max(2, rows // self.rows_wanted)) if rows >= 2 * lanes or self.loops else 1
        chunk = -(-rows // align(-(-rows // longest), shares))
        chunk = align(chunk, lanes) if chunk > lanes // 2 else chunk
        slots = min(slots, -(-rows // chunk))
        return Partition(self.target, self.capacity, chunk, slots, parallel, self.smallest_unchunked)
