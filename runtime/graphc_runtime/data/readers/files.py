"""Opens files, gzipped or not."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from graphc_runtime.data.wording import shown
from graphc_runtime.errors import GraphcError


def label(path: Path) -> str:
    return shown(path, longest=300)


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def estimated_lines(path: Path) -> int:
    """Of an uncompressed text file, judging by its start."""
    with path.open("rb") as file:
        start = file.read(2**20)
    return start.count(b"\n") * path.stat().st_size // max(len(start), 1)


@contextmanager
def opened(path: Path) -> Iterator[BufferedReader]:
    """A file's bytes, decompressed. A failure to read them is a GraphcError."""
    try:
        if path.exists() and not path.is_file():
            raise GraphcError(f"cannot read {label(path)}: it is {'a folder' if path.is_dir() else 'not a plain file'}")
        with _gunzipped(path) if is_gzipped(path) else path.open("rb") as file:
            yield file
    except (OSError, EOFError, UnicodeError) as error:
        raise GraphcError(f"cannot read {label(path)}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def _gunzipped(path: Path) -> Iterator[BufferedReader]:
    """zlib-ng takes less than half the time of Python's gzip."""
    from zlib_ng import gzip_ng, zlib_ng

    try:
        with gzip_ng.open(path) as file:  # type: ignore[no-untyped-call]
            yield file
    except zlib_ng.error as error:  # type: ignore[misc]
        raise OSError(str(error)) from error
