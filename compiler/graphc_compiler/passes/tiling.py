"""Searches for a kernel's register tile: which axis runs along the lanes, which are unrolled, and what is packed.

The search sees only strides and counts, so equal kernels share one answer.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, permutations, product
from typing import NamedTuple

from graphc_compiler.target import Target

INDIRECT = 2**31 - 1
"""The stride along an axis whose addresses are looked up."""
TRANSPOSE = 4
"""Values that lie side by side across the lanes are loaded this many at a time, and transposed in registers."""
BLOCK = 64
"""The length of sum that a panel holds, in a product that skips zeros: one word of their mask."""
BAND = 16
"""The rows of a weight that a streaming product reads side by side. The prefetcher follows no more."""
UNPACKED = 0.3
"""The size, as a share of the second cache, up to which an operand is quick to read again and again as it lies."""
_LATENCY = 4


class Access(NamedTuple):
    strides: tuple[int, ...]
    writes: bool
    inner: bool
    fixed: bool
    """Whether it reads the same values each time the kernel runs within a step."""
    density: float
    looked_up: bool


class Problem(NamedTuple):
    """Axes are numbered, the parallel ones first."""

    extents: tuple[int, ...]
    parallel: int
    scalar: frozenset[int]
    """The axes that must be walked one value at a time."""
    accesses: tuple[Access, ...]
    inner_operations: int
    outer_operations: int
    reductions: int
    runs: int
    """How often the kernel runs in a step."""
    shared: int | None = None
    """The axis that threads will divide."""

    @property
    def summed(self) -> range:
        return range(self.parallel, len(self.extents))

    @property
    def operands(self) -> list[int]:
        """The accesses that the inner loop repeats."""
        return [n for n, a in enumerate(self.accesses) if a.inner and any(a.strides[k] for k in self.summed)]

    @property
    def is_product(self) -> bool:
        """Whether a tile can use what it loads more than once."""
        return self.reductions > 0 and any(0 in self.accesses[n].strides[: self.parallel] for n in self.operands)

    @property
    def is_plain_product(self) -> bool:
        """Whether it sums along one axis, and its inner loop does nothing but load two values and multiply them."""
        loads = [not self.accesses[n].looked_up and not self.accesses[n].writes for n in self.operands]
        return len(self.summed) == self.reductions == self.inner_operations == 1 and loads == [True, True]

    def can_follow_result(self, room: float, target: Target) -> bool:
        """Whether it updates more than the cache holds, and can walk that row by row from an operand within `room`."""
        late = [access for access in self.accesses if not access.inner and not access.writes]
        if sum(map(self.footprint, late)) <= 2 * target.l2:
            return False
        columns = [axis for axis, stride in enumerate(max(late, key=self.footprint).strides) if stride == 1]
        reread = (self.accesses[n] for n in self.operands if any(self.accesses[n].strides[axis] for axis in columns))
        return sum(map(self.footprint, reread)) <= room * target.l2

    def packs_ahead(self, tiling: Tiling) -> bool:
        """Whether the panels are made once for all its runs."""
        return (
            tiling.packed is not None
            and tiling.skipping is None
            and self.accesses[tiling.packed].fixed
            and self.runs > 2
        )

    def footprint(self, access: Access) -> int:
        """About how many bytes it touches."""
        along = [(extent, abs(stride)) for extent, stride in zip(self.extents, access.strides, strict=True) if stride]
        return 4 * min(math.prod(extent for extent, _ in along), 1 + sum((n - 1) * stride for n, stride in along))


class Tiling(NamedTuple):
    lane: int | None
    copies: tuple[tuple[int, int], ...]
    """The unrolled axes, each with its count: of vectors along the lanes, and of values otherwise."""
    packed: int | None = None
    """The access that is first copied into the order in which the inner loop reads it."""
    skipping: int | None = None
    """The access whose zeros the inner loop skips."""
    streams: bool = False
    """Whether a large weight is read in bands, in the order that it lies in memory."""


@lru_cache(maxsize=4096)
def best_tiling(problem: Problem, target: Target) -> tuple[Tiling, float]:
    """The tiling that should be quickest, and its cycles."""
    priced = ((tiling, _cycles(problem, tiling, target)) for tiling in _candidates(problem, target))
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
        units = {axis: _units(problem, axis, lane, target) for axis in axes}
        axes = [axis for axis in axes if units[axis] > 1]
        tiles = {
            tuple((axis, min(count, units[axis])) for axis, count in zip(pair, shape, strict=False) if count > 1): None
            for pair in (combinations(axes, 2) if len(axes) > 1 else [tuple(axes)])
            for shape in (shapes if lane is not None or not lanes else shapes[:1])
        }
        for copies in tiles:
            yield Tiling(lane, copies)
            if lane is None or lane >= problem.parallel or not may_pack:
                continue
            others = [axis for axis, _ in copies if axis != lane]
            for number in operands:
                strides = problem.accesses[number].strides
                if (
                    strides[lane]
                    and not any(strides[axis] for axis in others)
                    and not problem.accesses[number].looked_up
                ):
                    yield Tiling(lane, copies, packed=number)
                    if _can_stream(problem, number, lane, dict(copies), target):
                        yield Tiling(lane, copies, streams=True)
        if lane is not None and lane < problem.parallel:
            yield from _skipping_candidates(problem, lane, may_pack, target)


def _can_stream(problem: Problem, number: int, lane: int, tile: dict[int, int], target: Target) -> bool:
    weight, rows = problem.accesses[number], math.prod(problem.extents[: problem.parallel]) // problem.extents[lane]
    is_far = weight.fixed and weight.strides[lane] == 1 and problem.footprint(weight) > target.l2 // 4
    # The batch may have far fewer rows than there is room for, so a tile takes few.
    is_few = rows <= 8 * BAND and math.prod(tile.values()) <= 4 * tile.get(lane, 1)
    return is_far and is_few and problem.is_plain_product and problem.extents[-1] > BAND


def _skipping_candidates(problem: Problem, lane: int, may_pack: bool, target: Target) -> Iterator[Tiling]:
    """Rows have their zeros in different places, so the tile is one row of many vectors."""
    accesses, operands, units = problem.accesses, problem.operands, _units(problem, lane, lane, target)
    if not problem.is_plain_product:
        return
    for sparse, other in permutations(operands):
        if accesses[sparse].density == 1 or accesses[sparse].strides[-1] != 1 or accesses[sparse].strides[lane]:
            continue
        uses = math.prod(n for n, stride in zip(problem.extents, accesses[other].strides, strict=True) if not stride)
        for count in range(min(units, 4), min(units, target.registers - 3, 16) + 1):
            copies, width = ((lane, count),) * (count > 1), 4 * count * target.lanes
            yield Tiling(lane, copies, skipping=sparse)
            if (
                may_pack
                and accesses[other].strides[lane]
                and BLOCK * width <= 0.85 * target.l1
                and 1 < uses <= target.l2 // width
            ):
                yield Tiling(lane, copies, other, sparse)


def _tile_shapes(problem: Problem, target: Target) -> list[tuple[int, int]]:
    if not problem.is_product:
        shapes = [(1, 1), (2, 1), (2, 2), (4, 1), (4, 2)] + [(8, 1)] * (problem.reductions == 1)
    else:
        # Every accumulator needs a register, as do the shorter side's operands and one of the longer side's.
        fits = [(a, b) for b in range(1, 6) for a in range(b, 17) if a * b * problem.reductions + b < target.registers]
        shapes = [(1, 1), (4, 1)] + [(a, b) for a, b in fits if a * b >= min(8, target.registers // 4)]
    return [ordered for shape in shapes for ordered in dict.fromkeys([shape, (shape[1], shape[0])])]


def _units(problem: Problem, axis: int, lane: int | None, target: Target) -> int:
    return -(-problem.extents[axis] // target.lanes) if axis == lane else problem.extents[axis]


def _access_cycles(access: Access, lane: int | None, tile: dict[int, int], target: Target) -> float:
    """The time for which one tile's worth occupies the load and store units."""
    count = math.prod(copies for axis, copies in tile.items() if access.strides[axis])
    if lane is None or access.strides[lane] in (0, 1):
        return count * (1 if access.writes else 0.5)
    if not access.writes and any(access.strides[axis] == 1 and n >= TRANSPOSE for axis, n in tile.items()):
        return count * target.lanes / TRANSPOSE
    return count * target.lanes * (1.2 if access.writes else 0.7)


def _cycles(problem: Problem, tiling: Tiling, target: Target) -> float:
    lane, accesses = tiling.lane, list(problem.accesses)
    units = [_units(problem, axis, lane, target) for axis in range(len(problem.extents))]
    cycles = 0.0
    if tiling.packed is not None:
        packed = accesses[tiling.packed]
        side_by_side = {axis: min(TRANSPOSE, units[axis]) for axis in problem.summed if packed.strides[axis] == 1}
        each = _access_cycles(packed, lane, side_by_side, target) / math.prod(side_by_side.values()) + 1
        each += 3 * (packed.fixed and problem.footprint(packed) > target.l2 // 4)
        vectors = math.prod(n for n, stride in zip(units, packed.strides, strict=True) if stride)
        cycles += (20 + vectors * each) / (problem.runs if problem.packs_ahead(tiling) else 1)
        accesses[tiling.packed] = packed._replace(strides=tuple(int(stride != 0) for stride in packed.strides))
    operands = [accesses[number] for number in problem.operands]
    slowdown = max((_striding_penalty(problem, access, lane, target) for access in operands), default=1)
    skips, in_blocks = tiling.skipping is not None, None not in (tiling.skipping, tiling.packed)
    if tiling.skipping is not None:
        slowdown = accesses[tiling.skipping].density
    if tiling.streams:
        slowdown = 1.15

    sizes = dict(tiling.copies)
    if slowdown > 1 and not tiling.streams and lane in sizes and sizes[lane] * target.lanes % 16:
        slowdown *= 1.1  # neighbouring tiles would each fetch the cache line that they share
    rounds = math.prod(units[axis] for axis in range(problem.parallel) if axis not in sizes)
    steps = math.prod(-(-units[axis] // sizes.get(axis, 1)) for axis in problem.summed)
    pieces = [
        [(1, n)] if axis in problem.summed else [(units[axis] // n, n)] + [(1, units[axis] % n)] * (units[axis] % n > 0)
        for axis, n in sizes.items()
    ]
    for piece in product(*pieces):
        tile = {axis: size for axis, (_, size) in zip(sizes, piece, strict=True)}
        copies = math.prod(tile.values())
        results = math.prod(size for axis, size in tile.items() if axis < problem.parallel)
        memory = sum(_access_cycles(access, lane, tile, target) for access in operands)
        arithmetic = copies * max(problem.inner_operations, 1) / 2
        # Eight accumulators only just hide the latency, and loads compete with arithmetic for issue slots.
        streaming = (
            0
            if in_blocks or tiling.streams
            else sum(_streaming_cycles(problem, a, lane, tile, target) for a in operands)
        )
        step = (
            max(arithmetic, memory, streaming, 1.1 * _LATENCY if steps > 8 else 0)
            + 0.12 * memory
            + (0.4 if skips else 0.1)
        )
        finish = results * problem.outer_operations / 2 + 2 + (problem.reductions > 0) * (copies / 4 + 4)
        finish += sum(_access_cycles(access, lane, tile, target) for access in accesses if not access.inner)
        if skips:  # for each block, finding its zeros and a branch that cannot be predicted
            finish += -(-steps // BLOCK) * (45 + 3 * copies * in_blocks)
        if lane in problem.summed:
            finish += results * problem.reductions * 4
        cycles += (
            rounds * math.prod(count for count, _ in piece) * (bool(problem.summed) * steps * step * slowdown + finish)
        )
        # A nudge towards less code, which compiles sooner.
        cycles += 0.05 * copies * (problem.inner_operations + problem.outer_operations)
    if problem.shared is not None:
        length, size = units[problem.shared], sizes.get(problem.shared, 1)
        first_half = -(-length // size) // 2 * size
        cycles *= 2 * max(first_half, length - first_half) / length
    return cycles


def _streaming_cycles(
    problem: Problem, access: Access, lane: int | None, tile: dict[int, int], target: Target
) -> float:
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
    return (1.3 if stride % 128 == 0 else 1.1) if span > target.l1 else 1.03
