"""Keeps each half of a weight in one core's cache from step to step.

Threads divide a weight along one axis. A product that sums over that axis would drag the other threads' parts
across every step, so it is rewritten as a sum of two products, each over one half.
"""

from dataclasses import replace

from graphc_compiler.ir.recurrence import loop_membership
from graphc_compiler.ir.reductions import Contract
from graphc_compiler.ir.tensor import Tensor, topological_order
from graphc_compiler.ir.views import slice_axis
from graphc_compiler.passes.kernels import Affine, Axis, Buffer, Instruction, Item, Kernel, all_kernels, dependencies
from graphc_compiler.passes.partition import Partition, row_size
from graphc_compiler.target import Target

HALVES = "_"
"""The letter of the new axis; `contract` never hands it out."""


def owns_rows(rows: int, columns: int, target: Target) -> bool:
    """Rows are whole runs of memory. Columns share cache lines at their edges, so they must be many to be worth it."""
    return rows >= 8 and (columns < target.thresholds.owned_columns or columns < 4 * rows)


def split_owned_sum(x: Tensor, partition: Partition) -> Tensor | None:
    if not isinstance(x.op, Contract) or not x.batched or not partition.parallel:
        return None
    product, (rows, weight) = x.op, x.inputs
    summed = [letter for letter in product.right if letter not in product.result]
    if weight.batched or weight.rank != 2 or len(summed) != 1 or not partition.is_weight_bound(x):
        return None
    if x in loop_membership(topological_order([x])):
        return None  # threads divide a loop's rows
    (letter,) = summed
    axis, other_axis = product.right.index(letter), product.left.index(letter)
    length = weight.shape[axis]
    # A weight too large for the caches has no home to stay in.
    if (
        length < 2
        or (axis == 0) != owns_rows(weight.shape[0], weight.shape[1], partition.target)
        or 4 * row_size(weight) > 2 * partition.target.l2
    ):
        return None

    def halves(operand: Tensor, axis: int) -> Tensor:
        shape = (*operand.shape[:axis], 2, length // 2, *operand.shape[axis + 1 :])
        return slice_axis(operand, axis, 0, length - length % 2).reshape(shape)

    left, right = (letters.replace(letter, HALVES + letter) for letters in (product.left, product.right))
    result = product.result[0] + HALVES + product.result[1:]
    total = Contract(left, right, result)(halves(rows, other_axis), halves(weight, axis)).sum(1)
    if length % 2:
        return total + product(slice_axis(rows, other_axis, -1, None), slice_axis(weight, axis, -1, None))
    return total


def follow_owners(items: list[Item]) -> list[Item]:
    """Data that only whole-batch kernels read is gathered by its features, each part by the thread that reads it."""
    whole = _whole_with_their_sources(items)
    in_halves = {access.buffer for kernel in all_kernels(items) for access in kernel.body if _is_by_halves(access)}
    halved = {buffer for item in whole for buffer in item.writes if buffer.batched and buffer in in_halves}
    return [
        _in_halves(replace(item, whole=True), halved) if item in whole and isinstance(item, Kernel) else item
        for item in items
    ]


def is_written_in_halves(buffer: Buffer, users: list[Kernel]) -> bool:
    stores = (store for kernel in users for store in kernel.body if store.writes and store.buffer is buffer)
    return buffer.space == "scratch" and not buffer.transposed and all(map(_is_by_halves, stores))


def _is_by_halves(access: Instruction) -> bool:
    size = access.buffer.size if access.buffer else 0
    return any(axis.halves and 2 * stride == size for axis, stride in access.at.terms)


def _whole_with_their_sources(items: list[Item]) -> set[Item]:
    """The whole-batch kernels, and the copies and conversions of data that nothing else reads."""
    earlier = dependencies(items)
    readers: dict[Item, list[Item]] = {item: [] for item in items}
    before_any_sum: set[Item] = set()
    for item in items:
        for other in earlier[item]:
            readers[other].append(item)
        if isinstance(item, Kernel) and not item.summed and before_any_sum.issuperset(earlier[item]):
            before_any_sum.add(item)
    whole: set[Item] = {item for item in items if isinstance(item, Kernel) and item.whole}
    for item in reversed(items):
        if item in before_any_sum and readers[item] and whole.issuperset(readers[item]):
            whole.add(item)
    return whole


def _in_halves(kernel: Kernel, halved: set[Buffer]) -> Kernel:
    """Splits the loop, if there is one, that runs along the whole of a buffer that a product reads in halves."""
    rows = [(access.at, access.buffer.size) for access in kernel.body if access.buffer and access.buffer in halved]
    along = next((axis for axis in kernel.axes if (Affine.of(axis), axis.extent) in rows), None)
    if along is None:
        return kernel
    half, within = Axis(2, halves=True), Axis(along.extent // 2)
    at = Affine.combine([(Affine.of(half), within.extent), (Affine.of(within), 1)])
    axes = (half, *(within if axis is along else axis for axis in kernel.axes))
    return replace(kernel, axes=axes).substitute({along: at})
