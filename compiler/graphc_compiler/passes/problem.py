"""A kernel as the tile search sees it, and the search's answer. Only strides and counts: equal kernels share one."""

import math
from dataclasses import dataclass
from functools import cached_property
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
UNPACKED, PACKED = 0.3, 2.5
"""The sizes, as shares of the second cache, up to which an operand is quick to read again and again."""


class Access(NamedTuple):
    strides: tuple[int, ...]
    writes: bool
    inner: bool
    fixed: bool
    """Whether it reads the same values each time the kernel runs within a step."""
    density: float
    """The share of its values that are not zero, if it is a factor of a sum of products; otherwise 1."""
    looked_up: bool


@dataclass(frozen=True)
class Problem:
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

    @cached_property
    def summed(self) -> range:
        return range(self.parallel, len(self.extents))

    @cached_property
    def operands(self) -> list[int]:
        """The accesses that the inner loop repeats."""
        return [n for n, a in enumerate(self.accesses) if a.inner and any(a.strides[k] for k in self.summed)]

    @cached_property
    def is_product(self) -> bool:
        """Whether a tile can use what it loads more than once."""
        return self.reductions > 0 and any(0 in self.accesses[n].strides[: self.parallel] for n in self.operands)

    @cached_property
    def is_plain_product(self) -> bool:
        """Whether it sums along one axis, and its inner loop does nothing but load two values and multiply them."""
        loads = [not self.accesses[n].looked_up and not self.accesses[n].writes for n in self.operands]
        return len(self.summed) == self.reductions == self.inner_operations == 1 and loads == [True, True]

    def can_follow_result(self, room: float, target: Target) -> bool:
        """Whether it updates more than the cache holds, and can walk that row by row from an operand within `room`."""
        late = [access for access in self.accesses if not access.inner and not access.writes]
        if sum(map(self.footprint, late)) <= target.l2 * (1 if self.shared is None else 2):
            return False
        columns = [axis for axis, stride in enumerate(max(late, key=self.footprint).strides) if stride == 1]
        reread = (self.accesses[n] for n in self.operands if any(self.accesses[n].strides[axis] for axis in columns))
        return sum(map(self.footprint, reread)) <= room * target.l2

    def follows_result_only_if_packed(self, target: Target) -> bool:
        can_follow = self.is_product and self.can_follow_result(PACKED, target)
        return can_follow and not self.can_follow_result(UNPACKED, target)

    def packs_ahead(self, method: Method) -> bool:
        """Whether the panels are made once for all its runs."""
        is_fixed = method.packed is not None and self.accesses[method.packed].fixed
        return is_fixed and method.skipping is None and self.runs > 2

    def is_large_weight(self, access: Access, target: Target) -> bool:
        return access.fixed and self.footprint(access) > target.l2 // 4

    def units(self, axis: int, lane: int | None, target: Target) -> int:
        """An axis's length: in vectors if it runs along the lanes."""
        return -(-self.extents[axis] // target.lanes) if axis == lane else self.extents[axis]

    def footprint(self, access: Access) -> int:
        """About how many bytes it touches."""
        along = [(extent, abs(stride)) for extent, stride in zip(self.extents, access.strides, strict=True) if stride]
        return 4 * min(math.prod(extent for extent, _ in along), 1 + sum((n - 1) * stride for n, stride in along))


class Method(NamedTuple):
    """How a kernel is computed, whatever the size of its tile."""

    lane: int | None
    """The axis that vectors run along."""
    packed: int | None = None
    """The access that is first copied into the order in which the inner loop reads it."""
    skipping: int | None = None
    """The access whose zeros the inner loop skips."""
    streams: bool = False
    """Whether a large weight is read in bands, in the order that it lies in memory."""

    @property
    def in_blocks(self) -> bool:
        return self.packed is not None and self.skipping is not None


class Tiling(NamedTuple):
    method: Method
    copies: dict[int, int]
    """The unrolled axes, each with its count: of vectors along the lanes, and of values otherwise."""
    cycles: float
