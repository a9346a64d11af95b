"""Reads tables that are in memory: pandas and Polars frames, records, and columns. Imports neither library."""

from collections.abc import Collection, Mapping, Sequence, Sized
from copy import replace
from typing import Any

import numpy as np

from graphc_runtime.data.containers import Column, Table, TextColumn, name_key
from graphc_runtime.data.containers.table import column_of_array
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import quoted

_SOURCE = "the frame"


def _library(value: object) -> str | None:
    modules = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return next((name for name in ("pandas", "polars") if name in modules), None)


def is_frame(value: object) -> bool:
    return not isinstance(value, np.ndarray) and _library(value) is not None and hasattr(type(value), "columns")


def read_frame(frame: Any, options: ReadOptions) -> Table:
    if _library(frame) == "pandas":
        return _read_pandas(frame, options)
    frame = frame.lazy().collect()
    return read_columns(_SOURCE, list(map(str.strip, frame.columns)), frame.get_columns(), options)


def _read_pandas(frame: Any, options: ReadOptions) -> Table:
    """Taking a column out of pandas is slow, so all the numbers come out at once."""
    names, dtypes = [str(name).strip() for name in frame.columns.tolist()], frame.dtypes.tolist()
    numeric = [at for at, name in enumerate(names) if dtypes[at].kind in "iuf" and not options.is_verbatim(name)]
    matrix = frame.take(numeric, axis=1).to_numpy(np.float64, na_value=np.nan)
    numbers = dict(zip(numeric, np.ascontiguousarray(matrix.T), strict=True))
    series = [numbers[at] if at in numbers else frame.iloc[:, at] for at in range(len(names))]
    categories = {
        name: dtype.categories for name, dtype in zip(names, dtypes, strict=True) if hasattr(dtype, "categories")
    }
    index = {}
    if type(frame.index).__name__ != "RangeIndex":
        for level, name in enumerate(frame.index.names):
            name = f"__index_level_{level}__" if name is None or name_key(str(name)) in map(name_key, names) else name
            index[str(name)] = frame.index.get_level_values(level).to_series()
    return replace(
        read_columns(_SOURCE, [*names, *index], [*series, *index.values()], options),
        categorical=tuple(name for name, values in categories.items() if values.dtype.kind in "iuf"),
        index=tuple(index),
    )


def records_as_columns(x: Any, names: Collection[str]) -> Any:
    """A record, or a list of records, as a dict of columns. Anything else is returned as it is.

    A record is a dict or a pandas Series that has a single value under at least one of the `names`.
    """
    rows = x if isinstance(x, list) else [x]
    if not rows or not all(isinstance(row, Mapping) or _is_pandas_row(row) for row in rows):
        return x
    keys = set(map(name_key, names))
    if not any(
        name_key(str(key)) in keys and (isinstance(cell, str) or not isinstance(cell, Sized))
        for key, cell in rows[0].items()
    ):
        return x
    return {key: [row.get(key) for row in rows] for key in dict.fromkeys(key for row in rows for key, _ in row.items())}


def _is_pandas_row(value: Any) -> bool:
    """Whether the value is a Series whose index holds names. A Series with the usual index is a column."""
    return _library(value) == "pandas" and hasattr(value, "index") and value.ndim == 1 and value.index.dtype.kind == "O"


def read_columns(source: str, names: Sequence[str], series: Sequence[Any], options: ReadOptions) -> Table:
    columns = tuple(_read_column(name, cells, options) for name, cells in zip(names, series, strict=True))
    if len(lengths := set(map(len, columns))) != 1:
        raise GraphcError(f"{source} has {'columns of different lengths' if columns else 'no columns'}")
    return Table(source, tuple(names), columns, np.arange(lengths.pop()), "row", options.cell_format())


def _read_column(name: str, cells: Any, options: ReadOptions) -> Column:
    verbatim = options.is_verbatim(name)
    match None if isinstance(cells, np.ndarray) else _library(cells):
        case "pandas":
            if cells.dtype.kind in "iuf" and not verbatim:
                return np.asarray(cells.to_numpy(np.float64, na_value=np.nan))
            codes, values = (cells.astype("string") if cells.dtype == object else cells).factorize()
            gap = [""] if (codes < 0).any() else []  # a missing cell's code is -1
            return TextColumn.of_codes(codes, values.astype("string").tolist() + gap)
        case "polars":
            if cells.dtype.is_numeric() and not verbatim:
                return np.asarray(cells.cast(float).to_numpy())
            if str(cells.dtype) == "String":
                return TextColumn.of(cells.fill_null("").to_list())
            if not (cells.dtype.is_nested() or str(cells.dtype) == "Object"):
                cells = cells.to_list()
    array = np.asarray(cells, None if isinstance(cells, np.ndarray) else object)
    if array.ndim != 1:
        raise GraphcError(f"column {quoted(name)} must hold one value a row, but has shape {array.shape}")
    return column_of_array(array, verbatim)
