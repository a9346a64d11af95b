"""Scales each window of a series by its own level and season, so that one network can forecast series of any size.

Stored models rely on this arithmetic, that of `seasonal_pattern` included, so a change needs a field of its own.
"""

from copy import replace

import numpy as np
from msgspec import Struct

from graphc_runtime.data.containers import Baselines
from graphc_runtime.data.containers.baselines import relative
from graphc_runtime.data.series.intervals import Errors
from graphc_runtime.data.series.seasons import seasonal_pattern
from graphc_runtime.data.series.timeline import Timeline
from graphc_runtime.typing import Array

UNIT = 3
"""The network's unit, in steps of a window's noise."""
_SEASONAL_BEND, _BEND = 0.1, 2.0
"""Seasons multiply a series, so they want a logarithm. That would also carry a trend on as compound growth."""
_LEAST_NOISE = 1e-9
_SAMPLE = 2**12


class Forecaster(Struct, frozen=True):
    horizon: int
    season: int
    least_rows: int
    """How many rows a forecast needs before it. The rest of a window is padding."""
    known: tuple[str, ...] = ()
    future_inputs: tuple[str, ...] = ()
    """The inputs that read the `known` columns at the steps ahead, and not in the window."""
    bends: tuple[float, ...] = ()
    """For each target column, as in `Baselines`. It is 0 if training saw a negative value."""
    usual_noise: tuple[float, ...] = ()
    errors: tuple[Errors, ...] = ()
    """Empty until a backtest has measured them."""

    @property
    def adaptation(self) -> float:
        """The power by which a window's unit follows its noise. A known column's effect needs one unit for all."""
        return 0 if self.known else 0.25

    def fit(self, values: Array, timeline: Timeline, steps: Array, window: int) -> Forecaster:
        """`values` are by step and target column, and `steps` those of the training examples."""
        past = timeline.before(values, steps[:: 1 + len(steps) // _SAMPLE] + 1, window + 1, np.nan)
        is_signed = (past < 0).any((0, 1)) | (values[steps] < 0).any(0)
        bends = np.where(is_signed, 0, _SEASONAL_BEND if self.season > 1 else _BEND)
        moves = np.abs(np.diff(self._adjusted(past, bends)[0], axis=1))
        noises = np.nansum(moves, 1) / np.maximum((~np.isnan(moves)).sum(1), 1)
        usual = [np.median(each[each > _LEAST_NOISE]) if each.max() > _LEAST_NOISE else 1e-3 for each in noises.T]
        return replace(self, bends=tuple(bends.tolist()), usual_noise=tuple(map(float, usual)))

    def scaled(self, values: Array, timeline: Timeline, steps: Array, window: int) -> tuple[Array, Baselines]:
        """The window before each of `steps` as the network reads it, and what takes its output back to the data."""
        past, bends = timeline.before(values, steps, window, np.nan), np.array(self.bends)
        adjusted, pattern, size = self._adjusted(past, bends)
        moves, usual = np.abs(np.diff(adjusted, axis=1)), np.array(self.usual_noise)
        # The usual noise counts as one more move, for the sake of windows that are short or constant.
        noise = (np.nansum(moves, 1, keepdims=True) + usual) / ((~np.isnan(moves)).sum(1, keepdims=True) + 1)
        scale = UNIT * usual * (noise / usual) ** self.adaptation
        adjusted = _carried_forward(adjusted)
        level = adjusted[:, -1:]
        seasons = np.arange(self.horizon) % self.season
        naive = timeline.before(values, steps, self.season, np.nan)[:, seasons]
        actual = timeline.after(values, steps, self.horizon, np.nan)
        inputs = (adjusted - level) / scale
        return np.where(np.isnan(inputs), 0, inputs), Baselines(
            steps,
            size,
            level + pattern[:, seasons],
            scale,
            noise,
            np.broadcast_to(bends, size.shape),
            np.where((bends > 0) & ~(past < 0).any(1, keepdims=True), 0, -np.inf),
            actual,
            np.where(np.isnan(naive), _carried_forward(past)[:, -1:], naive),
            (~np.isnan(actual)).astype(np.float32),
        )

    def is_consistent(self, window: int, columns: int) -> bool:
        return (
            min(self.horizon, self.season, self.least_rows, window - self.least_rows + 1) >= 1
            and self.season <= 2**20
            and len(self.bends) == len(self.usual_noise) == columns
            and all(bend >= 0 for bend in self.bends)
            and all(noise > 0 for noise in self.usual_noise)
            and len(self.errors) in (0, columns)
            and all(each.is_consistent(self.horizon) for each in self.errors)
        )

    def _adjusted(self, past: Array, bends: Array) -> tuple[Array, Array, Array]:
        """The windows relative to their sizes and without their seasonal patterns, those patterns, and the sizes."""
        size = np.nansum(np.abs(past), 1, keepdims=True) / np.maximum((~np.isnan(past)).sum(1, keepdims=True), 1)
        windows = relative(past, size, bends)
        pattern = np.stack([seasonal_pattern(each, self.season) for each in np.moveaxis(windows, -1, 0)], -1)
        return windows - pattern[:, np.arange(-past.shape[1], 0) % self.season], pattern, size


def _carried_forward(windows: Array) -> Array:
    """Each NaN that follows a value takes that value."""
    is_missing = np.isnan(windows)
    if not (is_missing[:, 1:] > is_missing[:, :-1]).any():
        return windows
    places = np.where(is_missing, 0, np.arange(windows.shape[1])[:, None])
    return np.take_along_axis(windows, np.maximum.accumulate(places, 1), 1)
