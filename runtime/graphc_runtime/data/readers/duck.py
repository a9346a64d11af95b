"""Reads Parquet, and large blocks of delimited text, through DuckDB. Users' names never reach its SQL."""

from __future__ import annotations

import glob
import threading
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np

from graphc_runtime.data.readers.files import label
from graphc_runtime.data.readers.layout import Layout
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.request import Array
from graphc_runtime.data.spelling import Spelling
from graphc_runtime.data.table import Column, Table, Text
from graphc_runtime.data.wording import shown
from graphc_runtime.errors import GraphcError

PARQUET_CELLS = 2**23
"""Cells to read at a time."""

_INTEGERS = ("tinyint", "smallint", "integer", "bigint", "hugeint")
_NUMERIC = {"float", "double", "decimal", *_INTEGERS, *(f"u{name}" for name in _INTEGERS)}


def _connect(**config: int) -> duckdb.DuckDBPyConnection:
    """With no extension to install or load, DuckDB cannot reach the network."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**offline, **config, "temp_directory": ""})
    connection.execute("SET enable_progress_bar = false")
    return connection


def _literal(path: Path) -> str:
    """A path that DuckDB takes for neither a pattern nor a URL."""
    return glob.escape(str(path.absolute()))


def _filled(array: Any, value: object) -> Array:
    return np.asarray(array.filled(value) if hasattr(array, "filled") else array)


def _columns(relation: duckdb.DuckDBPyRelation) -> tuple[Column, ...]:
    return tuple(
        Text.of(_filled(array, "").tolist()) if array.dtype == object else _filled(array, np.nan)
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
    """Parses blocks of a file whose layout is known, on any thread. DuckDB guesses nothing, so it can drop nothing."""

    def __init__(self, layout: Layout, options: ReadOptions) -> None:
        self.layout = layout
        self.folder, self.local = TemporaryDirectory(prefix="graphc-"), threading.local()
        width = max(len(layout.names), len(layout.sample[0]) if layout.sample else 0)
        self.verbatim = [position for position, name in enumerate(layout.names) if options.is_verbatim(name)]
        self.numeric = [position not in self.verbatim and self._plain(position) for position in range(width)]
        # Each marker is one more comparison for every cell, so the others wait until a block needs them.
        self.markers = layout.spelling.missing & {"", *chain.from_iterable(layout.sample)}

    def __exit__(self, *_: object) -> None:
        self.folder.cleanup()

    def parse(self, block: bytes, lines: int) -> tuple[Column, ...] | None:
        """None unless each line is one full row."""
        markers, width = self.markers, len(self.layout.names)
        try:
            columns = self._read(block, markers)
        except (duckdb.Error, OSError):
            self.markers = self.layout.spelling.missing
            return None if markers == self.markers else self.parse(block, lines)
        if len(columns[0]) != lines or not all(_blank(extra).all() for extra in columns[width:]):
            return None
        blank = np.ones(lines, bool)
        for column in columns:
            blank &= _blank(column)
            if not blank.any():
                return columns[:width]
        return None

    def _read(self, block: bytes, markers: Collection[str]) -> tuple[Column, ...]:
        if not hasattr(self.local, "connection"):
            self.local.connection = _connect(threads=1)
        path = Path(self.folder.name, f"{threading.get_ident()}.csv")
        path.touch()
        with path.open("r+b") as file:  # Overwriting in place reuses the system's cached pages.
            file.write(block)
            file.truncate()
        columns = list(_columns(self._scan(path, self.numeric, markers)))
        for position in self.verbatim:
            column = columns[position]
            if len(markers) > 1 and isinstance(column, Text) and "" in column.values:  # Markers were blanked in it too.
                [columns[position]] = _columns(self._scan(path, [False] * len(columns), [""]).project(f"c{position}"))
        return tuple(columns)

    def _scan(self, path: Path, numeric: list[bool], markers: Collection[str]) -> duckdb.DuckDBPyRelation:
        connection: duckdb.DuckDBPyConnection = self.local.connection
        return connection.read_csv(
            _literal(path),
            auto_detect=False,
            header=False,
            hive_partitioning=False,
            columns={f"c{position}": "DOUBLE" if flag else "VARCHAR" for position, flag in enumerate(numeric)},
            sep=self.layout.dialect.delimiter,
            quotechar=self.layout.dialect.quote,
            escapechar=self.layout.dialect.quote,
            decimal=self.layout.spelling.decimal,
            na_values=sorted(markers),
        )

    def _plain(self, position: int) -> bool:
        """Whether the sample holds only numbers that DuckDB can read."""
        spelling = self.layout.spelling
        cells = {row[position].strip() for row in self.layout.sample if position < len(row)} - spelling.missing
        plain = set("".join(cells)) <= set("0123456789+-eE" + spelling.decimal)
        return bool(cells) and plain and bool(np.isfinite(spelling.numbers(list(cells))).all())


def _blank(column: Column) -> Array:
    return column.renamed(map(str.strip, column.values)).is_empty() if isinstance(column, Text) else np.isnan(column)
