"""Chooses how each batched buffer lies in memory, and rewrites kernels in terms of real addresses.

A row's values lie together, or each value's rows do. The second fills vectors however narrow a layer is.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from graphc_compiler.passes.kernels import ROWS, SLOTS, Affine, Axis, Body, Buffer, Instruction, Kernel, rewritten
from graphc_compiler.passes.ownership import is_written_in_halves
from graphc_compiler.passes.partition import Partition
from graphc_runtime.execution.program import align

LINE = 16
"""float32 values in a cache line."""


class Layout(NamedTuple):
    """Distances, in values, between neighbours."""

    row: int
    feature: int
    chunk: int
    size: int
    """Of all the chunks of a batch."""
    width: int = 0
    run: int = 0
    """Unless zero, a row is cut into runs of `width` values that start this far apart."""

    def address(self, position: Affine) -> Affine:
        def padded(distance: int) -> int:
            return (
                distance + int(distance / self.width) * (self.run - self.width) if self.run else distance * self.feature
            )

        terms = {(axis, padded(stride)) for axis, stride in position.terms}
        return Affine(frozenset({*terms, (ROWS, self.row)}), padded(position.offset))


def choose_layouts(
    kernels: list[Kernel], partition: Partition, cost: Callable[[Kernel, Mapping[Buffer, Layout]], float]
) -> dict[Buffer, Layout]:
    """Takes the cheaper uniform choice, then turns what each kernel writes wherever that is cheaper still."""
    users: dict[Buffer, list[Kernel]] = {}
    for kernel in kernels:
        for buffer in dict.fromkeys(kernel.reads + kernel.writes):
            if buffer.batched:
                users.setdefault(buffer, []).append(kernel)
    options = {buffer: _options(buffer, users[buffer], partition) for buffer in users}

    if all(len(choices) == 1 for choices in options.values()):
        return {buffer: choices[0] for buffer, choices in options.items()}

    def total(affected: Iterable[Kernel], layouts: Mapping[Buffer, Layout]) -> float:
        return sum(cost(kernel, layouts) for kernel in affected)

    uniform = ({buffer: choices[which] for buffer, choices in options.items()} for which in (0, -1))
    best = min(uniform, key=lambda layouts: total(kernels, layouts))
    for kernel in kernels:
        turned = {b: other for b in kernel.writes if b.batched for other in options[b] if other != best[b]}
        affected = dict.fromkeys(user for buffer in turned for user in users[buffer])
        if turned and total(affected, best | turned) < 0.95 * total(affected, best):
            best |= turned
    return best


def _options(buffer: Buffer, users: list[Kernel], partition: Partition) -> list[Layout]:
    chunk, chunks, lanes = partition.chunk, partition.chunks, partition.target.lanes
    whole = any(kernel.whole for kernel in users)
    positions = [instruction.at for kernel in users for instruction in kernel.body if instruction.buffer is buffer]
    is_halved = whole and is_written_in_halves(buffer, users)  # only threads that share the whole batch take halves
    if is_halved and all(_keeps_to_runs(at, buffer.size // 2) for at in positions):
        # Side by side, each thread's prefetcher would keep taking lines that the other is about to write.
        row = _spread(align(buffer.size // 2, lanes))
        return [Layout(row, 1, chunk * row, 2 * chunks * chunk * row, buffer.size // 2, chunks * chunk * row)]
    crowds = _spread(buffer.width) != buffer.width and all(_keeps_to_runs(at, buffer.width) for at in positions)
    row = buffer.size // buffer.width * _spread(buffer.width) if crowds else buffer.size
    if buffer.space == "scratch" and chunk * chunks > 1:
        row = _spread(align(row, lanes) if row > 4 * lanes else row)
    by_rows = Layout(row, 1, chunk * row, chunks * chunk * row, buffer.width, _spread(buffer.width) * crowds)
    if buffer.space != "scratch" or buffer.size == 1 or chunk % lanes:
        return [by_rows]
    feature = _spread(chunk * chunks if whole else chunk)
    by_features = Layout(1, feature, chunk, buffer.size * feature)
    if not whole:
        by_features = Layout(1, feature, buffer.size * feature, chunks * buffer.size * feature)
    return [by_features] if buffer.transposed else [by_rows, by_features]


def _spread(stride: int) -> int:
    """Strides with a large power of two in them crowd into a few sets of the cache."""
    return stride + LINE if stride % (8 * LINE) == 0 else stride


def _keeps_to_runs(at: Affine, width: int) -> bool:
    """Whether each axis either steps by whole runs of `width` values, or never leaves one."""
    reaches = [stride * (axis.extent - 1) if axis.extent else width for axis, stride in at.terms if stride % width]
    return min(reaches, default=0) >= 0 and at.offset % width + sum(reaches) < width


def arrange(kernel: Kernel, layouts: Mapping[Buffer, Layout], partition: Partition) -> Kernel:
    """The kernel with addresses in place of row-major positions, sized loops, and neighbouring loops made one."""
    sized = {
        ROWS: Axis(partition.chunk * (partition.chunks if kernel.whole else 1), ("rows", 1)),
        SLOTS: Axis(partition.slots, ("slots", 1)),
    }
    if partition.chunk > 1 and _sums_much_of_each_row(kernel, layouts, partition.target.thresholds.much_of_row):
        kernel = _row_by_row(kernel)
    body = [i._replace(at=layouts[i.buffer].address(i.at)) if i.buffer and i.buffer.batched else i for i in kernel.body]
    loops = ([sized.get(axis, axis) for axis in group] for group in (kernel.axes, kernel.summed))
    axes, summed = (tuple(axis for axis in group if axis.extent > 1) for group in loops)
    result = replace(
        kernel,
        axes=axes,
        summed=summed,
        body=tuple(body) if summed else rewritten(body, _without_reductions),
        whole=not kernel.chunked,
    )
    result = result.substitute({old: Affine.of(new) for old, new in sized.items()})
    while coalesced := _coalesce(result):
        result = coalesced
    return result


def _sums_much_of_each_row(kernel: Kernel, layouts: Mapping[Buffer, Layout], terms: int) -> bool:
    together = any(layouts[buffer].feature == 1 for buffer in kernel.reads if buffer.batched)
    is_long = math.prod(axis.extent for axis in kernel.summed if axis is not ROWS) >= terms
    return together and is_long and len(kernel.axes) > 1 and all(buffer.partial for buffer in kernel.writes)


def _row_by_row(kernel: Kernel) -> Kernel:
    """Adds to the partial result after each row, so that one row's operands are all that the cache must hold."""

    def fresh_at_first_row(body: Body, instruction: Instruction) -> int:
        number = body.add(instruction)
        if instruction.op != "argument" or instruction.value != "fresh":
            return number
        row, zero = (
            body.add(Instruction(op, at=at, dtype="int32"))
            for op, at in (("position", Affine.of(ROWS)), ("constant", Affine()))
        )
        is_first = body.add(Instruction("equal", (row, zero), dtype="bool"))
        return body.add(Instruction("logical_and", (number, is_first), dtype="bool"))

    summed = tuple(axis for axis in kernel.summed if axis is not ROWS)
    return replace(kernel, axes=(ROWS, *kernel.axes), summed=summed, body=rewritten(kernel.body, fresh_at_first_row))


def _without_reductions(body: Body, instruction: Instruction) -> int:
    return instruction.args[0] if instruction.reduces else body.add(instruction)


def _coalesce(kernel: Kernel) -> Kernel | None:
    addresses = [instruction.at.strides for instruction in kernel.body if instruction.at.terms]
    for outer, inner in (*permutations(kernel.axes, 2), *permutations(kernel.summed, 2)):
        if inner.limit or outer.halves or inner.halves or (outer.limit and kernel.writes_output):
            continue
        if all(strides.get(outer, 0) == strides.get(inner, 0) * inner.extent for strides in addresses):
            both = Axis(outer.extent * inner.extent, outer.limit and (outer.limit[0], outer.limit[1] * inner.extent))
            axes, summed = (
                tuple(both if axis is inner else axis for axis in group if axis is not outer)
                for group in (kernel.axes, kernel.summed)
            )
            return replace(kernel, axes=axes, summed=summed).substitute({outer: Affine(), inner: Affine.of(both)})
    return None
