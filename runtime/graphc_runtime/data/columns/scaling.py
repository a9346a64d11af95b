"""Fits, applies and undoes the offset and scale that bring numbers into the range where networks train well."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphc_runtime.typing import Array, Shape

FAR_OUTSIDE = 3
"""A value is far outside the range of training once it is this many times that range's width away."""
_ROUNDING = 4 * np.finfo(np.float64).eps


class Scaled:
    """The base of the encodings of inputs and targets. The network sees `(value - offset) / scale`."""

    __slots__ = ()
    shape: Shape
    offset: tuple[float, ...] | None
    scale: tuple[float, ...] | None
    """With `offset`, a number for each column of a table or channel of an array. None where values are not scaled."""

    def unscale[Values](self, values: Values, constant: Callable[[tuple[float, ...]], Any] = np.array) -> Values:
        """Takes rows back to the data's own units. For a tensor of the IR, `constant` must make a constant tensor."""
        if self.offset is None or self.scale is None:
            return values
        rows: Any = values
        shape, width = rows.shape, len(self.scale)
        if shape[-1] != width:  # A stated shape may have split or joined the columns.
            rows = rows.reshape((shape[0], math.prod(shape[1:]) // width, width))
        unscaled: Values = (rows * constant(self.scale) + constant(self.offset)).reshape(shape)
        return unscaled

    def has_valid_scaling(self) -> bool:
        if self.offset is None or self.scale is None:
            return self.offset is self.scale
        width = len(self.scale)
        return len(self.offset) == width > 0 and math.prod(self.shape) % width == 0 and all(self.scale)


def fit_scaling(values: Array, method: str) -> tuple[Array, Array, Array, Array]:
    """An offset, a scale, the least and the greatest value, over the first axis.

    A constant is only shifted: its deviation would be rounding noise.
    """
    low, high = values.min(0).astype(np.float64), values.max(0).astype(np.float64)
    if method == "none":
        return np.zeros(values.shape[1:]), np.ones(values.shape[1:]), low, high
    if method == "minmax":
        offset, scale = low, high - low
    else:
        offset, scale = values.mean(0, np.float64), values.std(0, np.float64)
    constant = (high - low <= _ROUNDING * np.maximum(abs(low), abs(high))) | (scale == 0)
    return np.where(constant, low, offset), np.where(constant, 1.0, scale), low, high


def widened(low: float, high: float, share: float) -> tuple[float, float]:
    """The range, with that share of its width added at each end."""
    margin = share * (high - low or max(abs(low), 1))
    return low - margin, high + margin


def scaled(values: Array, offset: object, scale: object) -> Array:
    """`(values - offset) / scale`, computed in float64 and returned as float32."""
    out = np.empty(values.shape, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        np.divide(values - np.asarray(offset, np.float64), np.asarray(scale), out=out)
    return out
