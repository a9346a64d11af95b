"""The plain forecast that each window of a series starts from, and the units in which a network corrects it."""

from copy import replace

import numpy as np
from msgspec import Struct, structs

from graphc_runtime.typing import Array

MOST_CURVED = 30
FINEST_NOISE = 1e-4
"""Float32 would round away the moves of a window whose noise is less."""


class Baselines(Struct, frozen=True):
    """Each array has a row for each window. Those with three axes are by window, step ahead and target column."""

    steps: Array
    """The first step that the window forecasts, as a position in its timeline."""
    size: Array
    """The mean magnitude of the window. The next three are relative to it, and lie on the curve."""
    start: Array
    scale: Array
    """What 1 in the network's input and output stands for."""
    noise: Array
    """How far the window moves in a step."""
    bend: Array
    """The share of the size above which the curve turns from a line to a logarithm. 0 for no curve."""
    floor: Array
    """No forecast is lower."""
    actual: Array
    naive: Array
    """The value of the last season, or with no seasons the last value."""
    counts: Array
    """How much each actual value counts: 0 where it is missing, or belongs to another part of the data."""

    def take(self, rows: Array) -> Baselines:
        return Baselines(*(array[rows] for array in structs.astuple(self)))

    def within(self, is_allowed: Array) -> Baselines:
        """Counts only the actual values at the steps of the timeline where `is_allowed`."""
        ahead = self.steps[:, None] + np.arange(self.start.shape[1])
        return replace(self, counts=self.counts * is_allowed.take(ahead, mode="clip")[..., None])

    def encoded_actual(self) -> Array:
        """What the network should give, with 0 for a missing value."""
        encoded = (relative(self.actual, self.size, self.bend) - self.start) / self.scale
        return np.where(np.isnan(encoded), 0, encoded)

    def decode(self, outputs: Array, margins: Array | float = 0) -> Array:
        """A network's outputs in the data's own units, after adding `margins` times the noise."""
        values = self.start + self.scale * outputs.reshape(self.start.shape) + margins * self.noise
        values = np.where(self.bend > 0, self.bend * np.sinh(values.clip(-MOST_CURVED, MOST_CURVED)), values)
        return np.asarray(np.maximum(values * self.size, self.floor))

    def narrowed(self, values: Array) -> Array:
        """As float32, unless that would round away a window's moves, as it would a meter's readings."""
        return values if (self.noise < FINEST_NOISE).any() else values.astype(np.float32)


def relative(values: Array, size: Array, bend: Array) -> Array:
    """On the curve, growth and seasons that multiply a series add to it instead."""
    values = values / np.where(size > 0, size, np.inf)
    return np.where(bend > 0, np.arcsinh(values / np.where(bend > 0, bend, 1)), values)
