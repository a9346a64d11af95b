"""A kernel as the search for a tile sees it, and the search's answer.

A problem has only strides and counts, so kernels of one shape share a problem and are searched once.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.chunks.ownership import owns_rows
from graphc_compiler.cpu.target import Target
from graphc_compiler.cpu.tile.parallel import writes_apart
from graphc_compiler.kernels.indexing import TIME, Argument, Axis
from graphc_compiler.kernels.instructions import operation_cost
from graphc_compiler.kernels.kernel import Kernel

INDIRECT = 2**31 - 1
"""Stands for the stride along an axis whose addresses come from the data."""


class AccessPattern(NamedTuple):
    """A load or a store."""

    strides: tuple[int, ...]
    itemsize: int
    writes: bool
    inner: bool
    """Whether it is in the inner loops, and not in the epilogue."""
    invariant: bool
    """Whether it touches the same values in every call of a step, as a weight does."""
    density: float
    """The share of its values that are not zero, if it is a factor of a sum of products; otherwise 1."""
    indirect: bool


@dataclass(frozen=True)
class Problem:
    """Axes are known by their numbers: first the result's, then the summed ones."""

    extents: tuple[int, ...]
    result_rank: int
    scalar: frozenset[int]
    """The axes that must be walked one value at a time."""
    accesses: tuple[AccessPattern, ...]
    inner_cost: int
    epilogue_cost: int
    reductions: int
    calls: int
    """How often the kernel runs in a step."""
    divided: int | None = None
    """The axis that threads will divide."""

    @cached_property
    def summed(self) -> range:
        return range(self.result_rank, len(self.extents))

    @cached_property
    def operands(self) -> list[int]:
        """The accesses that move along a summed axis."""
        return [n for n, a in enumerate(self.accesses) if a.inner and any(a.strides[k] for k in self.summed)]

    @cached_property
    def is_product(self) -> bool:
        """Whether a tile can use what it loads more than once."""
        return self.reductions > 0 and any(0 in self.accesses[n].strides[: self.result_rank] for n in self.operands)

    @cached_property
    def is_plain_product(self) -> bool:
        """Whether it sums along one axis, and its inner loop does nothing but load two values and multiply them."""
        loads = [not self.accesses[n].indirect and not self.accesses[n].writes for n in self.operands]
        return len(self.summed) == self.reductions == self.inner_cost == 1 and loads == [True, True]

    def follows_result(self, room: float, target: Target) -> bool:
        """Whether its loops should run in the order of its result's memory.

        They should where the epilogue reads more than the caches hold, as a large weight's update does, and the operand
        that each row of the result then reads again fits in `room` times the L2 cache.
        """
        late = [access for access in self.accesses if not access.inner and not access.writes]
        fewest_cores = 1 if self.divided is None else min(tuning.TEAM_SIZES)
        if sum(map(self.footprint, late)) <= fewest_cores * target.l2:
            return False
        columns = [axis for axis, stride in enumerate(max(late, key=self.footprint).strides) if stride == 1]
        reread = (self.accesses[n] for n in self.operands if any(self.accesses[n].strides[axis] for axis in columns))
        return sum(map(self.footprint, reread)) <= room * target.l2

    def follows_result_only_if_packed(self, target: Target) -> bool:
        follows = self.is_product and self.follows_result(tuning.ROOM_PACKED, target)
        return follows and not self.follows_result(tuning.ROOM_UNPACKED, target)

    def packs_ahead(self, method: Method) -> bool:
        """Whether the operand is packed once for all the calls of a step."""
        is_invariant = method.packed is not None and self.accesses[method.packed].invariant
        return is_invariant and method.sparse is None and self.calls > 2

    def is_large_weight(self, access: AccessPattern, target: Target) -> bool:
        return access.invariant and self.footprint(access) > target.l2 // 4

    def units(self, axis: int, lane: int | None, target: Target) -> int:
        """An axis's length: in vectors if the lanes run along it, and otherwise in values."""
        return -(-self.extents[axis] // target.lanes) if axis == lane else self.extents[axis]

    def footprint(self, access: AccessPattern) -> int:
        """About how many bytes an access touches in one call."""
        along = [(extent, abs(stride)) for extent, stride in zip(self.extents, access.strides, strict=True) if stride]
        span = 1 + sum((extent - 1) * stride for extent, stride in along)
        return access.itemsize * min(math.prod(extent for extent, _ in along), span)


class Method(NamedTuple):
    """How a kernel is computed, whatever the size of its tile."""

    lane: int | None
    """The axis that a vector's lanes run along."""
    packed: int | None = None
    """The access that is first copied into the order in which the inner loop reads it."""
    sparse: int | None = None
    """The access whose zeros the inner loop skips."""
    streams: bool = False
    """Whether a large weight is read once, in the order that it lies in memory."""

    @property
    def in_blocks(self) -> bool:
        return self.packed is not None and self.sparse is not None


class Tiling(NamedTuple):
    method: Method
    unroll: dict[int, int]
    """The tile's size along each unrolled axis: in vectors along the lanes, and in values otherwise."""
    cycles: float


def describe(kernel: Kernel, calls: int, divisible: bool, target: Target) -> tuple[Problem, list[int]]:
    """The problem of a kernel that has its layouts, and the number of the instruction behind each of its accesses."""
    axes, along, (inner, epilogue) = (*kernel.axes, *kernel.summed), kernel.varying, kernel.parts
    terms = [kernel.body[instruction.args[0]] for instruction in kernel.body if instruction.op == "sum"]
    factors = {factor for term in terms if term.op == "multiply" for factor in term.args}
    scalar = {axis for axis in kernel.summed if not _can_mask(axis, target)}
    scalar |= {axis for axis in kernel.axes if axis.limit and kernel.writes_output}
    scalar |= {axis for axis in kernel.axes if axis.owned}  # a tile that spanned two parts would have two owners
    accesses, numbers = [], []
    for is_inner, part in ((True, inner), (False, epilogue)):
        for number in part:
            instruction = kernel.body[number]
            if not (buffer := instruction.buffer) or instruction.op == "prefetch":
                continue
            direct = instruction.at.strides
            indirect = frozenset() if instruction.lookup is None else along[instruction.lookup]
            pattern = AccessPattern(
                strides=tuple(INDIRECT if axis in indirect else direct.get(axis, 0) for axis in axes),
                itemsize=buffer.element.size,
                writes=instruction.writes,
                inner=is_inner,
                invariant=not buffer.batched and TIME not in direct,
                density=buffer.density if number in factors else 1,
                indirect=instruction.lookup is not None,
            )
            accesses.append(pattern)
            numbers.append(number)
            if instruction.writes:  # two values of such an axis may write one place
                scalar |= indirect | {axis for axis in (axes if is_inner else kernel.axes) if axis not in direct}

    problem = Problem(
        extents=tuple(axis.extent for axis in axes),
        result_rank=len(kernel.axes),
        scalar=frozenset(number for number, axis in enumerate(axes) if axis in scalar),
        accesses=tuple(accesses),
        inner_cost=sum(operation_cost(kernel.body[number].op) for number in inner if along[number]),
        epilogue_cost=sum(operation_cost(kernel.body[number].op) for number in epilogue),
        reductions=sum(instruction.reduces for instruction in kernel.body),
        calls=calls,
    )
    work = math.prod(problem.extents) * (1 + problem.inner_cost)
    work += math.prod(problem.extents[: problem.result_rank]) * problem.epilogue_cost
    if divisible and work >= target.thresholds.worth_dividing * target.lanes:
        problem = replace(problem, divided=_axis_to_divide(kernel, problem, target))
    return problem, numbers


def _can_mask(summed: Axis, target: Target) -> bool:
    """A sum must stop exactly at its limit. It loads its last vector whole and masks the rest, which needs padding."""
    return not summed.limit or (summed.limit.argument is Argument.ROWS and summed.extent % target.lanes == 0)


def _axis_to_divide(kernel: Kernel, problem: Problem, target: Target) -> int | None:
    if any(buffer.space == "totals" for buffer in kernel.writes):
        return None  # thread 0 reads the totals before the threads meet again
    result = next(access for access in problem.accesses if access.writes)

    def preference(number: int) -> tuple[int, ...]:
        axis, stride = kernel.axes[number], result.strides[number]
        shares_no_operand = problem.is_product and all(problem.accesses[n].strides[number] for n in problem.operands)
        is_rows_of_weight = result.invariant and stride > 1 and owns_rows(axis.extent, stride, target)
        is_not_batch = not axis.limit
        return axis.owned, shares_no_operand, is_rows_of_weight, is_not_batch, axis.extent

    allowed = [number for number, axis in enumerate(kernel.axes) if writes_apart(axis, kernel)]
    return max(reversed(allowed), key=preference, default=None)
