"""How far a forecaster erred on steps that it had not seen, which gives the intervals of later forecasts."""

import numpy as np
from msgspec import Struct

from graphc_runtime.data.containers import Baselines
from graphc_runtime.typing import Array

_COVERAGES = np.linspace(0, 1, 201)
_TRUST = 50
"""With this many errors, a step's own mean counts as much as the curve through all steps."""
_WALK = 0.5
"""The power of the step by which a random walk's errors grow."""


class Errors(Struct, frozen=True):
    """For one target column, in units of each window's noise."""

    by_step: tuple[float, ...]
    """The usual size of an error at each step ahead."""
    quantiles: tuple[float, ...]
    """Of each error's size over that of its step, at evenly spaced coverages from 0 to 1."""

    @staticmethod
    def fit(sizes: Array, counts: Array) -> Errors:
        """From arrays by window and step, of which only those values are used where `counts`."""
        if not counts.any():
            return Errors((0.0,) * counts.shape[1], (0.0,) * len(_COVERAGES))
        tame = np.minimum(sizes, np.quantile(sizes[counts], 0.98)) * counts + 1e-12
        seen = counts.sum(0)
        means, logs = np.log(tame.sum(0) / np.maximum(seen, 1)), np.log(np.arange(1, len(seen) + 1))
        logs -= np.average(logs, weights=seen)
        power = ((seen * logs * means).sum() + _WALK * 10) / ((seen * logs**2).sum() + 10)
        curve = np.average(means, weights=seen) + np.clip(power, 0, 1) * logs
        by_step = np.exp(curve + (means - curve) * seen / (seen + _TRUST))
        ratios = (sizes / by_step)[counts]
        # The errors of one window are alike, so windows are the sample whose smallness conformal prediction allows for.
        levels = (_COVERAGES * (1 + 1 / counts.any(1).sum())).clip(max=1)
        return Errors(tuple(by_step.tolist()), tuple(np.quantile(ratios, levels).tolist()))

    def margins(self, coverage: float) -> Array:
        return np.asarray(np.multiply(self.by_step, np.interp(coverage, _COVERAGES, self.quantiles)))

    def is_consistent(self, horizon: int) -> bool:
        is_whole = (len(self.by_step), len(self.quantiles)) == (horizon, len(_COVERAGES))
        return is_whole and min(*self.by_step, *self.quantiles) >= 0


def errors_of(baselines: Baselines, outputs: Array) -> tuple[Errors, ...]:
    """For each target column."""
    sizes = np.abs(baselines.encoded_actual() - outputs.reshape(baselines.start.shape)) * baselines.scale
    sizes, counts = sizes / baselines.noise, (baselines.counts > 0) & (baselines.size > 0)
    return tuple(Errors.fit(sizes[..., column], counts[..., column]) for column in range(sizes.shape[-1]))
