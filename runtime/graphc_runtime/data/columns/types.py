"""Infers what a column holds, where the spec does not say."""

import math
import re
from itertools import islice

import numpy as np

from graphc_runtime.data.containers import Table, TextColumn, as_text, looks_numeric
from graphc_runtime.typing import Array

_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(u?u?id|guid)|^(id[\W_].*|index|idx|row|#|no\.?|unnamed: \d+|__index_level_\d+__)"
    r"|^(row|serial|record|case|obs)[\W_]*(no\.?|num|number))$|[a-z]I[dD]$"
)
_SAVED_INDEX = re.compile(r"Unnamed: 0|__index_level_0__")
_FEWEST_UNIQUE = 10
"""With fewer distinct values than this, it means little that a column never repeats."""
_FEWEST_COUNTED = 50
"""With fewer rows than this, a column of 1, 2, 3 and so on may well be data."""
_PROBE = 1000
"""How many distinct values to look at before parsing a whole column."""


def is_numeric(table: Table, name: str) -> bool:
    """Also true of numbers with a few other cells among them. Those cells are then errors, not categories."""
    column = table[name]
    if not isinstance(column, TextColumn):
        return True
    probe = [cell for cell in column.values[:_PROBE] if cell.strip() not in table.cell_format.missing]
    needed = _PROBE // 10 if len(column.values) > _PROBE else min(1, len(probe))
    if len(list(islice(filter(looks_numeric, probe), needed))) < needed:
        return False
    parsed = table.parsed(name)
    others, numbers = column.codes[np.isinf(parsed)], column.codes[np.isfinite(parsed)]
    if len(others) <= min(len(numbers), max(3, len(numbers) // 9)):
        return True
    other_values = [column.values[code] for code in np.flatnonzero(np.bincount(others))]
    if all(map(looks_numeric, other_values)):  # numbers with the other decimal mark
        return True
    return len(other_values) <= 3 and int(np.count_nonzero(np.bincount(numbers))) > _FEWEST_UNIQUE


def is_empty(table: Table, name: str, rows: Array | slice = slice(None)) -> bool:
    """Whether a numeric column is missing in all those rows. The first row settles it for most columns."""
    numbers = table.parsed(name)
    return math.isnan(numbers[0 if isinstance(rows, slice) else rows[0]]) and bool(np.isnan(numbers[rows]).all())


def reason_to_leave_out(table: Table, name: str, numeric: bool) -> str | None:
    """Why a column would teach a model nothing, or only which row is which. None for a useful column."""
    if numeric:
        return "empty" if is_empty(table, name) else "an identifier" if _is_numeric_identifier(table, name) else None
    column = as_text(table[name])
    counts = np.bincount(column.codes, minlength=len(column.values))
    counts[np.fromiter(map(table.cell_format.missing.__contains__, map(str.strip, column.values)), bool)] = 0
    different = np.count_nonzero(counts)
    if different >= _FEWEST_UNIQUE and 2 * different > counts.sum():
        return "near-unique text"
    return "an identifier" if _IDENTIFIER.search(name) and different == len(table) else None


def _is_numeric_identifier(table: Table, name: str) -> bool:
    numbers = table.parsed(name)
    if _IDENTIFIER.search(name):
        numbers = numbers[~np.isnan(numbers)]
        is_index = table.position(name) == 0 and _SAVED_INDEX.fullmatch(name)  # repeats if frames were joined
        return bool((numbers == np.trunc(numbers)).all() and (is_index or 2 * len(np.unique(numbers)) > len(numbers)))
    may_count_rows = table.position(name) == 0 and len(table.names) > 3 and len(table) >= _FEWEST_COUNTED
    return may_count_rows and numbers[0] in (0, 1) and np.array_equal(numbers, numbers[0] + np.arange(len(numbers)))
