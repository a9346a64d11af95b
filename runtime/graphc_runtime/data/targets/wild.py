"""Tells a slip of the keyboard in a target from a rare, large value that is real."""

import numpy as np

from graphc_runtime.data.columns import outliers
from graphc_runtime.typing import Array

_MOST_SLIPS = 2


def far_rows(values: Array, rows: Array) -> Array:
    """Those of the rows whose value lies ten times as far out as the others range."""
    sample = np.sort(values[rows[:: 1 + len(rows) // 2**14]])
    least, most = outliers.fences(sample)
    tame = sample[(sample >= least) & (sample <= most)]
    margin = 10 * (tame[-1] - tame[0])
    return np.asarray(rows[((values < min(least, tame[0] - margin)) | (values > max(most, tame[-1] + margin)))[rows]])


def are_slips(far_values: Array) -> bool:
    """Values that are many, or that come again, are data."""
    return len(np.unique(far_values)) == len(far_values) <= _MOST_SLIPS
