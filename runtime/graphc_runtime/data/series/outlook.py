"""Carries a forecaster past the end of each series, a horizon at a time."""

from collections.abc import Callable, Iterator
from copy import replace

import numpy as np

from graphc_runtime.data.containers import Baselines, DataSplit
from graphc_runtime.data.series.examples import History
from graphc_runtime.data.series.timeline import Timeline
from graphc_runtime.typing import Array, Arrays


def horizons_after(
    history: History, last: Array, count: int, predict: Callable[[DataSplit], Arrays]
) -> Iterator[tuple[Baselines, Array]]:
    """The network's outputs for enough horizons to cover `count` steps after each of the steps `last`.

    Each horizon reads the forecasts before it. Features that are not known keep their last values.
    """
    window, horizon = history.window, history.forecaster.horizon
    offsets = np.arange(1 - window, -(-count // horizon) * horizon + 1)
    past, ahead = ((last[:, None] + np.minimum(offsets, most)).clip(0).ravel() for most in (0, count))
    rows = {}
    for name, encoding in history.inputs.items():
        is_known = [each.column in history.forecaster.known for each in encoding.encoders for _ in range(each.width)]
        rows[name] = np.where(is_known, history.rows[name].take(ahead, 0, mode="clip"), history.rows[name][past])
    depth = (history.timeline.depth[last, None] + offsets).ravel()
    timeline = Timeline(past, np.zeros(len(past), bool), history.timeline.series[past], depth, None)
    values = history.values[past].reshape(len(last), len(offsets), -1)
    extended = replace(history, timeline=timeline, rows=rows, values=values.reshape(len(past), -1))
    for start in range(window, len(offsets), horizon):
        split = extended.examples(np.arange(len(last)) * len(offsets) + start)
        baselines, outputs = split.own_baselines(), predict(split)[history.target.name]
        values[:, start : start + horizon] = baselines.decode(outputs)
        yield baselines, outputs
