"""Rewrites a kernel for its buffers' layouts: real addresses, sized loops over rows and slots, and fewer loops."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations

from graphc_compiler.cpu.chunks.partition import Partition
from graphc_compiler.kernels.buffers import Buffer, Layout
from graphc_compiler.kernels.indexing import ROWS, SLOTS, Affine, Argument, Axis, Limit
from graphc_compiler.kernels.instructions import BodyBuilder, Instruction
from graphc_compiler.kernels.kernel import Kernel
from graphc_runtime.execution.program import Element


def addressed(kernel: Kernel, layouts: Mapping[Buffer, Layout], partition: Partition) -> Kernel:
    sized = {
        ROWS: Axis(partition.rows(chunked=kernel.chunked), Limit(Argument.ROWS)),
        SLOTS: Axis(partition.slots, Limit(Argument.SLOTS)),
    }
    if partition.chunk > 1 and _sums_long_rows(kernel, layouts, partition.target.thresholds.terms_per_row):
        kernel = _row_by_row(kernel)
    body = [i._replace(at=layouts[i.buffer].address(i.at)) if i.buffer and i.buffer.batched else i for i in kernel.body]
    loops = ([sized.get(axis, axis) for axis in group] for group in (kernel.axes, kernel.summed))
    axes, summed = (tuple(axis for axis in group if axis.extent > 1) for group in loops)
    kernel = replace(kernel, axes=axes, summed=summed, body=tuple(body if summed else _without_reductions(body)))
    kernel = kernel.substitute({old: Affine.of(new) for old, new in sized.items()})
    while coalesced := _coalesce(kernel):
        kernel = coalesced
    return kernel


def _sums_long_rows(kernel: Kernel, layouts: Mapping[Buffer, Layout], terms: int) -> bool:
    """Whether it takes many terms of a partial result from each row, as a convolution's weight gradient does."""
    is_by_rows = any(layouts[buffer].feature_stride == 1 for buffer in kernel.reads if buffer.batched)
    is_long = math.prod(axis.extent for axis in kernel.summed if axis is not ROWS) >= terms
    return is_by_rows and is_long and len(kernel.axes) > 1 and all(buffer.partial for buffer in kernel.writes)


def _row_by_row(kernel: Kernel) -> Kernel:
    """Adds to the partial result after each row, so that one row's operands are all that the cache must hold."""
    body = BodyBuilder()

    def add(instruction: Instruction) -> int:
        number = body.add(instruction)
        if instruction.argument is not Argument.STARTS_SLOT:
            return number
        # Now only the chunk's first row finds the slot empty.
        row, zero = body.position(Affine.of(ROWS)), body.constant(0, Element.INT32)
        is_first = body.apply("equal", row, zero, element=Element.BOOL)
        return body.apply("logical_and", number, is_first, element=Element.BOOL)

    body.extend(kernel.body, add)
    summed = tuple(axis for axis in kernel.summed if axis is not ROWS)
    return replace(kernel, axes=(ROWS, *kernel.axes), summed=summed, body=tuple(body.instructions))


def _without_reductions(instructions: list[Instruction]) -> list[Instruction]:
    """A sum or maximum of one term is that term."""
    body = BodyBuilder()
    body.extend(instructions, lambda each: each.args[0] if each.reduces else body.add(each))
    return body.instructions


def _coalesce(kernel: Kernel) -> Kernel | None:
    """Makes one loop of two, if in every address one of them goes on where the other ends."""
    addresses = [instruction.at.strides for instruction in kernel.body if instruction.at.terms]
    for outer, inner in (*permutations(kernel.axes, 2), *permutations(kernel.summed, 2)):
        if inner.limit or outer.owned or inner.owned or (outer.limit and kernel.writes_output):
            continue
        if all(strides.get(outer, 0) == strides.get(inner, 0) * inner.extent for strides in addresses):
            limit = outer.limit and Limit(outer.limit.argument, outer.limit.factor * inner.extent)
            both = Axis(outer.extent * inner.extent, limit)
            axes, summed = (
                tuple(both if axis is inner else axis for axis in group if axis is not outer)
                for group in (kernel.axes, kernel.summed)
            )
            return replace(kernel, axes=axes, summed=summed).substitute({outer: Affine(), inner: Affine.of(both)})
    return None
