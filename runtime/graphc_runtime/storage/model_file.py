"""Model files and checkpoints: arrays and one JSON description in a safetensors file, under a checksum."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.errors import GraphcError
from graphc_runtime.storage import large_headers
from graphc_runtime.system.files import check_suffix, replace_contents
from graphc_runtime.typing import Arrays

VERSION = 2
"""Version 2 adds `large_headers`, the record of a model's rows, and encodings that version 1 lacks."""

type Kind = Literal["model", "checkpoint", "trial"]

_KEY = "graphc"  # one key only: safetensors writes several in an order that differs from run to run
_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_OTHER_FORMATS = {
    ".yaml": "a spec, which `to_yaml` gives",
    ".yml": "a spec, which `to_yaml` gives",
    ".onnx": "ONNX, which `export` writes",
    ".checkpoint": "a checkpoint",
}
_FOREIGN_SUFFIXES = {
    *(".gguf", ".h5", ".hdf5", ".joblib", ".keras", ".mlmodel", ".pb", ".pickle", ".pkl", ".pt", ".pth", ".tflite"),
    *(".csv", ".gz", ".html", ".json", ".npy", ".npz", ".parquet", ".xlsx", ".zip"),
}


def is_model_file(path: Path) -> bool:
    """Whether `path` is meant as a model and not as a spec. It may still be refused when it is read."""
    if path.suffix.lower() in (".safetensors", ".checkpoint"):
        return True
    return path.is_file() and _is_safetensors(_first_bytes(path))


def is_pickle(path: Path) -> bool:
    """Whether it is a pickle, or a zip archive, in which PyTorch, Keras and NumPy wrap their pickles."""
    return path.is_file() and _first_bytes(path).startswith(_PICKLE_STARTS)


def check_name(path: Path) -> None:
    """Fails if the name suggests another format, or if a file that is not a model already has it."""
    if other := _OTHER_FORMATS.get(path.suffix.lower()):
        raise GraphcError(f"{path} is a name for {other}\nhelp: end a model's name with .safetensors")
    if path.is_file() and path.stat().st_size and not is_model_file(path.resolve()):
        raise GraphcError(f"{path} is not a model, so it will not be replaced by one; choose another name")
    if path.suffix.lower() in _FOREIGN_SUFFIXES:  # any other may be part of a name, as in `rate0.01`
        check_suffix(path, "a model is safetensors", [".safetensors"])


def write(path: Path, kind: Kind, description: Mapping[str, Any], arrays: Arrays) -> None:
    from safetensors.numpy import save

    # safetensors takes an array's memory as it lies, whatever the strides.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = {"version": VERSION, "kind": kind, **description}
    if moved := large_headers.move_out(header, arrays):
        header, arrays = {"version": VERSION, "kind": kind, "is_large": True}, moved
    metadata = json.dumps({**header, "checksum": fingerprint(header, arrays)})
    replace_contents(path, save(dict(arrays), {_KEY: metadata}))


@contextlib.contextmanager
def read(path: Path, kind: Kind, *others: Kind) -> Iterator[tuple[dict[str, Any], dict[str, NDArray[Any]]]]:
    """Gives the description and arrays. A lookup or type error inside the block is reported as a damaged file."""
    header, arrays = _parse(path, kind)
    version = header.get("version")
    if isinstance(version, int) and version > VERSION:
        raise GraphcError(
            f"{path} was written by a newer graphc: its format is version {version}, and this one reads {VERSION}"
        )
    if header.pop("checksum", None) != fingerprint(header, arrays):
        raise GraphcError(f"{path} is damaged or was edited: its contents do not match its checksum")
    if header.get("kind") not in (kind, *others):
        raise GraphcError(f"{path} is a {header.get('kind')}, not a {kind}")
    try:
        yield large_headers.move_back(arrays) if header.get("is_large") else (header, arrays)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise GraphcError(f"{path} is damaged: it does not describe a {kind} ({error!r})") from None


def fingerprint(description: object, arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(description).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _is_safetensors(start: bytes) -> bool:
    return start[7:9] == b"\0{"  # the last byte of the header's length, and the first of its JSON


def _first_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(9)
    except OSError as error:
        raise GraphcError(f"cannot read {path}: {error.strerror}") from None


def _parse(path: Path, kind: Kind) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    from safetensors import SafetensorError, safe_open

    start = _first_bytes(path)
    if not _is_safetensors(start):
        cause = "it is not safetensors" if start else "it is empty"
        cause = "it is a pickle or a zip archive, and loading one could run code" if is_pickle(path) else cause
        raise GraphcError(f"{path} is not a graphc {kind}: {cause}")
    try:
        with safe_open(path, framework="numpy") as file:  # type: ignore[no-untyped-call, unused-ignore]
            metadata = file.metadata() or {}
            if _KEY not in metadata:
                raise GraphcError(f"{path} is not a graphc {kind}: it holds arrays, but no spec")
            return dict(json.loads(metadata[_KEY])), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise GraphcError(f"{path} is damaged or cut short: {error}") from None
