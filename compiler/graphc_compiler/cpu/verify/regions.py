"""Exact sets of addresses: the places that loops reach in a buffer, counted in values from its start."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Box(NamedTuple):
    """`start`, plus any multiple of each stride that is below its count. The first stride is 1, and they rise."""

    start: int
    steps: tuple[tuple[int, int], ...]

    @staticmethod
    def of(offset: int, steps: Iterable[tuple[int, int]]) -> Box:
        """From any strides and counts. Those that continue or overlap one another become one."""
        moving = [(stride, count) for stride, count in steps if stride and count > 1]
        merged = [(1, 1)]
        for stride, count in sorted((abs(stride), count) for stride, count in moving):
            finer, length = merged[-1]
            if stride % finer == 0 and stride <= finer * length:
                merged[-1] = finer, length + (count - 1) * stride // finer
            else:
                merged.append((stride, count))
        return Box(offset + sum(stride * (count - 1) for stride, count in moving if stride < 0), tuple(merged))

    @property
    def stop(self) -> int:
        return self.start + _span(self.steps)

    @property
    def is_nested(self) -> bool:
        """Whether each stride clears all the finer ones, so that no address is reached twice."""
        return all(stride >= _span(self.steps[:number]) for number, (stride, _) in enumerate(self.steps))


type Region = frozenset[Box]


def size(region: Region) -> int:
    """How many addresses it holds."""
    first, *others = region
    if not others and first.is_nested:
        return math.prod(count for _, count in first.steps)
    return _counted(region)


def covers(outer: Region, inner: Region) -> bool:
    solid = [box for box in outer if len(box.steps) == 1]
    rest = {box for box in inner - outer if not any(run.start <= box.start and box.stop <= run.stop for run in solid)}
    return not rest or (bool(outer) and size(outer | rest) == size(outer))


def _span(steps: Iterable[tuple[int, int]]) -> int:
    return 1 + sum(stride * (count - 1) for stride, count in steps)


@lru_cache(maxsize=1024)
def _counted(region: Region) -> int:
    """By listing every run of neighbouring addresses."""
    runs = [(_run_starts(box), box.steps[0][1]) for box in region]
    starts = np.sort(np.concatenate([first for first, _ in runs]), kind="stable")
    stops = np.sort(np.concatenate([first + length for first, length in runs]), kind="stable")
    # Sorted apart, a start beyond the stop before it is a gap in all the runs.
    return int(stops[-1] - starts[0] - np.maximum(starts[1:] - stops[:-1], 0).sum())


def _run_starts(box: Box) -> NDArray[np.int64]:
    starts = np.array([box.start], np.int64)
    for stride, count in box.steps[1:]:
        starts = np.add.outer(stride * np.arange(count), starts).ravel()
    return starts
