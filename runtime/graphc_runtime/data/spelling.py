"""How cells spell numbers, labels and missing values."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

MISSING = ("", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "Null", "NULL")

_CLEAR_LEAD = 1000
_CURRENCY = r"(?:[$€£¥₹]\s?)?"
_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"})


@cache
def _number_pattern(decimal: str) -> re.Pattern[str]:
    group = rf"[{',' if decimal == '.' else '.'}'\s]"
    whole = rf"\d*|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}"
    digits = rf"(?P<whole>{whole})(?:[{decimal}](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d+)?"
    signed = rf"{_CURRENCY}(?P<sign>[-+])?{_CURRENCY}{digits}(?(sign)|(?P<minus>-)?)"
    return re.compile(rf"(?P<open>\()?{signed}\s?(?P<unit>[%$€£¥₹])?(?(open)\))")


@cache
def _plain_pattern(decimal: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?:-?(?=[{decimal}]?\d)(?!0\d)\d{{0,15}}+(?:[{decimal}]\d*+)?(?:[eE][-+]?\d++)?(?:\0|$))++", re.A
    )


def _normalized(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().translate(_SIGNS)


def parse_number(cell: str, decimal: str = ".") -> float | None:
    """A number as spreadsheets show them, such as `-1.5e3`, `$1,234.50`, `(12)` or `7%`."""
    match = _number_pattern(decimal).fullmatch(cell.strip() if cell.isascii() else _normalized(cell))
    if not match or not (match["whole"] or match["fraction"]):
        return None
    whole = "".join(filter(str.isdigit, match["whole"]))
    number = float(f"{match['sign'] or ''}{whole}.{match['fraction'] or 0}{match['exponent'] or ''}")
    return (-abs(number) if match["open"] or match["minus"] else number) / (100 if match["unit"] == "%" else 1)


def looks_numeric(cell: str) -> bool:
    """With either decimal mark."""
    return parse_number(cell) is not None or parse_number(cell, ",") is not None


def decimal_marks(cells: Iterable[str]) -> tuple[str | None, str | None]:
    """The mark that most of the telling cells use, and a cell such as `1,234` that could use either."""
    votes, either = {".": 0, ",": 0}, None
    for cell in cells:
        if "." in cell or "," in cell:
            readings = [mark for mark in votes if parse_number(cell, mark) is not None]
            if len(readings) == 1:
                votes[readings[0]] += 1
            elif readings:
                either = either or cell
        if abs(votes["."] - votes[","]) >= _CLEAR_LEAD:
            break
    return (max(votes, key=votes.__getitem__) if any(votes.values()) else None), either


def number_label(number: float, decimal: str = ".") -> str:
    return repr(float(number)).removesuffix(".0").replace(".", decimal)


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def label_key(label: str) -> str:
    """Equal for spellings of one label, such as `TRUE` and `true`, or `1.50` and `1.5`."""
    number = parse_number(label)
    return name_key(label) if number is None or abs(number) >= 2**53 else number_label(number)


@dataclass(frozen=True)
class Spelling:
    decimal: str = "."
    markers: tuple[str, ...] = ()
    """The user's own markers of a missing value."""

    @cached_property
    def missing(self) -> frozenset[str]:
        return frozenset((*MISSING, *(marker.strip() for marker in self.markers)))

    @cached_property
    def missing_numbers(self) -> list[float]:
        numbers = (parse_number(marker, "," if "," in marker else ".") for marker in self.markers)
        return [number for number in numbers if number is not None]

    def numbers(self, cells: Sequence[str]) -> NDArray[np.float64]:
        """NaN for a missing cell, and infinity for one that is no finite number."""
        numbers = self.plain_numbers(cells)
        return np.fromiter(map(self._number, cells), np.float64, len(cells)) if numbers is None else numbers

    def plain_numbers(self, cells: Sequence[str]) -> NDArray[np.float64] | None:
        """The same, many times sooner, or None if any cell has more to it than a sign, digits and an exponent."""
        text = "\0".join(cells)
        if "_" in text or (self.decimal != "." and "." in text):  # Python would read the code 1_2 as twelve.
            return None
        plain = cells if self.decimal == "." else text.replace(self.decimal, ".").split("\0")
        for readable in (plain, map(self._as_nan.get, cells, plain, strict=True)):
            with suppress(ValueError):
                return np.fromiter(map(float, readable), np.float64, len(cells))
        return None

    def are_plain(self, cells: Iterable[str]) -> bool:
        """Whether there are numbers here and nothing else, not even a code such as 007 that a float would alter."""
        text = "\0".join(set(map(str.strip, cells)) - self.missing)
        return bool(text and _plain_pattern(self.decimal).fullmatch(text))

    def label(self, cell: str) -> str:
        """A cell as a category, which is empty if it is missing. `5.0` and `5` are the same one."""
        label = unicodedata.normalize("NFC", cell.strip())
        if label in self.missing or (self.missing_numbers and self._number(label) in self.missing_numbers):
            return ""
        whole, _, fraction = label.partition(self.decimal)
        return whole if fraction and not fraction.strip("0") and whole.removeprefix("-").isdigit() else label

    @cached_property
    def _as_nan(self) -> dict[str, str]:
        return dict.fromkeys(self.missing, "nan")

    def _number(self, cell: str) -> float:
        if cell.strip() in self.missing:
            return math.nan
        number = parse_number(cell, self.decimal)
        return math.inf if number is None else number
