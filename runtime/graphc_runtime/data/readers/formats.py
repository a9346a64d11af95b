"""Tells a file's format by its first bytes, and hands it to its reader.

To add a format of tables, write a module in this package with a `read_tables(path, options)` that yields Tables, and
return its name from `format_of`. It is imported only when a file needs it.
"""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from graphc_runtime.data.readers.files import opened
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.table import Table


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
    return "idx" if start.startswith(b"\0\0") and start[2:3] < b"\x10" else "delimited"


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    """A file's rows in order, as one table or more."""
    yield from import_module(f"{__package__}.{format_of(path)}").read_tables(path, options)
