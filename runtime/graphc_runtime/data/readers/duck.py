"""Reads Parquet, and large blocks of delimited text, through DuckDB. Users' names never reach its SQL."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

from graphc_runtime.data.readers.files import label
from graphc_runtime.data.readers.layout import Layout
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.spelling import Spelling
from graphc_runtime.data.table import Column, Table, Text
from graphc_runtime.data.wording import shown
from graphc_runtime.errors import GraphcError

PARQUET_CELLS = 2**23
"""Cells to read at a time."""

_INTEGERS = ("tinyint", "smallint", "integer", "bigint", "hugeint")
_NUMERIC = {"float", "double", "decimal", *_INTEGERS, *(f"u{name}" for name in _INTEGERS)}


def _connect() -> duckdb.DuckDBPyConnection:
    """With no extension to install or load, DuckDB cannot reach the network."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
    )
    connection.execute("SET enable_progress_bar = false")
    return connection


def _literal(path: Path) -> str:
    """A path that DuckDB takes for neither a pattern nor a URL."""
    return glob.escape(str(path.absolute()))


def _columns(relation: duckdb.DuckDBPyRelation) -> tuple[Column, ...]:
    return tuple(
        Text.of(np.ma.filled(array, "").tolist()) if array.dtype == object else np.ma.filled(array, np.nan)
        for array in relation.fetchnumpy().values()
    )


def read_parquet(path: Path, options: ReadOptions) -> Iterator[Table]:
    try:
        with _connect() as connection:
            relation = connection.read_parquet(_literal(path), hive_partitioning=False)
            names, rows = tuple(name.strip() for name in relation.columns), len(relation)
            casts = ", ".join(
                f"#{position + 1}::{'DOUBLE' if kind.id in _NUMERIC and not options.is_verbatim(name) else 'VARCHAR'}"
                f" AS c{position}"
                for position, (name, kind) in enumerate(zip(names, relation.types, strict=True))
            )
            step = max(1, PARQUET_CELLS // len(names))
            for start in range(0, max(rows, 1), step):
                columns = _columns(relation.limit(step, start).project(casts))
                lines = np.arange(start, start + len(columns[0])) + 1
                yield Table(label(path), names, columns, lines, "row", Spelling(markers=options.missing))
    except (duckdb.Error, UnicodeError) as error:
        raise GraphcError(f"cannot read {label(path)} as Parquet: {shown(error, 200)}") from error


class BlockParser(AbstractContextManager["BlockParser"]):
    """Parses blocks of a file whose layout is known. DuckDB guesses nothing, so it cannot take rows for a preamble."""

    def __init__(self, layout: Layout, options: ReadOptions) -> None:
        self.layout = layout
        self.connection, self.folder = _connect(), TemporaryDirectory(prefix="graphc-")
        width = max(len(layout.names), len(layout.sample[0]) if layout.sample else 0)
        self.numeric = [
            position < len(layout.names) and not options.is_verbatim(layout.names[position]) and self._plain(position)
            for position in range(width)
        ]

    def __exit__(self, *_: object) -> None:
        self.connection.close()
        self.folder.cleanup()

    def parse(self, block: str, lines: int) -> tuple[Column, ...] | None:
        """None unless each line is one full row."""
        dialect, spelling, width = self.layout.dialect, self.layout.spelling, len(self.layout.names)
        path = Path(self.folder.name, "block.csv")
        try:
            path.write_bytes(block.encode())
            relation = self.connection.read_csv(
                _literal(path),
                auto_detect=False,
                header=False,
                hive_partitioning=False,
                columns={f"c{i}": "DOUBLE" if numeric else "VARCHAR" for i, numeric in enumerate(self.numeric)},
                sep=dialect.delimiter,
                quotechar=dialect.quote,
                escapechar=dialect.quote,
                decimal=spelling.decimal,
                na_values=sorted(spelling.missing),
                force_not_null=[f"c{i}" for i, numeric in enumerate(self.numeric) if not numeric] or None,
            )
            columns = _columns(relation)
        except (duckdb.Error, OSError):
            return None
        if len(columns[0]) != lines or not all(_blank(extra).all() for extra in columns[width:]):
            return None
        blank = np.ones(lines, bool)
        for column in columns:
            blank &= _blank(column)
            if not blank.any():
                return columns[:width]
        return None

    def _plain(self, position: int) -> bool:
        """Whether the sample holds only numbers that DuckDB can read."""
        spelling = self.layout.spelling
        cells = {row[position].strip() for row in self.layout.sample if position < len(row)} - spelling.missing
        plain = set("".join(cells)) <= set("0123456789+-eE" + spelling.decimal)
        return bool(cells) and plain and bool(np.isfinite(spelling.numbers(list(cells))).all())


def _blank(column: Column) -> np.typing.NDArray[np.bool_]:
    return column.renamed(map(str.strip, column.values)).is_empty() if isinstance(column, Text) else np.isnan(column)
