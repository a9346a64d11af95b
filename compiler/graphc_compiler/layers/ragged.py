"""Finds and moves the real steps of padded sequences, which differ by row. Time is axis 1; positions are floats."""

import math
from typing import NamedTuple

import numpy as np

from graphc_compiler.ir import (
    BATCH,
    Tensor,
    contract,
    equal,
    expand_dims,
    iota,
    maximum,
    pad,
    slice_axis,
    table,
    to_float,
    to_int,
    where,
)
from graphc_compiler.layers.sequences import expand_like, masked


def arange(count: int) -> Tensor:
    return to_float(iota((count,), 0))


def quotient(x: Tensor, divisor: int) -> Tensor:
    """`x // divisor`, for floats that hold whole numbers of at least zero."""
    return x if divisor == 1 else to_float(to_int((x + 0.5) * (1 / divisor)))


class Extent(NamedTuple):
    """Each row's first real step, and the number of steps from there to its last, as (batch, 1). Both are 0 if none."""

    start: Tensor
    length: Tensor

    @staticmethod
    def of(mask: Tensor) -> Extent:
        steps = mask.shape[1]
        stop = where(mask, arange(steps) + 1, 0).max(1, keepdims=True)
        start = where(stop > 0, steps - where(mask, steps - arange(steps), 0).max(1, keepdims=True), 0)
        return Extent(start, stop - start)

    def mask(self, steps: int) -> Tensor:
        return (self.start <= arange(steps)) & (arange(steps) < self.start + self.length)

    def resized(self, start: Tensor, length: Tensor) -> Extent:
        """Another extent, in which a row that was all padding stays empty."""
        return Extent(start, where(self.length > 0, maximum(length, 0), 0))


def padded_steps(x: Tensor, before: int, after: int, fill: float = 0.0) -> Tensor:
    return pad(x, [(0, 0), (before, after), *[(0, 0)] * (x.rank - 2)], fill)


def shifted(x: Tensor, offset: Tensor, offsets: range, steps: int, fill: float) -> Tensor:
    """`x[row, offset[row]:][:steps]` for offsets within `offsets`, as one conditional shift for each bit of them."""
    moves = [2**bit for bit in reversed(range((len(offsets) - 1).bit_length()))]
    needed = steps + sum(moves)
    x = padded_steps(x, -offsets.start, max(needed + offsets.start - x.shape[1], 0), fill)
    x, left = slice_axis(x, 1, 0, needed), offset - offsets.start
    for move in moves:
        x = where(expand_like(left >= move, x), slice_axis(x, 1, move, None), slice_axis(x, 1, 0, -move))
        left = where(left >= move, left - move, left)
    return x


def positions(mask: Tensor) -> Tensor:
    """How many real steps come before each step. Counting within blocks and then over them keeps long rows cheap."""
    steps = mask.shape[1]
    size = math.isqrt(steps - 1) + 1
    blocks = padded_steps(to_float(mask), 0, size * size - steps).reshape((BATCH, size, size))
    earlier = table(np.triu(np.ones((size, size)), 1))
    counts = contract("bks,st->bkt", blocks, earlier) + expand_dims(contract("bs,st->bt", blocks.sum(2), earlier), 2)
    return slice_axis(counts.reshape((BATCH, size * size)), 1, 0, steps)


def mixed_steps(weights: Tensor, x: Tensor) -> Tensor:
    """Each row's steps, combined by its own (batch, new steps, steps) weights."""
    return contract("bot,bt...->bo...", weights, x)


class Compaction:
    """Moves each row's real steps to its front, which closes the gaps between them, and moves results back."""

    def __init__(self, mask: Tensor) -> None:
        steps, self._old = arange(mask.shape[1]), mask
        self.mask = steps < to_float(mask).sum(1, keepdims=True)
        self._moves = to_float(equal(expand_dims(where(mask, positions(mask), -1), 1), expand_dims(steps, 1)))

    def compact(self, x: Tensor) -> Tensor:
        return mixed_steps(self._moves, masked(x, self._old))

    def restore(self, x: Tensor) -> Tensor:
        return contract("bot,bo...->bt...", self._moves, x)
