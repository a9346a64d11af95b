"""Keeps two runs from writing to one name. A claim is a lock on a hidden file, so it ends even if its run is killed."""

import fcntl
import glob
import hashlib
import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graphc_runtime.errors import GraphcError
from graphc_runtime.system.files import check_writable, is_stream, replacing


@contextmanager
def claimed(path: Path, *, or_next_free: bool = False) -> Iterator[Path]:
    """`path`, which no other run can claim until the block ends. If one has it now, an error or the next free name."""
    check_writable(path)
    with _attempt(path) as succeeded:
        if succeeded:
            yield path
            return
    if not or_next_free:
        raise GraphcError(f"another run is writing {path}\nhelp: wait for it to end, or choose another name")
    with _next_free(path) as other:
        yield other


def keep_copy(path: Path) -> Path:
    """Copies `name.suffix` to the next free `name.N.suffix`."""
    with _next_free(path) as copy, path.open("rb") as old, replacing(copy) as new:
        shutil.copymode(path, new.name)
        shutil.copyfileobj(old, new)
    return copy


@contextmanager
def _next_free(path: Path) -> Iterator[Path]:
    for number in itertools.count(1):
        candidate = path.with_suffix(f".{number}{path.suffix}")
        if _is_free(candidate):
            with _attempt(candidate) as succeeded:
                if succeeded and _is_free(candidate):  # its last holder may have written it meanwhile
                    yield candidate
                    return


def _is_free(path: Path) -> bool:
    """A checkpoint or a sweep's folder holds the name of the model that it will give."""
    return not os.path.lexists(path) and not any(path.parent.glob(f"{glob.escape(path.name)}.*"))


@contextmanager
def _attempt(path: Path) -> Iterator[bool]:
    if is_stream(path):
        yield True
        return
    target = path.resolve()
    marker = target.with_name(f".graphc-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}.lock")
    while True:
        with marker.open("ab") as file:
            if not _lock(file.fileno()):
                yield False
                return
            if _still_names(marker, file.fileno()):
                try:
                    yield True
                finally:
                    marker.unlink(missing_ok=True)
                return


def _lock(descriptor: int) -> bool:
    with suppress(OSError):  # not every file system has locks
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def _still_names(marker: Path, descriptor: int) -> bool:
    """Its last holder may have removed it between the opening and the locking."""
    try:
        return os.path.samestat(marker.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
