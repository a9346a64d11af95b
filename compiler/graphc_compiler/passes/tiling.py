"""Searches for a kernel's register tile: which axis runs along the lanes, which are unrolled, and what is packed."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, permutations

from graphc_compiler.passes.pricing import cycles
from graphc_compiler.passes.problem import BAND, BLOCK, UNPACKED, Problem, Tiling
from graphc_compiler.target import Target


@lru_cache(maxsize=4096)
def best_tiling(problem: Problem, target: Target) -> tuple[Tiling, float]:
    """The tiling that should be quickest, and its cycles."""
    priced = ((tiling, cycles(problem, tiling, target)) for tiling in _candidates(problem, target))
    return min(priced, key=lambda pair: pair[1])


def _candidates(problem: Problem, target: Target) -> Iterator[Tiling]:
    free = [axis for axis in range(len(problem.extents)) if axis not in problem.scalar]
    lanes = [axis for axis in free if any(access.strides[axis] == 1 for access in problem.accesses)]
    if not problem.reductions:
        # Stores that overlap must not share a vector, and a stride of one cannot overlap itself.
        lanes = [axis for axis in lanes if axis < problem.parallel]
    may_pack = problem.is_product and not problem.can_follow_result(UNPACKED, target)
    shapes, operands = _tile_shapes(problem, target), problem.operands
    for lane in (*lanes, None):
        axes = [axis for axis in free if axis < problem.parallel or axis == lane]
        units = {axis: problem.units(axis, lane, target) for axis in axes}
        axes = [axis for axis in axes if units[axis] > 1]
        tiles = {
            tuple((axis, min(count, units[axis])) for axis, count in zip(pair, shape, strict=False) if count > 1): None
            for pair in (combinations(axes, 2) if len(axes) > 1 else [tuple(axes)])
            for shape in (shapes if lane is not None or not lanes else shapes[:1])
        }
        for copies in tiles:
            yield Tiling(lane, copies)
            if lane is None or lane >= problem.parallel or not problem.is_product:
                continue
            others = [axis for axis, _ in copies if axis != lane]
            for number in operands:
                access = problem.accesses[number]
                gains = may_pack or access.strides[lane] != 1
                is_panel = access.strides[lane] and not any(access.strides[axis] for axis in others)
                if gains and is_panel and not access.looked_up:
                    yield Tiling(lane, copies, packed=number)
                    if _can_stream(problem, number, lane, dict(copies), target):
                        yield Tiling(lane, copies, streams=True)
        if lane is not None and lane < problem.parallel:
            yield from _skipping_candidates(problem, lane, may_pack, target)


def _can_stream(problem: Problem, number: int, lane: int, tile: dict[int, int], target: Target) -> bool:
    weight, rows = problem.accesses[number], math.prod(problem.extents[: problem.parallel]) // problem.extents[lane]
    is_far = problem.is_large_weight(weight, target) and weight.strides[lane] == 1
    # The batch may have far fewer rows than there is room for, so a tile takes few.
    is_few = rows <= 8 * BAND and math.prod(tile.values()) <= 4 * tile.get(lane, 1)
    return is_far and is_few and problem.is_plain_product and problem.extents[-1] > BAND


def _skipping_candidates(problem: Problem, lane: int, may_pack: bool, target: Target) -> Iterator[Tiling]:
    """Rows have their zeros in different places, so the tile is one row of many vectors."""
    accesses, operands, units = problem.accesses, problem.operands, problem.units(lane, lane, target)
    if not problem.is_plain_product:
        return
    for sparse, other in permutations(operands):
        if accesses[sparse].density == 1 or accesses[sparse].strides[-1] != 1 or accesses[sparse].strides[lane]:
            continue
        uses = math.prod(n for n, stride in zip(problem.extents, accesses[other].strides, strict=True) if not stride)
        for count in range(min(units, 4), min(units, target.registers - 3, 16) + 1):
            copies, width = ((lane, count),) * (count > 1), 4 * count * target.lanes
            yield Tiling(lane, copies, skipping=sparse)
            fits = BLOCK * width <= 0.85 * target.l1 and 1 < uses <= target.l2 // width
            if may_pack and fits and accesses[other].strides[lane]:
                yield Tiling(lane, copies, other, sparse)


def _tile_shapes(problem: Problem, target: Target) -> list[tuple[int, int]]:
    if not problem.is_product:
        shapes = [(1, 1), (2, 1), (2, 2), (4, 1), (4, 2)] + [(8, 1)] * (problem.reductions == 1)
    else:
        # Every accumulator needs a register, as do the shorter side's operands and one of the longer side's.
        fits = [(a, b) for b in range(1, 6) for a in range(b, 17) if a * b * problem.reductions + b < target.registers]
        shapes = [(1, 1), (4, 1)] + [(a, b) for a, b in fits if a * b >= min(8, target.registers // 4)]
    return [ordered for shape in shapes for ordered in dict.fromkeys([shape, (shape[1], shape[0])])]
