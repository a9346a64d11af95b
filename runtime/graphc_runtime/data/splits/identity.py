"""Knows a row by its contents. Models store these hashes, so the way to compute them must never change.

Numbers are rounded to float32, so that a file is the same after a spreadsheet or pandas has saved it again.
"""

import zlib
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from graphc_runtime.data.containers import Table, TextColumn, as_text, name_key
from graphc_runtime.data.containers.table import column_of_array
from graphc_runtime.typing import Array

_AT_ONCE = 2**15
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class TableRows:
    """The columns of a table that make a row what it is: its features, by name, and its targets, by position."""

    def __init__(self, table: Table, features: Sequence[str], targets: Sequence[str], texts: Sequence[str]) -> None:
        self.table, self.texts = table, set(texts)
        self.salts = {name: zlib.crc32(name_key(name).encode(errors="replace")) for name in features}
        self.salts |= {name: position for position, name in enumerate(targets)}
        self.features = [name for name in dict.fromkeys(features) if name not in targets]

    def hashes(self) -> Array:
        total = np.zeros(len(self.table), np.uint64)
        parts = [slice(start, start + _AT_ONCE) for start in range(0, len(total), _AT_ONCE)]
        for _, part, term in self.terms(parts):
            total[part] += term
        return mixed(total)

    def terms[Part: (slice, Array)](self, parts: Sequence[Part]) -> Iterator[tuple[str, Part, Array]]:
        """What each column adds to the hashes of each part of the rows, before they are `mixed`."""
        for name, factor in zip(self.salts, _factors(np.array(list(self.salts.values()))), strict=True):
            column = self.table[name]
            codes = self._text_codes(name, column) if isinstance(column, TextColumn) else None
            for part in parts:
                cells = _bits(self.table.parsed(name)[part]) if codes is None else codes[0][codes[1][part]]
                yield name, part, cells * factor

    def without(self, name: str) -> TableRows:
        others = copy(self)
        others.salts = {other: salt for other, salt in self.salts.items() if other != name}
        return others

    def columns(self, rows: Array) -> Iterator[tuple[Array, str]]:
        """Each column's values in those rows, and whether they are `numbers`, `categories` or free `text`."""
        for name in self.salts:
            column = self.table[name]
            if isinstance(column, TextColumn):
                yield column.codes[rows], "text" if name in self.texts else "categories"
            else:
                yield np.nan_to_num(column[rows]), "numbers"

    def _text_codes(self, name: str, column: TextColumn) -> tuple[Array, Array]:
        """A hash of each value, and each row's value. A number counts by its value, as in a column of numbers."""
        if name in self.texts:
            return _checksums(column.values), column.codes
        numbers = self.table.cell_format.numbers(column.values)
        numbers[np.isin(numbers, self.table.cell_format.missing_numbers)] = np.nan
        return np.where(np.abs(numbers) > 2**53, _checksums(column.values), _bits(numbers)), column.codes


class ArrayRows:
    def __init__(self, arrays: Sequence[Array]) -> None:
        self.given = arrays

    @cached_property
    def arrays(self) -> list[Array]:
        return [_as_numbers(array).reshape(len(array), -1) for array in self.given]

    def hashes(self) -> Array:
        total = np.zeros(len(self.arrays[0]), np.uint64)
        for number, array in enumerate(self.arrays):
            # Images are large, so their bytes are taken four at a time, and not converted.
            are_words = array.dtype == np.uint8 and array.shape[1] % 4 == 0
            width = array.shape[1] // 4 if are_words else array.shape[1]
            factors, step = _factors(np.arange(width) + (number << 40)), max(1, _AT_ONCE // width)
            for start in range(0, len(total), step):
                part = array[start : start + step]
                words = np.ascontiguousarray(part).view("<u4") if are_words else _bits(part)
                total[start : start + step] += np.einsum("ij,j->i", words.astype(np.uint64), factors)
        return mixed(total)

    def columns(self, rows: Array) -> Iterator[tuple[Array, str]]:
        for array in self.arrays:
            for position in range(0, array.shape[1], 1 + array.shape[1] // 1024):
                yield array[rows, position].astype(np.float64), "numbers"


type Rows = TableRows | ArrayRows


def glance(arrays: Sequence[Array]) -> int:
    """A checksum of a few values, which is enough to tell that a loop is fitting the same arrays again."""
    checksum = 0
    for array in arrays:
        some = array.flat[:: 1 + array.size // 256 | 1]
        checksum = zlib.crc32(repr((array.shape, some.tolist())).encode() if array.dtype == object else some, checksum)
    return checksum + (len(arrays[0]) << 32)


def mixed(values: Array) -> Array:
    """SplitMix64's finalizer, in place. It spreads every bit of a value over all 64."""
    for start in range(0, len(values), _AT_ONCE):
        part = values[start : start + _AT_ONCE]
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            part ^= part >> np.uint64(shift)
            part *= np.uint64(factor)
        part ^= part >> np.uint64(31)
    return values


def numbered(hashes: Array, occurrences: Array) -> Array:
    """Different keys for the first, second and later rows that have the same hash."""
    return np.asarray(hashes + occurrences.astype(np.uint64) * _GOLDEN)


def _factors(salts: Array) -> Array:
    return mixed((salts.astype(np.uint64) + np.uint64(1)) * _GOLDEN) | np.uint64(1)


def _bits(numbers: Array) -> Array:
    """A missing number counts as 0, so that an empty column counts for nothing."""
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = np.add(numbers, 0, dtype=np.float32, order="C")  # the addition makes 0.0 of -0.0
    rounded[np.isnan(rounded)] = 0
    return np.asarray(rounded.view(np.uint32))


def _checksums(texts: Sequence[str]) -> Array:
    encoded = (text.strip().casefold().encode(errors="replace") for text in texts)
    return np.fromiter(map(zlib.crc32, encoded), np.uint32, len(texts))


def _as_numbers(array: Array) -> Array:
    if array.dtype.kind in "biuf":
        return array
    labels = as_text(column_of_array(array.ravel()))
    return (_checksums(labels.values) >> 8)[labels.codes]  # small enough for float32 to hold
