"""Tells what a column is, where the spec does not say."""

import re
from itertools import islice

import numpy as np

from graphc_runtime.data.spelling import looks_numeric
from graphc_runtime.data.table import Table, Text, as_text

_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(u?u?id|guid)|^(id[\W_].*|index|idx|row|#|no\.?|unnamed: \d+|__index_level_\d+__)"
    r"|^(row|serial|record|case|obs)[\W_]*(no\.?|num|number))$|[a-z]I[dD]$"
)
_SAVED_INDEX = re.compile(r"Unnamed: 0|__index_level_0__")
_FEWEST_UNIQUE = 10
"""With fewer values than this, a column's being all different says little."""
_FEWEST_COUNTED = 50
_PROBE = 1000


def is_numeric(table: Table, name: str) -> bool:
    """True also of numbers with a few other cells among them, which are then an error rather than categories."""
    column = table[name]
    if not isinstance(column, Text):
        return True
    probe = [cell for cell in column.values[:_PROBE] if cell.strip() not in table.spelling.missing]
    needed = _PROBE // 10 if len(column.values) > _PROBE else min(1, len(probe))
    if len(list(islice(filter(looks_numeric, probe), needed))) < needed:
        return False
    parsed = table.parsed(name)
    others, numbers = column.codes[np.isinf(parsed)], column.codes[np.isfinite(parsed)]
    if len(others) <= min(len(numbers), max(3, len(numbers) // 9)):
        return True
    odd = [column.values[code] for code in np.flatnonzero(np.bincount(others))]
    has_other_mark = all(map(looks_numeric, odd))
    return has_other_mark or (len(odd) <= 3 and int(np.count_nonzero(np.bincount(numbers))) > _FEWEST_UNIQUE)


def reason_to_leave_out(table: Table, name: str, rows: np.typing.NDArray[np.int32] | slice) -> str | None:
    """Why a column would teach a model nothing, or only which row is which."""
    if is_numeric(table, name):
        numbers = table.parsed(name)
        if np.isnan(numbers[rows[0] if isinstance(rows, np.ndarray) else 0]) and np.isnan(numbers[rows]).all():
            return "empty"
        return "an identifier" if _identifies(table, name, numbers) else None
    column = as_text(table[name])
    counts = np.bincount(column.codes, minlength=len(column.values))
    counts[np.fromiter(map(table.spelling.missing.__contains__, map(str.strip, column.values)), bool)] = 0
    different = np.count_nonzero(counts)
    if different >= _FEWEST_UNIQUE and 2 * different > counts.sum():
        return "near-unique text"
    return "an identifier" if _IDENTIFIER.search(name) and different == len(table) else None


def _identifies(table: Table, name: str, numbers: np.typing.NDArray[np.float64]) -> bool:
    if _IDENTIFIER.search(name):
        numbers = numbers[~np.isnan(numbers)]
        is_index = table.position(name) == 0 and _SAVED_INDEX.fullmatch(name)  # which repeats if frames were joined
        return bool((numbers == np.trunc(numbers)).all() and (is_index or 2 * len(np.unique(numbers)) > len(numbers)))
    may_count_rows = table.position(name) == 0 and len(table.names) > 3 and len(table) >= _FEWEST_COUNTED
    return may_count_rows and numbers[0] in (0, 1) and np.array_equal(numbers, numbers[0] + np.arange(len(numbers)))
