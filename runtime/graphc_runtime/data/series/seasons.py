"""The length of a season, the window that suits it, and the seasonal pattern within a window."""

import numpy as np

from graphc_runtime.data.columns.dates import DAY
from graphc_runtime.data.series.spacing import Spacing
from graphc_runtime.typing import Array

FEWEST_SEASONS = 1.5
"""How many a window must span to show their pattern."""
DOUBT = 2.5
"""A pattern counts for nothing unless it has this many times the variance that noise alone would give it."""
_YEAR = 365.2425 * DAY
_SHORTEST_WINDOW, _SHORTEST_SEASONAL_WINDOW = 12, 32
_LONGEST_WINDOW = 400
"""Unless two seasons are longer."""


def season_of(spacing: Spacing | None) -> int:
    """The steps in the shortest of a day, a week and a year that has several. 1 if the times are no even dates."""
    if spacing is None or spacing.unit == "numbers":
        return 1
    if spacing.cycle > 1:
        days = spacing.cycle * spacing.step / DAY
        has_daily_hours = spacing.unit == "seconds" and spacing.step < DAY < days * DAY
        if has_daily_hours:  # such as office hours, which repeat on each of the week's working days
            return len({slot * spacing.step % DAY for slot in spacing.slots})
        return len(spacing.slots)
    lengths = (12,) if spacing.unit == "months" else (DAY, 7 * DAY, _YEAR)
    steps = next((round(length / spacing.step) for length in lengths if length >= 2 * spacing.step), 1)
    return steps if steps <= 24 * 60 else 1


def window_for(horizon: int, season: int, spacing: Spacing | None, longest: int) -> int:
    """Whole seasons, and no more of them than the `longest` series can fill."""
    is_short_cycle = spacing is not None and spacing.unit == "seconds" and season * spacing.step <= 7 * DAY
    wanted = max(
        2 * horizon,
        (8 if is_short_cycle else 3) * season,
        _SHORTEST_SEASONAL_WINDOW if season > 1 else _SHORTEST_WINDOW,
    )
    steps = min(wanted, max(_LONGEST_WINDOW, 2 * season), max(longest - 1, 1))
    return steps if steps < season else min(-(-steps // season), longest // season) * season


def seasonal_pattern(windows: Array, season: int) -> Array:
    """For rows of values with NaN in their gaps: what each step of the season adds, from the step after the window.

    It shrinks to nothing where noise could explain it, as in James and Stein's estimate, or where it has not repeated.
    """
    rows, length = windows.shape
    if season == 1 or length <= FEWEST_SEASONS * season:
        return np.zeros((rows, season))
    changes = np.full((rows, -(-length // season) * season), np.nan)
    changes[:, 1 - length :] = np.diff(windows)
    is_known = ~np.isnan(changes)
    changes[~is_known] = 0
    counts, sums = (each.reshape(rows, -1, season).sum(1) for each in (is_known, changes))
    total = counts.sum(1, keepdims=True)
    drift = sums.sum(1, keepdims=True) / np.maximum(total, 1)
    means = (sums - counts * drift) / np.maximum(counts, 1)
    between = (counts * means**2).sum(1, keepdims=True)
    within = np.einsum("ij,ij->i", changes, changes)[:, None] - total * drift**2 - between
    chance = within / np.maximum(total - season, 1) * (season - 1) / np.maximum(between, 1e-100)
    pattern = (
        np.cumsum(means - means.mean(1, keepdims=True), 1)
        * (1 - DOUBT * chance).clip(0, 1)
        * (total >= FEWEST_SEASONS * season)
    )
    return np.asarray(pattern - pattern.mean(1, keepdims=True))
