"""A fork copies locks, but not the threads that hold them. This keeps a child from waiting for ever on one."""

# Its own fork handler takes a lock that Numba needs. Handlers run last to first, so it must be registered before ours.
import logging  # noqa: F401
import os
import sys
import threading
import time
import traceback
from types import FrameType

from llvmlite.binding import ffi

preparing = threading.RLock()
"""Held while a program is compiled or loaded, and so while Numba's lock is. A fork waits for it."""

_llvm = ffi.lib._lock._lock  # also taken at any other moment, by the cycle collector as it frees LLVM's objects
_LONGEST_WAIT = 30
"""Seconds, in case the import is itself waiting for the thread that forks."""


def _imports_for_graphc(innermost: FrameType) -> bool:
    importing = False
    for frame, _ in traceback.walk_stack(innermost):
        module = frame.f_globals.get("__name__", "")
        if importing and module.startswith("graphc"):
            return True
        importing |= frame.f_code.co_filename.startswith("<frozen importlib")
    return False


def _quiet_llvm() -> None:
    """Takes LLVM's lock at a moment when no other thread is in one of graphc's lazy imports.

    A module that is half imported stays locked in the child. The import may need the lock, so it is not kept meanwhile.
    """
    own, deadline = threading.get_ident(), time.monotonic() + _LONGEST_WAIT
    while _llvm.acquire() and time.monotonic() < deadline:
        if not any(_imports_for_graphc(frame) for thread, frame in sys._current_frames().items() if thread != own):
            return
        _llvm.release()
        time.sleep(0.01)


os.register_at_fork(before=_quiet_llvm, after_in_parent=_llvm.release, after_in_child=_llvm.release)
os.register_at_fork(before=preparing.acquire, after_in_parent=preparing.release, after_in_child=preparing.release)
