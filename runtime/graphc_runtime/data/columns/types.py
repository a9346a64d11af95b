"""Infers what a column holds, where the spec does not say."""

import math
import re
from itertools import islice
from typing import Literal

import numpy as np

from graphc_runtime.data.columns import dates
from graphc_runtime.data.columns.text import words_per_text
from graphc_runtime.data.containers import Table, TextColumn, looks_numeric
from graphc_runtime.data.settings import TextOptions
from graphc_runtime.typing import Array

type ColumnType = Literal["number", "category", "date"] | TextOptions

_ID = r"(?i:(^|[\W_])(u?u?id|guid)$|^id[\W_])|[a-z]I[dD]$"
_ROW_NAME = re.compile(
    rf"{_ID}|(?i:^(index|idx|row|#|no\.?|unnamed: \d+|__index_level_\d+__)$"
    r"|^(row|serial|record|case|obs)[\W_]*(no\.?|num|number)$)"
)
_CODE_NAME = re.compile(rf"{_ID}|(?i:(^|[\W_])(zip|sku|plz|(zip|post|postal|pin)?code)$)|[a-z]Code$")
_SUBJECT_NAME = re.compile(
    rf"{_ID}|(?i:^(patient|subject|participant|respondent|person|user|customer|client|student|household|account"
    r"|shop|store|site|station|sensor|device|machine|engine|unit|ticker|symbol|sku)([\W_]?(id|no|number|name))?$)"
)
_SAVED_INDEX = re.compile(r"Unnamed: 0|__index_level_0__")
_QUANTITY_NAME = re.compile(
    r"(?:^|[\W_])(?:t|x|time|second|sec|minute|min|hour|day|doy|week|month|quarter|year|period|season|age|step|epoch"
    r"|iteration|cycle|round|lap|generation|tag|jour|d[ií]a|giorno|dag|woche|semaine|semana|monat|mois|me[sś]|jahr"
    r"|dose|depth|distance|length|width|height|size|weight|mass|speed|temp|temperature|pressure|level|floor|position"
    r"|angle|degree|count|quantity|amount|price|percent|rank|score|tenure|experience|duration|elapsed"
    r"|mm|cm|m|km|mg|kg|ms)s?(?:$|[\W_])|\(.+\)$"
)
"""Names under which 1, 2, 3 and so on are measurements, and not the rows' numbers."""
_PADDED_CODE = re.compile(r"(?:^|\0)\s*0\d+\s*(?:$|\0)")
_OPEN_RANGE = re.compile(r"[<>≤≥]=?\s*\d+|\d+\s*(?:\+|-\s*\d+|or \w+)|\d*[a-z]*more", re.IGNORECASE)
_REGIONS = {"EMEA", "APAC", "LATAM"}
_ANSWERS = {"YES", "OK", "ON", "UP", "HI"}

_FEWEST_UNIQUE = 10
"""With fewer distinct values than this, it means little that a column never repeats."""
_FEWEST_COUNTED = 50
"""With fewer rows than this, a column of 1, 2, 3 and so on may well be data."""
_FEWEST_WORDS = 5
"""Shorter texts, such as names and addresses, tell only which row is which."""
_MANY_TEXTS = 100
"""Up to this many sentences that repeat are categories, as the answers in a survey are."""
_PROBE = 1000
"""How many distinct values to look at before parsing a whole column."""


def infer_type(table: Table, name: str) -> ColumnType:
    if is_numeric(table, name):
        return "category" if _holds_codes(table, name) else "number"
    return "date" if dates.holds_dates(table, name) else "category"


def type_if_unique(table: Table, name: str, inferred: ColumnType, is_unique: bool, is_alone: bool) -> ColumnType | None:
    """A better use for a column than the inferred one, or than none. `is_alone` says that no other is of use."""
    if is_dated(table, name, inferred):
        return "date"
    column = table[name]
    if (
        inferred == "number"
        or not isinstance(column, TextColumn)
        or not (is_unique or len(column.values) > _MANY_TEXTS)
    ):
        return None
    fewest = 2 if is_alone else _FEWEST_WORDS
    return TextOptions() if words_per_text(column.values[:_PROBE]) >= fewest else None


def is_dated(table: Table, name: str, inferred: ColumnType) -> bool:
    """Also true of times of day, and of numbers that spell dates."""
    if inferred == "number":
        return dates.holds_numbered_dates(table, name)
    return inferred == "date" or dates.holds_times_of_day(table, name)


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
    other_values = [column.values[code].strip() for code in np.flatnonzero(np.bincount(others))]
    if all(map(looks_numeric, other_values)):  # none, or numbers with the other decimal mark
        return True
    if (distinct := np.count_nonzero(np.bincount(numbers))) > _FEWEST_UNIQUE:
        return len(other_values) <= 3 or len(others) <= min(len(numbers), max(3, len(numbers) // 9))
    are_codes = len(others) > len(other_values) or all(map(_OPEN_RANGE.fullmatch, other_values))
    if are_codes and len(numbers) >= 2 * distinct and not any(value.startswith("#") for value in other_values):
        return False  # such as 0, 1, 2 and `3+`
    return len(others) <= min(len(numbers), max(3, len(numbers) // 9))


def is_zero_padded(table: Table, name: str) -> bool:
    """Whether the column has whole numbers only, and some with a leading zero, as postcodes have."""
    column = table[name]
    return (
        isinstance(column, TextColumn)
        and bool(_PADDED_CODE.search("\0".join(column.values)))
        and _is_whole(table, name)
    )


def _holds_codes(table: Table, name: str) -> bool:
    """Whether a column of numbers names things, and does not measure them."""
    if is_zero_padded(table, name):
        return True
    return bool(_CODE_NAME.search(name)) and _is_whole(table, name) and not _is_mostly_unique(table, name)


def names_a_subject(name: str) -> bool:
    """Whether a column's name says that it tells whom or what each row is about."""
    return bool(_SUBJECT_NAME.search(name))


def markers_that_are_values(table: Table, name: str) -> set[str]:
    """`NA` is North America, or Namibia, among codes such as `EU` and `AS`."""
    column = table[name]
    if not isinstance(column, TextColumn) or len(column.values) > _PROBE:
        return set()
    cells = set(map(str.strip, column.values))
    others = cells - table.cell_format.missing

    def is_like_others(marker: str) -> bool:
        same_case = all(
            cell.isalpha() and cell.isupper() == marker.isupper() and cell.islower() == marker.islower()
            for cell in others
        )
        same_length = 2 * sum(len(cell) == len(marker) for cell in others) > len(others)
        return same_case and (same_length or not _REGIONS.isdisjoint(others))

    if not others or not _ANSWERS.isdisjoint(map(str.upper, others)):
        return set()
    return set(filter(is_like_others, cells & {"NA", "na"}))


def is_empty(table: Table, name: str, rows: Array | slice = slice(None)) -> bool:
    """Whether a numeric column is missing in all those rows. The first row settles it for most columns."""
    numbers = table.parsed(name)
    return math.isnan(numbers[0 if isinstance(rows, slice) else rows[0]]) and bool(np.isnan(numbers[rows]).all())


def has_gaps(table: Table, name: str, rows: Array | slice) -> bool:
    return bool(np.isnan(table.parsed(name)[rows]).any())


def reason_to_leave_out(table: Table, name: str, inferred: ColumnType) -> str | None:
    """Why a column would teach a model nothing, or only which row is which. None for a useful column."""
    if inferred == "number":
        return "empty" if is_empty(table, name) else "an identifier" if _is_numeric_identifier(table, name) else None
    column = table[name]
    if not isinstance(column, TextColumn):
        return None
    counts = np.bincount(column.codes, minlength=len(column.values))
    counts[np.fromiter(map(table.cell_format.missing.__contains__, map(str.strip, column.values)), bool)] = 0
    different = np.count_nonzero(counts)
    if different >= _FEWEST_UNIQUE and 2 * different > counts.sum():
        return "near-unique dates" if inferred == "date" else "near-unique text"
    return "an identifier" if _ROW_NAME.search(name) and different == len(table) else None


def _is_numeric_identifier(table: Table, name: str) -> bool:
    if _ROW_NAME.search(name):
        is_index = table.position(name) == 0 and _SAVED_INDEX.fullmatch(name)  # repeats if frames were joined
        return _is_whole(table, name) and bool(is_index or _is_mostly_unique(table, name))
    may_count_rows = table.position(name) == 0 and len(table.names) > 3 and len(table) >= _FEWEST_COUNTED
    numbers = table.parsed(name)
    if not may_count_rows or numbers[0] not in (0, 1) or numbers[-1] != numbers[0] + len(table) - 1:
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return (name == "X" or not _QUANTITY_NAME.search(words)) and bool(
        (np.diff(numbers) == 1).all()
    )  # R's X counts rows


def _is_whole(table: Table, name: str) -> bool:
    numbers = table.parsed(name)
    return not (numbers > np.floor(numbers)).any() and not np.isinf(numbers).any()


def _is_mostly_unique(table: Table, name: str) -> bool:
    column, present = table[name], ~np.isnan(table.parsed(name))
    cells = (column.codes if isinstance(column, TextColumn) else column)[present]  # text keeps long numbers apart
    return 2 * len(np.unique(cells)) > len(cells)
