"""Puts the rows of a series in order of time, and cuts them into windows."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain, product, takewhile

import numpy as np

from graphc_runtime.data.spelling import name_key
from graphc_runtime.data.survey import is_numeric
from graphc_runtime.data.table import Table, Text, as_text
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
_FORMATS = (*_DAYS, *_TIMES, *(f"{day} {time}" for day, time in product(_DAYS, _TIMES)))
_CALENDARS = (("year", "month", "day", "hour"), ("year", "quarter"), ("year", "week"))
_SERIAL_DAYS = (20_000, 60_000)
"""From 1954 to 2064, as a spreadsheet counts them."""
_ISO = re.compile(r"\d{4}-\d\d")


def time_columns(table: Table, candidates: Sequence[str]) -> tuple[str, ...]:
    """The first column of dates, and after it the first of times of day, if there are such."""
    firsts = {name: _first_label(table, name) for name in candidates if not is_numeric(table, name)}
    clocks = [name for name, first in firsts.items() if _fits(first, _TIMES)]
    dates = [name for name, first in firsts.items() if name not in clocks and _fits(first, (None, *_FORMATS))]
    return (dates[0], *clocks[:1]) if dates else _calendar_columns(table, candidates)


def _first_label(table: Table, name: str) -> str:
    return next(filter(None, map(table.spelling.label, as_text(table[name]).values)), "")


def _calendar_columns(table: Table, candidates: Sequence[str]) -> tuple[str, ...]:
    """Dates kept as numbers: one column of them, or as many of `year`, `month` and so on as tell the rows apart."""
    named = {name_key(name): name for name in candidates if name_key(name) in chain(["date", "timestamp"], *_CALENDARS)}
    numeric = {key: name for key, name in named.items() if np.isfinite(table.parsed(name)).all()}
    for key, name in numeric.items():
        is_serial = key in ("date", "day") and (np.digitize(table.parsed(name), _SERIAL_DAYS) == 1).all()
        if (
            key == "timestamp"
            or is_serial
            or (key == "date" and _parsed(table.labels(name).values, "%Y%m%d") is not None)
        ):
            return (name,)
    for units in _CALENDARS:
        found: list[str] = []
        for unit in takewhile(numeric.__contains__, units):
            found.append(numeric[unit])
            if np.unique([table.parsed(name) for name in found], axis=1).shape[1] == len(table):
                return tuple(found)
    return ()


def in_time_order(table: Table, columns: Sequence[str]) -> Array:
    """The rows, earliest first. Those of one moment stay as they were."""
    if not columns or not all(name in table for name in columns):
        return np.arange(len(table)) if table.moments is None else np.argsort(table.moments, kind="stable")
    readings = [_column_readings(table, name) for name in columns]
    orders = [np.lexsort(keys[::-1]) for keys in product(*readings)]
    sorted_already = [order for order in orders if (np.diff(order) > 0).all()]
    if sorted_already or all(np.array_equal(order, orders[0]) for order in orders):
        return (sorted_already or orders)[0]
    raise GraphcError(
        f"{table.source}: the dates in {quoted(columns[0])} could put the day or the month first\n"
        "help: write them as 2024-01-31, or sort the rows by date"
    )


def require_one_series(table: Table, times: Sequence[str], candidates: Iterable[str]) -> None:
    """Sorting by date would shuffle several series, such as one for each shop, into the same windows."""
    keys = [name for name in candidates if name not in times and not is_numeric(table, name)]
    if not (times and keys):
        return
    parts = [as_text(table[name]) for name in times]
    moments = np.ravel_multi_index([part.codes for part in parts], [len(part.values) for part in parts])
    most = np.unique(moments, return_counts=True)[1].max()
    for name in keys:
        column = as_text(table[name])
        count = len(column.values)
        if count == most > 1 and len(np.unique(moments * count + column.codes)) == len(table):
            raise GraphcError(
                f"{table.source} seems to hold {count:,} series, one for each {quoted(name)}; windows would mix them\n"
                "help: keep the rows of one, or give each its own columns; if the rows do follow one another, "
                f"list {quoted(name)} under `data.categorical`"
            )


def windows(rows: Array, length: int) -> Array:
    """Every run of `length` rows, as a view."""
    return np.moveaxis(np.lib.stride_tricks.sliding_window_view(rows, length, axis=0), -1, 1)


def _column_readings(table: Table, name: str) -> list[Array]:
    if is_numeric(table, name) and np.isfinite(table.parsed(name)).all():
        return [table.parsed(name)]
    column = as_text(table[name])
    labels = column.renamed(map(str.strip, column.values))
    readings = [moments[labels.codes] for moments in _readings(labels.values)]
    if not readings:
        is_number = np.isfinite(table.parsed(name))
        formats = [pattern for pattern in (None, *_FORMATS) if _fits(_first_label(table, name), [pattern])]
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


def _by_pattern(labels: Sequence[str], pattern: str) -> Array:
    """`strptime` is slow, so days and times of day, which both repeat, are each parsed once."""
    if clock := next((time for time in _TIMES if pattern.endswith(" " + time)), None):
        days = [label.rsplit(None, clock.count(" ") + 1)[0] for label in labels]
        parts = {
            pattern.removesuffix(" " + clock): days,
            " " + clock: list(map(str.removeprefix, labels, days, strict=True)),
        }
    else:
        parts = {pattern: list(labels)}
    moments = np.zeros(len(labels), np.int64)
    for part, cells in parts.items():
        text = Text.of(cells)
        parsed = np.array([datetime.strptime(value, part) for value in text.values], "datetime64[us]")
        moments += parsed.astype(np.int64)[text.codes]
    return moments


def _parsed(labels: Sequence[str], pattern: str | None) -> Array | None:
    """Numbers that sort as the moments do, by a pattern or else by ISO 8601."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # NumPy warns as it applies a time zone.
        if pattern:
            for label in labels[:: 1 + len(labels) // 50]:  # most patterns fail here, before the real work
                datetime.strptime(label, pattern)
            return _by_pattern(labels, pattern)
        if all(map(_ISO.match, labels)):
            return np.array(labels, "datetime64[us]").astype(np.int64)
    return None
