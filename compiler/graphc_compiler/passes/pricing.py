"""Estimates the cycles that a kernel takes with a given tiling. The numbers were fitted to timings of real kernels."""

import math
from itertools import product

from graphc_compiler.passes.problem import BLOCK, NEAR_PAGES, TRANSPOSE, Access, Problem, Tiling
from graphc_compiler.target import Target

_LATENCY = 4


def cycles(problem: Problem, tiling: Tiling, target: Target) -> float:
    sizes, accesses, total = dict(tiling.copies), list(problem.accesses), 0.0
    units = [problem.units(axis, tiling.lane, target) for axis in range(len(problem.extents))]
    if tiling.packed is not None:
        packed = accesses[tiling.packed]
        total += _packing_cycles(problem, tiling, packed, units, target)
        accesses[tiling.packed] = packed._replace(strides=tuple(int(stride != 0) for stride in packed.strides))
    operands = [accesses[number] for number in problem.operands]
    slowdown = _slowdown(problem, tiling, operands, target)
    rounds = math.prod(units[axis] for axis in range(problem.parallel) if axis not in sizes)
    steps = math.prod(-(-units[axis] // sizes.get(axis, 1)) for axis in problem.summed)
    # Along each unrolled axis: so many whole tiles, and perhaps one shorter.
    pieces = [
        [(1, n)] if axis in problem.summed else [(units[axis] // n, n)] + [(1, units[axis] % n)] * (units[axis] % n > 0)
        for axis, n in sizes.items()
    ]
    for piece in product(*pieces):
        tile = {axis: size for axis, (_, size) in zip(sizes, piece, strict=True)}
        inner = steps * _step_cycles(problem, tiling, operands, tile, steps, target) * slowdown if problem.summed else 0
        each = inner + _finishing_cycles(problem, tiling, tile, steps, target)
        total += rounds * math.prod(count for count, _ in piece) * each
        # A nudge towards less code, which compiles sooner.
        total += 0.05 * math.prod(tile.values()) * (problem.inner_operations + problem.outer_operations)
    if problem.shared is not None:
        length, size = units[problem.shared], sizes.get(problem.shared, 1)
        first_half = -(-length // size) // 2 * size
        total *= 2 * max(first_half, length - first_half) / length
    return total


def _packing_cycles(problem: Problem, tiling: Tiling, packed: Access, units: list[int], target: Target) -> float:
    side_by_side = {axis: min(TRANSPOSE, units[axis]) for axis in problem.summed if packed.strides[axis] == 1}
    each = _access_cycles(packed, tiling.lane, side_by_side, target) / math.prod(side_by_side.values()) + 1
    each += 3 * problem.is_large_weight(packed, target)
    vectors = math.prod(n for n, stride in zip(units, packed.strides, strict=True) if stride)
    return (20 + vectors * each) / (problem.runs if problem.packs_ahead(tiling) else 1)


def _step_cycles(
    problem: Problem, tiling: Tiling, operands: list[Access], tile: dict[int, int], steps: int, target: Target
) -> float:
    """One turn of the inner loop."""
    arithmetic = math.prod(tile.values()) * max(problem.inner_operations, 1) / 2
    memory = sum(_access_cycles(access, tiling.lane, tile, target) for access in operands)
    far = [] if tiling.in_blocks or tiling.streams else operands
    fetching = sum(_fetching_cycles(problem, access, tiling.lane, tile, target) for access in far)
    # Eight accumulators only just hide the latency, and loads compete with arithmetic for issue slots.
    slowest = max(arithmetic, memory, fetching, 1.1 * _LATENCY if steps > 8 else 0)
    return slowest + 0.12 * memory + (0.1 if tiling.skipping is None else 0.4)


def _finishing_cycles(problem: Problem, tiling: Tiling, tile: dict[int, int], steps: int, target: Target) -> float:
    """All of a tile's work outside its inner loop."""
    copies, results = math.prod(tile.values()), math.prod(n for axis, n in tile.items() if axis < problem.parallel)
    total = results * problem.outer_operations / 2 + 2 + (problem.reductions > 0) * (copies / 4 + 4)
    total += sum(_access_cycles(access, tiling.lane, tile, target) for access in problem.accesses if not access.inner)
    if tiling.skipping is not None:  # for each block, finding its zeros and a branch that cannot be predicted
        total += -(-steps // BLOCK) * (45 + 3 * copies * tiling.in_blocks)
    if tiling.lane in problem.summed:
        total += results * problem.reductions * 4
    return total


def _slowdown(problem: Problem, tiling: Tiling, operands: list[Access], target: Target) -> float:
    """A factor on the whole of the inner loop."""
    if tiling.skipping is not None:
        return problem.accesses[tiling.skipping].density
    if tiling.streams:
        return 1.15
    penalty = max((_striding_penalty(problem, access, tiling.lane, target) for access in operands), default=1)
    if problem.follows_result_only_if_packed(target):
        # Unpacked, it walks down columns that lie beyond the caches. Packed, each tile's rows read all the panels.
        rows = math.prod(count for axis, count in tiling.copies if axis != tiling.lane)
        return penalty * (1 + 1 / min(rows, 12) + 0.4 * (tiling.packed is None))
    # Neighbouring tiles would each fetch the cache line that they share.
    splits_lines = any(axis == tiling.lane and count * target.lanes % 16 for axis, count in tiling.copies)
    return 1.1 * penalty if penalty > 1 and splits_lines else penalty


def _access_cycles(access: Access, lane: int | None, tile: dict[int, int], target: Target) -> float:
    """The time for which one tile's worth occupies the load and store units."""
    count = math.prod(copies for axis, copies in tile.items() if access.strides[axis])
    if lane is None or access.strides[lane] in (0, 1):
        return count * (1 if access.writes else 0.5)
    if not access.writes and any(access.strides[axis] == 1 and n >= TRANSPOSE for axis, n in tile.items()):
        return count * target.lanes / TRANSPOSE
    return count * target.lanes * (1.2 if access.writes else 0.7)


def _fetching_cycles(problem: Problem, access: Access, lane: int | None, tile: dict[int, int], target: Target) -> float:
    """The vectors that one tile reads along the whole sum come from the nearest cache that holds them."""
    if lane is None or lane >= problem.parallel:
        return 0
    if not access.strides[lane]:
        # A broadcast operand is cheap, unless each value comes from a cache line of its own.
        near = any(0 < abs(access.strides[axis]) < 8 for axis in (*tile, *problem.summed))
        return 0 if near or problem.footprint(access) <= target.l1 else 2 * math.prod(tile.values()) / tile.get(lane, 1)
    size = 4 * target.lanes * math.prod(copies for axis, copies in tile.items() if access.strides[axis])
    steps = math.prod(problem.extents[axis] for axis in problem.summed)
    panel = size * steps
    return 0 if panel <= 0.6 * target.l1 else size / target.lanes / (2.5 if panel <= target.l2 / 2 else 0.8)


def _striding_penalty(problem: Problem, access: Access, lane: int | None, target: Target) -> float:
    """Walking a large operand in long strides defeats the prefetcher, and some strides use few sets of the cache."""
    stride = min((abs(access.strides[axis]) for axis in problem.summed if access.strides[axis]), default=0)
    span = 4 * stride * math.prod(problem.extents[axis] for axis in problem.summed)
    if stride <= 16 or span <= target.l1 // 2 or lane in problem.summed:
        return 1
    return (1.3 if stride % 128 == 0 or span > NEAR_PAGES else 1.1) if span > target.l1 else 1.03
