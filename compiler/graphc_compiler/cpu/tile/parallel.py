"""Divides the loops of an unchunked kernel among threads. No sum is divided, so this never changes a result."""

from collections.abc import Sequence
from dataclasses import replace

from graphc_compiler.cpu.target import Target
from graphc_compiler.cpu.tile.loop_nest import Loop, LoopNest
from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.indexing import Affine, Axis
from graphc_compiler.kernels.kernel import Kernel


def parallelize(outer: Sequence[Loop], first: Axis, kernel: Kernel, target: Target) -> tuple[Loop, ...]:
    """Marks the loop over `first` as parallel, and also another if the threads may outnumber its iterations."""
    position = next(position for position, loop in enumerate(outer) if loop.axis is first)
    others = [loop for loop in outer[position + 1 :] if writes_apart(loop.axis, kernel)]
    if not others and outer[position].iterations(target.lanes) == 1:  # only a loop around it can give threads work
        others = [loop for loop in outer[:position] if writes_apart(loop.axis, kernel)]
    second = max(others, key=lambda loop: loop.iterations(target.lanes), default=None)
    if outer[position].iterations(target.lanes) >= target.threads or (second and second.iterations(target.lanes) == 1):
        second = None
    return tuple(replace(loop, parallel=loop.axis is first or loop is second) for loop in outer)


def can_be_dynamic(nest: LoopNest) -> bool:
    """Whether any thread may take any iteration of the first loop.

    Not if a prologue has its own copy of that loop: it leaves each iteration's sums in one thread's private memory.
    """
    is_first_only = [loop for loop in nest.outer if loop.parallel] == [*nest.outer[:1]]
    return nest.parallel and is_first_only and not any(prologue.parallel for prologue in nest.prologues)


def writes_apart(axis: Axis, kernel: Kernel) -> bool:
    """Whether no two values of the axis add to the same place, as those of overlapping windows do."""
    additions: dict[Buffer | None, list[Affine]] = {}
    for instruction in kernel.body:
        if instruction.op == "accumulate":
            additions.setdefault(instruction.buffer, []).append(instruction.at)
    for first, *rest in additions.values():
        if any(at.terms != first.terms for at in rest):
            return False
        own = abs(first.strides[axis])
        others = [(abs(stride), other.extent) for other, stride in first.terms if other is not axis]
        others += [(abs(at.offset - first.offset), 2) for at in rest]  # fusion can put several in one kernel
        finer = sum(stride * (extent - 1) for stride, extent in others if stride <= own)
        if finer >= own or any(stride % (own * axis.extent) for stride, _ in others if stride > own):
            return False
    return True
