"""How the text of a cell spells a number, a label or a missing value.

`parse_number` is the one definition of a number. Faster converters, such as `float` and the CSV parser's, are trusted
only with the plain, finite numbers on which they agree with it.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

MISSING = ("", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "Null", "NULL")

_DECISIVE_LEAD = 1000
"""The count of decimal marks stops once one mark is this many cells ahead of the other."""
CURRENCY_SYMBOL = "[$€£¥₹₩₽₺₪₫₱₴₦฿]"
_CURRENCY = rf"(?:{CURRENCY_SYMBOL}\s*+)?"
_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})
_ACCOUNTING_ZERO = re.compile(rf"{CURRENCY_SYMBOL}\s*-+|-+\s*{CURRENCY_SYMBOL}")
_ISO_TIME = re.compile(r"^(\d{4}-\d\d-\d\d)T")
_DURATION = re.compile(r"(-?\d+) days?,? \+?(\d\d?):(\d\d):(\d\d(?:\.\d+)?)")
"""As pandas and Python write a length of time."""


@cache
def _number_pattern(decimal: str) -> re.Pattern[str]:
    group = rf"[{',' if decimal == '.' else '.'}'\s]"
    whole = rf"\d*|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}"
    digits = rf"(?P<whole>{whole})(?:[{decimal}](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d+)?"
    signed = rf"{_CURRENCY}(?P<sign>[-+])?{_CURRENCY}{digits}(?(sign)|(?P<minus>-)?)"
    unit = rf"\s*+(?P<unit>%|{CURRENCY_SYMBOL})?"
    return re.compile(rf"(?:{_CURRENCY}(?P<open>\(\s*+))?{signed}{unit}(?(open)\)(?:\s*{CURRENCY_SYMBOL})?)")


@cache
def _plain_pattern(decimal: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?:-?(?=[{decimal}]?\d)(?!0\d)\d{{0,15}}+(?:[{decimal}]\d*+)?(?:[eE][-+]?\d++)?(?:\0|$))++", re.A
    )


def parse_number(cell: str, decimal: str = ".") -> float | None:
    """A number as a spreadsheet shows it, such as `-1.5e3`, `$1,234.50`, `$ (12)` or `7%`. None for other text.

    A length of time, such as `1 days 02:00:00`, is its number of seconds.
    """
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_SIGNS)
    match = _number_pattern(decimal).fullmatch(cell := cell.strip())
    if not match or not (match["whole"] or match["fraction"]):
        if duration := _DURATION.fullmatch(cell):
            return math.sumprod(map(float, duration.groups()), (86_400, 3_600, 60, 1))
        return 0.0 if _ACCOUNTING_ZERO.fullmatch(cell) else None
    whole = "".join(filter(str.isdigit, match["whole"]))
    number = float(f"{match['sign'] or ''}{whole}.{match['fraction'] or 0}{match['exponent'] or ''}")
    return (-abs(number) if match["open"] or match["minus"] else number) / (100 if match["unit"] == "%" else 1)


def looks_numeric(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return parse_number(cell) is not None or parse_number(cell, ",") is not None


def decimal_marks(cells: Iterable[str]) -> tuple[str | None, str | None]:
    """The decimal mark of most unambiguous numbers, and the first ambiguous number, such as `1,234`."""
    votes, ambiguous = {".": 0, ",": 0}, None
    for cell in cells:
        if "." in cell or "," in cell:
            readings = [mark for mark in votes if parse_number(cell, mark) is not None]
            if len(readings) == 1:
                votes[readings[0]] += 1
            elif readings:
                ambiguous = ambiguous or cell
        if abs(votes["."] - votes[","]) >= _DECISIVE_LEAD:
            break
    return (max(votes, key=votes.__getitem__) if any(votes.values()) else None), ambiguous


def format_number(number: float, decimal: str = ".") -> str:
    return repr(float(number)).removesuffix(".0").replace(".", decimal)


@lru_cache(maxsize=2**12)
def name_key(name: str) -> str:
    """A key that is equal for column names that differ only in letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def label_key(label: str) -> str:
    """A key that is equal for spellings of one label, such as `TRUE` and `true`, or `1.50` and `1.5`."""
    number = parse_number(label)
    if number is None or abs(number) >= 2**53:
        return name_key(_ISO_TIME.sub(r"\1 ", label)).removesuffix(" 00:00:00")
    is_widened = number % 1 and number == np.float32(number).item()  # 0.10000000149011612 is float32's 0.1
    return format_number(float(str(np.float32(number))) if is_widened else number)


class CellFormat(Struct, frozen=True, dict=True):
    """The conventions of one table's cells."""

    decimal: str = "."
    markers: tuple[str, ...] = ()
    """The user's own markers of a missing value, in addition to `MISSING`."""
    usual_missing: bool = True
    """False if, of `MISSING`, only an empty cell is missing."""

    @cached_property
    def missing(self) -> frozenset[str]:
        return frozenset((*(MISSING if self.usual_missing else [""]), *(marker.strip() for marker in self.markers)))

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The markers that are numbers. They match by value, so `-200` also covers `-200.0`."""
        numbers = (parse_number(marker, "," if "," in marker else ".") for marker in self.markers)
        return [number for number in numbers if number is not None]

    def numbers(self, cells: Sequence[str]) -> NDArray[np.float64]:
        """Each cell's number, with NaN for a missing cell and infinity for one that is not a finite number."""
        numbers = self._plain_numbers(cells)
        undecided = np.flatnonzero(~np.isfinite(numbers))
        numbers[undecided] = [self._number(cells[position]) for position in undecided.tolist()]
        return numbers

    def are_plain(self, cells: Iterable[str]) -> bool:
        """Whether the cells hold only unformatted numbers, and no code such as 007 that a float would alter."""
        text = "\0".join(set(map(str.strip, cells)) - self.missing)
        return bool(text and _plain_pattern(self.decimal).fullmatch(text))

    def without_markers(self, values: Collection[str]) -> CellFormat:
        """For a column in which these usual markers are values. The user's own markers still count."""
        usual = (marker for marker in MISSING if self.usual_missing and marker not in values)
        return CellFormat(self.decimal, (*self.markers, *usual), usual_missing=False)

    def label(self, cell: str) -> str:
        """A cell as the name of a category, or "" if the cell is missing. `5.0` and `5` are the same category."""
        label = unicodedata.normalize("NFC", cell.strip())
        if label in self.missing or (self.missing_numbers and self._number(label) in self.missing_numbers):
            return ""
        whole, _, fraction = label.partition(self.decimal)
        return whole if fraction and not fraction.strip("0") and whole.removeprefix("-").isdigit() else label

    def _plain_numbers(self, cells: Sequence[str]) -> NDArray[np.float64]:
        """The cells as `float` reads them, which is many times faster than `parse_number`. All NaN if it cannot."""
        text = "\0".join(cells)
        if "_" not in text and (self.decimal == "." or "." not in text):  # `float` would read the code 1_2 as twelve
            plain = cells if self.decimal == "." else text.replace(self.decimal, ".").split("\0")
            with suppress(ValueError):
                readable = map(dict.fromkeys(self.missing, "nan").get, cells, plain, strict=True)
                return np.fromiter(map(float, readable), np.float64, len(cells))
        return np.full(len(cells), np.nan)

    def _number(self, cell: str) -> float:
        if cell.strip() in self.missing:
            return math.nan
        number = parse_number(cell, self.decimal)
        return math.inf if number is None else number
