"""Translates View and Place into slices, reshapes and pads, which XLA fuses into the work around them."""

from collections.abc import Sequence
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from graphc_compiler.ir.views import IndexMap, Place
from graphc_runtime.typing import Shape

MOST_SLICES = 16
"""Windows that overlap are a stack of slices, one for each of their values. Longer ones are gathered."""

type _Move = tuple[int, int]
"""The size of a view's axis, and how far each of its steps goes along the base's axis."""


def translate_view(x: Array, index_map: IndexMap, shape: Shape) -> Array:
    """Replaces each axis of the base with the view's axes that move along it, and then orders and broadcasts those."""
    steps = {axis: step for axis, step in enumerate(index_map.steps) if step and shape[axis] > 1}
    order = sorted(steps, key=lambda axis: (steps[axis][0], -abs(steps[axis][1])))
    for source in reversed(range(x.ndim)):
        moves = [(shape[axis], steps[axis][1]) for axis in order if steps[axis][0] == source]
        start = index_map.start[source] + sum((size - 1) * stride for size, stride in moves if stride < 0)
        x = _expand(x, source, start, [(size, abs(stride)) for size, stride in moves])
    x = lax.rev(x, [place for place, axis in enumerate(order) if steps[axis][1] < 0])
    return lax.broadcast_in_dim(lax.transpose(x, list(map(order.index, steps))), shape, list(steps))


def _expand(x: Array, axis: int, start: int, moves: Sequence[_Move]) -> Array:
    """Replaces an axis with one for each of `moves`, whose strides are positive and descending."""
    if not moves:
        return lax.index_in_dim(x, start, axis, keepdims=False)
    (size, stride), *inner = moves
    span = 1 + sum((count - 1) * step for count, step in inner)
    if moves == [(x.shape[axis], 1)]:
        return x
    if not inner:
        return lax.slice_in_dim(x, start, start + (size - 1) * stride + 1, stride, axis)
    if span <= stride:
        margins = [(-start, start + size * stride - n, 0) if at == axis else (0, 0, 0) for at, n in enumerate(x.shape)]
        x = lax.pad(x, np.zeros((), x.dtype), margins) if any(margins[axis]) else x
        return _expand(x.reshape(*x.shape[:axis], size, stride, *x.shape[axis + 1 :]), axis + 1, 0, inner)
    shortest = moves.index(min(moves))
    (size, stride), others = moves[shortest], [*moves[:shortest], *moves[shortest + 1 :]]
    if size <= MOST_SLICES:
        return jnp.stack([_expand(x, axis, start + n * stride, others) for n in range(size)], axis + shortest)
    indices = reduce(np.add.outer, (np.arange(count, dtype=np.int32) * step for count, step in moves))
    return jnp.take(x, start + indices, axis, mode="clip")


def translate_place(parts: Sequence[Array], place: Place, shape: Shape) -> Array:
    dtype, first = parts[0].dtype, place.maps[0]
    fill = np.asarray(place.fill, dtype)
    if len(parts) == 1 and first.is_block():
        ends = zip(first.start, parts[0].shape, shape, strict=True)
        return lax.pad(parts[0], fill, [(start, whole - start - size, 0) for start, size, whole in ends])
    if (axis := _joining_axis(place)) is not None:
        return lax.concatenate([parts[n] for n in np.argsort([each.start[axis] for each in place.maps])], axis)
    numbers = [part.astype(np.int32) if dtype == np.bool_ else part for part in parts]
    total = _added(numbers, place, shape).astype(dtype)
    if not place.fill:
        return total
    return jnp.where(_added([jnp.ones(part.shape, np.float32) for part in parts], place, shape) > 0, total, fill)


def _added(parts: Sequence[Array], place: Place, shape: Shape) -> Array:
    """Writing through a map is the transpose of reading through it."""

    def written(part: Array, index_map: IndexMap) -> Array:
        read = partial(translate_view, index_map=index_map, shape=part.shape)
        total: Array = jax.linear_transpose(read, jax.ShapeDtypeStruct(shape, part.dtype))(part)[0]
        return total

    return reduce(lax.add, map(written, parts, place.maps, strict=True))


def _joining_axis(place: Place) -> int | None:
    """The axis along which the parts, in some order, make up the whole."""
    if not all(each.is_block() for each in place.maps):
        return None
    for axis, length in enumerate(place.shape):
        end = 0
        for part in sorted(place.maps, key=lambda each: each.start[axis]):
            shape = (*place.shape[:axis], part.shape[axis], *place.shape[axis + 1 :])
            if part.shape != shape or part.start[axis] != end:
                break
            end += part.shape[axis]
        else:
            if end == length:
                return axis
    return None
