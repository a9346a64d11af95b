"""Reads the weight of each row, from a column or an array that the spec names, or from `sample_weight`."""

from copy import replace
from typing import Any, cast

import numpy as np

from graphc_runtime.data.containers import DataSplit, NamedArrays, Table, arrays, as_array
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import counted, quoted

SAMPLE_WEIGHT = "<sample_weight>"
"""The name under which weights that were passed apart join the data."""


def with_sample_weight[Data: Table | NamedArrays](data: Data, sample_weight: Any) -> Data:
    if sample_weight is None:
        return data
    weights = _vector(sample_weight, "`sample_weight`")
    if isinstance(data, NamedArrays):
        return cast(Data, NamedArrays(data.source, {**data.arrays, SAMPLE_WEIGHT: weights}, data.y))
    _require_length(weights, len(data), "`sample_weight`")
    return cast(Data, data.with_columns({SAMPLE_WEIGHT: weights}))


def row_weights(data: Table | NamedArrays, name: str | None, counts: Array) -> Array | None:
    """None if the data has none. Only the rows where `counts` is true need a weight; the others get 0."""
    if not (key := next((key for key in (SAMPLE_WEIGHT, name) if key and key in data), None)):
        return None
    what = "`sample_weight`" if key == SAMPLE_WEIGHT else quoted(key)
    given = data.numbers(key) if isinstance(data, Table) else _vector(data.arrays[key], what)
    _require_length(given, len(counts), what)
    with np.errstate(over="ignore"):
        weights = np.where(counts, given, 0).astype(np.float32)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        is_cell = isinstance(data, Table) and key != SAMPLE_WEIGHT
        place = data.place(bad[0], key) if isinstance(data, Table) and is_cell else f"{what}, row {bad[0]}"
        fault = "missing" if np.isnan(given[bad[0]]) else f"{given[bad[0]]:g}"
        raise GraphcError(f"{place}: a weight must be a finite number of 0 or more, but this one is {fault}")
    if counts.any() and not weights.any():
        raise GraphcError(f"every weight in {what} is zero, so no row counts")
    return weights


def weighted(split: DataSplit, weights: Array | None) -> DataSplit:
    """Without the rows whose weight is zero."""
    if weights is None:
        return split
    rows = split.rows if weights.all() else np.flatnonzero(weights).astype(np.int32)
    return replace(split, rows=rows, weights=weights)


def _vector(value: Any, what: str) -> Array:
    array = arrays.as_real(as_array(value, what), what)
    if array.ndim == 0 or array.size != len(array):
        raise GraphcError(f"{what} must have one number for each row, but has shape {array.shape}")
    return array.astype(np.float64).ravel()


def _require_length(weights: Array, rows: int, what: str) -> None:
    if len(weights) != rows:
        raise GraphcError(f"the data has {counted(rows, 'row')}, but {what} has {len(weights):,}")
