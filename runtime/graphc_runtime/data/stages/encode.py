"""The last stage: applies the preprocessing to the rows of every split."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from graphc_runtime.data.columns import Unexpected, warn
from graphc_runtime.data.containers import DataSplit, Table
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.series import Timeline
from graphc_runtime.data.series.examples import favouring_recent, latest_steps, restricted
from graphc_runtime.data.stages.description import Description
from graphc_runtime.typing import Array, Arrays

_MOST_VALUES = 2**27
"""About how many a forecaster's examples may hold. Past that, a random sample of its windows will do."""


def encode(
    description: Description, rows: Arrays, preprocessing: Preprocessing, is_refit: bool
) -> dict[str, DataSplit]:
    """The data is encoded once, and the splits share the result."""
    data, weights, window = description.data, description.weights, preprocessing.window or 0
    if isinstance(data, Table):
        unexpected, timeline = Unexpected(), description.timeline
        if timeline and preprocessing.forecaster:
            history = preprocessing.history(data, timeline, unexpected)
            whole = history.with_targets(_sampled(rows.values(), history.values_per_example), weights)
        else:
            whole = preprocessing.encode_table(data, timeline, unexpected, preprocessing.target_names)
        if is_refit:  # A first fit names its wild cells in the summary, and expects rare categories in held-out rows.
            warn(data.source, Counter(), unexpected)
        if timeline and preprocessing.forecaster:
            return _forecaster_parts(whole, rows, timeline)
    else:
        whole = preprocessing.encode_arrays(data, targets=True)
        if len(rows) == 1 and weights is None and len(rows["train"]) == len(whole):
            return {"train": whole}
    whole = replace(whole, weights=None if weights is None else weights[window:])
    return {name: replace(whole, rows=part - window if window else part) for name, part in rows.items()}


def _sampled(parts: Collection[Array], values_per_example: int) -> Array:
    """The steps of all parts, in order."""
    most = max(1, _MOST_VALUES // values_per_example)
    kept = (np.random.default_rng(0).choice(part, most, replace=False) if len(part) > most else part for part in parts)
    return np.sort(np.concatenate(list(kept)))


def backtest_parts(description: Description, train: DataSplit, steps: Array, count: int) -> dict[str, DataSplit]:
    """The training `steps`, divided into the last `count` of each series and the rest. Empty if there are too few."""
    timeline = description.timeline
    assert timeline
    is_held = latest_steps(steps, timeline, count)
    if is_held.all() or not is_held.any():
        return {}
    return _forecaster_parts(train, {"train": steps[~is_held], "test": steps[is_held]}, timeline)


def _forecaster_parts(whole: DataSplit, steps: Arrays, timeline: Timeline) -> dict[str, DataSplit]:
    parts = {name: restricted(whole, part, len(timeline.rows)) for name, part in steps.items()}
    return parts | {"train": favouring_recent(parts["train"], timeline)}
