"""Reads Parquet with Arrow, a batch of rows at a time."""

from base64 import b64decode
from collections.abc import Iterator
from copy import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from graphc_runtime.data.containers import Table
from graphc_runtime.data.readers.arrow import table_of_arrow
from graphc_runtime.data.readers.opening import label
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import shown

CELLS = 2**22
"""How many cells to read at a time."""


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    try:
        with pa.OSFile(str(path)) as source, pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False) as file:
            schema, first_row = file.schema_arrow, 1
            batches = file.iter_batches(max(1, CELLS // max(1, len(schema))))
            if stored := (file.metadata.metadata or {}).get(b"ARROW:schema"):  # only this knows integer categories
                written = pa.ipc.read_schema(pa.py_buffer(b64decode(stored))).with_metadata(schema.metadata or {})
            else:
                written = schema
            for batch in batches if file.metadata.num_rows else [pa.RecordBatch.from_pylist([], schema)]:
                table = table_of_arrow(label(path), batch, written, options)
                yield replace(table, lines=table.lines + first_row)
                first_row += len(table)
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise GraphcError(f"cannot read {label(path)} as Parquet: {shown(error, 200)}") from error
