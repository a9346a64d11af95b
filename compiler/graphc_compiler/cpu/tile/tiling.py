"""Turns each kernel into a loop nest: finds its tile, orders its loops, unrolls them, and packs its operand."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.chunks.partition import Partition
from graphc_compiler.cpu.target import Target
from graphc_compiler.cpu.tile import packing
from graphc_compiler.cpu.tile.loop_nest import Loop, LoopNest
from graphc_compiler.cpu.tile.parallel import can_be_dynamic, parallelize
from graphc_compiler.cpu.tile.problem import INDIRECT, AccessPattern, Method, Problem, describe
from graphc_compiler.cpu.tile.search import best_tiling
from graphc_compiler.kernels.kernel import Item, Kernel, TimeLoop, all_kernels


class Usage(NamedTuple):
    """How a step runs a kernel."""

    calls: int
    divisible: bool
    """Whether threads may divide its loops."""


def usages(items: Iterable[Item], partition: Partition) -> dict[Kernel, Usage]:
    # A step of a loop over time needs all of the step before, and threads have no barrier between them.
    return {
        kernel: Usage(
            (item.length if isinstance(item, TimeLoop) else 1) * (partition.chunks if kernel.chunked else 1),
            partition.parallel and kernel is item and not kernel.chunked,
        )
        for item in items
        for kernel in all_kernels([item])
    }


def estimate_cycles(kernel: Kernel, usage: Usage, target: Target) -> float:
    """For all the calls of a step, with the best tile."""
    problem, _ = describe(kernel, *usage, target)
    return usage.calls * best_tiling(problem, target).cycles


def tile(items: list[Item], partition: Partition) -> list[Item[LoopNest]]:
    usage = usages(items, partition)
    result: list[Item[LoopNest]] = []
    for item in items:
        built = [_build(kernel, usage[kernel], partition) for kernel in all_kernels([item])]
        nests = [nest for _, nest in built]
        result += [copy for copy, _ in built if copy]
        result.append(TimeLoop(item.length, item.reverse, nests) if isinstance(item, TimeLoop) else nests[0])
    return result


def _build(kernel: Kernel, usage: Usage, partition: Partition) -> tuple[LoopNest | None, LoopNest]:
    """The nest, if any, that packs an operand once for all the kernel's calls; and the kernel's own."""
    target = partition.target
    problem, numbers = describe(kernel, *usage, target)
    method, unroll, cycles = best_tiling(problem, target)
    axes, (unroll, interleave) = (*kernel.axes, *kernel.summed), _interleaved(problem, method, unroll, target)
    sparse = None if method.sparse is None else kernel.body[numbers[method.sparse]]
    outer_order, leading = _outer_order(problem, method, target)
    outer = tuple(Loop(axes[n], unroll.get(n, 1), n == method.lane) for n in outer_order)
    inner = [
        Loop(axes[n], unroll.get(n, 1), n == method.lane, nonzeros_of=sparse) for n in _inner_order(problem, method)
    ]
    if problem.is_product and cycles * usage.calls > target.thresholds.worth_unrolling:
        inner[-1] = _unroll_long(inner[-1])
    unrolled = _unroll_short(inner, math.prod(unroll.values()) * max(problem.inner_cost, 1))
    far = (n for n, access in enumerate(problem.accesses) if _is_far_epilogue_load(access, problem, target))
    nest = LoopNest(
        kernel.axes,
        kernel.summed,
        kernel.body,
        kernel.origins,
        kernel.chunked,
        outer=outer if problem.divided is None else parallelize(outer, axes[problem.divided], kernel, target),
        inner=_with_carries(unrolled, target) if any(i.op == "sum" for i in kernel.body) else unrolled,
        cycles=cycles,
        interleave=interleave,
        prefetches=tuple(numbers[n] for n in far),
    )
    copy = None
    if method.packed is None:
        nest = packing.stream(nest) if method.streams else nest
    elif method.in_blocks and inner[0].axis.extent > tuning.SKIP_BLOCK:
        nest = packing.pack_in_blocks(nest, numbers[method.packed], leading, target)
    elif problem.packs_ahead(method):
        copy, nest = packing.pack_ahead(nest, numbers[method.packed], partition.parallel, target)
    elif leading:
        nest = packing.pack_each(nest, numbers[method.packed], leading, target)
    else:
        nest = packing.pack_all(nest, numbers[method.packed], target)
    return copy, replace(nest, dynamic=can_be_dynamic(nest) and cycles >= target.thresholds.worth_dynamic)


def _interleaved(
    problem: Problem, method: Method, unroll: dict[int, int], target: Target
) -> tuple[dict[int, int], int]:
    """The tile, and how many of its vectors go through each operation together.

    A long chain of operations fills the processor's queues with waiting work, unless other chains run beside it.
    """
    lane = method.lane
    if (
        lane is None
        or lane >= problem.result_rank
        or max(problem.inner_cost, problem.epilogue_cost) < tuning.LONG_CHAIN
    ):
        return unroll, 1
    if method.sparse is not None or any(access.strides[lane] not in (0, 1) for access in problem.accesses):
        return unroll, 1
    for interleave in (4, 2):
        if -problem.extents[lane] % (interleave * target.lanes) < max(problem.extents[lane] / 8, target.lanes):
            if not problem.is_product:
                return {lane: interleave}, interleave
            if unroll.get(lane, 1) % interleave == 0 and _registers(unroll, lane, interleave) <= target.registers:
                return unroll, interleave
    return unroll, 1


def _registers(unroll: dict[int, int], lane: int, interleave: int) -> int:
    """What a product's tile needs: its accumulators, the operands of its shorter side, and one of its longer side."""
    vectors = unroll[lane]
    values = math.prod(unroll.values()) // vectors
    return vectors * values + (values + interleave if vectors > values else vectors + 1)


def _is_far_epilogue_load(access: AccessPattern, problem: Problem, target: Target) -> bool:
    is_late = problem.is_product and not access.inner and not access.writes
    return is_late and not access.indirect and problem.footprint(access) > target.l1


def _outer_order(problem: Problem, method: Method, target: Target) -> tuple[list[int], int]:
    """The result's axes, outermost first; and how many were put first so that a piece of an operand stays in cache."""
    result = next((access for access in problem.accesses if access.writes), problem.accesses[0])

    def depth(axis: int) -> tuple[bool, int]:
        is_direct = all(access.strides[axis] != INDIRECT for access in problem.accesses)
        return is_direct and result.strides[axis] != 0, -abs(result.strides[axis])

    order = sorted(range(problem.result_rank), key=depth)
    operands = [problem.accesses[number] for number in problem.operands]
    vectorised = [access for access in operands if method.lane is not None and access.strides[method.lane]]
    room = tuning.ROOM_PACKED if method.packed is not None and method.sparse is None else tuning.ROOM_UNPACKED
    if not problem.is_product or not vectorised or problem.follows_result(room, target):
        return order, 0
    resident = max(vectorised, key=problem.footprint) if method.packed is None else problem.accesses[method.packed]
    if method.packed is None and problem.footprint(resident) <= target.l1 // 2:
        return order, 0
    order.sort(key=lambda axis: (not resident.strides[axis], not all(access.strides[axis] for access in operands)))
    return order, sum(resident.strides[axis] != 0 for axis in order)


def _inner_order(problem: Problem, method: Method) -> list[int]:
    """The summed axes, with the lanes or else the shortest strides innermost."""

    def reach(axis: int) -> tuple[bool, int]:
        unpacked = (access for number, access in enumerate(problem.accesses) if number != method.packed)
        return axis == method.lane, -sum(abs(access.strides[axis]) for access in unpacked)

    return sorted(problem.summed, key=reach)


def _unroll_long(loop: Loop) -> Loop:
    is_plain = not (loop.vector or loop.nonzeros_of or loop.axis.limit)
    return replace(loop, unroll=4) if is_plain and loop.axis.extent >= 32 else loop


def _unroll_short(inner: list[Loop], operations: int) -> tuple[Loop, ...]:
    """Writes out the innermost loops that are too short to be worth a counter."""
    for position, loop in reversed(list(enumerate(inner))):
        operations *= loop.axis.extent
        if (
            loop.vector
            or loop.nonzeros_of
            or loop.axis.limit
            or loop.axis.extent > 5
            or operations > tuning.MOST_UNROLLED
        ):
            break
        inner[position] = replace(loop, unroll=loop.axis.extent)
    return tuple(inner)


def _with_carries(inner: tuple[Loop, ...], target: Target) -> tuple[Loop, ...]:
    """A float32 sum loses the low digits of each term once it is large, so a long one is taken in short runs."""
    longest, terms = target.thresholds.longest_sum, 1
    if math.prod(loop.terms(target.lanes) for loop in inner) > longest:
        for position, loop in reversed(list(enumerate(inner))):
            if terms * loop.terms(target.lanes) > longest // 4:
                per_iteration = 1 if loop.vector else tuning.SKIP_BLOCK if loop.nonzeros_of else loop.unroll
                iterations = max(longest // 4 // (terms * per_iteration), 1)
                return *inner[:position], replace(loop, carry_every=iterations), *inner[position + 1 :]
            terms *= loop.terms(target.lanes)
    return inner
