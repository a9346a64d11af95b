"""Writing files so that a crash, a kill or a full disk leaves the old contents or the new, and never a mix."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from graphc_runtime.errors import GraphcError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes `path`'s place once the block has finished and its contents are on disk."""
    if is_stream(path):
        with path.open("wb") as file:
            yield file
        return
    with _draft(path) as (target, draft):
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
        _sync_folder(target.parent)


def check_writable(path: Path) -> None:
    """Fails now if `replacing(path)` would fail later, as far as that can be known."""
    if not is_stream(path):
        with _draft(path):
            pass


def keep_copy(path: Path) -> Path:
    """Copies `name.suffix` to the next free `name.N.suffix`."""
    copies = (path.with_suffix(f".{number}{path.suffix}") for number in itertools.count(1))
    copy = next(copy for copy in copies if not os.path.lexists(copy))
    with path.open("rb") as old, replacing(copy) as new:
        shutil.copymode(path, new.name)
        shutil.copyfileobj(old, new)
    return copy


def is_stream(path: Path) -> bool:
    """A device or a pipe, such as /dev/null, which is written to and never replaced."""
    return os.path.exists(path) and (path.is_char_device() or path.is_fifo())  # noqa: PTH110 (Path's can raise)


@contextlib.contextmanager
def _draft(path: Path) -> Iterator[tuple[Path, Path]]:
    """The file that `path` leads to, and a new empty one beside it, which is gone afterwards."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".graphc-{os.urandom(6).hex()}.partial"
    try:
        if target.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        if target.exists() and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")
        if not target.parent.is_dir():
            raise OSError(errno.ENOENT, f"there is no folder {path.parent}")
        draft.touch(exist_ok=False)
        try:
            yield target, draft
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise GraphcError(f"cannot write {path}: {error.strerror or error}") from None


def _sync_folder(folder: Path) -> None:
    # A rename lasts through a power cut only once its folder is synced, which Windows and some mounts cannot do.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def safe_name(name: str) -> str:
    """A spec's name is free text, and must not lead the model out of the current folder."""
    return "".join(c if c.isalnum() or c in " -_." else "_" for c in name).lstrip(".- ")[:100] or "model"
