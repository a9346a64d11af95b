"""The ways in which a table's column becomes part of an input. Each is fitted on training rows only."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import ClassVar, TypeAlias

import numpy as np

from graphc_runtime.data.request import Array
from graphc_runtime.data.scaling import fit_scaling, scaled
from graphc_runtime.data.settings import TextOptions
from graphc_runtime.data.spelling import label_key, parse_number
from graphc_runtime.data.table import Table, Text, as_text
from graphc_runtime.data.wording import quoted, shown
from graphc_runtime.errors import GraphcError

MOST_ONE_HOT = 500
"""Rarer categories count as unknown."""
PADDING, UNKNOWN_WORD = 0, 1
_IN_CACHE = 2**15

Surprises: TypeAlias = Counter[tuple[str, str, str]]
"""Counts of cells unlike any in training, by column, what became of them and what they were."""


def in_order(labels: Iterable[str]) -> list[str]:
    """Numbers by value, so that 10 follows 9, and then text."""
    return sorted(labels, key=lambda label: ((number := parse_number(label)) is None, number or 0, label))


def _median(values: Array) -> float:
    """Reorders the values. NumPy's own takes twice as long, and imports its masked arrays."""
    middle = len(values) // 2
    values.partition(middle)
    return float(values[middle] if len(values) % 2 else (values[:middle].max() + values[middle]) / 2)


class Lookup:
    """Finds labels as they are spelled or, failing that, as another program would spell them."""

    def __init__(self, known: Sequence[str]) -> None:
        self.exact = {label: index for index, label in enumerate(known)}

    @cached_property
    def loose(self) -> dict[str, int]:
        return {label_key(label): index for label, index in reversed(self.exact.items())}

    def __call__(self, labels: Text) -> Array:
        """The index of each row's label, or -1."""
        exact = self.exact
        found = [exact[label] if label in exact else self.loose.get(label_key(label), -1) for label in labels.values]
        return np.array(found, np.int32)[labels.codes]


@dataclass(frozen=True)
class Number:
    column: str
    fill: float
    offset: float
    scale: float
    filled: int
    """How many cells were missing."""

    kind: ClassVar[str] = "number"
    width: ClassVar[int] = 1

    @staticmethod
    def fit(table: Table, column: str, rows: Array | slice, normalize: str) -> Number:
        numbers = table.numbers(column)
        values = numbers[rows] if isinstance(rows, np.ndarray) else numbers[rows].copy()
        missing = np.isnan(values)
        if missing.all():
            raise GraphcError(f"{table.source}: column {quoted(column)} has no value in the training rows")
        values[missing] = fill = _median(values[~missing] if missing.any() else values)
        offset, scale = fit_scaling(values, normalize)
        return Number(column, fill, float(offset), float(scale), int(np.count_nonzero(np.isnan(numbers))))

    @property
    def names(self) -> list[str]:
        return [self.column]

    def fits(self, index_count: int | None) -> bool:
        """Whether it can feed an input of that many indices or, for None, one of values."""
        return index_count is None and self.scale != 0

    def encode(self, table: Table, out: Array) -> Surprises:
        values = table.numbers(self.column)
        missing = np.flatnonzero(np.isnan(values))
        for start in range(0, len(values), _IN_CACHE):
            rows = slice(start, start + _IN_CACHE)
            scaled(values[rows], self.offset, self.scale, out[rows, 0])
        out[missing, 0] = (self.fill - self.offset) / self.scale
        unexpected = 0 if self.filled else len(missing)
        return Counter({(self.column, f"filled with {self.fill:g}", "a missing value"): unexpected})


@dataclass(frozen=True)
class Category:
    """One-hot, with all zeros for an unknown category; or an index, with `start` for an unknown one."""

    column: str
    values: tuple[str, ...]
    start: int | None = None
    """Where its range of indices begins. Columns that share an embedding do not share its rows."""

    kind: ClassVar[str] = "category"

    @staticmethod
    def fit(table: Table, column: str, rows: Array | slice, as_index: bool) -> Category:
        counts = table.labels(column)[rows].counts()
        common = sorted(counts, key=lambda label: (-counts[label], label))[: None if as_index else MOST_ONE_HOT]
        return Category(column, tuple(in_order(common)), 0 if as_index else None)

    @property
    def width(self) -> int:
        return len(self.values) if self.start is None else 1

    @property
    def index_count(self) -> int:
        return (self.start or 0) + 1 + len(self.values)

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={value}" for value in self.values] if self.start is None else [self.column]

    def fits(self, index_count: int | None) -> bool:
        return index_count is None if self.start is None else 0 <= self.start < self.index_count <= (index_count or 0)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.values)

    def encode(self, table: Table, out: Array) -> Surprises:
        labels = table.labels(self.column)
        indices = self._lookup(labels)
        known = np.flatnonzero(indices >= 0)
        if self.start is None:
            out[known, indices[known]] = 1
        else:
            out[:, 0] = self.start + 1 + indices
        if len(known) == len(indices):
            return Counter()
        example = shown(labels.values[labels.codes[indices.argmin()]]) or "an empty cell"
        what = f"a category that training did not learn, such as {example}"
        return Counter({(self.column, "encoded as unknown", what): len(indices) - len(known)})


_END = "\0"
_WORD = re.compile(rf"\w+|[$€£¥₹]|{_END}")


def _words(texts: Iterable[str]) -> list[str]:
    """The words of all the texts in one pass, with a mark after each text."""
    joined = _END.join([*map(str.replace, texts, repeat(_END), repeat(" ")), ""])
    return _WORD.findall(unicodedata.normalize("NFKC", joined).casefold())


@dataclass(frozen=True)
class Words:
    """The indices of a text's first words, padded at the end; or a flag for each word of the vocabulary."""

    column: str
    vocabulary: tuple[str, ...]
    length: int | None
    """None for flags."""

    kind: ClassVar[str] = "words"
    first_index: ClassVar[int] = 2

    @staticmethod
    def fit(table: Table, column: str, rows: Array | slice, options: TextOptions, as_indices: bool) -> Words:
        counts = Counter(_words(as_text(table[column])[rows].cells()))
        del counts[_END]
        # In a real corpus, words seen once stay unknown, so that the model learns what to make of unknown words.
        least = 2 if len(counts) > 1000 else 1
        common = sorted((word for word in counts if counts[word] >= least), key=lambda word: (-counts[word], word))
        vocabulary = tuple(common[: max(0, options.vocab_size - Words.first_index)])
        return Words(column, vocabulary, options.max_length if as_indices else None)

    @property
    def width(self) -> int:
        return self.length or len(self.vocabulary)

    @property
    def index_count(self) -> int:
        return self.first_index + len(self.vocabulary)

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{part}]" for part in (range(self.length) if self.length else self.vocabulary)]

    def fits(self, index_count: int | None) -> bool:
        return (
            index_count is None if self.length is None else self.length > 0 and self.index_count <= (index_count or 0)
        )

    @cached_property
    def _index_of(self) -> dict[str, int]:
        return {_END: PADDING} | {word: index for index, word in enumerate(self.vocabulary, self.first_index)}

    def encode(self, table: Table, out: Array) -> Surprises:
        words = _words(as_text(table[self.column]).cells())
        indices = np.fromiter(map(self._index_of.get, words, repeat(UNKNOWN_WORD)), np.int32, len(words))
        ends = np.flatnonzero(indices == PADDING)
        sizes = np.diff(ends, prepend=-1)
        rows = np.repeat(np.arange(len(ends)), sizes)
        if self.length:
            positions = np.arange(len(indices)) - np.repeat(ends + 1 - sizes, sizes)
            kept = positions < self.length
            out[rows[kept], positions[kept]] = indices[kept]
        else:
            kept = indices >= self.first_index
            out[rows[kept], indices[kept] - self.first_index] = 1
        return Counter()


Encoder: TypeAlias = Number | Category | Words
