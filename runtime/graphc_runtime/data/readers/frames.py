"""Reads tables that are in memory: pandas, Polars and Arrow tables, NumPy's structured arrays, and records.

A library is never imported to learn whether a value is one of its own.
"""

from collections.abc import Collection, Mapping, Sequence, Sized
from copy import replace
from typing import Any

import numpy as np

from graphc_runtime.data.containers import Column, Table, name_key
from graphc_runtime.data.containers.table import column_of_array
from graphc_runtime.data.readers.columns import FRAME, column_of_values, index_name, table_of_columns
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import quoted


def _library(value: object) -> str | None:
    modules = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return next((name for name in ("pandas", "polars", "pyarrow") if name in modules), None)


def is_frame(value: object) -> bool:
    """Whether the value is a table in memory whose columns have names."""
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    return _library(value) is not None and hasattr(type(value), "columns")


def read_frame(frame: Any, options: ReadOptions) -> Table:
    match _library(frame):
        case "pandas":
            return _read_pandas(frame, options)
        case "polars":
            frame = frame.lazy().collect()
            names, series = frame.columns, frame.get_columns()
        case "pyarrow":
            from graphc_runtime.data.readers.arrow import table_of_arrow

            return table_of_arrow(FRAME, frame, frame.schema, options)
        case _:
            names, series = frame.dtype.names, [np.atleast_1d(frame)[name] for name in frame.dtype.names]
    return read_columns(FRAME, list(map(str.strip, names)), series, options)


def _read_pandas(frame: Any, options: ReadOptions) -> Table:
    """Taking a column out of pandas is slow, so all the numbers of one dtype come out at once."""
    names, dtypes = [str(name).strip() for name in frame.columns.tolist()], frame.dtypes.tolist()
    numbers: dict[int, Any] = {}
    for dtype in {dtype for dtype in dtypes if isinstance(dtype, np.dtype) and dtype.kind in "iuf"}:
        positions = [at for at, other in enumerate(dtypes) if isinstance(other, np.dtype) and other == dtype]
        numbers.update(zip(positions, np.ascontiguousarray(frame.take(positions, axis=1).to_numpy().T), strict=True))
    series = [numbers[at] if at in numbers else frame.iloc[:, at] for at in range(len(names))]
    index: dict[str, Any] = {}
    if type(frame.index).__name__ != "RangeIndex":
        for level, name in enumerate(frame.index.names):
            index[index_name(name, level, [*names, *index])] = frame.index.get_level_values(level)
    names, series = [*names, *index], [*series, *index.values()]
    categorical = (name for name, cells in zip(names, series, strict=True) if _has_numeric_categories(cells.dtype))
    return replace(read_columns(FRAME, names, series, options), categorical=tuple(categorical), index=tuple(index))


def _has_numeric_categories(dtype: Any) -> bool:
    return hasattr(dtype, "categories") and dtype.categories.dtype.kind in "iuf"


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
    columns = [_read_column(name, cells, options) for name, cells in zip(names, series, strict=True)]
    return table_of_columns(source, names, columns, options)


def _read_column(name: str, cells: Any, options: ReadOptions) -> Column:
    verbatim = options.is_verbatim(name)
    match None if isinstance(cells, np.ndarray) else _library(cells):
        case "pandas" if not isinstance(cells.dtype, np.dtype):
            if cells.dtype.kind == "f":
                return column_of_array(
                    cells.to_numpy(getattr(cells.dtype, "numpy_dtype", None), na_value=np.nan), verbatim
                )
            codes, values = cells.factorize()
            gap = [None] if (codes < 0).any() else []  # a missing cell's code is -1
            return column_of_values([*_python_values(values), *gap], verbatim)[codes]
        case "pandas":
            cells = cells.to_numpy()
        case "polars":
            kind = cells.dtype
            is_naive = kind.is_temporal() and str(kind) != "Time" and not getattr(kind, "time_zone", None)
            is_whole = kind.is_integer() and not cells.has_nulls() and "128" not in str(kind)
            if not (is_naive or is_whole or kind.is_float() or kind.is_nested()):
                return column_of_values(cells.to_list(), verbatim)
            cells = cells.to_numpy()
        case "pyarrow":
            from graphc_runtime.data.readers.arrow import column_of_arrow

            return column_of_arrow(cells, verbatim)
    if isinstance(cells, np.ndarray) and hasattr(cells, "mask"):
        cells = cells.tolist()  # with None for a masked cell
    array = np.asarray(cells, None if isinstance(cells, np.ndarray) else object)
    if array.ndim != 1:
        raise GraphcError(f"column {quoted(name)} must hold one value a row, but has shape {array.shape}")
    return column_of_array(array, verbatim)


def _python_values(index: Any) -> Any:
    """pandas' own objects for periods and times are slow to make, one by one."""
    index = index.start_time if hasattr(index, "start_time") else index
    if hasattr(index, "to_pydatetime"):
        return index.to_pydatetime()
    return np.asarray(index) if np.asarray(index[:0]).dtype == np.float32 else index.tolist()
