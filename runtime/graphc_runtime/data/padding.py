"""Keeps whatever a target holds at padded steps from being learned, or refused."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from graphc_runtime.typing import Array

if TYPE_CHECKING:
    from graphc_runtime.data.inputs import InputEncoding

type RealSteps = Callable[[Mapping[str, InputEncoding], Mapping[str, Array]], Mapping[str, Array]]
"""From the encoded inputs, a mask of (rows, steps) for each output that is a padded sequence."""


def by_step(target: Array, real: Array) -> Array | None:
    """As (rows, steps, values), if the target has such a shape."""
    fits = (
        target.ndim > 1 and len(target) == len(real) and target.size and not math.prod(target.shape[1:]) % real.shape[1]
    )
    return target.reshape(*real.shape, -1) if fits else None


def real_part(target: Array, real: Array | None) -> Array:
    """The real steps alone, as rows."""
    steps = None if real is None else by_step(target, real)
    return target if steps is None else steps[real]


def without_padding(target: Array, real: Array | None) -> Array:
    """With a copy of the first real step at every padded one, so that it holds nothing that real steps do not."""
    if real is None or (steps := by_step(target, real)) is None:
        return target
    usual = steps[np.unravel_index(real.argmax(), real.shape)] if real.any() else np.zeros((), target.dtype)
    return np.where(real[..., None], steps, usual).reshape(target.shape)
