"""Refuses data that cannot fit, before the system kills the process for trying."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path

from graphc_runtime.errors import GraphcError

_ALWAYS_FITS = 2**27


def memory_limit() -> int:
    """The least of the machine's memory, the container's and the process's own limit, in bytes."""
    limits = [sys.maxsize]
    if sys.platform != "win32":
        import resource

        limits += [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limit for limit in limits if limit > 0)


def ensure_room(size: int, what: str) -> None:
    if size > _ALWAYS_FITS and size > (limit := memory_limit()):
        raise GraphcError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and the limit here is {limit / 1e9:,.1f} GB\n"
            "help: use fewer rows or columns, or float32 or uint8 .npy files, which are read in place"
        )
