"""Reads a column of dates or times as numbers that sort in order of time."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import product

import numpy as np

from graphc_runtime.data.columns.types import is_numeric
from graphc_runtime.data.containers import Table, TextColumn, as_text
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import quoted

_NUMERIC_DAYS = ("%d{0}%m{0}%Y", "%m{0}%d{0}%Y", "%Y{0}%m{0}%d", "%d{0}%m{0}%y", "%m{0}%d{0}%y", "%m{0}%Y", "%Y{0}%m")
_DAYS = (
    *(pattern.format(mark) for mark in "/.-" for pattern in _NUMERIC_DAYS),
    *(pattern.replace("%b", month) for month in ("%b", "%B") for pattern in ("%d %b %Y", "%b %d, %Y", "%b %Y")),
    *("%d-%b-%Y", "%d-%b-%y", "%b-%Y", "%b-%y"),
)
_TIMES = ("%H:%M:%S", "%H:%M", "%H.%M.%S", "%I:%M:%S %p", "%I:%M %p")
_ISO = "ISO 8601"
_FORMATS = (_ISO, *_DAYS, *_TIMES, *(f"{day} {time}" for day, time in product(_DAYS, _TIMES)))
_ISO_START = re.compile(r"\d{4}-\d\d")


def holds_dates(table: Table, name: str) -> bool:
    """Judges by the first value of a text column."""
    return not holds_times_of_day(table, name) and _fits(_first_value(table, name), _FORMATS)


def holds_times_of_day(table: Table, name: str) -> bool:
    return _fits(_first_value(table, name), _TIMES)


def readings(table: Table, name: str) -> list[Array]:
    """The time of each row, once for each format that fits all cells. 01/02/2024, for example, fits two."""
    if is_numeric(table, name) and np.isfinite(table.parsed(name)).all():
        return [table.parsed(name)]
    column = as_text(table[name]).map(str.strip)
    if (times := parse(column.values, _ISO)) is not None:
        return [times[column.codes]]
    found = [times[column.codes] for pattern in _FORMATS if (times := parse(column.values, pattern)) is not None]
    if not found:
        formats = [pattern for pattern in _FORMATS if _fits(_first_value(table, name), [pattern])]
        is_number = np.isfinite(table.parsed(name))
        odd = next((code for code, cell in enumerate(column.values) if not _fits(cell, formats)), 0)
        row = int(np.argmin(is_number) if is_number.mean() > 0.5 else np.argmax(column.codes == odd))
        raise GraphcError(
            f"{table.place(row, name)}: {quoted(column.cells()[row])} is not a date "
            "like the others, so the rows cannot be put in order"
        )
    return found


def parse(cells: Sequence[str], pattern: str) -> Array | None:
    """Microseconds since 1970, or None unless every cell fits the pattern."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # NumPy warns as it applies a time zone.
        if pattern == _ISO:
            return np.array(cells, "datetime64[us]").astype(np.int64) if all(map(_ISO_START.match, cells)) else None
        for cell in cells[:: 1 + len(cells) // 50]:  # A wrong pattern usually fails here, before the slow work.
            datetime.strptime(cell, pattern)
        clock = next((time for time in _TIMES if pattern.endswith(" " + time)), None)
        if not clock:
            return _strptime(cells, pattern)
        # `strptime` is slow. Days and times of day both repeat, so it takes fewer calls to parse them apart.
        days = [cell.rsplit(None, clock.count(" ") + 1)[0] for cell in cells]
        times = list(map(str.removeprefix, cells, days, strict=True))
        return np.asarray(_strptime(days, pattern.removesuffix(" " + clock)) + _strptime(times, " " + clock))
    return None


def _strptime(cells: Sequence[str], pattern: str) -> Array:
    column = TextColumn.of(cells)
    distinct = np.array([datetime.strptime(value, pattern) for value in column.values], "datetime64[us]")
    return distinct.astype(np.int64)[column.codes]


def _first_value(table: Table, name: str) -> str:
    return next(filter(None, map(table.cell_format.label, as_text(table[name]).values)), "")


def _fits(cell: str, formats: Sequence[str]) -> bool:
    return any(parse([cell], pattern) is not None for pattern in formats)
