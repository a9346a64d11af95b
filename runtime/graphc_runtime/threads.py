"""The process's worker threads. They start when a job first needs them, and sleep when there is none."""

import ctypes
import os
import threading
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from graphc_runtime import frame as at
from graphc_runtime.machine import cgroup_quota
from graphc_runtime.store import aligned_zeros

MOST_THREADS = 64

_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_take_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_start_thread = ctypes.PYFUNCTYPE(ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyThread_start_new_thread", ctypes.pythonapi)
)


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


class Pool:
    """One job at a time has the workers. Any other runs on its caller's thread, with the same result."""

    def __init__(self, serve: int, code: object) -> None:
        self._serve = serve
        self._words = aligned_zeros(8 * at.SEAT * (MOST_THREADS + 1)).view(np.int64)
        self.address: int = self._words.ctypes.data
        self._growing = threading.Lock()
        # Workers outlive the interpreter's clean-up, so their memory and their code must never be freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((self._words, code)))
        os.register_at_fork(after_in_child=self._forget_workers)

    def grow(self, threads: int) -> None:
        """Have enough workers for a job on `threads` threads, counting the caller's, if the system allows."""
        if self._words[at.WORKERS] + 1 >= threads:
            return
        with self._growing:
            for number in range(int(self._words[at.WORKERS]) + 1, min(threads, MOST_THREADS)):
                seat = self._words[at.SEAT * (number + 1) :]
                seat[at.NUMBER], seat[at.LOCK] = number, (lock := _new_lock())
                _take_lock(lock, 1)
                if _start_thread(self._serve, seat.ctypes.data) == -1:
                    return
                self._words[at.WORKERS] = number

    def _forget_workers(self) -> None:
        self._words[:] = 0
        self._growing = threading.Lock()
