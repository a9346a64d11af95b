"""Permutation importance (Breiman, 2001): how much the loss rises when one column is shuffled among the rows."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from graphc.state import ModelState
from graphc.visual.sampling import sample
from graphc_compiler.display.costs import flops
from graphc_runtime.data import DataSplit, Preprocessing
from graphc_runtime.typing import Array

SHUFFLES = 5
FEWEST_ROWS, MOST_ROWS = 200, 10_000
_FLOPS_ALLOWED = 3e10
"""The budget for all the shuffles together, so a wide table or a large network is judged on fewer rows."""


@dataclass(frozen=True)
class Importance:
    column: str
    rise: float
    spread: float
    """The standard deviation over the shuffles."""


def permutation_importance(state: ModelState, split: DataSplit) -> tuple[list[Importance], int]:
    """The columns, most important first, and the number of rows that judged them."""
    programs, rng = state.programs, np.random.default_rng(0)
    flops_per_row = SHUFFLES * len(programs.preprocessing.columns) * max(flops(programs.network).total(), 1)
    rows = sample(split, int(np.clip(_FLOPS_ALLOWED / flops_per_row, FEWEST_ROWS, MOST_ROWS)))

    weights = None if rows.weights is None else rows.weights.reshape(len(rows), -1).sum(1)

    def loss() -> float:
        return float(np.average(programs.row_losses(rows).astype(np.float64), weights=weights))

    usual, found = loss(), []
    for column, views in _features_by_column(programs.preprocessing, rows).items():
        originals, rises = [view.copy() for view in views], []
        for _ in range(SHUFFLES):
            order = rng.permutation(len(rows))
            for view, original in zip(views, originals, strict=True):
                view[...] = original[order]
            rises.append(loss() - usual)
        for view, original in zip(views, originals, strict=True):
            view[...] = original
        found.append(Importance(column, float(np.mean(rises)), float(np.std(rises))))
    return sorted(found, key=lambda each: -each.rise), len(rows)


def _features_by_column(preprocessing: Preprocessing, split: DataSplit) -> dict[str, list[Array]]:
    """Views of all that each column became, in every input and at every step of a window: they move together."""
    views = defaultdict(list)
    for name, encoding in preprocessing.inputs.items():
        features, start = split.inputs[name].reshape(len(split), preprocessing.steps_of(name), -1), 0
        for encoder in encoding.encoders:
            views[encoder.column].append(features[..., start : start + encoder.width])
            start += encoder.width
    return views
