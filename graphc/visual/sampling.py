"""Picks some rows of a split, for charts and estimates that need only a sample."""

import numpy as np

from graphc_runtime.data import DataSplit


def sample(split: DataSplit, most: int) -> DataSplit:
    """A copy of all its rows, or of `most` of them, which are the same each time."""
    rows = split.row_numbers()
    return split.take(np.sort(np.random.default_rng(0).choice(rows, most, replace=False)) if len(rows) > most else rows)
