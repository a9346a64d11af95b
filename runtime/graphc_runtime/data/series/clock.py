"""Finds the columns that tell the time, and reads from them the instant of each row."""

import warnings
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import chain, combinations, takewhile

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns import dates
from graphc_runtime.data.columns.time_words import DATE_NAME, TIME_NAME, unit_named
from graphc_runtime.data.columns.types import is_numeric
from graphc_runtime.data.containers import Table, TextColumn, as_text, name_key
from graphc_runtime.data.containers.table import combined_codes
from graphc_runtime.data.settings import DateOrder
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.typing import Array
from graphc_runtime.wording import listed, quoted

_SECONDS = {"day": dates.DAY, "hour": 3_600, "minute": 60, "second": 1}
_CALENDARS = (("year", "month", *_SECONDS), ("year", "quarter"), ("year", "week"), ("year", *_SECONDS))
_MOST_KEYS = 12
_FEWEST_ROWS = 10
"""With fewer, a column may be in order by chance."""


class Instants(Struct, frozen=True):
    values: Array
    """Seconds since 1970 if `kind` is `dates`. Otherwise a column's own numbers, or only each row's rank."""
    kind: str
    order: DateOrder | None = None


def time_columns(
    table: Table, candidates: Sequence[str], series: Array, ignored: Collection[str] = ()
) -> tuple[str, ...]:
    """The columns that tell the time, coarsest first. `series` has a number for each row's series.

    A column that is `ignored` still orders the rows, but is no fault if it cannot be read.
    """
    units = {unit_named(name): name for name in reversed(candidates) if _numbers(table, name) is not None}
    if day := _date_column(table, candidates):
        if (dates.read_dates(table, day, None) % dates.DAY > 0).any():  # it has the time of day too
            return (day,)
        if clock := next((name for name in candidates if dates.holds_times_of_day(table, name)), None):
            return day, clock
        finer = [units[unit] for unit in takewhile(units.__contains__, ("hour", "minute", "second"))]
        return _enough_of(table, [day, *(finer or [units[key] for key in units.keys() & {"time"}])], series)
    for calendar in _CALENDARS:
        if names := [units[unit] for unit in takewhile(units.__contains__, calendar)]:
            names = list(_enough_of(table, names, series))
            ranks = combined_codes([series, instants_of(table, names, None).values])
            if ranks.max() + 1 >= 0.9 * len(table) or _series_keys(table, ranks, set(candidates) - set(units.values())):
                return tuple(names)
    for name in candidates:
        if _counts_time(table, name, series, candidates):
            return (name,)
    _report_unread(table, [name for name in candidates if name not in ignored], series)
    return ()


def instants_of(table: Table, names: Sequence[str], order: DateOrder | None, last_year: int | None = None) -> Instants:
    """Fails at a row whose time is missing or cannot be read."""
    first, *rest = readings = [_reading(table, name, order, last_year) for name in names]
    parts = {unit_named(name): reading.values for name, reading in zip(names, readings, strict=True)}
    if not rest:
        return first
    if first.kind == "numbers" and "year" in parts and parts.keys() <= {"year", "quarter", "month", *_SECONDS}:
        month = parts["month"] - 1 if "month" in parts else 3 * (parts.get("quarter", 1) - 1)
        start = (12 * (parts["year"] - 1970) + month).astype(np.int64).astype("datetime64[M]").astype("datetime64[s]")
        within = sum(size * (parts[unit] - (unit == "day")) for unit, size in _SECONDS.items() if unit in parts)
        return Instants(start.astype(np.float64) + within, "dates")
    sizes = [
        1 if each.kind == "dates" else _SECONDS.get(unit_named(name))
        for name, each in zip(names, readings, strict=True)
    ]
    if first.kind == "dates" and all(sizes):
        total = sum(size * each.values for size, each in zip(filter(None, sizes), readings, strict=True))
        return Instants(np.asarray(total), "dates", first.order)
    return Instants(combined_codes([each.values for each in readings]).astype(np.float64), "ranks", first.order)


def refuse_mixed_series(table: Table, instants: Instants, series: Array, candidates: Iterable[str]) -> None:
    """Refuses a table of several series, such as one for each shop. Sorting by date would interleave them."""
    if keys := _series_keys(table, combined_codes([series, instants.values]), candidates):
        count, names = combined_codes(map(table.codes, keys)).max() + 1, " and ".join(map(quoted, keys))
        raise GraphcError(
            f"{table.source} seems to hold {count:,} series, one for each {names}; windows would mix them\n"
            f"help: list {names} under `data.series` or, if the rows do follow one another, under `data.categorical`"
        )


def _series_keys(table: Table, instants: Array, candidates: Iterable[str]) -> tuple[str, ...]:
    """One or two columns that tell apart the rows of each instant, if many rows share theirs."""
    counts = np.bincount(instants)
    if 8 * len(counts) > 7 * len(table):
        return ()
    most = min(2 * counts.max(), len(table) // 2)
    codes = {name: table.codes(name) for name in sorted(candidates, key=table.position)}
    keys = sorted((name for name in codes if 0 < codes[name].max() < most), key=lambda name: is_numeric(table, name))
    for names in chain(combinations(keys, 1), combinations(keys[:_MOST_KEYS], 2)):
        key = combined_codes(map(codes.__getitem__, names))
        if key.max() < most and combined_codes([instants, key]).max() + 1 >= 0.98 * len(table):
            return names
    return ()


def _date_column(table: Table, candidates: Sequence[str]) -> str | None:
    """Of several, a frame's index or else the first that is named as a date and has no gaps."""
    tests = dates.holds_dates, dates.holds_numbered_dates, dates.holds_year_spans
    found = [name for name in candidates if any(holds(table, name) for holds in tests)]

    def rank(name: str) -> tuple[bool, ...]:
        return (
            bool(table.labels(name).is_empty().any()),
            dates.holds_year_spans(table, name),
            name not in table.index,
            not DATE_NAME.fullmatch(name_key(name)),
        )

    return min(found, key=rank) if len(found) > 1 else next(iter(found), None)


def _enough_of(table: Table, names: Sequence[str], series: Array) -> tuple[str, ...]:
    """The fewest of the first names that tell as many rows apart as all of them do."""
    codes = [series, *map(table.codes, names)]
    counts = [combined_codes(codes[: 1 + length]).max() for length in range(1, len(names) + 1)]
    return tuple(names[: counts.index(counts[-1]) + 1])


def _counts_time(table: Table, name: str, series: Array, candidates: Sequence[str]) -> bool:
    """Whether a column named `time`, say, is a clock. One that jumps about may be a duration, which is a feature."""
    is_stamp = bool(DATE_NAME.fullmatch(name_key(name)))
    if not (is_stamp or TIME_NAME.fullmatch(name_key(name))):
        return False
    values = dates.read_dates(table, name, None) if dates.holds_times_of_day(table, name) else _numbers(table, name)
    if values is None:
        return False
    ranks = combined_codes([series, values])
    if is_stamp or _series_keys(table, ranks, set(candidates) - {name}):
        return True
    changes = changes_within(values, series)
    gaps = np.diff(np.unique(values))
    if ranks.max() + 1 < 0.9 * len(table) or not len(gaps):
        return False
    is_cyclic = unit_named(name) in ("month", "hour") or not is_numeric(table, name)  # December may come before January
    is_even = len(gaps) > 3 and np.isclose(gaps, np.median(gaps)).mean() > 0.7
    return bool((changes >= 0).all() or (changes <= 0).all() or (is_even and not is_cyclic))


def _report_unread(table: Table, candidates: Sequence[str], series: Array) -> None:
    for name in candidates:
        is_text, key = not is_numeric(table, name), unit_named(name)
        is_named = is_text and (DATE_NAME.fullmatch(key) or key == "time")
        if not (is_named or (_may_be_dates(table, name) if is_text else _counts_down(table, name, series))):
            continue
        example = listed(map(quoted, as_text(table[name][:2]).cells()))
        where, advice = f"{table.source}: column {quoted(name)}", f"list {quoted(name)} under `data.ignore`"
        if not is_text:
            message = (
                f"{where} falls from each row to the next ({example}), so the rows may be newest first; they are taken "
                "as oldest first\nhelp: if it tells the time, name it in `data.time`; if not, in `data.numeric`"
            )
        else:
            message = (
                f"{where} seems to tell the time, but graphc cannot put it in order: it has {example}"
                f"{'' if is_named else '. The rows are taken as oldest first'}\nhelp: write dates as 2024-01-31, "
                f"name another column in `data.time`, or {advice} if the rows are oldest first"
            )
        if is_named:
            raise GraphcError(message)
        warnings.warn(message, GraphcWarning, stacklevel=2)


def _may_be_dates(table: Table, name: str) -> bool:
    key, cells = unit_named(name), as_text(table[name]).values[:100]
    has_years = len(cells) >= _FEWEST_ROWS and all(len(cell) < 40 and dates.has_year(cell) for cell in cells if cell)
    return has_years or key in ("year", "quarter") or bool(TIME_NAME.fullmatch(key))


def _counts_down(table: Table, name: str, series: Array) -> bool:
    changes = changes_within(table.parsed(name), series)
    return len(changes) >= _FEWEST_ROWS and bool((changes < 0).all())


def changes_within(values: Array, series: Array) -> Array:
    """From each value to the next of its own series."""
    by_series = np.argsort(series, kind="stable")
    return np.asarray(np.diff(values[by_series])[np.diff(series[by_series]) == 0])


def _numbers(table: Table, name: str) -> Array | None:
    """Those of a column that is named for time, if every cell is a number, a month's name or a quarter such as Q1."""
    unit, column = unit_named(name), table[name]
    if unit not in ("year", "quarter") and not TIME_NAME.fullmatch(unit) and not DATE_NAME.fullmatch(unit):
        return None
    numbers = table.parsed(name)
    if isinstance(column, TextColumn) and unit == "month" and np.isinf(numbers).any():
        numbers = np.array(list(map(dates.month_number, column.values)))[column.codes]
    elif isinstance(column, TextColumn) and unit == "quarter":
        numbers = table.cell_format.numbers([cell.strip().lstrip("Qq") for cell in column.values])[column.codes]
    return numbers if np.isfinite(numbers).all() else None


def _reading(table: Table, name: str, expected: DateOrder | None, last_year: int | None) -> Instants:
    if dates.holds_numbered_dates(table, name):
        found = Instants(dates.read_dates(table, name, None), "dates")
    elif (numbers := _numbers(table, name)) is not None or is_numeric(table, name):
        found = Instants(table.parsed(name) if numbers is None else numbers, "numbers")
    else:
        orders = dates.possible_orders(table, name, expected)
        both = [Instants(dates.read_dates(table, name, order, last_year), "dates", order) for order in orders]
        found = both[0] if len(both) == 1 else _likelier(table, name, both)
    if len(unread := np.flatnonzero(~np.isfinite(found.values))):
        raise dates.not_a_date(table, name, unread[0], "correct it or remove the row, since it cannot be put in order")
    return found


def _likelier(table: Table, name: str, readings: list[Instants]) -> Instants:
    """Dates that could put the day or the month first will do if they are in order, or their order is the same."""
    in_order = [each for each in readings if (np.diff(each.values) >= 0).all()]
    ranks = [combined_codes([each.values]) for each in readings]
    if len(in_order) == 1:
        return in_order[0]
    if not np.array_equal(ranks[0], ranks[1]):
        order = dates.date_order(table, name, None)
        return next(each for each in readings if each.order == order)
    with suppress(GraphcError):
        return readings[dates.ORDERS.index(dates.date_order(table, name, None))]
    return Instants(np.where(np.isnan(readings[0].values), np.nan, ranks[0]), "ranks")
