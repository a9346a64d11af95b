"""Searches for a kernel's register tile: which axis runs along the lanes, which are unrolled, and what is packed."""

import math
import random
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, permutations

import numpy as np

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.target import Target
from graphc_compiler.cpu.tile.cost_model import Tiles, cycles
from graphc_compiler.cpu.tile.problem import Method, Problem, Tiling


@lru_cache(maxsize=4096)
def best_tiling(problem: Problem, target: Target) -> Tiling:
    """The tiling that should be quickest."""
    candidates = [(method, tiles) for method, tiles in _candidates(problem, target) if tiles.shape[1]]
    if seed := target.thresholds.tile_seed:
        generator = random.Random(f"{seed} {problem.extents} {[access.strides for access in problem.accesses]}")
        method, tiles = generator.choice(candidates)
        candidates = [(method, tiles[:, [generator.randrange(tiles.shape[1])]])]
    return min((_cheapest(problem, *candidate, target) for candidate in candidates), key=lambda tiling: tiling.cycles)


def _cheapest(problem: Problem, method: Method, tiles: Tiles, target: Target) -> Tiling:
    prices = cycles(problem, method, tiles, target)
    best = prices.argmin()
    unroll = {axis: int(count) for axis, count in enumerate(tiles[:, best].tolist()) if count > 1}
    return Tiling(method, unroll, float(prices[best]))


def _candidates(problem: Problem, target: Target) -> Iterator[tuple[Method, Tiles]]:
    free = [axis for axis in range(len(problem.extents)) if axis not in problem.scalar]
    lanes = [axis for axis in free if any(access.strides[axis] == 1 for access in problem.accesses)]
    if not problem.reductions:
        # Stores that overlap must not share a vector, and a stride of one cannot overlap itself.
        lanes = [axis for axis in lanes if axis < problem.result_rank]
    may_pack = problem.is_product and not problem.follows_result(tuning.ROOM_UNPACKED, target)
    for lane in (*lanes, None):
        units = [problem.units(axis, lane, target) for axis in range(len(problem.extents))]
        unrolls = lane is not None or not lanes
        axes = tuple(
            axis for axis in free if (axis < problem.result_rank or axis == lane) and units[axis] > 1 and unrolls
        )
        shapes = _tile_shapes(problem.is_product, problem.reductions, target.registers)
        tiles = np.minimum(_on_axes(shapes, axes, len(units)), np.reshape(units, (-1, 1)))
        yield Method(lane), tiles
        if lane is not None and lane < problem.result_rank:
            if problem.is_product:
                yield from _packing_candidates(problem, lane, tiles, may_pack, target)
            if problem.is_plain_product:
                yield from _sparse_candidates(problem, lane, may_pack, target)


def _packing_candidates(
    problem: Problem, lane: int, tiles: Tiles, may_pack: bool, target: Target
) -> Iterator[tuple[Method, Tiles]]:
    """Packing an operand suits only the tiles that move through it along the lanes, and along no other axis."""
    for number in problem.operands:
        access = problem.accesses[number]
        gains = may_pack or access.strides[lane] != 1
        if access.strides[lane] and gains and not access.indirect and not access.writes:
            others = [axis for axis, stride in enumerate(access.strides) if stride and axis != lane]
            suited = tiles[:, (tiles[others] == 1).all(0)]
            yield Method(lane, packed=number), suited
            if _can_stream(problem, number, lane, target):
                # The batch may have far fewer rows than there is room for, so a tile takes few.
                yield Method(lane, streams=True), suited[:, suited.prod(0) <= 4 * suited[lane]]


def _can_stream(problem: Problem, number: int, lane: int, target: Target) -> bool:
    weight, rows = problem.accesses[number], math.prod(problem.extents[: problem.result_rank]) // problem.extents[lane]
    is_far = problem.is_large_weight(weight, target) and weight.strides[lane] == 1
    has_bands = problem.is_plain_product and problem.extents[-1] > tuning.STREAM_BAND
    return (
        is_far and rows <= 8 * tuning.STREAM_BAND and has_bands and _has_few_parts(problem, tuning.STREAM_BAND, target)
    )


def _has_few_parts(problem: Problem, length: int, target: Target) -> bool:
    """A sum that is taken in parts adds them up in float32, so there must not be too many."""
    return problem.extents[-1] <= length * target.thresholds.longest_sum


def _sparse_candidates(problem: Problem, lane: int, may_pack: bool, target: Target) -> Iterator[tuple[Method, Tiles]]:
    """Rows have their zeros in different places, so the tile is one row of many vectors."""
    accesses, units = problem.accesses, problem.units(lane, lane, target)
    for sparse, other in permutations(problem.operands):
        if accesses[sparse].density == 1 or accesses[sparse].strides[-1] != 1 or accesses[sparse].strides[lane]:
            continue
        counts = np.arange(min(units, 4), min(units, target.registers - 3, 16) + 1)
        tiles = np.ones((len(problem.extents), len(counts)))
        tiles[lane], widths = counts, counts * target.vector_bytes
        yield Method(lane, sparse=sparse), tiles
        uses = math.prod(n for n, stride in zip(problem.extents, accesses[other].strides, strict=True) if not stride)
        if (
            may_pack
            and uses > 1
            and accesses[other].strides[lane]
            and _has_few_parts(problem, tuning.SKIP_BLOCK, target)
        ):
            fits = (tuning.SKIP_BLOCK * widths <= 0.85 * target.l1) & (uses <= target.l2 // widths)
            yield Method(lane, packed=other, sparse=sparse), tiles[:, fits]


@lru_cache
def _tile_shapes(is_product: bool, reductions: int, registers: int) -> tuple[tuple[int, int], ...]:
    """The sizes worth trying along two axes."""
    if not is_product:
        shapes = [(1, 1), (2, 1), (2, 2), (4, 1), (4, 2)] + [(8, 1)] * (reductions == 1)
    else:
        # Every accumulator needs a register, as do the shorter side's operands and one of the longer side's.
        fits = [(a, b) for b in range(1, 6) for a in range(b, 17) if a * b * reductions + b < registers]
        shapes = [(1, 1), (4, 1)] + [(a, b) for a, b in fits if a * b >= min(8, registers // 4)]
    return tuple(ordered for shape in shapes for ordered in dict.fromkeys([shape, (shape[1], shape[0])]))


@lru_cache(maxsize=512)
def _on_axes(shapes: tuple[tuple[int, int], ...], axes: tuple[int, ...], rank: int) -> Tiles:
    """The tiles that have one of the shapes along some pair of the axes, and size 1 along the rest."""
    pairs = combinations(axes, 2) if len(axes) > 1 else [axes]
    placed = (dict(zip(pair, shape, strict=False)) for pair in pairs for shape in shapes)
    tiles = dict.fromkeys(tuple(counts.get(axis, 1) for axis in range(rank)) for counts in placed)
    return np.array(list(tiles), np.float64).T
