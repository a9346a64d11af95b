"""Decides how a batch is cut into chunks that fit the cache, and how threads can share the work.

Nothing here knows how many threads will run, so results do not depend on it.
"""

import math
from dataclasses import dataclass

from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.function import Function
from graphc_compiler.ir.leaves import Placeholder, constant, row_count
from graphc_compiler.ir.recurrence import Stacked, loop_membership
from graphc_compiler.ir.reductions import Contract
from graphc_compiler.ir.tensor import BATCH, Tensor
from graphc_compiler.passes.costs import operation_cost
from graphc_compiler.target import Target
from graphc_runtime.execution.frame import MOST_SLOTS
from graphc_runtime.execution.program import align

ROWS_AHEAD = 16
"""The most rows by which a gather starts to fetch one early."""
_FEW_ROWS = 512
"""With fewer rows than this, and than a weight has, moving it between threads costs more than moving the rows."""


@dataclass(frozen=True)
class Partition:
    target: Target
    capacity: int | None
    """The most rows in a step, or None where there is no limit."""
    chunk: int
    slots: int
    """How many partial results a reduction over rows has. A slot's chunks run in order, on one thread."""
    parallel: bool
    smallest_whole: float
    """The fewest weights for which a product may take the whole batch."""

    @property
    def chunks(self) -> int:
        return -(-(self.capacity or MOST_SLOTS * self.chunk) // self.chunk)

    @property
    def order_length(self) -> int:
        """How much of the order of rows a step may read: its own, and those that it fetches early."""
        return self.chunk * self.chunks + max(self.chunk, ROWS_AHEAD)

    @property
    def single(self) -> bool:
        return self.chunks == 1

    def takes_whole_batch(self, product: Tensor) -> bool:
        return self.single or self.is_weight_bound(product)

    def is_weight_bound(self, product: Tensor) -> bool:
        return _Product.of(product).is_weight_bound(self.capacity, self.smallest_whole)

    def known_row_count(self, x: Tensor) -> Tensor | None:
        """A rule for `simplify`."""
        return constant(1) if self.capacity == 1 and x.op == row_count().op else None


@dataclass(frozen=True)
class _Product:
    """The sizes of a contraction that decide how it is cut."""

    multiplies: int
    """For each row."""
    weights: int
    """The size of the operand or result that has no batch axis; 0 where all three have one."""
    over_rows: bool

    @staticmethod
    def of(product: Tensor) -> _Product:
        assert isinstance(product.op, Contract)
        left, right = product.inputs
        sizes = dict(zip(product.op.left + product.op.right, left.shape + right.shape, strict=True))
        weights = max((row_size(x) for x in (left, right, product) if not x.batched), default=0)
        return _Product(abs(math.prod(sizes.values())), weights, not product.batched)

    @property
    def positions(self) -> int:
        """How often one row uses each weight."""
        return self.multiplies // self.weights

    def is_weight_bound(self, capacity: int | None, smallest: float) -> bool:
        most_rows = min(_FEW_ROWS, math.isqrt(self.weights))
        return capacity is not None and self.weights >= smallest and capacity * self.positions <= most_rows

    def rows_wanted(self, target: Target) -> int:
        """Enough rows in a chunk to pay for streaming the weights, or for adding to their partial gradient."""
        uses = 16 if 4 * self.weights <= target.l2 // 4 else 48
        return -(-uses * (4 if self.over_rows else 1) // self.positions)


def row_size(x: Tensor) -> int:
    return math.prod(size for size in x.shape if size != BATCH)


def candidates(function: Function, capacity: int | None, target: Target) -> list[Partition]:
    """The partitions worth trying: the natural one, and one whose chunk fills a vector if that does not."""
    work = _Work(function, capacity, target)
    fitting = target.l2 // 4 // max(work.row_bytes, 1)
    natural = work.partition(min(max(fitting, work.rows_wanted), target.thresholds.longest_chunk))
    fills_vector = natural.chunk >= target.lanes or (capacity or target.lanes) < target.lanes
    is_too_large = target.lanes * work.row_bytes > 2 * target.l2
    return [natural] if fills_vector or is_too_large else [natural, work.partition(target.lanes)]


class _Work:
    """A rough measure of a step, from its tensors alone."""

    def __init__(self, function: Function, capacity: int | None, target: Target) -> None:
        self.capacity, self.target = capacity, target
        # Threads that train must also add up their gradients and hand the new weights back.
        self.least_parallel = (4 if function.updates else 2) * target.thresholds.cycles_per_thread
        tensors = function.tensors()
        self.loops = loop_membership(tensors)
        contractions = (x for x in tensors if isinstance(x.op, Contract))
        self.products = {x: _Product.of(x) for x in contractions if any(operand.batched for operand in x.inputs)}
        self.row_cycles = sum(self.cycles(x) for x in tensors if x.batched or x in self.products)
        self.step_cycles = sum(map(self.cycles, tensors)) + self.row_cycles * ((capacity or 2**20) - 1)
        self.row_bytes = sum(
            4 * row_size(x) for x in tensors if x.batched and isinstance(x.op, Contract | Placeholder | Stacked)
        )
        # Taking the whole batch ends a run of chunked kernels. With heavy rows, streaming a weight for each costs less.
        self.smallest_whole = max(target.l1 / 4, 0.02 * self.row_cycles * target.lanes)
        weighted = {x: product for x, product in self.products.items() if product.weights}
        self.whole = [
            x for x, p in weighted.items() if x not in self.loops and p.is_weight_bound(capacity, self.smallest_whole)
        ]
        self.weight_bytes = sum(4 * self.products[x].weights for x in self.whole)
        self.chunked = {x: product for x, product in weighted.items() if x not in self.whole}
        heavy = (product for x, product in self.chunked.items() if self.cycles(x) > 0.03 * self.row_cycles)
        self.rows_wanted = max((product.rows_wanted(target) for product in heavy), default=1)

    def cycles(self, x: Tensor) -> float:
        """For each row, if it has rows."""
        operations = operation_cost(x.op.name) * row_size(x) if isinstance(x.op, Elementwise) else 0
        operations = self.products[x].multiplies if x in self.products else operations
        return operations * (self.loops[x].length if x in self.loops else 1) / (2 * self.target.lanes)

    def slots(self) -> int:
        """Each costs one more pass over the partial gradients, which should stay a small part of the step."""
        partial_bytes = sum(4 * product.weights for product in self.chunked.values() if product.over_rows)
        each = partial_bytes / self.target.lanes * (4 if partial_bytes > self.target.l2 else 1)
        chunked_cycles = self.step_cycles - sum(map(self.cycles, self.whole)) * (self.capacity or 0)
        affordable = chunked_cycles / max(50 * each, 8 * self.target.thresholds.cycles_per_thread)
        return min(int(2 ** int(math.log2(max(affordable, 2)))), MOST_SLOTS)

    def partition(self, longest: int) -> Partition:
        """Equal chunks of at most about `longest` rows, in a number that the slots can share evenly."""
        # However little the arithmetic, weights that overflow one core's cache may fit in several.
        parallel = self.step_cycles >= self.least_parallel or self.weight_bytes > self.target.l2
        lanes = self.target.lanes
        rows, slots = self.capacity or MOST_SLOTS * longest, self.slots() if parallel else 1
        # With few rows, threads do better to divide each kernel. A loop, though, can be divided only by rows.
        shares = min(slots, max(2, rows // self.rows_wanted)) if rows >= 2 * lanes or self.loops else 1
        chunk = -(-rows // align(-(-rows // longest), shares))
        chunk = align(chunk, lanes) if chunk > lanes // 2 else chunk
        return Partition(
            self.target, self.capacity, chunk, min(slots, -(-rows // chunk)), parallel, self.smallest_whole
        )
