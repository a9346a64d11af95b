"""Turns a kernel and its tiling into loops, in the order that they will be written."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from graphc_compiler.passes.costs import operation_cost
from graphc_compiler.passes.kernels import TIME, Affine, Axis, Buffer, Instruction, Kernel
from graphc_compiler.passes.ownership import owns_rows
from graphc_compiler.passes.tiling import INDIRECT, TRANSPOSE, Access, Problem, Tiling, best_tiling
from graphc_compiler.target import Target
from graphc_runtime.frame import MOST_SLOTS

_WORTH_SHARING = 600
"""Cycles. A shorter kernel runs on one thread."""
_MOST_UNROLLED = 48
_LONG_CHAIN = 15


@dataclass(frozen=True)
class Loop:
    axis: Axis
    copies: int = 1
    """How many values, or vectors, one turn of the loop handles."""
    vector: bool = False
    shared: bool = False
    """Whether threads divide its turns among them."""
    skipping: Instruction | None = None
    """A load. The loop visits only the positions where it is not zero."""
    start: Axis = field(default_factory=lambda: Axis(0))
    """Stands for the first position of the current turn."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Nest(Kernel):
    outer: tuple[Loop, ...]
    inner: tuple[Loop, ...] = ()
    cycles: float
    ways: int = 1
    """How many registers each of its vectors spans."""
    prefetches: tuple[int, ...] = ()
    """Loads after the inner loop that should start before it."""
    packing: tuple[int, Nest] | None = None
    """A copy to make inside that many of the outer loops."""

    @property
    def chunked(self) -> bool:
        return not self.whole

    @property
    def shared(self) -> bool:
        return any(loop.shared for loop in self.outer)

    @cached_property
    def reads(self) -> list[Buffer]:
        body = self.body + (self.packing[1].body if self.packing else ())
        return [instruction.buffer for instruction in body if instruction.buffer and instruction.op != "store"]

    @property
    def flops(self) -> int:
        """Counting only the multiplies and adds of a reduction."""
        points = math.prod(axis.extent for axis in (*self.axes, *self.summed))
        return points * sum(1 + (self.body[i.args[0]].op == "multiply") for i in self.body if i.reduces)


def describe(kernel: Kernel, runs: int, parallel: bool, target: Target) -> tuple[Problem, list[int]]:
    """An arranged kernel as the tile search sees it, and the number of the instruction behind each access."""
    axes, along = (*kernel.axes, *kernel.summed), kernel.varying
    inner, outer = kernel.parts
    accesses, numbers = [], []
    # A limited sum must be exact, so its tail is masked; the masked loads need whole vectors to read.
    scalar = {axis for axis in kernel.summed if axis.limit and (axis.extent % target.lanes or axis.limit[0] == "slots")}
    scalar |= {axis for axis in kernel.axes if axis.limit and kernel.writes_output}
    for is_inner, part in ((True, inner), (False, outer)):
        for number in part:
            instruction = kernel.body[number]
            if (buffer := instruction.buffer) and instruction.op != "prefetch":
                looked_up = frozenset() if instruction.lookup is None else along[instruction.lookup]
                direct = instruction.at.strides
                strides = tuple(INDIRECT if axis in looked_up else direct.get(axis, 0) for axis in axes)
                fixed = not buffer.batched and TIME not in direct
                accesses.append(
                    Access(strides, instruction.writes, is_inner, fixed, buffer.sparse, instruction.lookup is not None)
                )
                numbers.append(number)
                if instruction.writes:
                    scalar |= looked_up | {axis for axis in kernel.axes if axis not in direct}

    def operations(part: list[int]) -> int:
        return sum(operation_cost(kernel.body[number].op) for number in part if along[number])

    problem = Problem(
        tuple(axis.extent for axis in axes),
        len(kernel.axes),
        frozenset(number for number, axis in enumerate(axes) if axis in scalar),
        tuple(accesses),
        operations(inner),
        sum(operation_cost(kernel.body[number].op) for number in outer),
        sum(instruction.reduces for instruction in kernel.body),
        runs,
    )
    work = math.prod(problem.extents) * (1 + problem.inner_operations)
    work += math.prod(problem.extents[: problem.parallel]) * problem.outer_operations
    if parallel and kernel.whole and runs == 1 and work >= _WORTH_SHARING * target.lanes:
        problem = problem._replace(shared=_axis_to_share(kernel, problem))
    return problem, numbers


def build_nests(kernel: Kernel, runs: int, parallel: bool, target: Target) -> tuple[Nest | None, Nest]:
    """The loops of an arranged kernel that runs `runs` times a step, after any copy that is made once for them all."""
    problem, numbers = describe(kernel, runs, parallel, target)
    tiling, cycles = best_tiling(problem, target)
    axes, (copies, ways) = (*kernel.axes, *kernel.summed), _interleaved(problem, tiling, target)
    skipping = None if tiling.skipping is None else kernel.body[numbers[tiling.skipping]]
    outer_order, leading = _outer_order(problem, tiling, target)
    outer = [Loop(axes[n], copies.get(n, 1), n == tiling.lane) for n in outer_order]
    inner = [
        Loop(axes[n], copies.get(n, 1), n == tiling.lane, skipping=skipping) for n in _inner_order(problem, tiling)
    ]
    if problem.shared is not None:
        outer = _share(outer, axes[problem.shared], kernel, target)
    nest = Nest(
        kernel.axes,
        kernel.summed,
        kernel.body,
        kernel.origins,
        kernel.whole,
        outer=tuple(outer),
        inner=_unroll_short(inner, math.prod(copies.values()) * max(problem.inner_operations, 1)),
        cycles=cycles,
        ways=ways,
        prefetches=tuple(
            numbers[n] for n, access in enumerate(problem.accesses) if _is_late_and_far(access, problem, target)
        ),
    )
    if tiling.packed is None:
        return None, nest
    ahead = problem.accesses[tiling.packed].fixed and runs > 2
    return _pack(nest, numbers[tiling.packed], leading, ahead, parallel, target)


def _interleaved(problem: Problem, tiling: Tiling, target: Target) -> tuple[dict[int, int], int]:
    """The tile, and how many of its vectors go through each operation together.

    A long chain of operations fills the processor's queues with waiting work, unless other chains run beside it.
    """
    lane, copies = tiling.lane, dict(tiling.copies)
    if (
        lane is None
        or lane >= problem.parallel
        or max(problem.inner_operations, problem.outer_operations) < _LONG_CHAIN
    ):
        return copies, 1
    if tiling.skipping is not None or any(access.strides[lane] not in (0, 1) for access in problem.accesses):
        return copies, 1
    for ways in (4, 2):
        if -problem.extents[lane] % (ways * target.lanes) < max(problem.extents[lane] / 8, target.lanes):
            if not problem.is_product:
                return {lane: ways}, ways
            if copies.get(lane, 1) % ways == 0 and _registers(copies, lane, ways) <= target.registers:
                return copies, ways
    return copies, 1


def _registers(copies: dict[int, int], lane: int, ways: int) -> int:
    """The accumulators, the shorter side's operands and one of the longer side's. One too many halves the speed."""
    vectors = copies[lane]
    values = math.prod(copies.values()) // vectors
    return vectors * values + (values + ways if vectors > values else vectors + 1)


def _is_late_and_far(access: Access, problem: Problem, target: Target) -> bool:
    is_late = problem.is_product and not access.inner and not access.writes
    return is_late and not access.looked_up and problem.footprint(access) > target.l1


def _outer_order(problem: Problem, tiling: Tiling, target: Target) -> tuple[list[int], int]:
    """The parallel axes, outermost first, and how many of them lead because an operand should stay in cache."""
    result = next((access for access in problem.accesses if access.writes), problem.accesses[0])

    def depth(axis: int) -> tuple[bool, int]:
        is_direct = all(access.strides[axis] != INDIRECT for access in problem.accesses)
        return is_direct and result.strides[axis] != 0, -abs(result.strides[axis])

    order = sorted(range(problem.parallel), key=depth)
    operands = [problem.accesses[number] for number in problem.operands]
    streamed = [access for access in operands if tiling.lane is not None and access.strides[tiling.lane]]
    if not problem.is_product or not streamed:
        return order, 0
    resident = max(streamed, key=problem.footprint) if tiling.packed is None else problem.accesses[tiling.packed]
    if tiling.packed is None and problem.footprint(resident) <= target.l1 // 2:
        return order, 0
    order.sort(key=lambda axis: (not resident.strides[axis], not all(access.strides[axis] for access in operands)))
    return order, sum(resident.strides[axis] != 0 for axis in order)


def _inner_order(problem: Problem, tiling: Tiling) -> list[int]:
    def reach(axis: int) -> tuple[bool, int]:
        unpacked = (access for number, access in enumerate(problem.accesses) if number != tiling.packed)
        return axis == tiling.lane, -sum(abs(access.strides[axis]) for access in unpacked)

    return sorted(problem.summed, key=reach)


def _turns(loop: Loop, target: Target) -> int:
    return -(-loop.axis.extent // (loop.copies * (target.lanes if loop.vector else 1)))


def _share(outer: list[Loop], first: Axis, kernel: Kernel, target: Target) -> list[Loop]:
    """Threads divide one loop. If they may outnumber its turns, those that share a turn divide a loop within it."""
    position = next(position for position, loop in enumerate(outer) if loop.axis is first)
    within = [loop for loop in outer[position + 1 :] if _writes_apart(loop.axis, kernel)]
    second = max(within, key=lambda loop: _turns(loop, target), default=None)
    if _turns(outer[position], target) >= MOST_SLOTS or (second and _turns(second, target) == 1):
        second = None
    return [replace(loop, shared=loop.axis is first or loop is second) for loop in outer]


def _writes_apart(axis: Axis, kernel: Kernel) -> bool:
    """Whether no two values of the axis add to the same place."""
    for strides in (instruction.at.strides for instruction in kernel.body if instruction.op == "accumulate"):
        own = abs(strides[axis])
        others = [(abs(stride), other.extent) for other, stride in strides.items() if other is not axis]
        finer = sum(stride * (extent - 1) for stride, extent in others if stride <= own)
        if finer >= own or any(stride % (own * axis.extent) for stride, _ in others if stride > own):
            return False
    return True


def _axis_to_share(kernel: Kernel, problem: Problem) -> int | None:
    """One that parts every operand, or a weight's rows, or the longest; but the batch as a last resort."""
    if any(buffer.space == "totals" for buffer in kernel.writes):
        return None  # thread 0 reads them before the threads meet again
    result = next(access for access in problem.accesses if access.writes)

    def merit(number: int) -> tuple[int, ...]:
        axis, stride = kernel.axes[number], result.strides[number]
        parts_all = problem.is_product and all(problem.accesses[n].strides[number] for n in problem.operands)
        is_owned = result.fixed and stride > 1 and owns_rows(axis.extent, stride)
        return axis.halves, parts_all, is_owned, not axis.limit, axis.extent

    allowed = [number for number, axis in enumerate(kernel.axes) if _writes_apart(axis, kernel)]
    return max(reversed(allowed), key=merit, default=None)


def _unroll_short(inner: list[Loop], operations: int) -> tuple[Loop, ...]:
    """Write out the innermost loops that are too short to be worth a counter."""
    for position, loop in reversed(list(enumerate(inner))):
        operations *= loop.axis.extent
        if loop.vector or loop.skipping or loop.axis.limit or loop.axis.extent > 5 or operations > _MOST_UNROLLED:
            break
        inner[position] = replace(loop, copies=loop.axis.extent)
    return tuple(inner)


def _pack(
    nest: Nest, number: int, leading: int, ahead: bool, parallel: bool, target: Target
) -> tuple[Nest | None, Nest]:
    """Read one operand from panels: a tile's width of it, for the whole of the inner loop, in one run of memory."""
    load = nest.body[number]
    strides = load.at.strides
    lane = next(loop for loop in nest.outer if loop.vector)
    size = lane.copies * target.lanes
    terms = {lane.axis: 1, lane.start: -1}
    summed = [loop for loop in nest.inner if loop.axis in strides]
    for loop in reversed(summed):
        terms[loop.axis], size = size, size * loop.axis.extent
    if ahead:
        terms[lane.start] += size // (lane.copies * target.lanes)
        size *= _turns(lane, target)
        for loop in nest.outer[:leading]:
            if loop is not lane:
                terms[loop.axis], size = size, size * loop.axis.extent

    panel = Buffer("panel", load.dtype, size, space="scratch" if ahead else "private")
    at = Affine(frozenset(term for term in terms.items() if term[1]))
    body = (*nest.body[:number], load._replace(buffer=panel, at=at), *nest.body[number + 1 :])
    transposing = strides[lane.axis] != 1
    loops = [Loop(loop.axis, TRANSPOSE if transposing and strides[loop.axis] == 1 else 1) for loop in summed]
    copy = Nest(
        (),
        (),
        (load, Instruction("store", (0,), panel, at)),
        nest.origins,
        True,
        outer=tuple(loops),
        cycles=2 * size / target.lanes,
    )
    if not ahead:
        return None, replace(nest, body=body, packing=(leading, copy))
    outer = [*(replace(loop, shared=False) for loop in nest.outer[:leading]), *loops]
    if parallel and copy.cycles >= _WORTH_SHARING:
        outer = _share(outer, outer[0].axis, copy, target)
    return replace(copy, outer=tuple(outer)), replace(nest, body=body)
