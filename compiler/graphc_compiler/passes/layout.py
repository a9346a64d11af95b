"""Chooses how each batched buffer lies in memory, and rewrites kernels in terms of real addresses.

A row's values lie together, or each value's rows do. The second fills vectors however narrow a layer is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from graphc_compiler.passes.kernels import ROWS, SLOTS, Affine, Axis, Buffer, Kernel
from graphc_compiler.passes.partition import Partition

_LINE = 16
"""float32 values in a cache line."""


class Layout(NamedTuple):
    """Distances, in values, between neighbours."""

    row: int
    feature: int
    chunk: int
    size: int
    """Of all the chunks of a batch."""


def choose_layouts(
    kernels: list[Kernel], partition: Partition, cost: Callable[[Kernel, Mapping[Buffer, Layout]], float]
) -> dict[Buffer, Layout]:
    """Takes the cheaper uniform choice, then turns what each kernel writes wherever that is cheaper still."""
    users: dict[Buffer, list[Kernel]] = {}
    for kernel in kernels:
        for buffer in dict.fromkeys(kernel.reads + kernel.writes):
            if buffer.batched:
                users.setdefault(buffer, []).append(kernel)
    options = {buffer: _options(buffer, any(k.whole for k in users[buffer]), partition) for buffer in users}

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


def _options(buffer: Buffer, whole: bool, partition: Partition) -> list[Layout]:
    chunk, chunks, lanes = partition.chunk, partition.chunks, partition.target.lanes
    row = buffer.size
    if buffer.space == "scratch" and chunk * chunks > 1:
        row = _spread(-(-row // lanes) * lanes if row > 4 * lanes else row)
    by_rows = Layout(row, 1, chunk * row, chunks * chunk * row)
    if buffer.space != "scratch" or buffer.size == 1 or chunk % lanes:
        return [by_rows]
    feature = _spread(chunk * chunks if whole else chunk)
    by_features = Layout(1, feature, chunk, buffer.size * feature)
    if not whole:
        by_features = Layout(1, feature, buffer.size * feature, chunks * buffer.size * feature)
    return [by_features] if buffer.transposed else [by_rows, by_features]


def _spread(stride: int) -> int:
    """Strides with a large power of two in them crowd into a few sets of the cache."""
    return stride + _LINE if stride % (8 * _LINE) == 0 else stride


def arrange(kernel: Kernel, layouts: Mapping[Buffer, Layout], partition: Partition) -> Kernel:
    """The kernel with addresses in place of row-major positions, sized loops, and neighbouring loops made one."""
    sized = {
        ROWS: Axis(partition.chunk * (partition.chunks if kernel.whole else 1), ("rows", 1)),
        SLOTS: Axis(partition.slots, ("slots", 1)),
    }
    body = []
    for instruction in kernel.body:
        if instruction.buffer and instruction.buffer.batched:
            layout = layouts[instruction.buffer]
            at = Affine.combine([(instruction.at, layout.feature), (Affine.of(ROWS), layout.row)])
            instruction = instruction._replace(at=at)
        body.append(instruction)
    loops = ([sized.get(axis, axis) for axis in group] for group in (kernel.axes, kernel.summed))
    axes, summed = (tuple(axis for axis in group if axis.extent > 1) for group in loops)
    result = replace(kernel, axes=axes, summed=summed, body=tuple(body), whole=not kernel.chunked)
    result = _substitute(result, {old: Affine.of(new) for old, new in sized.items()})
    while coalesced := _coalesce(result):
        result = coalesced
    return result


def _substitute(kernel: Kernel, values: Mapping[Axis, Affine]) -> Kernel:
    return replace(kernel, body=tuple(i._replace(at=i.at.substitute(values)) if i.at.terms else i for i in kernel.body))


def _coalesce(kernel: Kernel) -> Kernel | None:
    addresses = [instruction.at.strides for instruction in kernel.body if instruction.at.terms]
    for outer, inner in (*permutations(kernel.axes, 2), *permutations(kernel.summed, 2)):
        if inner.limit or (outer.limit and kernel.writes_output):
            continue
        if all(strides.get(outer, 0) == strides.get(inner, 0) * inner.extent for strides in addresses):
            both = Axis(outer.extent * inner.extent, outer.limit and (outer.limit[0], outer.limit[1] * inner.extent))
            axes, summed = (
                tuple(both if axis is inner else axis for axis in group if axis is not outer)
                for group in (kernel.axes, kernel.summed)
            )
            return _substitute(replace(kernel, axes=axes, summed=summed), {outer: Affine(), inner: Affine.of(both)})
    return None
