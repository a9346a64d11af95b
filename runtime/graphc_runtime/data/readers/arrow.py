"""Converts Arrow's data to a table, whether it was in memory or in a Parquet file."""

from copy import replace
from typing import Any

import numpy as np
import pyarrow as pa

from graphc_runtime.data.containers import Column, Table
from graphc_runtime.data.containers.table import column_of_array
from graphc_runtime.data.readers.columns import FRAME, column_of_values, index_name, table_of_columns
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array


def numpy_of(array: pa.Array, dtype: Any, null: Any) -> Array:
    """Arrow's own `to_numpy` imports pandas wherever that is installed, which takes longer than a whole run."""
    if not len(array):
        return np.empty(0, dtype)
    validity, buffer = array.buffers()
    values = np.frombuffer(buffer, dtype, array.offset + len(array))[array.offset :]
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[array.offset :][: len(array)]
    return np.where(is_valid.view(bool), values, np.array(null, dtype))


def table_of_arrow(source: str, data: pa.Table | pa.RecordBatch, schema: pa.Schema, options: ReadOptions) -> Table:
    """The `schema` is the one that the data was written with. Parquet drops some of its types."""
    notes = schema.pandas_metadata or {}
    by_field = {column.get("field_name"): column for column in notes.get("columns", ())}
    index = [name for name in notes.get("index_columns", ()) if name in data.schema.names]
    plain = [name.strip() for name in data.schema.names if name not in index]
    names, columns, categorical = list[str](), list[Column](), list[str]()
    for field, array in zip(data.schema, data.columns, strict=True):
        name = index_name(field.name, index.index(field.name), plain) if field.name in index else field.name.strip()
        noted = by_field.get(field.name, {})
        if str(noted.get("numpy_type")).startswith("period["):
            array = _period_starts(array, noted["numpy_type"])
        if options.durations_as_ticks and source != FRAME and pa.types.is_duration(field.type):
            array = array.cast(pa.int64())
        names.append(name)
        columns.append(column_of_arrow(array, options.is_verbatim(name)))
        is_category = noted.get("pandas_type") == "categorical" or _is_dictionary(field.name, schema)
        if is_category and _is_number(getattr(field.type, "value_type", field.type)):
            categorical.append(name)
    return replace(
        table_of_columns(source, names, columns, options),
        categorical=tuple(categorical),
        index=tuple(name for name, field in zip(names, data.schema.names, strict=True) if field in index),
    )


def column_of_arrow(array: pa.Array | pa.ChunkedArray, verbatim: bool) -> Column:
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if pa.types.is_string_view(array.type) or pa.types.is_string(array.type):
        array = array.cast(pa.large_string())  # chunks can hold more than 2 GB between them
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    kind = array.type
    if pa.types.is_date(kind):
        array = array.cast(kind := pa.timestamp("ms"))
    is_naive = pa.types.is_timestamp(kind) and kind.tz is None
    if is_naive or pa.types.is_duration(kind):
        return column_of_array(numpy_of(array, f"{'M' if is_naive else 'm'}8[{kind.unit}]", "NaT"), verbatim)
    if pa.types.is_floating(kind):  # a copy, so that Arrow reuses its memory
        return column_of_array(numpy_of(array, f"f{kind.byte_width}", np.nan).copy(), verbatim)
    if pa.types.is_integer(kind) and not array.null_count:
        return column_of_array(numpy_of(array, str(kind), 0), verbatim)
    if pa.types.is_nested(kind) or pa.types.is_null(kind) or isinstance(kind, pa.BaseExtensionType):
        return column_of_values(array.to_pylist(), verbatim)
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):  # Python's own types stop at microseconds
        array = array.cast(pa.time64("us") if pa.types.is_time(kind) else pa.timestamp("us", kind.tz), safe=False)
    encoded = array.dictionary_encode(null_encoding="encode")
    return column_of_values(encoded.dictionary.to_pylist(), verbatim)[numpy_of(encoded.indices, np.int32, 0)]


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _is_dictionary(name: str, schema: pa.Schema) -> bool:
    return any(pa.types.is_dictionary(schema.field(at).type) for at in schema.get_all_field_indices(name))


def _period_starts(array: pa.Array | pa.ChunkedArray, dtype: str) -> pa.Array:
    """pandas stores a period as a count, whose meaning only pandas knows."""
    try:
        import pandas as pd
    except ImportError as error:
        raise GraphcError("a column holds pandas periods\nhelp: install pandas, or save them as dates") from error
    counts = numpy_of(
        pa.chunked_array(getattr(array, "chunks", [array]), array.type).cast(pa.int64()).combine_chunks(),
        np.int64,
        np.iinfo(np.int64).min,
    )
    return pa.array(pd.arrays.PeriodArray(counts, dtype=dtype).start_time)
