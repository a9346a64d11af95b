"""Opens whatever a user gives as data, as either tables or a bundle of arrays."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from graphc_runtime.data import datasets
from graphc_runtime.data.memory import ensure_room
from graphc_runtime.data.readers.arrays import read_array, read_npz
from graphc_runtime.data.readers.files import estimated_lines, is_compressed, label
from graphc_runtime.data.readers.formats import format_of, read_tables
from graphc_runtime.data.readers.frames import is_frame, read_frame
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.table import Table, concatenate
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import quoted, suggestion

_USUAL_INPUT_KEYS = ("x", "X")
_USUAL_TARGET_KEYS = ("target", "y", "Y", "labels")


@dataclass(frozen=True)
class Bundle:
    """Arrays by name, as the user gave them."""

    source: str
    arrays: Mapping[str, Any]
    y: Mapping[str, Any] = field(default_factory=dict)
    """Targets that came apart from the rest, by output."""

    def input(self, name: str, is_only: bool, target_keys: Collection[str]) -> Array:
        """A model's only input need not be called by its name."""
        key: str | None = name
        if name not in self.arrays and is_only:
            free = [key for key in self.arrays if key not in target_keys and key not in _USUAL_TARGET_KEYS]
            key = free[0] if len(free) == 1 else next((key for key in _USUAL_INPUT_KEYS if key in free), None)
        if key is None or key not in self.arrays:
            raise GraphcError(f"{self.source} has no array for input {quoted(name)}; {suggestion(name, self.arrays)}")
        return as_array(self.arrays[key], f"input {quoted(name)}")

    def target(self, output: str, key: str | None, is_only: bool) -> Array:
        if output in self.y:
            return as_array(self.y[output], "the target")
        for candidate in (key,) if key else (output, *(_USUAL_TARGET_KEYS if is_only else ())):
            if candidate in self.arrays:
                return as_array(self.arrays[candidate], "the target")
        if key:
            raise GraphcError(f"{self.source} has no array {quoted(key)}; {suggestion(key, self.arrays)}")
        raise GraphcError(
            f"{self.source} has no target for output {quoted(output)}\n"
            "help: pass `y`, or name an array or an input in `data.target`"
        )


@dataclass(frozen=True)
class Tables:
    """A table that has not been read yet."""

    origin: Any
    """A path or a frame."""
    _read: dict[ReadOptions, Table] = field(default_factory=dict, compare=False)

    def blocks(self, options: ReadOptions) -> Iterator[Table]:
        if isinstance(self.origin, Path):
            return read_tables(self.origin, options)
        return iter([read_frame(self.origin, options)])

    def whole(self, options: ReadOptions) -> Table:
        if options not in self._read:
            blocks = self._fitting(self.origin, options) if isinstance(self.origin, Path) else self.blocks(options)
            self._read[options] = concatenate(list(blocks))
        return self._read[options]

    def _fitting(self, path: Path, options: ReadOptions) -> Iterator[Table]:
        """The blocks, for as long as it seems that they will fit in memory along with the copy that joins them."""
        what, held = f"reading {label(path)}", 0
        ensure_room(2 * path.stat().st_size, what)
        for number, block in enumerate(self.blocks(options)):
            held += block.nbytes
            ensure_room(held, f"going on {what}")
            if number == 1 and len(block) and format_of(path) == "delimited" and not is_compressed(path):
                ensure_room(2 * estimated_lines(path) * block.nbytes // len(block), what)
            yield block


type Source = Bundle | Tables


def as_array(value: Any, what: str) -> Array:
    if type(value) is np.ndarray:
        return value
    if np.ma.is_masked(value):
        raise GraphcError(f"{what} has masked values; fill them first")
    if hasattr(value, "toarray"):
        raise GraphcError(f"{what} is a sparse matrix; pass its .toarray()")
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise GraphcError(f"{what} is not an array: {error}") from error


def open_source(x: Any, folder: Path = Path()) -> Source:
    if isinstance(x, np.ndarray):
        return Bundle("x", {"x": x})
    if isinstance(x, str | os.PathLike):
        return _open_path(_local(x, folder))
    if isinstance(x, Mapping):
        arrays = {
            str(key): read_array(_local(value, folder)) if isinstance(value, str | os.PathLike) else value
            for key, value in x.items()
        }
        return Bundle("the data", arrays)
    return Tables(x) if is_frame(x) else Bundle("x", {"x": x})


def open_dataset(name: str, part: datasets.Part) -> Source:
    if name in datasets.TABLES:
        return Tables(datasets.table_path(name))
    if name not in datasets.IMAGES:
        known = [*datasets.TABLES, *datasets.IMAGES]
        raise GraphcError(f"graphc has no dataset {quoted(name)}; {suggestion(name, known)}")
    return Bundle(name, dict(zip(("x", "target"), datasets.images_and_labels(name, part), strict=True)))


def open_new(x: Any) -> Source:
    """Data for a trained model, for which a dataset's name stands for its test set."""
    if isinstance(x, str | os.PathLike) and str(x) in (*datasets.TABLES, *datasets.IMAGES) and not Path(x).is_file():
        return open_dataset(str(x), "t10k")
    return open_source(x)


def by_output(y: Any, outputs: Collection[str]) -> dict[str, Any]:
    if y is None:
        return {}
    if isinstance(y, Mapping):
        for name in y.keys() - set(outputs):
            raise GraphcError(
                f"`y` names {quoted(name)}, but the model has no such output; {suggestion(name, outputs)}"
            )
        return dict(y)
    if len(outputs) != 1:
        raise GraphcError(f"the model has {len(outputs)} outputs, so `y` must be a dict by output name")
    return dict.fromkeys(outputs, y)


def with_targets(bundle: Bundle, y: Any, outputs: Collection[str]) -> Bundle:
    return bundle if y is None else replace(bundle, y=by_output(y, outputs))


def _local(name: str | os.PathLike[str], folder: Path) -> Path:
    if "://" in str(name) or "\0" in str(name):
        raise GraphcError(f"{quoted(name)} is not a local file; download it first")
    return folder / os.path.expanduser(name)  # noqa: PTH111 - Path's fails on a file name such as ~$book.xlsx


def _open_path(path: Path) -> Source:
    match format_of(path):
        case "npz":
            return Bundle(label(path), read_npz(path))
        case "npy" | "idx":
            return Bundle(label(path), {"x": read_array(path)})
        case _:
            return Tables(path)
