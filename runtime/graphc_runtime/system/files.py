"""Writing files so that a crash, a kill or a full disk leaves the old contents or the new, and never a mix."""

import contextlib
import errno
import fcntl
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from graphc_runtime.errors import GraphcError

_DRAFT = ".graphc-{}.partial"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes `path`'s place once the block has finished and its contents are on disk."""
    if is_stream(path):
        with path.open("wb") as file:
            yield file
        return
    with _draft(path) as (target, draft):
        with draft.open("wb") as file:
            with contextlib.suppress(OSError):  # not every file system has locks
                fcntl.flock(file, fcntl.LOCK_EX)
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
            draft.replace(target)
        _sync_folder(target.parent)


def replace_contents(path: Path, contents: bytes) -> None:
    with replacing(path) as file:
        file.write(contents)


def check_writable(path: Path) -> None:
    """Fails now if `replacing(path)` would fail later, as far as that can be known. Clears up after killed runs."""
    if not is_stream(path):
        with _draft(path) as (target, _):
            _remove_abandoned_drafts(target.parent)


def check_suffix(path: Path, what: str, suffixes: Sequence[str]) -> None:
    """Fails unless the name ends in one of `suffixes`. The message says `what` the format is, and advises the first."""
    is_link_to_contents = path.is_symlink() and path.is_file() and path.stat().st_size
    for name in (path, path.resolve()) if is_link_to_contents else (path,):
        if name.suffix.lower() not in suffixes and not is_stream(path):
            raise GraphcError(f"{what}, which {name} would misname; end it in {suffixes[0]}")


def check_not_among(outputs: Iterable[Path], inputs: Iterable[object]) -> None:
    """Fails if an output is one of the inputs that are paths, by any name or link."""
    paths = [Path(each) for each in inputs if isinstance(each, str | os.PathLike)]
    by_inode = {_inode(path): path for path in paths if path.is_file()}
    for output in outputs:
        if output.is_file() and (same := by_inode.get(_inode(output))):
            raise GraphcError(f"the output would replace {same}, which is an input; choose another name")


def _inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def is_stream(path: Path) -> bool:
    """A device or a pipe, such as /dev/null, which is written to and never replaced."""
    return path.is_char_device() or path.is_fifo()


@contextlib.contextmanager
def _draft(path: Path) -> Iterator[tuple[Path, Path]]:
    """The file that `path` leads to, and a new empty one beside it, which is gone afterwards."""
    target = Path(os.path.realpath(path))
    draft = target.parent / _DRAFT.format(os.urandom(6).hex())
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


def _remove_abandoned_drafts(folder: Path) -> None:
    """A writer locks its draft before the first byte, so a draft that can be locked belongs to a process that died."""
    for draft in folder.glob(_DRAFT.format("[0-9a-f]" * 12)):
        with contextlib.suppress(OSError):
            status = draft.stat()
            if draft.is_file() and (status.st_size or time.time() - status.st_mtime > 60):
                with draft.open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    draft.unlink()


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
