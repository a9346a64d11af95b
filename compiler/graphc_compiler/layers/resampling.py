"""Layers that resample spatial axes to stated sizes: `resize` and adaptive pooling.

Each output is a weighted sum of inputs. From n values to m, the weights repeat gcd(n, m) times, so an axis is cut into
that many periods, which share one small table. In a padded sequence, each row has weights for its own length.
"""

import math
from collections.abc import Callable
from string import ascii_lowercase
from typing import Literal, NamedTuple

import numpy as np

from graphc_compiler.definition import option
from graphc_compiler.ir import (
    BATCH,
    Tensor,
    broadcast_to,
    concat,
    constant,
    contract,
    equal,
    expand_dims,
    maximum,
    slice_axis,
    table,
    to_float,
    where,
    window,
)
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.layers.ragged import arange, mixed_steps, positions
from graphc_compiler.layers.scope import Layer, LayerError, Scope, layer
from graphc_compiler.layers.sequences import expand_like, masked
from graphc_compiler.layers.windows import PerAxis, per_axis
from graphc_runtime.typing import Array

_LARGEST_TABLE = 2**22


def _nearest(cell: Tensor, inputs: Tensor, outputs: int) -> Tensor:
    edges = expand_dims(arange(outputs), 1) * inputs
    return to_float((cell * outputs <= edges) & (edges < (cell + 1) * outputs))


def _area(cell: Tensor, inputs: Tensor, outputs: int) -> Tensor:
    edges = expand_dims(arange(outputs), 1) * inputs
    return to_float((cell * outputs < edges + inputs) & (edges < (cell + 1) * outputs))


def _distances(cell: Tensor, inputs: Tensor, outputs: int) -> Tensor:
    # The numerator is a whole number, so a distance of zero is exactly that.
    return abs((2 * expand_dims(arange(outputs), 1) + 1) * inputs - (2 * cell + 1) * outputs) / (2 * outputs)


def _linear(cell: Tensor, inputs: Tensor, outputs: int) -> Tensor:
    return maximum(1 - _distances(cell, inputs, outputs), 0)


def _cubic(cell: Tensor, inputs: Tensor, outputs: int, sharpness: float = -0.75) -> Tensor:
    d = _distances(cell, inputs, outputs)
    near, far = ((sharpness + 2) * d - (sharpness + 3)) * d * d + 1, sharpness * (d - 1) * (d - 2) * (d - 2)
    return where(d < 1, near, where(d < 2, far, 0))


class _Filter(NamedTuple):
    weight: Callable[[Tensor, Tensor, int], Tensor]
    """From the inputs' positions, their number and the number of outputs, to weights of shape (outputs, inputs)."""
    reach: int = 0
    """How many positions past either end the filter reads. Those positions repeat the value at that end."""

    def of_period(self, inputs: int, outputs: int) -> Array:
        """The weights for one period, as (outputs, inputs), with extra columns on both sides for the reach."""
        reach = 0 if self.weight is _linear and outputs < inputs else self.reach
        weights = _normalized(self.weight(arange(inputs + 2 * reach) - reach, constant(inputs), outputs))
        return interpret([weights], {})[weights]

    def of_padded(self, mask: Tensor, outputs: int) -> Tensor:
        """Weights of shape (batch, outputs, steps) that resample only the real steps of each row."""
        cell, inputs = expand_dims(positions(mask), 1), to_float(mask).sum(1).reshape((BATCH, 1, 1))
        weights = self.weight(cell, inputs, outputs)
        for past in range(1, self.reach + 1):
            for end, beyond in ((0, constant(-past)), (inputs - 1, inputs + (past - 1))):
                weights = weights + where(equal(cell, end), self.weight(beyond, inputs, outputs), 0)
        return _normalized(where(expand_dims(mask, 1), weights, 0))


def _normalized(weights: Tensor) -> Tensor:
    return weights / maximum(weights.sum(-1, keepdims=True), 0.5)


_FILTERS = {
    "nearest": _Filter(_nearest),
    "bilinear": _Filter(_linear, 1),
    "bicubic": _Filter(_cubic, 2),
    "area": _Filter(_area),
}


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


def _resample_padded(scope: Scope, x: Tensor, mask: Tensor, size: int, method: _Filter, greatest: bool) -> Tensor:
    """Each row's real steps are stretched over all `size` new steps, as if the row had no padding."""
    weights, has_steps = method.of_padded(mask, size), to_float(mask).max(1, keepdims=True) > 0
    scope.set_mask(broadcast_to(has_steps, (BATCH, size)))
    if not greatest:
        return mixed_steps(weights, masked(x, mask))
    steps = expand_dims(x, 1)
    return masked(where(expand_like(weights > 0, steps), steps, -math.inf).max(2), has_steps)


def _resample(scope: Scope, x: Tensor, sizes: tuple[int, ...], method: _Filter, *, greatest: bool = False) -> Tensor:
    if scope.mask is not None:
        x = _resample_padded(scope, x, scope.mask, sizes[0], method, greatest)
    combine = _greatest if greatest else _weighted_sum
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
        weights = method.of_period(stride, outputs)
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

    keeps_range = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return _resample(scope, x, per_axis(x, "size", self.size), _FILTERS[self.method])


@layer("adaptive_avg_pool")
class AdaptiveAvgPool(Layer):
    """The mean of each of a stated number of windows, which overlap where that number does not divide the input."""

    output_size: PerAxis = option("The number of windows, for every spatial axis or for each.", minimum=1)

    keeps_range = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return _resample(scope, x, per_axis(x, "output_size", self.output_size), _FILTERS["area"])


@layer("adaptive_max_pool")
class AdaptiveMaxPool(AdaptiveAvgPool):
    """The greatest value in each of a stated number of windows, which overlap as `adaptive_avg_pool`'s do."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return _resample(scope, x, per_axis(x, "output_size", self.output_size), _FILTERS["area"], greatest=True)
