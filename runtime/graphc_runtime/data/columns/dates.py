"""Reads a column of dates or times as seconds since 1970, in UTC. NumPy parses ISO 8601, and dateutil all the rest."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np

from graphc_runtime.data.columns.centuries import POSIX_LAST_YEAR, full_year, likeliest_last_year
from graphc_runtime.data.columns.time_words import DATE_NAME, EVENT_NAME, OTHER_MONTHS, unit_named
from graphc_runtime.data.containers import Table, TextColumn, as_text, looks_numeric
from graphc_runtime.data.settings import DateOrder
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import quoted

DAY = 86_400
ORDERS: tuple[DateOrder, ...] = ("day_first", "month_first")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SERIAL_DAYS, _SERIAL_OF_1970 = (20_000, 60_000), 25_569
"""The days from 1954 to 2064, and the first of 1970, as a spreadsheet numbers them."""
_RECENT = 6.3e8, 2.3e9
"""The seconds from 1990 to 2042."""
_PROBE = 24
_YEAR_SPAN = re.compile(r"(?:FY ?)?(\d{4}) ?[-/\N{EN DASH}] ?(?:\d\d)?(\d\d)")
_ISO = re.compile(r"\d{4}-(0[1-9]|1[0-2])(-\d\d|$)")
_CLOCK = r"\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?|\.\d\d\.\d\d)(?: ?[AaPp][Mm])?"
_DAY_AND_CLOCK = re.compile(rf"(.*\d)[ ,]+({_CLOCK})")
_DAY_AND_MONTH = re.compile(r"(?:[A-Za-z]+,? )?(\d\d?)([-/.]) ?(\d\d?)\2 ?(?:\d\d){1,2}\b")
_HAS_YEAR = re.compile(r"(?<!\d)(1[6-9]|2[0-2])\d\d(?!\d)|\d[-/.]\d\d?[-/.]\d\d\b|[A-Za-z]{3}-?\d\d$|\d{8}T\d")
_RESPELLINGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(?:(\d\d?) ?[日일])?": lambda m: f"{m[1]}-{m[2]}-{m[3] or 1} ",
    r"^(\d{4})[- ]?M(\d\d?)$": r"\1-\2-1",
    r"^(\d{4})[- ]?[Qq]([1-4])$": lambda m: f"{m[1]}-{3 * int(m[2]) - 2}-1",
    r"^[Qq]([1-4])[- /]?(\d{4})$": lambda m: f"{m[2]}-{3 * int(m[1]) - 2}-1",
    r"^(\d{4})(\d\d)$": r"\1-\2-1",
    r"^([A-Za-z]{3,9}-\d\d)$": r"1-\1",  # a spreadsheet's Jan-15 is a month
    r"^(\d\d[A-Za-z]{3}\d{2,4}):": r"\1 ",
    r"^(\d\d?)\.(\d\d)\.(\d\d)T$": r"\1:\2:\3",
}
"""Forms that dateutil lacks, as forms that it has."""


def holds_dates(table: Table, name: str) -> bool:
    """Judges by a few values of a text column. Each must name a year and a month."""
    cells = _probe(table, name)
    dated = [cell for cell in cells if has_year(cell)]
    if 4 * len(dated) <= 3 * len(cells) or holds_times_of_day(table, name):
        return False
    return 4 * sum(_ISO.match(cell) is not None or _is_date(cell) for cell in dated) > 3 * len(cells)


def holds_year_spans(table: Table, name: str) -> bool:
    return _are_year_spans(_probe(table, name))


def holds_numbered_dates(table: Table, name: str) -> bool:
    """Such as 20240131, a spreadsheet's 45322, or Unix time, under a name that says so."""
    key = unit_named(name)
    is_date = bool(DATE_NAME.fullmatch(key)) or key == "day"
    is_time = is_date or key in ("month", "time", "ts", "unix", "epoch", "period")
    if not (is_time or EVENT_NAME.fullmatch(key)):
        return False
    numbers = table.parsed(name)
    if np.isinf(numbers).any() or not np.fmin.reduce(numbers) >= (_SERIAL_DAYS[0] if is_date else 1e5):
        return False
    with suppress(GraphcError):
        seconds = read_dates(table, name, None)[~np.isnan(numbers)]
        return bool((np.isfinite(seconds) if is_time else (seconds > _RECENT[0]) & (seconds < _RECENT[1])).all())
    return False


def holds_times_of_day(table: Table, name: str) -> bool:
    cells = _probe(table, name)
    if not cells or not all(re.fullmatch(_CLOCK, cell) for cell in cells):
        return False
    has_colons = ":" in cells[0]  # 10.11.12 could be a date, but 10.00.00 could not
    return (has_colons or not all(map(_is_date, cells))) and all(_seconds_of_day(cell) is not None for cell in cells)


def possible_orders(table: Table, name: str, expected: DateOrder | None) -> Sequence[DateOrder | None]:
    """How dates such as 01/02/2024 can be read. `expected` holds unless a cell such as 31/01 forbids it."""
    if not any(map(_DAY_AND_MONTH.match, _probe(table, name))) or holds_times_of_day(table, name):
        return [expected]
    column = as_text(table[name])
    found = [match for cell in column.values if (match := _DAY_AND_MONTH.match(cell.strip()))]
    proofs = {
        order: next((m for m in found if int(m[at]) > 12), None) for order, at in zip(ORDERS, (1, 3), strict=True)
    }
    if all(proofs.values()):
        first, second = (quoted(match and match.string) for match in proofs.values())
        raise GraphcError(
            f"{table.source}: column {quoted(name)} has the day first in {first}, but the month first in {second}\n"
            "help: write all its dates as 2024-01-31"
        )
    if proved := [order for order in ORDERS if proofs[order]]:
        return proved
    if expected or found[0][2] == "." or all(int(match[1]) == int(match[3]) for match in found):
        return [expected or "day_first"]
    return ORDERS


def date_order(table: Table, name: str, expected: DateOrder | None) -> DateOrder | None:
    """Of two possible orders, the one that spaces the dates far more evenly, as the first of each month are."""
    orders = possible_orders(table, name, expected)
    if len(orders) == 1:
        return orders[0]
    evener, other = sorted((unevenness(read_dates(table, name, order)), order) for order in ORDERS)
    if evener[0] < 1.2 and other[0] > 100 and len(set(as_text(table[name]).values)) > 12:
        return evener[1]
    raise ambiguous(table, name)


def unevenness(seconds: Array) -> float:
    """The longest gap between the dates, over the typical one."""
    gaps = np.diff(np.unique(seconds[~np.isnan(seconds)]))
    return float(gaps.max() / np.median(gaps)) if len(gaps) else 1.0


def ambiguous(table: Table, name: str) -> GraphcError:
    return GraphcError(
        f"{table.source}: the dates in {quoted(name)}, such as {quoted(_probe(table, name)[0])}, could put the day or "
        "the month first\nhelp: set `data.date_order` to `day_first` or `month_first`, or write them as 2024-01-31"
    )


def read_dates(table: Table, name: str, order: DateOrder | None, last_year: int | None = None) -> Array:
    """NaN for a missing cell, or for one with no digit but 0, such as `never`. A time of day alone is on day 0.

    `last_year` is the latest that two digits can mean. With none, the column's own years decide.
    """
    if (seconds := numbers_as_dates(table, name)) is not None:
        return seconds
    column, missing = as_text(table[name]), table.cell_format.missing
    cells = ["" if cell in missing else cell for cell in map(str.strip, column.values)]
    if _are_year_spans(list(filter(None, cells))):
        cells = [_YEAR_SPAN.sub(r"\1-01-01", cell) for cell in cells]
    seconds = _iso_seconds(cells)
    if seconds is None:
        are_times = holds_times_of_day(table, name)
        found = list(map(_seconds_of_day, cells)) if are_times else _seconds_of_dates(cells, order, last_year)
        is_bad = np.array([at is None and _has_digits(cell) for at, cell in zip(found, cells, strict=True)], bool)
        if len(bad := np.flatnonzero(is_bad[column.codes])):
            raise not_a_date(table, name, bad[0], "correct it, list it under `data.missing`, or ignore the column")
        seconds = np.array(found, np.float64)
    return np.asarray(seconds[column.codes])


def numbers_as_dates(table: Table, name: str) -> Array | None:
    """For a column that is known to tell the time: a spreadsheet's day numbers, or Unix time in any usual unit."""
    column = table[name]
    if isinstance(column, TextColumn) and not all(map(looks_numeric, _probe(table, name))):
        return None
    numbers = table.parsed(name)
    low, high = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)
    if _SERIAL_DAYS[0] <= low and high < _SERIAL_DAYS[1]:
        return np.round((numbers - _SERIAL_OF_1970) * DAY)
    unit = next((unit for unit in (1, 1e3, 1e6, 1e9) if 1e8 * unit <= low and high < 1e10 * unit), None)
    return None if unit is None else numbers / unit


def not_a_date(table: Table, name: str, row: int, advice: str) -> GraphcError:
    cell = as_text(table[name][row : row + 1]).cells()[0].strip()
    return GraphcError(
        f"{table.place(row, name)}: {quoted(cell) if cell else 'an empty cell'} is not a date\nhelp: {advice}"
    )


def month_number(cell: str) -> float:
    """From 1 for `Jan` or `January`. NaN for other text."""
    return float(_usual_parser().info.month(cell.strip(" .")) or "nan")


def spelled(seconds: Array) -> list[str]:
    """In ISO 8601, with no more digits than any of them needs."""
    unit = next((unit for unit, size in (("D", DAY), ("s", 1)) if not (seconds % size).any()), "us")
    texts = np.datetime_as_string((seconds * 1e6).round().astype("datetime64[us]"), unit)  # type: ignore[call-overload]
    return [text.replace("T", " ") for text in texts.tolist()]


def has_year(cell: str) -> bool:
    return _HAS_YEAR.search(cell) is not None


def _are_year_spans(cells: Sequence[str]) -> bool:
    """Fiscal years or seasons, such as `2019-20`. Alone, `2003-04` is a month."""
    spans = map(_YEAR_SPAN.fullmatch, cells)
    are_spans = bool(cells) and all(span and (int(span[1]) + 1) % 100 == int(span[2]) for span in spans)
    return are_spans and (len(cells) > 1 or not _ISO.match(cells[0]))


def _has_digits(cell: str) -> bool:
    return re.search("[1-9]", cell) is not None


def _probe(table: Table, name: str) -> list[str]:
    """A few values from all over a text column. Words are passed over only where most cells have digits."""
    column = table[name]
    if not isinstance(column, TextColumn):
        return []
    spread: Iterable[str] = column.values[:: 1 + len(column.values) // _PROBE]
    cells = list(islice(filter(None, map(table.cell_format.label, spread)), _PROBE))
    numbered = [cell for cell in cells if _has_digits(cell) or ":" in cell]
    return numbered if 2 * len(numbered) >= len(cells) else cells


def _iso_seconds(cells: list[str]) -> Array | None:
    if not _ISO.match(next(filter(None, cells), "")) or not {"now", "today"}.isdisjoint(cells):  # NumPy reads those
        return None
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # NumPy warns as it applies a time zone
        return np.asarray((np.array(cells, "datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))
    return None


def _is_date(cell: str) -> bool:
    """Whether it names both a year and a month, so that neither is taken from the default."""
    cell = parts[1] if (parts := _DAY_AND_CLOCK.fullmatch(cell)) else cell
    one, other = (_parsed(_usual_parser(), cell, None, default) for default in (_EPOCH, _EPOCH + timedelta(400)))
    return bool(one and other and (one.year, one.month) == (other.year, other.month))


def _seconds_of_dates(cells: Sequence[str], order: DateOrder | None, last_year: int | None) -> list[float | None]:
    """dateutil is slow. Days and times of day both repeat, so it takes far fewer calls to parse them apart."""
    short_years: set[int] = set()
    parser = _parser(last_year or POSIX_LAST_YEAR, short_years)
    day, clock = cache(partial(_seconds, parser, order=order)), cache(_seconds_of_day)

    def parse(cell: str) -> float | None:
        if not (parts := _DAY_AND_CLOCK.fullmatch(cell)):
            return day(cell) if has_year(cell) or re.fullmatch(r"\d{6}|\d{8}", cell) else None
        midnight, since = day(parts[1]), clock(parts[2])
        return None if midnight is None or since is None else midnight + since

    found = list(map(parse, cells))
    if short_years and not last_year:
        last_year = likeliest_last_year(short_years)
        if any(full_year(year, last_year) != full_year(year, POSIX_LAST_YEAR) for year in short_years):
            return _seconds_of_dates(cells, order, last_year)
    return found


def _seconds_of_day(cell: str) -> float | None:
    if cell.startswith("24:00") and not _has_digits(cell[2:]):
        return DAY
    return _seconds(_usual_parser(), cell if ":" in cell else cell + "T", None) if re.fullmatch(_CLOCK, cell) else None


def _seconds(parser: Any, cell: str, order: DateOrder | None) -> float | None:
    moment = _parsed(parser, cell, order, _EPOCH)
    return None if moment is None else (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds()


def _parsed(parser: Any, cell: str, order: DateOrder | None, default: datetime) -> datetime | None:
    for pattern, replacement in _RESPELLINGS.items():
        cell = re.sub(pattern, replacement, cell)
    with suppress(ValueError, ArithmeticError):
        if "W" in cell[4:6]:
            return datetime.fromisoformat(cell)  # a week's number
        day_first = order == "day_first" and _DAY_AND_MONTH.match(cell) is not None  # or it would swap 2024-01-02 too
        moment: datetime = parser.parse(cell, default, dayfirst=day_first, tzinfos=lambda _, offset: offset or 0)
        moment.utcoffset()  # fails for an offset of a day or more
        return moment
    return None


@cache
def _usual_parser() -> Any:
    return _parser(POSIX_LAST_YEAR, set())


def _parser(last_year: int, short_years: set[int]) -> Any:
    """It adds each two-digit year that it meets to `short_years`."""
    from dateutil.parser import parser, parserinfo

    class Conventions(parserinfo):
        """dateutil's own rule for a year of two digits changes as time passes, and a stored model must not."""

        def __init__(self) -> None:
            months: Any = [(*own, *more.split()) for own, more in zip(self.MONTHS, OTHER_MONTHS, strict=True)]
            self.MONTHS, self.JUMP = months, [*self.JUMP, "de"]
            super().__init__()

        def convertyear(self, year: int, century_specified: bool = False) -> int:
            if century_specified or year > 99:
                return year
            short_years.add(year)
            return full_year(year, last_year)

    return parser(Conventions())
