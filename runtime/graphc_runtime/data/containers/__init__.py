"""The forms that data takes in memory. Every other part of `data` builds on these.

cells.py     how the text of a cell spells a number, a label or a missing value
table.py     `Table`: named columns, with the source line of each row
spill.py     a temporary file for the columns of a very large table
arrays.py    `NamedArrays`, and checked conversions of an array to what kernels read
encoded.py   `DataSplit`: the encoded rows that a model takes, and the search for NaN in them
baselines.py what takes a forecaster's outputs back to the data's own units
parallel.py  a `map` that uses threads on large data
"""

from graphc_runtime.data.containers.arrays import NamedArrays, as_array, ensure_room
from graphc_runtime.data.containers.baselines import Baselines
from graphc_runtime.data.containers.cells import CellFormat, looks_numeric, name_key, parse_number
from graphc_runtime.data.containers.encoded import DataSplit, RowError, first_non_finite, overflow_in
from graphc_runtime.data.containers.parallel import is_large, mapped
from graphc_runtime.data.containers.table import Column, Table, TextColumn, as_text, concatenate

__all__ = [
    "Baselines",
    "CellFormat",
    "Column",
    "DataSplit",
    "NamedArrays",
    "RowError",
    "Table",
    "TextColumn",
    "as_array",
    "as_text",
    "concatenate",
    "ensure_room",
    "first_non_finite",
    "is_large",
    "looks_numeric",
    "mapped",
    "name_key",
    "overflow_in",
    "parse_number",
]
