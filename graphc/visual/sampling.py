"""Picks some rows of a split, for charts and estimates that need only a sample."""

import numpy as np

from graphc_runtime.data import DataSplit
from graphc_runtime.typing import Array


def take(split: DataSplit, rows: Array) -> DataSplit:
    """A copy of these rows of the split's arrays."""
    inputs, targets = ({name: array[rows] for name, array in part.items()} for part in (split.inputs, split.targets))
    return DataSplit(inputs, targets)


def sample(split: DataSplit, most: int) -> DataSplit:
    """A copy of all its rows, or of `most` of them, which are the same each time."""
    rows = split.row_numbers()
    return take(
        split, np.sort(np.random.default_rng(0).choice(rows, most, replace=False)) if len(rows) > most else rows
    )
