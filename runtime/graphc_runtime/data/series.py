"""Puts the rows of a series in order of time, and cuts them into windows."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import product, takewhile

import numpy as np

from graphc_runtime.data.request import Array
from graphc_runtime.data.spelling import name_key
from graphc_runtime.data.table import Table, Text
from graphc_runtime.data.wording import quoted
from graphc_runtime.errors import GraphcError

_NUMERIC_DAYS = ("%d{0}%m{0}%Y", "%m{0}%d{0}%Y", "%Y{0}%m{0}%d", "%d{0}%m{0}%y", "%m{0}%d{0}%y", "%m{0}%Y", "%Y{0}%m")
_DAYS = (
    *(pattern.format(mark) for mark in "/.-" for pattern in _NUMERIC_DAYS),
    *(pattern.replace("%b", month) for month in ("%b", "%B") for pattern in ("%d %b %Y", "%b %d, %Y", "%b %Y")),
    *("%d-%b-%Y", "%d-%b-%y", "%b-%Y", "%b-%y"),
)
_TIMES = ("%H:%M:%S", "%H:%M", "%H.%M.%S", "%I:%M:%S %p", "%I:%M %p")
_FORMATS = (*_DAYS, *_TIMES, *(f"{day} {time}" for day, time in product(_DAYS, _TIMES)))
_UNITS = ("year", "month", "day", "hour")
_ISO = re.compile(r"\d{4}-\d\d")


def time_columns(table: Table, candidates: Sequence[str]) -> tuple[str, ...]:
    """The first column of dates, and after it the first of times of day, if there are such."""
    firsts = {
        name: next(filter(None, table.labels(name).values))
        for name in candidates
        if isinstance(table[name], Text) and np.isinf(table.parsed(name)).any()
    }
    clocks = [name for name, first in firsts.items() if _fits(first, _TIMES)]
    dates = [name for name, first in firsts.items() if name not in clocks and _fits(first, (None, *_FORMATS))]
    return (dates[0], *clocks[:1]) if dates else _calendar_columns(table, candidates)


def _calendar_columns(table: Table, candidates: Sequence[str]) -> tuple[str, ...]:
    """Dates kept as numbers: 20240131 under `date`, or as many of `year`, `month` and so on as tell the rows apart."""
    named = {name_key(name): name for name in candidates if name_key(name) in ("date", *_UNITS)}
    numeric = {key: name for key, name in named.items() if np.isfinite(table.parsed(name)).all()}
    if "date" in numeric and _parsed(table.labels(numeric["date"]).values, "%Y%m%d") is not None:
        return (numeric["date"],)
    found: list[str] = []
    for unit in takewhile(numeric.__contains__, _UNITS):
        found.append(numeric[unit])
        if np.unique([table.parsed(name) for name in found], axis=1).shape[1] == len(table):
            return tuple(found)
    return ()


def in_time_order(table: Table, columns: Sequence[str]) -> Array:
    """The rows, earliest first. Those of one moment stay as they were."""
    if not columns or not all(name in table for name in columns):
        return np.arange(len(table))
    readings = [_column_readings(table, name) for name in columns]
    orders = [np.lexsort(keys[::-1]) for keys in product(*readings)]
    sorted_already = [order for order in orders if (np.diff(order) > 0).all()]
    if sorted_already or all(np.array_equal(order, orders[0]) for order in orders):
        return (sorted_already or orders)[0]
    raise GraphcError(
        f"{table.source}: the dates in {quoted(columns[0])} could put the day or the month first\n"
        "help: write them as 2024-01-31, or sort the rows by date"
    )


def windows(rows: Array, length: int) -> Array:
    """Every run of `length` rows, as a view."""
    return np.moveaxis(np.lib.stride_tricks.sliding_window_view(rows, length, axis=0), -1, 1)


def _column_readings(table: Table, name: str) -> list[Array]:
    labels, is_number = table.labels(name), np.isfinite(table.parsed(name))
    if is_number.all():
        return [table.parsed(name)]
    readings = [moments[labels.codes] for moments in _readings(labels.values)]
    if not readings:
        formats = [pattern for pattern in (None, *_FORMATS) if _fits(next(filter(None, labels.values), ""), [pattern])]
        odd = next((code for code, label in enumerate(labels.values) if not _fits(label, formats)), 0)
        row = int(np.argmin(is_number) if is_number.mean() > 0.5 else np.argmax(labels.codes == odd))
        raise GraphcError(
            f"{table.place(row, name)}: {quoted(labels.cells()[row])} is not a date "
            "like the others, so the rows cannot be put in order"
        )
    return readings


def _fits(label: str, formats: Sequence[str | None]) -> bool:
    return any(_parsed([label], pattern) is not None for pattern in formats)


def _readings(labels: Sequence[str]) -> Iterator[Array]:
    """The labels as moments, in each format that fits them all."""
    if (moments := _parsed(labels, None)) is not None:
        yield moments
    else:
        yield from (moments for pattern in _FORMATS if (moments := _parsed(labels, pattern)) is not None)


def _parsed(labels: Sequence[str], pattern: str | None) -> Array | None:
    """Microseconds, by a pattern or else by ISO 8601."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # NumPy warns as it applies a time zone.
        if pattern:
            return np.array([datetime.strptime(label, pattern) for label in labels], "datetime64[us]").astype(np.int64)
        if all(map(_ISO.match, labels)):
            return np.array(labels, "datetime64[us]").astype(np.int64)
    return None
