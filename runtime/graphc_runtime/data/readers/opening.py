"""Opens a file as bytes, whether it is plain, gzipped or zipped."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from io import BufferedReader
from pathlib import Path
from typing import cast

from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import counted, listed, shown


def label(path: Path) -> str:
    """What messages call a file."""
    return shown(path, longest=300)


def is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return _decompressor(path, file) is not None


def estimated_lines(path: Path) -> int:
    """The number of lines in an uncompressed text file, estimated from its start."""
    with path.open("rb") as file:
        start = file.read(2**18)
    return start.count(b"\n") * path.stat().st_size // max(len(start), 1)


@contextmanager
def opened(path: Path) -> Iterator[BufferedReader]:
    """A file's bytes, decompressed. A failure to read them is a GraphcError."""
    try:
        if path.exists() and not path.is_file():
            raise GraphcError(f"cannot read {label(path)}: it is {'a folder' if path.is_dir() else 'not a plain file'}")
        with path.open("rb") as raw:
            decompress = _decompressor(path, raw)
            with decompress(path) if decompress else raw as file:
                yield file
    except (OSError, EOFError, UnicodeError) as error:
        raise GraphcError(f"cannot read {label(path)}: {getattr(error, 'strerror', None) or error}") from error


def _decompressor(path: Path, file: BufferedReader) -> Callable[[Path], AbstractContextManager[BufferedReader]] | None:
    start = file.peek(2)[:2]
    if start == b"PK" and path.suffix.lower() == ".zip":  # workbooks and .npz files are archives too
        return _unzipped
    return _gunzipped if start == b"\x1f\x8b" else None


@contextmanager
def _gunzipped(path: Path) -> Iterator[BufferedReader]:
    """With zlib-ng, which takes less than half the time of Python's gzip module."""
    from zlib_ng import gzip_ng, zlib_ng

    try:
        with gzip_ng.open(path) as file:  # type: ignore[no-untyped-call]
            yield file
    except zlib_ng.error as error:  # type: ignore[misc]
        raise OSError(str(error)) from error


@contextmanager
def _unzipped(path: Path) -> Iterator[BufferedReader]:
    """The archive's only file, apart from those that macOS adds."""
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not (name.endswith("/") or name.startswith("__MACOSX/"))]
            if len(names) != 1:
                raise OSError(f"it holds {counted(len(names), 'file')} ({listed(names, 5)}); extract the one to read")
            with archive.open(names[0]) as file:
                yield cast(BufferedReader, file)
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:  # RuntimeError: a password or unknown method
        raise OSError(shown(error, 200)) from error
