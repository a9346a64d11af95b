"""What this process may use of its machine, and refusing what cannot fit before the system kills it for trying."""

import math
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from graphc_runtime.errors import GraphcError

ALWAYS_FITS = 2**26
"""Bytes too few to be worth asking the system about."""


def _control_groups(controller: str, root: Path) -> Iterator[tuple[Path, int]]:
    """The folders of this process's control group and of those above it, each with its version of cgroups."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                for group in (own, *own.parents):
                    yield root / "sys/fs/cgroup" / controllers / group, 1 if controllers else 2


@cache
def cgroup_quota(root: Path = Path("/")) -> float:
    """In cores."""
    quota = math.inf
    for folder, version in _control_groups("cpu", root):
        files = ("cpu.max",) if version == 2 else ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        with suppress(OSError, ValueError):  # no such file, or "max"
            time, period = map(int, " ".join((folder / name).read_text() for name in files).split())
            quota = min(quota, time / period) if time > 0 else quota
    return quota


@cache
def cgroup_memory(root: Path = Path("/")) -> float:
    """In bytes."""
    limit = math.inf
    for folder, version in _control_groups("memory", root):
        with suppress(OSError, ValueError):
            limit = min(limit, int((folder / ("memory.max" if version == 2 else "memory.limit_in_bytes")).read_text()))
    return limit


def _memory_limits() -> Iterator[tuple[str, float, int]]:
    """Each limit's name and bytes, and how many of those this process has taken, where Linux can tell."""
    page = os.sysconf("SC_PAGE_SIZE")
    mapped = resident = of_files = data = 0
    with suppress(OSError):
        pages = Path("/proc/self/statm").read_text().split()
        mapped, resident, of_files, _, _, data, _ = (page * int(count) for count in pages)
    yield "the machine's memory", page * os.sysconf("SC_PHYS_PAGES"), resident - of_files
    yield "the container's", cgroup_memory(), resident - of_files
    for name, kind, taken in (("`ulimit -v`", resource.RLIMIT_AS, mapped), ("`ulimit -d`", resource.RLIMIT_DATA, data)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield name, limit, taken


def require_memory(size: int, what: str, help: str) -> None:
    """Fails unless `size` more bytes fit."""
    if size <= ALWAYS_FITS:
        return
    name, limit, taken = min(_memory_limits(), key=lambda each: each[1] - each[2])
    if size > limit - taken:
        raise GraphcError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and the limit here is {limit / 1e9:,.1f} GB ({name}), "
            f"of which {taken / 1e9:,.1f} GB is in use\nhelp: {help}"
        )


def available_memory() -> int:
    """In bytes."""
    return int(min(limit - taken for _, limit, taken in _memory_limits()))
