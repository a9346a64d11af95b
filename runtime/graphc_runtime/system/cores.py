"""How many cores this process should use."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from graphc_runtime.system.resources import cgroup_quota

MOST_THREADS = 64


def usable_threads(asked: int | None) -> int:
    return min(asked or available_cores(), MOST_THREADS)


def available_cores() -> int:
    """The cores that this process may run on, within its container's quota and any limit such as joblib sets."""
    return _within_limits(min(os.process_cpu_count() or 1, cgroup_quota()))


def allowed_cores() -> set[int]:
    """By their numbers. Only some systems can bind a process to cores."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def share_of_cores(own: set[int], everyones: Sequence[set[int]]) -> int:
    """For one of a machine's processes, from the cores that each is allowed: a core is divided among its own users."""
    users = Counter(chain.from_iterable(everyones))
    share = round(sum(1 / users[core] for core in own), 6)  # or else three thirds could fall short of a core
    return _within_limits(min(share, cgroup_quota() / len(everyones)))


def _within_limits(cores: float) -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(min(cores, int(limit) if limit.isdecimal() else MOST_THREADS, MOST_THREADS)))
