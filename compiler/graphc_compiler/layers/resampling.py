"""Layers that take spatial axes to stated sizes.

From n values to m, the pattern of weights repeats gcd(n, m) times, so each axis is a window and a small table.
"""

import math
from collections.abc import Callable
from string import ascii_lowercase
from typing import Literal

import numpy as np

from graphc_compiler.ir import Tensor, broadcast_to, concat, contract, expand_dims, slice_axis, table, where, window
from graphc_compiler.ir.tensor import Array
from graphc_compiler.layers.definition import option
from graphc_compiler.layers.scope import Layer, LayerError, Scope, layer
from graphc_compiler.layers.sequences import masked
from graphc_compiler.layers.windows import PerAxis, per_axis

type Pattern = Callable[[int, int], Array]
"""For a period of so many inputs and outputs, each output's weights. Extra columns reach equally past both ends."""

_LARGEST_TABLE = 2**22


def _nearest(inputs: int, outputs: int) -> Array:
    return np.asarray(np.arange(outputs)[:, None] * inputs // outputs == np.arange(inputs), float)


def _area(inputs: int, outputs: int) -> Array:
    edges, cells = np.arange(outputs)[:, None] * inputs, np.arange(inputs) * outputs
    overlaps = (cells < edges + inputs) & (cells + outputs > edges)
    return np.asarray(overlaps / overlaps.sum(1, keepdims=True))


def _distances(inputs: int, outputs: int, reach: int) -> Array:
    centers = (np.arange(outputs)[:, None] + 0.5) * inputs / outputs - 0.5
    return np.asarray(abs(centers - np.arange(-reach, inputs + reach)))


def _linear(inputs: int, outputs: int) -> Array:
    return (1 - _distances(inputs, outputs, int(outputs > inputs))).clip(0)


def _cubic(inputs: int, outputs: int, sharpness: float = -0.75) -> Array:
    d = _distances(inputs, outputs, 2)
    near, far = ((sharpness + 2) * d - (sharpness + 3)) * d * d + 1, sharpness * (d - 1) * (d - 2) ** 2
    return np.where(d < 1, near, np.where(d < 2, far, 0))


def _weighted_sum(periods: Tensor, weights: Array, axis: int) -> Tensor:
    if weights.shape[1] == 1:  # plain repetition
        return broadcast_to(periods, (*periods.shape[:axis], len(weights), *periods.shape[axis + 1 :]))
    if len(weights) == 1 and np.ptp(weights) == 0:
        return periods.mean(axis, keepdims=True)
    letters = ascii_lowercase[: periods.rank]
    return contract(f"{letters},O{letters[axis]}->{letters.replace(letters[axis], 'O')}", periods, table(weights))


def _greatest(periods: Tensor, weights: Array, axis: int) -> Tensor:
    if len(weights) == 1:
        return periods.max(axis, keepdims=True)
    inside = table(weights.reshape(*weights.shape, *[1] * (periods.rank - axis - 1))) > 0
    return where(inside, expand_dims(periods, axis), -math.inf).max(axis + 1)


def _extend_edges(x: Tensor, axis: int, width: int) -> Tensor:
    shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
    first, last = (broadcast_to(edge, shape) for edge in (slice_axis(x, axis, 0, 1), slice_axis(x, axis, -1, None)))
    return concat([first, x, last], axis)


def _resample(
    x: Tensor, sizes: tuple[int, ...], pattern: Pattern, combine: Callable[[Tensor, Array, int], Tensor]
) -> Tensor:
    for axis, size in reversed(list(enumerate(sizes, 1))):
        before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if size == length:
            continue
        repeats, ones = math.gcd(length, size), [1] * (axis - 1)
        stride, outputs = length // repeats, size // repeats
        if stride * outputs > _LARGEST_TABLE:
            raise LayerError(
                f"going from {length:,} to {size:,} values is past the limit of {_LARGEST_TABLE:,} weights",
                help="choose a size that has a larger common factor with the input's",
            )
        weights = pattern(stride, outputs)
        taps = weights.shape[1]
        extended = _extend_edges(x, axis, (taps - stride) // 2) if taps > stride else x
        periods = window(extended, [*ones, taps], [*ones, stride], [*ones, 1]).reshape((*before, repeats, taps, *after))
        x = combine(periods, weights, axis + 1).reshape((*before, size, *after))
    return x


@layer("resize")
class Resize(Layer):
    """Interpolates (batch, *space, channels) to another size, as PyTorch's `interpolate` does by default."""

    size: PerAxis = option("The new size, for every spatial axis or for each.", minimum=1)
    method: Literal["nearest", "bilinear", "bicubic", "area"] = option(
        "How to fill in, at any number of axes. `area` averages, which suits shrinking.", default="nearest"
    )

    selects = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        patterns: dict[str, Pattern] = {"nearest": _nearest, "bilinear": _linear, "bicubic": _cubic, "area": _area}
        return _resample(masked(x, scope.mask), per_axis(x, "size", self.size), patterns[self.method], _weighted_sum)


@layer("adaptive_avg_pool")
class AdaptiveAvgPool(Layer):
    """The mean of each of a stated number of windows, which overlap where that number does not divide the input."""

    output_size: PerAxis = option("The number of windows, for every spatial axis or for each.", minimum=1)

    selects = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return _resample(masked(x, scope.mask), per_axis(x, "output_size", self.output_size), _area, _weighted_sum)


@layer("adaptive_max_pool")
class AdaptiveMaxPool(AdaptiveAvgPool):
    """The greatest value in each of a stated number of windows, which overlap as `adaptive_avg_pool`'s do."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return _resample(masked(x, scope.mask), per_axis(x, "output_size", self.output_size), _area, _greatest)
