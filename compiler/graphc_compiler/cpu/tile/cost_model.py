"""Estimates the cycles that a kernel takes with each of many tiles. The numbers were fitted to timings of real kernels.

A kernel may have thousands of tiles to choose from, so they are priced together, as arrays.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.target import TRANSPOSE_WIDTH, Target
from graphc_compiler.cpu.tile.problem import AccessPattern, Method, Problem
from graphc_runtime.execution.program import ALIGNMENT

type Tiles = NDArray[np.float64]
"""A row for each axis and a column for each tile: how many values, or vectors, the tile takes along that axis."""
type Cycles = NDArray[np.float64] | float

_LATENCY = 4
"""The cycles from one multiply-add to the next that needs its result."""


def cycles(problem: Problem, method: Method, tiles: Tiles, target: Target) -> NDArray[np.float64]:
    """For the whole kernel, with each of the tiles."""
    accesses, packing = list(problem.accesses), 0.0
    units = [problem.units(axis, method.lane, target) for axis in range(len(problem.extents))]
    if method.packed is not None:
        packed = accesses[method.packed]
        packing = _packing_cycles(problem, method, packed, units, target)
        accesses[method.packed] = packed._replace(strides=tuple(int(stride != 0) for stride in packed.strides))
    operands = [accesses[number] for number in problem.operands]

    pieces, counts, sources = _pieces(problem, tiles, units)
    steps = _product(np.ceil(units[axis] / pieces[axis]) for axis in problem.summed)
    each = _epilogue_cycles(problem, method, pieces, steps, target)
    if problem.summed:
        chosen = tiles[:, sources]
        step = _step_cycles(problem, method, operands, pieces, chosen, steps, target)
        each = each + steps * step * _slowdown(problem, method, operands, chosen, target)
    # A nudge towards less code, which compiles sooner.
    code = 0.05 * (problem.inner_cost + problem.epilogue_cost) * _product(pieces)
    total: NDArray[np.float64] = packing + np.bincount(sources, counts * each + code)
    if problem.divided is not None:
        total *= _imbalance(units[problem.divided], tiles[problem.divided])
    return total


def _imbalance(length: int, sizes: NDArray[np.float64]) -> Cycles:
    """How much longer the slowest thread takes than it would with an equal share, over the usual sizes of team."""
    count, slowest = np.ceil(length / sizes), np.zeros(len(sizes))
    for threads in tuning.TEAM_SIZES:
        # The last thread has the most tiles, but also the one that may be short.
        last = length - count * (threads - 1) // threads * sizes
        threads_per_tile = np.maximum(threads // count, 1)  # which then divide an inner loop
        slowest += np.maximum(last, np.ceil((count - 1) / threads) * sizes) / threads_per_tile
    return slowest / (length * sum(1 / threads for threads in tuning.TEAM_SIZES))


def _pieces(problem: Problem, tiles: Tiles, units: list[int]) -> tuple[Tiles, NDArray[np.float64], NDArray[np.intp]]:
    """A loop has whole tiles, and perhaps a shorter one at its end. All of these are pieces.

    Gives the shape of each piece, how often it occurs, and the number of the tile that it comes from.
    """
    counts, sources = np.ones(tiles.shape[1]), np.arange(tiles.shape[1])
    for axis in range(problem.result_rank):
        whole, rest = np.divmod(units[axis], tiles[axis])
        (ragged,) = rest.nonzero()
        shorter = tiles[:, ragged]
        shorter[axis] = rest[ragged]
        tiles, sources = np.concatenate([tiles, shorter], 1), np.concatenate([sources, sources[ragged]])
        counts = np.concatenate([counts * whole, counts[ragged]])
    return tiles, counts, sources


def _packing_cycles(problem: Problem, method: Method, packed: AccessPattern, units: list[int], target: Target) -> float:
    side_by_side = np.ones(len(units))
    for axis in problem.summed:
        side_by_side[axis] = min(TRANSPOSE_WIDTH, units[axis]) if packed.strides[axis] == 1 else 1
    each = float(_access_cycles(packed, method.lane, side_by_side, target)) / math.prod(side_by_side.tolist()) + 1
    each += 3 * problem.is_large_weight(packed, target)
    vectors = math.prod(n for n, stride in zip(units, packed.strides, strict=True) if stride)
    return float(20 + vectors * each) / (problem.calls if problem.packs_ahead(method) else 1)


def _step_cycles(
    problem: Problem,
    method: Method,
    operands: list[AccessPattern],
    pieces: Tiles,
    tiles: Tiles,
    steps: Cycles,
    target: Target,
) -> Cycles:
    """One iteration of the inner loop."""
    arithmetic = _product(pieces) * (max(problem.inner_cost, 1) / 2)
    memory = sum(_access_cycles(access, method.lane, pieces, target) for access in operands)
    far = [] if method.in_blocks or method.streams else operands
    fetching = sum(_fetching_cycles(problem, access, method.lane, pieces, tiles, target) for access in far)
    # Eight accumulators only just hide the latency, and loads compete with arithmetic for issue slots.
    slowest: Cycles = np.maximum(np.maximum(arithmetic, memory), np.maximum(fetching, (steps > 8) * (1.1 * _LATENCY)))
    return slowest + 0.12 * memory + (0.1 if method.sparse is None else 0.4)


def _epilogue_cycles(problem: Problem, method: Method, pieces: Tiles, steps: Cycles, target: Target) -> Cycles:
    """All of a tile's work outside its inner loop."""
    copies, results = _product(pieces), _product(pieces[: problem.result_rank])
    total = results * (problem.epilogue_cost / 2) + (copies / 4 + 6 if problem.reductions else 2)
    total += sum(_access_cycles(access, method.lane, pieces, target) for access in problem.accesses if not access.inner)
    if method.sparse is not None:  # for each block, finding its zeros and a branch that cannot be predicted
        total += np.ceil(steps / tuning.SKIP_BLOCK) * (45 + 3 * copies * method.in_blocks)
    if method.lane in problem.summed:
        total += results * (problem.reductions * 4)
    return total


def _slowdown(problem: Problem, method: Method, operands: list[AccessPattern], tiles: Tiles, target: Target) -> Cycles:
    """A factor on the inner loop's time, for skipped zeros and for strides that the caches serve badly."""
    if method.sparse is not None:
        return problem.accesses[method.sparse].density
    if method.streams:
        return 1.15
    penalty = max((_striding_penalty(problem, access, method.lane, target) for access in operands), default=1)
    if problem.follows_result_only_if_packed(target):
        # Unpacked, it walks down columns that lie beyond the caches. Packed, each tile's rows read all the panels.
        rows = _product(counts for axis, counts in enumerate(tiles) if axis != method.lane)
        return penalty * (1 + 1 / np.minimum(rows, 12) + 0.4 * (method.packed is None))
    if penalty == 1 or method.lane is None:
        return penalty
    # Neighbouring tiles would each fetch the cache line that they share.
    vectors = tiles[method.lane]
    return np.where((vectors > 1) & (vectors * target.vector_bytes % ALIGNMENT > 0), 1.1 * penalty, penalty)


def _access_cycles(access: AccessPattern, lane: int | None, pieces: Tiles, target: Target) -> Cycles:
    """The time for which one tile's worth occupies the load and store units."""
    count = _values_of(access, pieces)
    if lane is None or access.strides[lane] in (0, 1):
        return count if access.writes else count * 0.5
    if access.writes:
        return count * (target.lanes * 1.2)
    transposes = sum(pieces[axis] >= TRANSPOSE_WIDTH for axis, stride in enumerate(access.strides) if stride == 1)
    return count * target.lanes * np.where(transposes, 1 / TRANSPOSE_WIDTH, 0.7)


def _fetching_cycles(
    problem: Problem, access: AccessPattern, lane: int | None, pieces: Tiles, tiles: Tiles, target: Target
) -> Cycles:
    """The time in one iteration to bring an operand from the nearest cache that holds all that the tile reads of it."""
    if lane is None or lane >= problem.result_rank:
        return 0
    if not access.strides[lane]:
        # A broadcast operand is cheap, unless each value comes from a cache line of its own.
        near = [
            axis for axis, stride in enumerate(access.strides) if 0 < abs(stride) * access.itemsize < ALIGNMENT // 2
        ]
        if any(axis in problem.summed for axis in near) or problem.footprint(access) <= target.l1:
            return 0
        return np.where(_product(tiles[near]) > 1, 0, 2 * _product(pieces) / pieces[lane])
    size = access.itemsize * _values_of(access, pieces)
    panel = size * (target.lanes * math.prod(problem.extents[problem.result_rank :]))
    return (panel > 0.6 * target.l1) * size / np.where(panel <= target.l2 / 2, 2.5, 0.8)


def _striding_penalty(problem: Problem, access: AccessPattern, lane: int | None, target: Target) -> float:
    """Walking a large operand in long strides defeats the prefetcher, and some strides use few sets of the cache."""
    stride = min((abs(access.strides[axis]) for axis in problem.summed if access.strides[axis]), default=0)
    span = access.itemsize * stride * math.prod(problem.extents[axis] for axis in problem.summed)
    if stride * access.itemsize <= ALIGNMENT or span <= target.l1 // 2 or lane in problem.summed:
        return 1
    return (
        (1.3 if stride * access.itemsize % (8 * ALIGNMENT) == 0 or span > target.thresholds.tlb_reach else 1.1)
        if span > target.l1
        else 1.03
    )


def _values_of(access: AccessPattern, pieces: Tiles) -> Cycles:
    """How many different values, or vectors, a tile takes from it."""
    return _product(pieces[axis] for axis, stride in enumerate(access.strides) if stride)


def _product(factors: Iterable[Any]) -> Cycles:
    """Quicker on a few short rows than NumPy's own."""
    factors = iter(factors)
    result: Cycles = math.prod(factors, start=next(factors, 1.0))
    return result
