"""Reads Parquet with Arrow, a batch of rows at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphc_runtime.data.containers import Column, Table, TextColumn
from graphc_runtime.data.readers.arrow import column_of_arrow
from graphc_runtime.data.readers.opening import label
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import shown

CELLS = 2**22
"""How many cells to read at a time."""


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    try:
        with pa.OSFile(str(path)) as source, pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False) as file:
            names, first_row = tuple(name.strip() for name in file.schema_arrow.names), 1
            batches = file.iter_batches(max(1, CELLS // max(1, len(names))))
            for batch in batches if file.metadata.num_rows else [pa.RecordBatch.from_pylist([], file.schema_arrow)]:
                columns = tuple(map(_column, batch.columns, map(options.is_verbatim, names), strict=True))
                rows, first_row = first_row + np.arange(len(batch)), first_row + len(batch)
                yield Table(label(path), names, columns, rows, "row", options.cell_format())
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise GraphcError(f"cannot read {label(path)} as Parquet: {shown(error, 200)}") from error


def _column(array: pa.Array, verbatim: bool) -> Column:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_duration(array.type):
        array = array.cast(pa.int64())
    kind = array.type
    is_numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    if is_numeric and not verbatim:
        return np.array(column_of_arrow(array.cast(pa.float64(), safe=False)))  # a copy, so Arrow reuses its memory
    if pa.types.is_nested(kind) or pa.types.is_null(kind) or isinstance(kind, pa.BaseExtensionType):
        return TextColumn.of(_spelled(array))
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):  # Python's own types stop at microseconds
        array = array.cast(pa.time64("us") if pa.types.is_time(kind) else pa.timestamp("us", kind.tz), safe=False)
    elif is_numeric or pa.types.is_boolean(kind):
        array = array.cast(pa.string())
    encoded = array.dictionary_encode(null_encoding="encode")
    return TextColumn.of_codes(np.from_dlpack(encoded.indices), _spelled(encoded.dictionary))


def _spelled(array: pa.Array) -> list[str]:
    cells = (cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell for cell in array.to_pylist())
    return ["" if cell is None else str(cell) for cell in cells]
