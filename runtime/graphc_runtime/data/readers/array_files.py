"""Reads NPY, NPZ and IDX files. Uncompressed files are memory-mapped, and nothing is ever unpickled."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np

from graphc_runtime.data.containers import ensure_room
from graphc_runtime.data.readers.formats import format_of
from graphc_runtime.data.readers.opening import is_compressed, label, opened
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Shape

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MOST_AXES = 32
_PIECE = 2**18
"""Bytes to decompress at a time: each piece is a temporary copy, and one of this size stays in the CPU's cache."""


def read_array(path: Path) -> Array:
    match format_of(path):
        case "npy":
            return _read_npy(path)
        case "idx":
            return _read_idx(path)
        case _:
            raise GraphcError(f"{label(path)} is neither a .npy nor an IDX file")


def read_npz(path: Path) -> dict[str, Array]:
    with opened(path) as file, _numpy_errors(path), np.load(file, allow_pickle=False) as archive:
        ensure_room(sum(entry.file_size for entry in archive.zip.infolist()), label(path))
        return {key: archive[key] for key in archive.files}


def _read_npy(path: Path) -> Array:
    with opened(path) as file, _numpy_errors(path):
        return np.asarray(
            np.lib.format.read_array(file) if is_compressed(path) else np.lib.format.open_memmap(path, "r")
        )


@contextmanager
def _numpy_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except GraphcError:
        raise
    except Exception as error:  # A damaged file can fail in zipfile, in tokenize or in NumPy, each in its own way.
        pickled = "pickle" in str(error) or "Python objects" in str(error)
        cause = "it holds pickled Python objects, which could run code; save plain arrays" if pickled else error
        raise GraphcError(f"cannot read {label(path)} as NumPy data: {cause}") from error


def _read_idx(path: Path) -> Array:
    with opened(path) as file:
        dtype, shape = _idx_header(file, path)
        size = math.prod(shape) * dtype.itemsize
        mismatch = GraphcError(f"{label(path)} is cut short or damaged: it does not hold the {shape} values it states")
        if not is_compressed(path):
            if path.stat().st_size != file.tell() + size:
                raise mismatch
            return np.asarray(np.memmap(path, dtype, "r", file.tell(), shape))
        ensure_room(size, label(path))
        array = np.empty(size, np.uint8)
        view = array.data
        for start in range(0, size, _PIECE):
            if file.readinto(view[start : start + _PIECE]) < min(_PIECE, size - start):
                raise mismatch
        if file.read(1):
            raise mismatch
        return array.view(dtype).reshape(shape)


def _idx_header(file: BufferedIOBase, path: Path) -> tuple[np.dtype[Any], Shape]:
    try:
        code, rank = struct.unpack(">2xBB", file.read(4))
        dtype, shape = np.dtype(_IDX_TYPES[code]), struct.unpack(f">{rank}I", file.read(4 * rank))
    except (struct.error, KeyError) as error:
        raise GraphcError(f"{label(path)} has a damaged IDX header") from error
    if not 0 < rank <= _MOST_AXES or 0 in shape:
        raise GraphcError(f"{label(path)} holds no rows: its header gives the shape {shape[:_MOST_AXES]}")
    return dtype, shape
