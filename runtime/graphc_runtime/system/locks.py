"""Keeps two runs from writing to one path, by a lock on a hidden file that ends even if its run is killed."""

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
def locked(path: Path, *, or_next_free: bool = False) -> Iterator[Path]:
    """Locks `path` for the block, and gives it. If another run holds it, this fails or takes the next free name."""
    check_writable(path)
    with _try_lock(path) as succeeded:
        if succeeded:
            yield path
            return
    if not or_next_free:
        raise GraphcError(f"another run is writing {path}\nhelp: wait for it to end, or choose another name")
    with _next_free(path) as other:
        yield other


def back_up(path: Path) -> Path:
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
            with _try_lock(candidate) as succeeded:
                if succeeded and _is_free(candidate):  # the previous holder may have written it meanwhile
                    yield candidate
                    return


def _is_free(path: Path) -> bool:
    """A name is also taken by `NAME.checkpoint` or `NAME.sweep`, which will lead to a model of that name."""
    return not os.path.lexists(path) and not any(path.parent.glob(f"{glob.escape(path.name)}.*"))


@contextmanager
def _try_lock(path: Path) -> Iterator[bool]:
    if is_stream(path):
        yield True
        return
    target = path.resolve()
    lock_file = target.with_name(f".graphc-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}.lock")
    while True:
        with lock_file.open("ab") as file:
            if not _flock(file.fileno()):
                yield False
                return
            if _still_names(lock_file, file.fileno()):
                try:
                    yield True
                finally:
                    lock_file.unlink(missing_ok=True)
                return


def _flock(descriptor: int) -> bool:
    with suppress(OSError):  # not every file system has locks
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def _still_names(lock_file: Path, descriptor: int) -> bool:
    """The previous holder may have removed the lock file between our opening it and locking it."""
    try:
        return os.path.samestat(lock_file.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False
