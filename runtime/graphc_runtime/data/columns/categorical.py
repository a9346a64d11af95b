"""Encodes a column of categories, as one-hot values or as an index for an embedding."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns.notices import Unexpected
from graphc_runtime.data.columns.types import markers_that_are_values
from graphc_runtime.data.containers.cells import label_key, parse_number
from graphc_runtime.data.containers.table import Table, TextColumn
from graphc_runtime.typing import Array
from graphc_runtime.wording import shown

MOST_ONE_HOT = 500
"""A one-hot encoding keeps this many of the commonest categories. The others count as unknown."""


class Category(Struct, frozen=True, dict=True, tag_field="kind", tag="category"):
    """One-hot, with all zeros for an unknown category; or an index, with `start` for an unknown one."""

    column: str
    values: tuple[str, ...]
    start: int | None = None
    """The first of its indices, or None for one-hot. Columns that share an embedding each have their own range."""

    @staticmethod
    def fit(table: Table, column: str, rows: Array | slice, start: int | None) -> Category:
        counts = table.labels(column, markers_that_are_values(table, column))[rows].counts()
        common = sorted(counts, key=lambda label: (-counts[label], label))[: MOST_ONE_HOT if start is None else None]
        return Category(column, tuple(sorted_labels(common)), start)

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
    def _lookup(self) -> LabelIndex:
        return LabelIndex(self.values)

    def encode(self, table: Table, out: Array) -> Unexpected:
        labels = table.labels(self.column, self._lookup.exact)
        indices = self._lookup(labels)
        known = indices >= 0
        if self.start is None:
            out[np.arange(len(out)), indices] = known
        else:
            out[:, 0] = self.start + 1 + indices
        if known.all():
            return Unexpected()
        example = shown(labels.values[labels.codes[indices.argmin()]]) or "an empty cell"
        what = f"a category that training did not learn, such as {example}"
        return Unexpected({(self.column, "encoded as unknown", what): int(np.count_nonzero(~known))})


class LabelIndex:
    """Finds the index of a label by its exact spelling or, failing that, by its `label_key`."""

    def __init__(self, known: Sequence[str]) -> None:
        self.exact = {label: index for index, label in enumerate(known)}

    @cached_property
    def loose(self) -> dict[str, int]:
        return {label_key(label): index for label, index in reversed(self.exact.items())}

    def __call__(self, labels: TextColumn) -> Array:
        """The index of each row's label, or -1 for an unknown label."""
        exact = self.exact
        found = [exact[label] if label in exact else self.loose.get(label_key(label), -1) for label in labels.values]
        return np.array(found, np.int32)[labels.codes]


def sorted_labels(labels: Iterable[str]) -> list[str]:
    """Numbers by value, so that 10 follows 9, and then text."""
    return sorted(labels, key=lambda label: ((number := parse_number(label)) is None, number or 0, label))
