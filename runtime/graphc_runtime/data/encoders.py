"""The ways in which a table's column becomes part of an input. Each is fitted on training rows only."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby, repeat
from typing import ClassVar

import numpy as np

from graphc_runtime.data.parallel import is_large, mapped
from graphc_runtime.data.scaling import fit_scaling, scaled
from graphc_runtime.data.settings import TextOptions
from graphc_runtime.data.spelling import label_key, parse_number
from graphc_runtime.data.table import Table, Text, as_text
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import quoted, shown

MOST_ONE_HOT = 500
"""Rarer categories count as unknown."""
PADDING, UNKNOWN_WORD = 0, 1
_IN_CACHE = 2**16
"""Cells to work on at a time."""
_FEWEST_ROWS = 512

Surprises = Counter[tuple[str, str, str]]
"""Counts of cells unlike any in training, by column, what became of them and what they were."""


def in_order(labels: Iterable[str]) -> list[str]:
    """Numbers by value, so that 10 follows 9, and then text."""
    return sorted(labels, key=lambda label: ((number := parse_number(label)) is None, number or 0, label))


def _median(values: Array) -> float:
    """Reorders the values. NumPy's own takes twice as long, and imports its masked arrays."""
    middle = len(values) // 2
    values.partition(middle)
    return float(values[middle] if len(values) % 2 else (values[:middle].max() + values[middle]) / 2)


def _fill(table: Table, column: str, values: Array) -> float:
    """Gives the missing values the median of the others, and returns it. Reorders the values."""
    missing = np.isnan(values)
    if not missing.any():
        return _median(values)
    if missing.all():
        raise GraphcError(f"{table.source}: column {quoted(column)} has no value in the training rows")
    values[missing] = median = _median(values[~missing])
    return median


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
    def fit(table: Table, columns: Sequence[str], rows: Array | slice, normalize: str) -> list[Number]:
        """Many columns at once, since a table can have tens of thousands."""

        def fit_some(names: Sequence[str]) -> list[Number]:
            matrix = table.matrix(names, rows)
            fills = [_fill(table, name, values) for name, values in zip(names, matrix, strict=True)]
            offsets, scales = fit_scaling(matrix.T, normalize)
            filled = [int(np.count_nonzero(np.isnan(table.parsed(name)))) for name in names]
            return list(map(Number, names, fills, offsets.tolist(), scales.tolist(), filled, strict=True))

        step = max(1, _IN_CACHE // len(table))
        groups = (columns[start : start + step] for start in range(0, len(columns), step))
        return list(chain.from_iterable(mapped(fit_some, groups, is_large(len(table)))))

    @property
    def names(self) -> list[str]:
        return [self.column]

    def fits(self, index_count: int | None) -> bool:
        """Whether it can feed an input of that many indices or, for None, one of values."""
        return index_count is None and self.scale != 0


class Numbers:
    """Neighbouring columns of numbers, encoded together so that the result is written a stretch of rows at a time."""

    def __init__(self, numbers: Sequence[Number]) -> None:
        self.numbers, self.width, self.columns = numbers, len(numbers), [each.column for each in numbers]
        self.fill, self.offset, self.scale = np.array([(n.fill, n.offset, n.scale) for n in numbers]).T[..., None]

    def encode(self, table: Table, out: Array) -> Surprises:
        def encode_rows(rows: slice) -> Array:
            """Returns each column's number of gaps."""
            matrix = table.matrix(self.columns, rows)
            if has_gaps := (missing := np.isnan(matrix)).any():
                np.copyto(matrix, self.fill, where=missing)
            out[rows] = scaled(matrix, self.offset, self.scale).T
            return np.asarray(missing.sum(1)) if has_gaps else no_gaps

        step, no_gaps = max(_FEWEST_ROWS, _IN_CACHE // self.width), np.zeros(self.width, int)
        stretches = (slice(start, start + step) for start in range(0, len(table), step))
        gaps = sum(mapped(encode_rows, stretches, is_large(len(table))), no_gaps)
        unexpected = ((each, n) for each, n in zip(self.numbers, gaps.tolist(), strict=True) if n and not each.filled)
        return Counter({(each.column, f"filled with {each.fill:g}", "a missing value"): n for each, n in unexpected})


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
        known = indices >= 0
        if self.start is None:
            out[np.arange(len(out)), indices] = known
        else:
            out[:, 0] = self.start + 1 + indices
        if known.all():
            return Counter()
        example = shown(labels.values[labels.codes[indices.argmin()]]) or "an empty cell"
        what = f"a category that training did not learn, such as {example}"
        return Counter({(self.column, "encoded as unknown", what): int(np.count_nonzero(~known))})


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


type Encoder = Number | Category | Words


def grouped(encoders: Iterable[Encoder]) -> Iterator[Numbers | Category | Words]:
    for _, group in groupby(encoders, type):
        alike = list(group)
        numbers = [encoder for encoder in alike if isinstance(encoder, Number)]
        yield from [Numbers(numbers)] if numbers else (each for each in alike if not isinstance(each, Number))
