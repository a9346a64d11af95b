"""Builds a table and its columns from values that are already apart, as in frames, workbooks and JSON."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from graphc_runtime.data.containers import CellFormat, Column, Table, TextColumn, name_key
from graphc_runtime.data.containers.table import column_of_array
from graphc_runtime.data.readers.read_options import ReadOptions
from graphc_runtime.errors import GraphcError

FRAME = "the frame"
"""What messages call a table that was given in memory."""


def column_of_values(values: Collection[Any], verbatim: bool) -> Column:
    """From Python's objects, with None for a missing cell."""
    return column_of_array(np.fromiter(values, object, len(values)), verbatim)


def numbers_if_plain(column: Column, cell_format: CellFormat) -> Column:
    """Text as numbers, unless that would lose something, such as the zeros of a code."""
    if isinstance(column, TextColumn) and cell_format.are_plain(["0", *column.values]):  # "0": all may be missing
        numbers = cell_format.numbers(column.values)
        return column if np.isinf(numbers).any() else numbers[column.codes]
    return column


def table_of_columns(source: str, names: Sequence[str], columns: Sequence[Column], options: ReadOptions) -> Table:
    if len(lengths := set(map(len, columns))) != 1:
        raise GraphcError(f"{source} has {'columns of different lengths' if columns else 'no columns'}")
    return Table(source, tuple(names), tuple(columns), np.arange(lengths.pop()), "row", options.cell_format())


def index_name(name: object, level: int, taken: Collection[str]) -> str:
    """The name for a level of a pandas index. With none of its own, it gets the one that Arrow gives it."""
    is_usable = name is not None and name_key(str(name)) not in map(name_key, taken)
    return str(name).strip() if is_usable else f"__index_level_{level}__"
