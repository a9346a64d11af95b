"""Chooses the century of years that are written with two digits: they fall in the hundred that end in a `last_year`."""

from collections.abc import Collection
from datetime import date

import numpy as np

from graphc_runtime.typing import Array

POSIX_LAST_YEAR = 2068
_YEARS_AHEAD = 10
"""How far into the future a column's dates are believed to go."""
_LIFETIME = 80
_SPARE = 30


def full_year(digits: int, last_year: int) -> int:
    return last_year - (last_year - digits) % 100


def likeliest_last_year(years: Collection[int]) -> int:
    """For a column's two-digit years: the latest that keeps them closest together."""

    def span(last_year: int) -> int:
        full = [full_year(year, last_year) for year in years]
        return max(full) - min(full)

    now = date.today().year
    best = min(range(now + _YEARS_AHEAD, now + _YEARS_AHEAD - 100, -1), key=span)
    return best if span(best) < _LIFETIME else now  # among dates of birth, the widest gap may be anywhere


def last_year_around(seconds: Array) -> int:
    """For a model to store: the usual one if it has room to spare, or else one with these dates in its middle."""
    ends = np.nan_to_num([np.fmin.reduce(seconds), np.fmax.reduce(seconds)])
    first, last = (ends.astype(np.int64).astype("datetime64[s]").astype("datetime64[Y]").astype(int) + 1970).tolist()
    if first > POSIX_LAST_YEAR - 100 + _SPARE and last < POSIX_LAST_YEAR - _SPARE:
        return POSIX_LAST_YEAR
    return int(last + max(0, 99 - (last - first)) // 2)
