"""Reads pandas and Polars frames, and arrays that stand in for columns, without importing either library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.spelling import Spelling
from graphc_runtime.data.table import Column, Table, Text
from graphc_runtime.data.wording import quoted
from graphc_runtime.errors import GraphcError


def _library(value: object) -> str | None:
    modules = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return next((name for name in ("pandas", "polars") if name in modules), None)


def is_frame(value: object) -> bool:
    return not isinstance(value, np.ndarray) and _library(value) is not None and hasattr(type(value), "columns")


def read_frame(frame: Any, options: ReadOptions) -> Table:
    if _library(frame) == "pandas":
        series = [column for _, column in frame.items()]
    else:
        series = frame.lazy().collect().get_columns()
    return read_columns("the frame", [str(one.name).strip() for one in series], series, options)


def read_columns(source: str, names: Sequence[str], series: Sequence[Any], options: ReadOptions) -> Table:
    columns = tuple(read_column(name, cells, options) for name, cells in zip(names, series, strict=True))
    if len(lengths := set(map(len, columns))) != 1:
        raise GraphcError(f"{source} has {'columns of different lengths' if columns else 'no columns'}")
    return Table(source, tuple(names), columns, np.arange(lengths.pop()), "row", Spelling(markers=options.missing))


def read_column(name: str, cells: Any, options: ReadOptions) -> Column:
    verbatim = options.is_verbatim(name)
    match _library(cells):
        case "pandas":
            if cells.dtype.kind in "iuf" and not verbatim:
                return np.asarray(cells.to_numpy(np.float64, na_value=np.nan))
            return Text.of(cells.astype("string").fillna("").tolist())
        case "polars":
            if cells.dtype.is_numeric() and not verbatim:
                return np.asarray(cells.cast(float).to_numpy())
            if not (cells.dtype.is_nested() or str(cells.dtype) == "Object"):
                return Text.of(["" if cell is None else str(cell) for cell in cells.to_list()])
    array = np.asarray(cells, None if isinstance(cells, np.ndarray) else object)
    if array.ndim != 1:
        raise GraphcError(f"column {quoted(name)} must hold one value a row, but has shape {array.shape}")
    if array.dtype.kind in "iuf" and not verbatim:
        return array.astype(np.float64)
    return Text.of(["" if cell is None else str(cell) for cell in array.tolist()])
