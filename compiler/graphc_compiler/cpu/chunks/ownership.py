"""Keeps each part of a weight in one core's cache from step to step.

Threads that update a weight divide it along one axis, and each is said to own its part. A product that sums over that
axis would pull every part into every core at each step. So it is split into a product for each part, whose results are
then added. The number of parts depends on sizes alone, since it decides the order of the sum.
"""

import math
from dataclasses import replace
from functools import partial

from graphc_compiler.cpu.chunks.partition import Partition
from graphc_compiler.cpu.target import Target
from graphc_compiler.ir.function import Function
from graphc_compiler.ir.recurrence import loop_membership
from graphc_compiler.ir.reductions import Contract, SplitContract
from graphc_compiler.ir.rewrites.simplify import rewrite
from graphc_compiler.ir.tensor import Tensor, topological_order
from graphc_compiler.ir.views import slice_axis
from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.indexing import Affine, Axis
from graphc_compiler.kernels.instructions import Instruction
from graphc_compiler.kernels.kernel import Item, Kernel, ProductSize, all_kernels, dependencies


def owns_rows(rows: int, columns: int, target: Target) -> bool:
    """Whether threads divide a weight's rows. Columns share cache lines at their edges, so they need to be many."""
    return rows >= 8 and (columns < target.thresholds.owned_columns or columns < 4 * rows)


def split_owned_sums(function: Function, partition: Partition) -> Function:
    if not function.updates or not partition.parallel:
        return function  # weights that are only read can be in every core's cache at once
    return rewrite(function, partial(split_sum, partition=partition))


def split_sum(x: Tensor, partition: Partition) -> Tensor | None:
    if not isinstance(x.op, Contract) or not x.batched:
        return None
    product, (rows, weight), size = x.op, x.inputs, ProductSize.of(x)
    summed = [letter for letter in product.right if letter not in product.result]
    if weight.batched or weight.rank != 2 or len(summed) != 1 or not partition.is_weight_bound(size):
        return None
    if x in loop_membership(topological_order([x])):
        return None  # threads divide a loop over time by its rows
    (letter,) = summed
    axis, rows_axis = product.right.index(letter), product.left.index(letter)
    length, target = weight.shape[axis], partition.target
    parts = _count_parts(length, (partition.capacity or 1) * size.uses_per_row, target)
    is_owned_axis = (axis == 0) == owns_rows(weight.shape[0], weight.shape[1], target)
    if length < parts or not is_owned_axis or size.weight_bytes > parts * target.l2:
        return None  # a part that overflows the cache would not stay there anyway
    rest = length % parts

    def in_parts(operand: Tensor, axis: int) -> Tensor:
        shape = (*operand.shape[:axis], parts, length // parts, *operand.shape[axis + 1 :])
        return slice_axis(operand, axis, 0, length - rest).reshape(shape)

    part = product.unused_letter()
    left, right = (letters.replace(letter, part + letter) for letters in (product.left, product.right))
    split = SplitContract(left, right, product.result[0] + part + product.result[1:], part)
    total = split(in_parts(rows, rows_axis), in_parts(weight, axis)).sum(1)
    if rest:
        return total + product(slice_axis(rows, rows_axis, -rest, None), slice_axis(weight, axis, -rest, None))
    return total


def _count_parts(length: int, rows: int, target: Target) -> int:
    """A power of two.

    Each part writes a partial result of `rows` rows, so it must have enough terms to pay for that.
    """
    shortest = max(target.thresholds.shortest_part, target.thresholds.terms_per_partial_row * rows)
    return 1 << int(math.log2(max(min(length // shortest, target.thresholds.most_slots), 2)))


def gather_by_owner(items: list[Item]) -> list[Item]:
    """Data that only unchunked kernels read is gathered unchunked too, each part by the thread that will read it."""
    unchunked = _unchunked_with_their_sources(items)
    written = {buffer for kernel in unchunked for buffer in kernel.writes if buffer.batched}
    accesses = (access for kernel in all_kernels(items) for access in kernel.body if access.buffer in written)
    parts = {access.buffer: count for access in accesses if access.buffer and (count := owned_parts(access))}
    return [
        _in_parts(replace(item, chunked=False), parts) if isinstance(item, Kernel) and item in unchunked else item
        for item in items
    ]


def owned_parts(access: Instruction) -> int:
    """The number of equal parts into which an owned axis cuts the row that is accessed, or 0 if none does."""
    size = access.buffer.size if access.buffer else 0
    return next((axis.extent for axis, stride in access.at.terms if axis.owned and axis.extent * stride == size), 0)


def _unchunked_with_their_sources(items: list[Item]) -> set[Kernel]:
    """The kernels that take all rows at once, and the copies and conversions of data that only those read."""
    earlier = dependencies(items)
    readers: dict[Item, list[Item]] = {item: [] for item in items}
    before_any_sum: set[Item] = set()
    for item in items:
        for other in earlier[item]:
            readers[other].append(item)
        if isinstance(item, Kernel) and not item.summed and before_any_sum.issuperset(earlier[item]):
            before_any_sum.add(item)
    kernels = [item for item in items if isinstance(item, Kernel)]
    unchunked = {kernel for kernel in kernels if kernel.has_rows and not kernel.chunked}
    for kernel in reversed(kernels):
        if kernel in before_any_sum and readers[kernel] and unchunked.issuperset(readers[kernel]):
            unchunked.add(kernel)
    return unchunked


def _in_parts(kernel: Kernel, parts: dict[Buffer, int]) -> Kernel:
    """Splits the loop, if there is one, that runs along the whole row of a buffer that a product reads in parts."""
    rows = {
        (each.at, each.buffer.size): parts[each.buffer] for each in kernel.body if each.buffer and each.buffer in parts
    }
    along = next((axis for axis in kernel.axes if (Affine.of(axis), axis.extent) in rows), None)
    if along is None:
        return kernel
    part = Axis(rows[Affine.of(along), along.extent], owned=True)
    within = Axis(along.extent // part.extent)
    at = Affine.combine([(Affine.of(part), within.extent), (Affine.of(within), 1)])
    axes = (part, *(within if axis is along else axis for axis in kernel.axes))
    return replace(kernel, axes=axes).substitute({along: at})
