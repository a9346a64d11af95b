"""Tells a column's wild cells from its long tail, and finds a curve that shortens the tail."""

import math

import numpy as np
from msgspec import Struct

from graphc_runtime.typing import Array

_SAMPLE = 2**14
_FEWEST_ROWS = 20
_LONG_TAIL = 8
"""In robust standard deviations. A normal sample of any likely size stays within five."""


class Curve(Struct, frozen=True):
    """`asinh((x - center) / width)`: a line within about `width` of the center, and a logarithm far from it."""

    center: float
    width: float

    def __call__(self, values: Array | float) -> Array:
        return np.asarray(np.arcsinh((values - self.center) / self.width))

    def inverse(self, curved: float) -> float:
        return self.center + self.width * math.sinh(min(max(curved, -100), 100))


def sorted_sample(values: Array) -> Array:
    return np.sort(values[:: 1 + len(values) // _SAMPLE])


def fences(sample: Array) -> tuple[float, float]:
    """The bounds past which a value is wild: as far beyond the bulk as the bulk is wide, on a logarithmic scale.

    The bulk leaves out the outermost distinct values, so a marker such as -999 is wild however often it occurs.
    """
    distinct = sample[np.append(True, sample[1:] > sample[:-1])]
    if len(sample) < _FEWEST_ROWS or len(distinct) < 3:
        return -math.inf, math.inf
    curve, trimmed = _centered(sample), 1 + len(distinct) // 100
    low, high = float(curve(distinct[trimmed])), float(curve(distinct[-1 - trimmed]))
    margin = max(high - low, 2)
    return curve.inverse(low - margin), curve.inverse(high + margin)


def curve_for(sample: Array) -> Curve | None:
    """For a sample without its wild values. None unless it has a long tail."""
    positives = sample[sample > 0]
    if len(sample) < _FEWEST_ROWS or np.count_nonzero(sample[1:] > sample[:-1]) < _FEWEST_ROWS:
        return None
    if sample[0] >= 0 and _quantile(positives, 0.9) > 4 * _quantile(positives, 0.5):
        return Curve(0, _quantile(positives, 0.05))  # amounts that span orders of magnitude
    curve = _centered(sample)
    farthest = max(curve.center - sample[0], sample[-1] - curve.center)
    return curve if farthest > _LONG_TAIL * curve.width / 3 else None


def _centered(sample: Array) -> Curve:
    """Nearly straight within three robust standard deviations. Values at the median do not count, since most may be."""
    median = _quantile(sample, 0.5)
    deviations = np.sort(np.abs(sample[sample != median] - median))
    return Curve(median, 3 * 1.4826 * float(deviations[(len(deviations) - 1) // 2]))


def _quantile(ordered: Array, share: float) -> float:
    return float(ordered[int(share * (len(ordered) - 1))])
