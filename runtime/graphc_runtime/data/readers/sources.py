"""Opens whatever a user gives as `x` and `y`: a path, a frame, an array, or a dict of arrays or paths."""

import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphc_runtime.data.containers import NamedArrays, Table, arrays, as_array, concatenate, ensure_room, spill
from graphc_runtime.data.containers.table import spilled
from graphc_runtime.data.readers.array_files import read_array, read_npz
from graphc_runtime.data.readers.formats import format_of, read_tables
from graphc_runtime.data.readers.frames import is_frame, read_columns, read_frame
from graphc_runtime.data.readers.opening import estimated_lines, is_compressed, label
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import counted, listed, quoted, suggestion

type TargetNames = Mapping[str, tuple[str, ...]]
"""For each output, the names of the columns, or of the array or input, that it should predict."""


class TableSource:
    """A file or a frame that has not been read yet, since how to read it depends on the model."""

    def __init__(self, path_or_frame: Any) -> None:
        self._origin, self._tables = path_or_frame, dict[ReadOptions, Table]()

    def blocks(self, options: ReadOptions) -> Iterator[Table]:
        if isinstance(self._origin, Path):
            return read_tables(self._origin, options)
        return iter([read_frame(self._origin, options)])

    def whole(self, options: ReadOptions) -> Table:
        """The result is kept, so that the folds of a sweep read a file once."""
        if options not in self._tables:
            blocks = self.blocks(options)
            kept = _within_memory(blocks, self._origin) if isinstance(self._origin, Path) else list(blocks)
            self._tables[options] = concatenate(kept)
        return self._tables[options]


type DataSource = NamedArrays | TableSource


def _within_memory(blocks: Iterator[Table], path: Path) -> list[Table]:
    """The blocks, on disk if they are large. It fails as soon as it seems that even their encoding will not fit."""
    what, size, kept, store = f"reading {label(path)}", 0, list[Table](), None
    ensure_room(path.stat().st_size // 5, what)  # a number's text is seldom five times as long as a float32
    for number, block in enumerate(blocks):
        size += block.nbytes
        ensure_room(size // 2 if store else size, f"going on {what}")  # an encoded cell takes half the room
        if number == 1 and len(block) and format_of(path) == "delimited" and not is_compressed(path):
            expected = estimated_lines(path) * block.nbytes // len(block)
            ensure_room(expected // 2 if expected > spill.LARGEST_IN_MEMORY else 2 * expected, what)
        if size > spill.LARGEST_IN_MEMORY and not store:
            store = spill.Spill()
            kept = [spilled(each, store) for each in kept]
        kept.append(spilled(block, store) if store else block)
    return kept


def open_source(x: Any, folder: Path = Path()) -> DataSource:
    """Paths are relative to `folder`."""
    if isinstance(x, str | os.PathLike):
        return _open_file(_local_path(x, folder))
    if isinstance(x, Mapping):
        named = {
            str(key): read_array(_local_path(value, folder)) if isinstance(value, str | os.PathLike) else value
            for key, value in x.items()
        }
        return NamedArrays("the data", named)
    return TableSource(x) if is_frame(x) else NamedArrays("x", {"x": x})


def _local_path(name: str | os.PathLike[str], folder: Path) -> Path:
    if "://" in str(name) or "\0" in str(name):
        raise GraphcError(f"{quoted(name)} is not a local file; download it first")
    return folder / os.path.expanduser(name)  # noqa: PTH111 - Path.expanduser fails on a name such as ~$book.xlsx


def _open_file(path: Path) -> DataSource:
    match format_of(path):
        case "npz":
            return NamedArrays(label(path), read_npz(path))
        case "npy" | "idx":
            return NamedArrays(label(path), {"x": read_array(path)})
        case _:
            return TableSource(path)


def as_table(source: DataSource, columns: Sequence[str], options: ReadOptions) -> Table:
    """Data for a model that reads `columns`. A dict holds them by name, and a matrix holds them in order."""
    if isinstance(source, TableSource):
        return source.whole(options)
    given = source.arrays
    if list(given) != ["x"] or (list(columns) == ["x"] and np.ndim(given["x"]) == 1):
        return read_columns(source.source, list(given), list(given.values()), options)
    matrix = arrays.reshaped(as_array(given["x"], "x"), (len(columns),), f"x ({listed(columns)})")
    return read_columns(source.source, columns, list(matrix.T), options)


def as_arrays(source: DataSource, y: Any = None, outputs: Collection[str] = ()) -> NamedArrays:
    """Data for a model of arrays. A table's columns, in order, are the values of the model's only input."""
    if isinstance(source, TableSource):
        table = source.whole(ReadOptions())
        names = [name for name in table.names if name not in table.index]
        source = NamedArrays(table.source, {"x": np.stack(list(map(table.numbers, names)), axis=1)})
    return source if y is None else replace(source, y=_by_output(y, outputs))


def attach_targets(table: Table, y: Any, targets: TargetNames) -> tuple[Table, TargetNames]:
    """Applies `y`, which either names other target columns, or holds values that become new columns of the table."""
    targets = dict(targets)
    for output, given in _by_output(y, targets).items():
        names = [given] if isinstance(given, str) else given
        is_text = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
        if isinstance(given, str) or (is_text and len(names) != len(table) and all(name in table for name in names)):
            targets[output] = tuple(names)
            continue
        default_name = output if len(targets) > 1 else "target"
        while any(name.casefold().startswith(default_name.casefold()) for name in table.names):
            default_name = f"_{default_name}"  # values with no name must not take the place of a feature
        extra = _target_table(given, targets[output], default_name)
        if len(extra) != len(table):
            raise GraphcError(f"{table.source} has {counted(len(table), 'row')}, but `y` has {len(extra):,}")
        targets[output] = extra.names
        table = table.with_columns(dict(zip(extra.names, extra.columns, strict=True)))
    return table, targets


def _by_output(y: Any, outputs: Collection[str]) -> dict[str, Any]:
    if y is None:
        return {}
    if isinstance(y, Mapping):
        for name in y.keys() - set(outputs):
            hint = suggestion(name, outputs)
            raise GraphcError(f"`y` names {quoted(name)}, but the model has no such output; {hint}")
        return dict(y)
    if len(outputs) != 1:
        raise GraphcError(f"the model has {len(outputs)} outputs, so `y` must be a dict by output name")
    return dict.fromkeys(outputs, y)


def _target_table(y: Any, known: tuple[str, ...], default: str) -> Table:
    """The values of `y` as columns, under the `known` names, or else their own, or else the `default` name."""
    if is_frame(y):
        table = read_frame(y, ReadOptions())
        known = known or tuple(name for name in table.names if name not in table.index)
        return replace(table, names=known, columns=tuple(map(table.__getitem__, known)))
    if hasattr(y, "name") or (array := as_array(y, "y")).ndim == 1:
        name = known[0] if known else getattr(y, "name", None)
        return read_columns("y", [str(name) if name and isinstance(name, str) else default], [y], ReadOptions())
    width = math.prod(arrays.row_shape(array, "y"))
    names = known if len(known) == width else [f"{default}_{i}" for i in range(width)] if width > 1 else [default]
    return read_columns("y", names, list(array.reshape(-1, width).T), ReadOptions())
