"""What an output estimates of each value of its target, where that is more than the value itself.

Along the output's last axis comes the first estimate of every value, then the second of every value, and so on.
"""

from typing import Literal

type Estimates = tuple[float | Literal["mean", "deviation", "positive mean"], ...]
"""A number is a quantile. It is empty where the output is compared with the target as it is."""

NORMAL: Estimates = ("mean", "deviation")
POSITIVE_MEAN: Estimates = ("positive mean",)


def point_index(estimates: Estimates) -> int:
    """Which one stands for the value, in metrics such as `rmse`: the mean, or the quantile nearest the median."""
    distances = [0 if isinstance(each, str) else round(abs(each - 0.5), 12) for each in estimates]
    return distances.index(min(distances)) if distances else 0
