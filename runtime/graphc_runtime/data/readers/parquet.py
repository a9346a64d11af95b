"""Reads Parquet through DuckDB. Users' names never reach its SQL."""

from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np

from graphc_runtime.data.readers import duck
from graphc_runtime.data.readers.files import label
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.spelling import Spelling
from graphc_runtime.data.table import Table
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import shown

CELLS = 2**23
"""Cells to read at a time."""

_INTEGERS = ("tinyint", "smallint", "integer", "bigint", "hugeint")
_NUMERIC = {"float", "double", "decimal", *_INTEGERS, *(f"u{name}" for name in _INTEGERS)}


def read_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    try:
        with duck.connect() as connection:
            relation = connection.read_parquet(duck.literal(path), hive_partitioning=False)
            names, rows = tuple(name.strip() for name in relation.columns), len(relation)
            casts = ", ".join(
                f"#{position + 1}::{'DOUBLE' if kind.id in _NUMERIC and not options.is_verbatim(name) else 'VARCHAR'}"
                f" AS c{position}"
                for position, (name, kind) in enumerate(zip(names, relation.types, strict=True))
            )
            step = max(1, CELLS // len(names))
            for start in range(0, max(rows, 1), step):
                columns = duck.columns_of(relation.limit(step, start).project(casts))
                lines = np.arange(start, start + len(columns[0])) + 1
                yield Table(label(path), names, columns, lines, "row", Spelling(markers=options.missing))
    except (duckdb.Error, UnicodeError) as error:
        raise GraphcError(f"cannot read {label(path)} as Parquet: {shown(error, 200)}") from error
