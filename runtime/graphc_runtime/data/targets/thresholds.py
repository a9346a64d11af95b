"""Chooses the probability above which a two-class model predicts its positive class."""

from collections.abc import Callable

import numpy as np

from graphc_runtime.typing import Array

SCORES: dict[str, Callable[[Array, Array, float, float], Array]] = {
    "accuracy": lambda hits, alarms, positives, negatives: hits - alarms,
    "balanced_accuracy": lambda hits, alarms, positives, negatives: hits / positives - alarms / negatives,
    "f1": lambda hits, alarms, positives, negatives: hits / (hits + alarms + positives),
}
"""Each rises with the metric of its name. It is given the true and the false positives, and the size of each class."""


def best_threshold(metric: str, scores: Array, is_positive: Array, weights: Array | None) -> float:
    """Half way between two of the scores."""
    levels, ranks = np.unique(scores, return_inverse=True)
    counts = 1 if weights is None else weights.repeat(len(scores) // len(weights))
    hits, alarms = (np.bincount(ranks, counts * side)[::-1].cumsum()[::-1] for side in (is_positive, ~is_positive))
    lowest = int(SCORES[metric](hits, alarms, hits[0], alarms[0]).argmax())
    return (float(levels[lowest]) + (float(levels[lowest - 1]) if lowest else 0)) / 2
