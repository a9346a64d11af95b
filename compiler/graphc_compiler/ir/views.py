"""Primitives that move values without changing them.

A View reads through an affine map of indices and a Place writes through one. Each is the other's gradient, and
between them they permute, broadcast, slice, window, pad and concatenate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest

import numpy as np
from numpy.lib.stride_tricks import as_strided

from graphc_compiler.ir.tensor import BATCH, DType, Primitive, ShapeError, Tensor, format_shape
from graphc_runtime.typing import Array, Shape


@dataclass(frozen=True)
class IndexMap:
    """Takes an index of `shape` to an index of a base tensor."""

    shape: Shape
    steps: tuple[tuple[int, int] | None, ...]
    """For each axis, the base's axis that it moves along and by how much; None where it repeats."""
    start: tuple[int, ...]
    """The base's index that index zero maps to."""

    @staticmethod
    def block(shape: Shape, start: Sequence[int]) -> IndexMap:
        return IndexMap(shape, tuple((axis, 1) for axis in range(len(shape))), tuple(start))

    def is_block(self) -> bool:
        """Whether it picks a box out of its base, with the axes in their own order."""
        axes = enumerate(zip(self.shape, self.steps, strict=True))
        return len(self.shape) == len(self.start) and all(n == 1 or step == (axis, 1) for axis, (n, step) in axes)

    def read(self, base: Array, rows: int) -> Array:
        strides = [base.strides[step[0]] * step[1] if step else 0 for step in self.steps]
        corner = base[tuple(slice(index, None) for index in self.start)] if self.start else base
        return as_strided(corner, [rows if size == BATCH else size for size in self.shape], strides, writeable=False)

    def visits(self, axis: int, length: int) -> Array:
        """How often it reaches each index along one axis of the base, while its other axes stand still."""
        indices = np.array(self.start[axis])
        for size, step in zip(self.shape, self.steps, strict=True):
            if step and step[0] == axis:
                indices = np.add.outer(indices, step[1] * np.arange(size))
        return np.bincount(indices.ravel(), minlength=length)

    def after(self, inner: IndexMap) -> IndexMap:
        """The map through this one and then `inner`, whose shape is this one's base."""
        start = list(inner.start)
        for index, step in zip(self.start, inner.steps, strict=True):
            if step:
                start[step[0]] += index * step[1]
        steps = tuple(
            (through[0], through[1] * step[1]) if step and (through := inner.steps[step[0]]) else None
            for step in self.steps
        )
        return IndexMap(self.shape, steps, tuple(start))

    def inverse(self, base: Shape) -> IndexMap | None:
        """The map back, where this one only reorders axes or adds and drops axes of size one."""
        moves = {step[0]: axis for axis, step in enumerate(self.steps) if step and step[1] == 1}
        steps = tuple(
            (moves[axis], 1) if axis in moves and self.shape[moves[axis]] == size else None
            for axis, size in enumerate(base)
        )
        whole = all(step or size == 1 for step, size in zip(steps, base, strict=True))
        if whole and math.prod(base) == math.prod(self.shape) and not any(self.start):
            return IndexMap(base, steps, (0,) * len(self.shape))
        return None


@dataclass(frozen=True)
class View(Primitive):
    map: IndexMap

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        return self.map.shape, inputs[0].dtype

    def evaluate(self, shape: Shape, *inputs: Array) -> Array:
        return self.map.read(inputs[0], shape[0] if shape else 0)

    def gradient(self, result: Tensor, cotangent: Tensor, position: int) -> Tensor:
        moving = [axis for axis, step in enumerate(self.map.steps) if step]
        total = cotangent.sum([axis for axis in range(result.rank) if axis not in moving])
        rest = IndexMap(total.shape, tuple(self.map.steps[axis] for axis in moving), self.map.start)
        base = result.inputs[0].shape
        back = rest.inverse(base)
        return view(total, back) if back else Place(base, (rest,))(total)


@dataclass(frozen=True)
class Place(Primitive):
    """Writes each input through its map. Values that meet are added, and positions that get none hold `fill`."""

    shape: Shape
    maps: tuple[IndexMap, ...]
    fill: float = 0.0

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        if len({source.dtype for source in inputs}) > 1:
            raise ShapeError(f"cannot join {' and '.join(source.dtype for source in inputs)} values")
        return self.shape, inputs[0].dtype

    def evaluate(self, shape: Shape, *inputs: Array) -> Array:
        size = math.prod(shape)
        flat = np.arange(size).reshape(shape)
        targets = np.concatenate([part.read(flat, shape[0]).ravel() for part in self.maps])
        values = np.concatenate([source.ravel() for source in inputs])
        written = np.bincount(targets, minlength=size) > 0
        return np.where(written, np.bincount(targets, values, size), self.fill).reshape(shape)

    def gradient(self, result: Tensor, cotangent: Tensor, position: int) -> Tensor:
        return view(cotangent, self.maps[position])

    def overlaps(self) -> bool:
        """Whether any values meet: of one input along some axis, or of two inputs along every axis."""
        meet = ~np.eye(len(self.maps), dtype=bool)
        for axis, length in enumerate(self.shape):
            if length != BATCH:
                visits = np.stack([part.visits(axis, length) for part in self.maps]).astype(np.float32)
                if visits.max() > 1:
                    return True
                meet &= visits @ visits.T > 0
        return bool(meet.any())


@dataclass(frozen=True)
class Reshape(Primitive):
    shape: Shape

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        if math.prod(self.shape) != math.prod(inputs[0].shape):
            raise ShapeError(f"cannot reshape {format_shape(inputs[0].shape)} to {format_shape(self.shape)}")
        return self.shape, inputs[0].dtype

    def evaluate(self, shape: Shape, *inputs: Array) -> Array:
        return inputs[0].reshape(shape)

    def gradient(self, result: Tensor, cotangent: Tensor, position: int) -> Tensor:
        return reshape(cotangent, result.inputs[0].shape)


def view(x: Tensor, index_map: IndexMap) -> Tensor:
    if isinstance(x.op, View):
        index_map, x = index_map.after(x.op.map), x.inputs[0]
    # An axis of size one never moves; saying so gives equal views equal maps.
    steps = tuple(None if size == 1 else step for size, step in zip(index_map.shape, index_map.steps, strict=True))
    if index_map.shape == x.shape and index_map.is_block() and not any(index_map.start):
        return x
    return View(IndexMap(index_map.shape, steps, index_map.start))(x)


def normalize_axis(x: Tensor, axis: int) -> int:
    if not -x.rank <= axis < x.rank:
        raise ShapeError(f"a tensor of shape {format_shape(x.shape)} has no axis {axis}")
    return axis % x.rank


def _feature_axis(x: Tensor, axis: int) -> int:
    axis = normalize_axis(x, axis)
    if x.shape[axis] == BATCH:
        raise ShapeError(f"axis {axis} of {format_shape(x.shape)} is the batch axis, whose rows must stay apart")
    return axis


def _replace(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def reshape(x: Tensor, shape: Shape) -> Tensor:
    if isinstance(x.op, Reshape):
        x = x.inputs[0]
    result = Reshape(shape)(x)
    # Splitting axes is affine, which lets it fuse; only merging them needs the values in memory.
    steps: list[tuple[int, int] | None] = []
    axis, rest = -1, 1
    for size in shape:
        while rest == 1 and size != 1:
            axis += 1
            rest = x.shape[axis]
        if rest % size or (size != 1 and (size == BATCH) != (rest == BATCH)):
            return result
        rest //= size
        steps.append(None if size == 1 else (axis, rest))
    return view(x, IndexMap(shape, tuple(steps), (0,) * x.rank))


def permute(x: Tensor, order: Sequence[int]) -> Tensor:
    axes = [normalize_axis(x, axis) for axis in order]
    if sorted(axes) != list(range(x.rank)):
        raise ShapeError(f"{list(order)} is not an order of the axes of {format_shape(x.shape)}")
    return view(x, IndexMap(tuple(x.shape[axis] for axis in axes), tuple((axis, 1) for axis in axes), (0,) * x.rank))


def expand_dims(x: Tensor, axis: int) -> Tensor:
    axis %= x.rank + 1
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def broadcast_shapes(*shapes: Shape) -> Shape:
    result = []
    for sizes in zip_longest(*map(reversed, shapes), fillvalue=1):
        wide = set(sizes) - {1}
        if len(wide) > 1:
            raise ShapeError(f"shapes {' and '.join(map(format_shape, shapes))} do not broadcast")
        result.append(wide.pop() if wide else 1)
    return tuple(reversed(result))


def broadcast_to(x: Tensor, shape: Shape) -> Tensor:
    if x.shape == shape:
        return x
    if broadcast_shapes(x.shape, shape) != shape:
        raise ShapeError(f"cannot broadcast {format_shape(x.shape)} to {format_shape(shape)}")
    steps = [(axis, 1) if size != 1 else None for axis, size in enumerate(x.shape)]
    return view(x, IndexMap(shape, (*[None] * (len(shape) - x.rank), *steps), (0,) * x.rank))


def slice_axis(x: Tensor, axis: int, start: int | None, stop: int | None, step: int = 1) -> Tensor:
    """`x[start:stop:step]` along one axis. A negative step reverses it."""
    axis = _feature_axis(x, axis)
    kept = range(x.shape[axis])[start:stop:step]
    if not kept:
        raise ShapeError(f"{start}:{stop} leaves nothing of axis {axis} of {format_shape(x.shape)}")
    steps = tuple((other, step if other == axis else 1) for other in range(x.rank))
    return view(x, IndexMap(_replace(x.shape, axis, len(kept)), steps, _replace((0,) * x.rank, axis, kept[0])))


def pad(x: Tensor, widths: Sequence[tuple[int, int]], fill: float = 0.0) -> Tensor:
    """Extend each axis by a (before, after) pair of widths; (0, 0) for the batch axis."""
    padded = [_feature_axis(x, axis) for axis, pair in enumerate(widths) if any(pair)]
    shape = tuple(size + before + after for size, (before, after) in zip(x.shape, widths, strict=True))
    return Place(shape, (IndexMap.block(x.shape, [before for before, _ in widths]),), fill)(x) if padded else x


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    first = parts[0]
    axis = _feature_axis(first, axis)
    if any(part.rank != first.rank or _replace(part.shape, axis, first.shape[axis]) != first.shape for part in parts):
        shapes = " and ".join(format_shape(part.shape) for part in parts)
        raise ShapeError(f"shapes {shapes} must be equal on every axis but {axis}")
    *starts, total = accumulate((part.shape[axis] for part in parts), initial=0)
    maps = tuple(
        IndexMap.block(part.shape, _replace((0,) * first.rank, axis, start))
        for part, start in zip(parts, starts, strict=True)
    )
    return Place(_replace(first.shape, axis, total), maps)(*parts) if len(parts) > 1 else first


def window_map(base: Shape, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> IndexMap:
    spatial = range(1, 1 + len(sizes))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations, strict=True)]
    if len(base) <= len(sizes) or any(base[axis] < span for axis, span in zip(spatial, spans, strict=True)):
        raise ShapeError(f"a window of {' x '.join(map(str, spans))} does not fit in {format_shape(base)}")
    counts = [(base[axis] - span) // stride + 1 for axis, span, stride in zip(spatial, spans, strides, strict=True)]
    channels = [(axis, 1) for axis in range(spatial.stop, len(base))]
    steps = ((0, 1), *zip(spatial, strides, strict=True), *zip(spatial, dilations, strict=True), *channels)
    return IndexMap((base[0], *counts, *sizes, *base[spatial.stop :]), steps, (0,) * len(base))


def window(x: Tensor, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Tensor:
    """(batch, *space, *channels) to (batch, *positions, *sizes, *channels), without copying."""
    return view(x, window_map(x.shape, sizes, strides, dilations))


def unwindow(x: Tensor, space: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Tensor:
    """The transpose of `window`: adds every window back into (batch, *space, *channels)."""
    rank = len(space)
    shape = (x.shape[0], *space, *x.shape[1 + 2 * rank :])
    index_map = window_map(shape, x.shape[1 + rank : 1 + 2 * rank], strides, dilations)
    if index_map.shape != x.shape:
        raise ShapeError(f"{format_shape(x.shape)} is not the windows of {format_shape(shape)}")
    return Place(shape, (index_map,))(x)
