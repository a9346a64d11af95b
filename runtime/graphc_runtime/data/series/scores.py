"""Scores forecasts in the data's own units, and the seasonal naive forecast of the same steps."""

import numpy as np

from graphc_runtime.data.containers import Baselines
from graphc_runtime.typing import Array


def forecast_scores(baselines: Baselines, forecasts: Array) -> dict[str, float]:
    """sMAPE is in percent, from 0 to 200, and is the only one in which small series count as much as large ones."""
    counts = baselines.counts > 0
    actual, forecasts, weights = (
        baselines.actual[counts],
        forecasts.reshape(counts.shape)[counts],
        baselines.counts[counts],
    )
    errors, sizes = np.abs(forecasts - actual), np.abs(forecasts) + np.abs(actual)
    smape, mae, mse = (
        float(np.average(each, weights=weights.astype(np.float64)))
        for each in (200 * errors / np.where(sizes > 0, sizes, 1), errors, errors**2)
    )
    return {"smape": smape, "mae": mae, "rmse": mse**0.5}


def naive_scores(baselines: Baselines) -> dict[str, float]:
    return forecast_scores(baselines, baselines.naive)
