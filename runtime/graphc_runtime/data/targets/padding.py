"""Keeps the values at a sequence's padded steps from being learned, or from being refused as invalid.

`real` is a mask of (rows, steps) that is false at padding, or None for an output that is not a padded sequence.
"""

import math

import numpy as np

from graphc_runtime.typing import Array


def _by_step(target: Array, real: Array) -> Array | None:
    """The target as (rows, steps, values), or None if its shape does not allow that."""
    if target.ndim < 2 or len(target) != len(real) or not target.size or math.prod(target.shape[1:]) % real.shape[1]:
        return None
    return target.reshape(*real.shape, -1)


def real_part(target: Array, real: Array | None) -> Array:
    """The steps that are not padding, as rows."""
    steps = None if real is None else _by_step(target, real)
    return target if steps is None else steps[real]


def without_padding(target: Array, real: Array | None) -> Array:
    """The target with every padded step replaced by the first real step, so that it holds only valid values."""
    if real is None or (steps := _by_step(target, real)) is None:
        return target
    usual = steps[np.unravel_index(real.argmax(), real.shape)] if real.any() else np.zeros((), target.dtype)
    return np.where(real[..., None], steps, usual).reshape(target.shape)
