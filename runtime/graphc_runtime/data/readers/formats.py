"""Tells a file's format by its first bytes, and hands a table to the reader of that format.

A reader is a module of this package with a function `read_tables(path, options)`. Readers load large libraries, so
each is imported only when a file needs it.
"""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from graphc_runtime.data.containers import Table
from graphc_runtime.data.readers.opening import opened
from graphc_runtime.data.readers.read_options import ReadOptions


def format_of(path: Path) -> str:
    """`npz`, `npy` or `idx` for arrays. For a table, the name of the module that reads it."""
    with opened(path) as file:
        start = file.read(8)
        if start.startswith(b"PK\x03\x04"):
            return "npz" if b".npy" in file.read(300) or path.suffix == ".npz" else "workbook"
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return "workbook"
    if start.startswith(b"\x93NUMPY") or path.suffix == ".npy":
        return "npy"
    if start.startswith(b"PAR1") and not start.decode("latin-1").isprintable():
        return "parquet"
    return "idx" if start.startswith(b"\0\0") and b"\0" < start[2:3] < b"\x10" else "delimited"


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    """A file's rows in order, in blocks. There is at least one block, which may have no rows."""
    yield from import_module(f"{__package__}.{format_of(path)}").read_tables(path, options)
