"""Writes columns as CSV that a spreadsheet can open safely, with no Python loop over rows."""

import re
from collections.abc import Sequence
from typing import TextIO

import numpy as np

from graphc_runtime.data.containers import TextColumn, looks_numeric
from graphc_runtime.typing import Array

_NEEDS_CARE = re.compile(r'^[-=+@\s]|[,";\x00-\x1f\x7f-\x9f]')
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_ROWS_AT_ONCE = 2**14


def cell(text: str) -> str:
    """Quotes and escapes a cell. What a spreadsheet would run as a formula gets a leading apostrophe."""
    if not _NEEDS_CARE.search(text):
        return text
    if text.lstrip().startswith(("=", "+", "-", "@")) and not looks_numeric(text) and text.strip("+-"):
        text = "'" + text
    text = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',";\t\r\n') else text


def write_header(file: TextIO, names: Sequence[str]) -> None:
    file.write(",".join(map(cell, names)) + "\n")


def write_rows(file: TextIO, columns: Sequence[TextColumn | Array]) -> None:
    """NaN is written as an empty cell."""
    formats, arrays = zip(*(_formatted(column, is_alone=len(columns) == 1) for column in columns), strict=True)
    line = ",".join(formats) + "\n"
    for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
        parts = [array[start : start + _ROWS_AT_ONCE].tolist() for array in arrays]
        cells = [None] * (len(parts) * len(parts[0]))
        for position, part in enumerate(parts):
            cells[position :: len(parts)] = part
        file.write(line * len(parts[0]) % tuple(cells))


def _formatted(column: TextColumn | Array, is_alone: bool) -> tuple[str, Array]:
    """A `%` format for the column's cells, and the values to put in it."""
    empty = '""' if is_alone else ""  # Readers skip a line that holds nothing at all.
    if isinstance(column, TextColumn):
        return "%s", column.map(lambda value: cell(value) or empty).cells()
    if column.dtype.kind != "f":
        return "%d", column
    pattern = "%.8g" if column.dtype == np.float32 else "%.12g"
    if not (missing := np.isnan(column)).any():
        return pattern, column
    return "%s", np.where(missing, empty, np.strings.mod(pattern, column))
