"""The process's worker threads. They start when a job first needs them, and sleep when there is none."""

import ctypes
import os
import threading

import numpy as np

from graphc_runtime.execution import frame as at
from graphc_runtime.execution.store import aligned_zeros
from graphc_runtime.system.cores import MOST_THREADS

_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_take_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_start_thread = ctypes.PYFUNCTYPE(ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyThread_start_new_thread", ctypes.pythonapi)
)


class Pool:
    """One job at a time has the workers. Any other runs on its caller's thread, with the same result."""

    def __init__(self, serve: int, code: object) -> None:
        self._serve = serve
        self._words = aligned_zeros(8 * at.MAILBOX * (MOST_THREADS + 1)).view(np.int64)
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
                mailbox = self._words[at.MAILBOX * (number + 1) :]
                mailbox[at.NUMBER], mailbox[at.LOCK] = number, (lock := _new_lock())
                _take_lock(lock, 1)
                if _start_thread(self._serve, mailbox.ctypes.data) == -1:
                    return
                self._words[at.WORKERS] = number

    def _forget_workers(self) -> None:
        self._words[:] = 0
        self._growing = threading.Lock()
