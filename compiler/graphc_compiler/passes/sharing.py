"""Chooses the loops that threads divide, in a kernel that takes the whole batch."""

from dataclasses import replace

from graphc_compiler.passes.kernels import Affine, Axis, Buffer, Kernel
from graphc_compiler.passes.nests import Loop, Nest
from graphc_compiler.passes.ownership import owns_rows
from graphc_compiler.passes.problem import Problem
from graphc_compiler.target import Target
from graphc_runtime.execution.frame import MOST_SLOTS


def shared_out(outer: list[Loop], first: Axis, kernel: Kernel, target: Target) -> list[Loop]:
    """Threads divide one loop. If they may outnumber its turns, those that share a turn divide a loop within it."""
    position = next(position for position, loop in enumerate(outer) if loop.axis is first)
    within = [loop for loop in outer[position + 1 :] if _writes_apart(loop.axis, kernel)]
    second = max(within, key=lambda loop: loop.turns(target.lanes), default=None)
    if outer[position].turns(target.lanes) >= MOST_SLOTS or (second and second.turns(target.lanes) == 1):
        second = None
    return [replace(loop, shared=loop.axis is first or loop is second) for loop in outer]


def can_queue(nest: Nest) -> bool:
    """Whether any thread may take any turn of the first loop.

    A prelude that runs through that loop by itself leaves each turn's sums in the private memory of one thread.
    """
    is_first_only = [loop for loop in nest.outer if loop.shared] == [*nest.outer[:1]]
    return nest.shared and is_first_only and not any(prelude.shared for prelude in nest.preludes)


def _writes_apart(axis: Axis, kernel: Kernel) -> bool:
    """Whether no two values of the axis add to the same place."""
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


def axis_to_share(kernel: Kernel, problem: Problem, target: Target) -> int | None:
    """One that parts every operand, or a weight's rows, or the longest; but the batch as a last resort."""
    if any(buffer.space == "totals" for buffer in kernel.writes):
        return None  # thread 0 reads them before the threads meet again
    result = next(access for access in problem.accesses if access.writes)

    def merit(number: int) -> tuple[int, ...]:
        axis, stride = kernel.axes[number], result.strides[number]
        parts_all = problem.is_product and all(problem.accesses[n].strides[number] for n in problem.operands)
        is_owned = result.fixed and stride > 1 and owns_rows(axis.extent, stride, target)
        return axis.halves, parts_all, is_owned, not axis.limit, axis.extent

    allowed = [number for number, axis in enumerate(kernel.axes) if _writes_apart(axis, kernel)]
    return max(reversed(allowed), key=merit, default=None)
