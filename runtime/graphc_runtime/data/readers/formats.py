"""Tells a file's format by its first bytes, and hands a table to the reader of that format.

A reader is a module of this package with a function `read_tables(path, options)`. Readers load large libraries, so
each is imported only when a file needs it.
"""

import json
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from graphc_runtime.data.containers import Table
from graphc_runtime.data.readers.opening import label, opened
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.errors import GraphcError

_JSON = re.compile(r'[\s\[]*+(?:\{\s*\}[\s,]*)*\{\s*"[^\n]*?"\s*:|\s*\[\s*(?:\[\s*["\d-]|\]\s*\Z)')
_ARFF = re.compile(r"(?:\s*+%[^\r\n]*+)*+\s*@relation\b", re.IGNORECASE)


def format_of(path: Path) -> str:
    """`npz`, `npy` or `idx` for arrays. For a table, the name of the module that reads it."""
    with opened(path) as file:
        start = file.read(2**12)
        if b"%" in start[:64]:  # comments can fill many pages before an ARFF file's first keyword
            start += file.read(2**18)
    if start.startswith(b"PK\x03\x04"):
        return "npz" if b".npy" in start[:308] or path.suffix == ".npz" else "workbook"
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        return "workbook"
    if start.startswith(b"\x93NUMPY") or path.suffix == ".npy":
        return "npy"
    if start.startswith(b"PAR1") and not start[:8].decode("latin-1").isprintable():
        return "parquet"
    if start.startswith(b"\0\0") and b"\0" < start[2:3] < b"\x10":
        return "idx"
    text = start.decode(json.detect_encoding(start), "replace")
    return "json_records" if _JSON.match(text) else "arff" if _ARFF.match(text) else "delimited"


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    """A file's rows in order, in blocks. There is at least one block, which may have no rows."""
    reader = format_of(path)
    if options.sheet is not None and options.stated and reader != "workbook":
        raise GraphcError(f"{label(path)} is not a workbook, so it has no sheets\nhelp: remove `data.sheet`")
    yield from import_module(f"{__package__}.{reader}").read_tables(path, options)
