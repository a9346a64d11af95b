"""Fits the shift and scale that bring numbers near the range in which networks train well."""

import math

import numpy as np

from graphc_runtime.typing import Array, Shape

_ROUNDING = 4 * np.finfo(np.float64).eps


def fit_scaling(values: Array, method: str) -> tuple[Array, Array]:
    """An offset and a scale over the first axis. A constant is only shifted: its deviation would be rounding noise."""
    if method == "none":
        return np.zeros(values.shape[1:]), np.ones(values.shape[1:])
    low, high = values.min(0).astype(np.float64), values.max(0).astype(np.float64)
    if method == "minmax":
        offset, scale = low, high - low
    else:
        offset, scale = values.mean(0, np.float64), values.std(0, np.float64)
    constant = (high - low <= _ROUNDING * np.maximum(abs(low), abs(high))) | (scale == 0)
    return np.where(constant, low, offset), np.where(constant, 1.0, scale)


def is_scaling(offset: tuple[float, ...] | None, scale: tuple[float, ...] | None, shape: Shape) -> bool:
    """Whether these can scale rows of that shape."""
    if offset is None or scale is None:
        return offset is scale
    return len(offset) == len(scale) > 0 and math.prod(shape) % len(scale) == 0 and all(scale)


def scaled(values: Array, offset: object, scale: object, out: Array | None = None) -> Array:
    """As float32, though computed in float64."""
    out = np.empty(values.shape, np.float32) if out is None else out
    with np.errstate(over="ignore", invalid="ignore"):
        np.divide(values - np.asarray(offset, np.float64), np.asarray(scale), out=out)
    return out
