"""An offline DuckDB, and its parsing of large blocks of delimited text. Users' names never reach its SQL."""

import glob
import threading
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np

from graphc_runtime.data.readers.layout import Layout
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.table import Column, Text
from graphc_runtime.typing import Array


def connect(**config: int) -> duckdb.DuckDBPyConnection:
    """With no extension to install or load, DuckDB cannot reach the network."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**offline, **config, "temp_directory": ""})
    connection.execute("SET enable_progress_bar = false")
    return connection


def literal(path: Path) -> str:
    """A path that DuckDB takes for neither a pattern nor a URL."""
    return glob.escape(str(path.absolute()))


def _filled(array: Any, value: object) -> Array:
    return np.asarray(array.filled(value) if hasattr(array, "filled") else array)


def columns_of(relation: duckdb.DuckDBPyRelation) -> tuple[Column, ...]:
    return tuple(
        Text.of(_filled(array, "").tolist()) if array.dtype == object else _filled(array, np.nan)
        for array in relation.fetchnumpy().values()
    )


class BlockParser(AbstractContextManager["BlockParser"]):
    """Parses blocks of a file whose layout is known, on any thread. DuckDB guesses nothing, so it can drop nothing."""

    def __init__(self, layout: Layout, options: ReadOptions) -> None:
        self.layout = layout
        self.folder, self.local = TemporaryDirectory(prefix="graphc-"), threading.local()
        self.verbatim = [position for position, name in enumerate(layout.names) if options.is_verbatim(name)]
        # Each marker is one more comparison for every cell, so the others wait until a block needs them.
        self.markers = layout.markers

    def __exit__(self, *_: object) -> None:
        self.folder.cleanup()

    def parse(self, block: bytes, lines: int) -> tuple[Column, ...] | None:
        """None unless each line is one full row."""
        markers, width = self.markers, len(self.layout.names)
        try:
            columns = self._read(block, markers)
        except duckdb.Error, OSError:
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
            self.local.connection = connect(threads=1)
        path = Path(self.folder.name, f"{threading.get_ident()}.csv")
        path.touch()
        with path.open("r+b") as file:  # Overwriting in place reuses the system's cached pages.
            file.write(block)
            file.truncate()
        columns = list(columns_of(self._scan(path, self.layout.numeric, markers)))
        for position in self.verbatim:
            column = columns[position]
            if len(markers) > 1 and isinstance(column, Text) and "" in column.values:  # Markers were blanked in it too.
                [columns[position]] = columns_of(self._scan(path, [False] * len(columns), [""]).project(f"c{position}"))
        return tuple(columns)

    def _scan(self, path: Path, numeric: Sequence[bool], markers: Collection[str]) -> duckdb.DuckDBPyRelation:
        connection: duckdb.DuckDBPyConnection = self.local.connection
        return connection.read_csv(
            literal(path),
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


def _blank(column: Column) -> Array:
    return column.renamed(map(str.strip, column.values)).is_empty() if isinstance(column, Text) else np.isnan(column)
