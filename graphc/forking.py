"""A fork copies locks, but not the threads that hold them. This keeps a child from waiting for ever on one."""

from __future__ import annotations

# Its own fork handler takes a lock that Numba needs. Handlers run last to first, so it must be registered before ours.
import logging  # noqa: F401
import os
import sys
import threading
from functools import cached_property

preparing = threading.RLock()
"""Held while a program is compiled or loaded, and so while the locks of Numba and LLVM are. A fork waits for it."""


def _after_fork_in_child() -> None:
    preparing.release()
    if sys.version_info < (3, 12):
        _renew_property_locks()


def _renew_property_locks() -> None:
    """Before Python 3.12, each `cached_property` has one lock for all instances, held while a value is computed."""
    modules = [module for name, module in sys.modules.items() if name.startswith("graphc")]
    for owner in {value for module in modules for value in vars(module).values() if isinstance(value, type)}:
        for attribute in vars(owner).values():
            if isinstance(attribute, cached_property):
                vars(attribute)["lock"] = threading.RLock()


os.register_at_fork(before=preparing.acquire, after_in_parent=preparing.release, after_in_child=_after_fork_in_child)
