"""Turns a kernel and its tiling into loops, in the order that they will be written."""

import math
from dataclasses import replace

from graphc_compiler.passes.costs import operation_cost
from graphc_compiler.passes.kernels import TIME, Kernel
from graphc_compiler.passes.nests import Loop, Nest
from graphc_compiler.passes.panels import in_blocks, pack, pack_ahead, pack_all, streamed
from graphc_compiler.passes.partition import Partition
from graphc_compiler.passes.problem import BLOCK, INDIRECT, PACKED, UNPACKED, Access, Method, Problem
from graphc_compiler.passes.sharing import axis_to_share, can_queue, shared_out
from graphc_compiler.passes.tiling import best_tiling
from graphc_compiler.target import Target

_MOST_UNROLLED = 48
_LONG_CHAIN = 15


def describe(kernel: Kernel, runs: int, divisible: bool, target: Target) -> tuple[Problem, list[int]]:
    """An arranged kernel as the tile search sees it, and the number of the instruction behind each access."""
    axes, along = (*kernel.axes, *kernel.summed), kernel.varying
    inner, outer = kernel.parts
    accesses, numbers = [], []
    terms = [kernel.body[instruction.args[0]] for instruction in kernel.body if instruction.op == "sum"]
    factors = {factor for term in terms if term.op == "multiply" for factor in term.args}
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
                density, is_indirect = buffer.density if number in factors else 1, instruction.lookup is not None
                accesses.append(Access(strides, instruction.writes, is_inner, fixed, density, is_indirect))
                numbers.append(number)
                if instruction.writes:
                    scalar |= looked_up | {axis for axis in (axes if is_inner else kernel.axes) if axis not in direct}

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
    if divisible and work >= target.thresholds.worth_sharing * target.lanes:
        problem = replace(problem, shared=axis_to_share(kernel, problem, target))
    return problem, numbers


def build_nests(kernel: Kernel, runs: int, divisible: bool, partition: Partition) -> tuple[Nest | None, Nest]:
    """The loops of an arranged kernel that runs `runs` times a step, after any copy that is made once for them all."""
    target = partition.target
    problem, numbers = describe(kernel, runs, divisible, target)
    method, tile, cycles = best_tiling(problem, target)
    axes, (copies, ways) = (*kernel.axes, *kernel.summed), _interleaved(problem, method, tile, target)
    skipping = None if method.skipping is None else kernel.body[numbers[method.skipping]]
    outer_order, leading = _outer_order(problem, method, target)
    outer = [Loop(axes[n], copies.get(n, 1), n == method.lane) for n in outer_order]
    inner = [
        Loop(axes[n], copies.get(n, 1), n == method.lane, skipping=skipping) for n in _inner_order(problem, method)
    ]
    if problem.is_product and cycles * runs > target.thresholds.worth_unrolling:
        inner[-1] = _unroll_long(inner[-1])
    if problem.shared is not None:
        outer = shared_out(outer, axes[problem.shared], kernel, target)
    unrolled = _unroll_short(inner, math.prod(copies.values()) * max(problem.inner_operations, 1))
    nest = Nest(
        kernel.axes,
        kernel.summed,
        kernel.body,
        kernel.origins,
        kernel.whole,
        outer=tuple(outer),
        inner=_carried(unrolled, target) if any(i.op == "sum" for i in kernel.body) else unrolled,
        cycles=cycles,
        ways=ways,
        prefetches=tuple(
            numbers[n] for n, access in enumerate(problem.accesses) if _is_late_and_far(access, problem, target)
        ),
    )
    copy = None
    if method.packed is None:
        nest = streamed(nest) if method.streams else nest
    elif method.in_blocks and inner[0].axis.extent > BLOCK:
        nest = in_blocks(nest, numbers[method.packed], leading, target)
    elif problem.packs_ahead(method):
        copy, nest = pack_ahead(nest, numbers[method.packed], partition.parallel, target)
    elif leading:
        nest = pack(nest, numbers[method.packed], leading, target)
    else:
        nest = pack_all(nest, numbers[method.packed], target)
    return copy, replace(nest, queued=can_queue(nest) and cycles >= target.thresholds.worth_queueing)


def _interleaved(
    problem: Problem, method: Method, copies: dict[int, int], target: Target
) -> tuple[dict[int, int], int]:
    """The tile, and how many of its vectors go through each operation together.

    A long chain of operations fills the processor's queues with waiting work, unless other chains run beside it.
    """
    lane = method.lane
    if (
        lane is None
        or lane >= problem.parallel
        or max(problem.inner_operations, problem.outer_operations) < _LONG_CHAIN
    ):
        return copies, 1
    if method.skipping is not None or any(access.strides[lane] not in (0, 1) for access in problem.accesses):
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


def _outer_order(problem: Problem, method: Method, target: Target) -> tuple[list[int], int]:
    """The parallel axes, outermost first, and how many of them lead because an operand should stay in cache."""
    result = next((access for access in problem.accesses if access.writes), problem.accesses[0])

    def depth(axis: int) -> tuple[bool, int]:
        is_direct = all(access.strides[axis] != INDIRECT for access in problem.accesses)
        return is_direct and result.strides[axis] != 0, -abs(result.strides[axis])

    order = sorted(range(problem.parallel), key=depth)
    operands = [problem.accesses[number] for number in problem.operands]
    streamed = [access for access in operands if method.lane is not None and access.strides[method.lane]]
    room = PACKED if method.packed is not None and method.skipping is None else UNPACKED
    if not problem.is_product or not streamed or problem.can_follow_result(room, target):
        return order, 0
    resident = max(streamed, key=problem.footprint) if method.packed is None else problem.accesses[method.packed]
    if method.packed is None and problem.footprint(resident) <= target.l1 // 2:
        return order, 0
    order.sort(key=lambda axis: (not resident.strides[axis], not all(access.strides[axis] for access in operands)))
    return order, sum(resident.strides[axis] != 0 for axis in order)


def _inner_order(problem: Problem, method: Method) -> list[int]:
    def reach(axis: int) -> tuple[bool, int]:
        unpacked = (access for number, access in enumerate(problem.accesses) if number != method.packed)
        return axis == method.lane, -sum(abs(access.strides[axis]) for access in unpacked)

    return sorted(problem.summed, key=reach)


def _unroll_long(loop: Loop) -> Loop:
    is_plain = not (loop.vector or loop.skipping or loop.axis.limit)
    return replace(loop, copies=4) if is_plain and loop.axis.extent >= 32 else loop


def _unroll_short(inner: list[Loop], operations: int) -> tuple[Loop, ...]:
    """Write out the innermost loops that are too short to be worth a counter."""
    for position, loop in reversed(list(enumerate(inner))):
        operations *= loop.axis.extent
        if loop.vector or loop.skipping or loop.axis.limit or loop.axis.extent > 5 or operations > _MOST_UNROLLED:
            break
        inner[position] = replace(loop, copies=loop.axis.extent)
    return tuple(inner)


def _carried(inner: tuple[Loop, ...], target: Target) -> tuple[Loop, ...]:
    """A float32 sum loses the low digits of each term once it is large, so a long one is taken in short runs."""
    longest, terms = target.thresholds.longest_sum, 1
    if math.prod(loop.terms(target.lanes) for loop in inner) > longest:
        for position, loop in reversed(list(enumerate(inner))):
            if terms * loop.terms(target.lanes) > longest // 4:
                in_turn = 1 if loop.vector else BLOCK if loop.skipping else loop.copies
                turns = max(longest // 4 // (terms * in_turn), 1)
                return *inner[:position], replace(loop, carry_every=turns), *inner[position + 1 :]
            terms *= loop.terms(target.lanes)
    return inner
