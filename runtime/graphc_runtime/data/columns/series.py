"""Finds the columns that tell the time in a series, puts its rows in order, fills its gaps and cuts its windows."""

from collections.abc import Iterable, Sequence
from itertools import chain, product, takewhile

import numpy as np

from graphc_runtime.data.columns import dates
from graphc_runtime.data.columns.notices import Unexpected
from graphc_runtime.data.columns.numeric import Number
from graphc_runtime.data.columns.types import is_numeric
from graphc_runtime.data.containers import Table, as_text, name_key
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import quoted

_CALENDARS = (("year", "month", "day", "hour"), ("year", "quarter"), ("year", "week"))
_SERIAL_DAYS = (20_000, 60_000)
"""The days from 1954 to 2064, as a spreadsheet numbers them."""


def time_columns(table: Table, candidates: Sequence[str]) -> tuple[str, ...]:
    """The first column of dates, then the first column of times of day if there is one. Empty without dates."""
    texts = [name for name in candidates if not is_numeric(table, name)]
    clocks = [name for name in texts if dates.holds_times_of_day(table, name)]
    day = next((name for name in texts if dates.holds_dates(table, name)), None)
    return _calendar_columns(table, candidates) if day is None else (day, *clocks[:1])


def _calendar_columns(table: Table, candidates: Sequence[str]) -> tuple[str, ...]:
    """Dates kept as numbers: one column of them, or as many of `year`, `month` and so on as tell the rows apart."""
    named = {name_key(name): name for name in candidates if name_key(name) in chain(["date", "timestamp"], *_CALENDARS)}
    numeric = {key: name for key, name in named.items() if np.isfinite(table.parsed(name)).all()}
    for key, name in numeric.items():
        is_serial = key in ("date", "day") and (np.digitize(table.parsed(name), _SERIAL_DAYS) == 1).all()
        is_digits = key == "date" and not is_serial and dates.parse(table.labels(name).values, "%Y%m%d") is not None
        if key == "timestamp" or is_serial or is_digits:
            return (name,)
    for units in _CALENDARS:
        found: list[str] = []
        for unit in takewhile(numeric.__contains__, units):
            found.append(numeric[unit])
            if np.unique([table.parsed(name) for name in found], axis=1).shape[1] == len(table):
                return tuple(found)
    return ()


def in_time_order(table: Table, columns: Sequence[str]) -> Array:
    """The row numbers, earliest first. Rows with the same time keep their order."""
    if not columns or not all(name in table for name in columns):
        return np.arange(len(table))
    readings = [dates.readings(table, name) for name in columns]
    orders = [np.lexsort(keys[::-1]) for keys in product(*readings)]
    sorted_already = [order for order in orders if (np.diff(order) > 0).all()]
    if sorted_already or all(np.array_equal(order, orders[0]) for order in orders):
        return (sorted_already or orders)[0]
    raise GraphcError(
        f"{table.source}: the dates in {quoted(columns[0])} could put the day or the month first\n"
        "help: write them as 2024-01-31, or sort the rows by date"
    )


def require_one_series(table: Table, times: Sequence[str], candidates: Iterable[str]) -> None:
    """Refuses a table of several series, such as one for each shop. Sorting by date would interleave them."""
    keys = [name for name in candidates if name not in times and not is_numeric(table, name)]
    if not (times and keys):
        return
    parts = [as_text(table[name]) for name in times]
    instants = np.ravel_multi_index([part.codes for part in parts], [len(part.values) for part in parts])
    most = np.unique(instants, return_counts=True)[1].max()
    for name in keys:
        column = as_text(table[name])
        count = len(column.values)
        if count == most > 1 and len(np.unique(instants * count + column.codes)) == len(table):
            raise GraphcError(
                f"{table.source} seems to hold {count:,} series, one for each {quoted(name)}; windows would mix them\n"
                "help: keep the rows of one, or give each its own columns; if the rows do follow one another, "
                f"list {quoted(name)} under `data.categorical`"
            )


def carry_forward(table: Table, numbers: Iterable[Number], unexpected: Unexpected) -> Table:
    """Fills each missing number with the last one before it. Under a trend, the median would be far off."""
    filled = {}
    for number in numbers:
        values = table.numbers(number.column)
        if (missing := np.isnan(values)).any():
            filled[number.column] = values[np.maximum.accumulate(np.where(missing, 0, np.arange(len(values))))]
            if not number.filled and (count := int((missing & ~np.isnan(filled[number.column])).sum())):
                unexpected[number.column, "filled with the value before", "a missing value"] += count
    return table.with_columns(filled)


def windows(rows: Array, length: int) -> Array:
    """Every run of `length` rows, as a view."""
    return np.moveaxis(np.lib.stride_tricks.sliding_window_view(rows, length, axis=0), -1, 1)
