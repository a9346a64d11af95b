"""Finds the rows that are copies of one another, and tells them from rows that only happen to be equal."""

import numpy as np
from msgspec import Struct

from graphc_runtime.data.splits.identity import Rows
from graphc_runtime.typing import Array

_FEWEST_DISTINCT = 20
"""A table of fewer different rows is a few categories, however they are encoded."""
_CHANCE = 0.05
"""A row repeats by chance if a table of this size, with independent columns, would hold this many more like it."""
_SAMPLE = 2**15


class Repeats(Struct, frozen=True):
    first: Array
    """For each row, the position of the first row that equals it."""
    occurrences: Array
    """For each row, how many equal rows come before it."""

    @staticmethod
    def among(hashes: Array) -> Repeats | None:
        """None if every row is different."""
        ordered = np.sort(hashes)
        is_repeat = np.append(False, ordered[1:] == ordered[:-1])
        if not is_repeat.any():
            return None
        del ordered  # a large table has no memory to spare
        order, places = np.argsort(hashes, kind="stable").astype(np.int32), np.arange(len(hashes), dtype=np.int32)
        starts = np.maximum.accumulate(np.where(is_repeat, 0, places))
        first, occurrences = np.empty_like(places), np.empty_like(places)
        first[order], occurrences[order] = order[starts], places - starts
        return Repeats(first, occurrences)

    def originals(self, data: Rows, rows: Array) -> Array | None:
        """For each row, the position of the row that it copies, or else its own. None if no row is a copy."""
        distinct, repeated = np.flatnonzero(self.occurrences == 0), self.first[self.occurrences == 1]
        if len(distinct) < _FEWEST_DISTINCT:
            return None
        sample = distinct[:: 1 + len(distinct) // _SAMPLE]
        expected = np.full(len(repeated), float(len(rows)))
        for values, kind in data.columns(rows[np.concatenate([repeated, sample])]):
            expected *= _frequency(values[: len(repeated)], np.sort(values[len(repeated) :]), kind)
            if expected.max() < _CHANCE:
                break
        is_copied = np.zeros(len(rows), bool)
        is_copied[repeated[expected < _CHANCE]] = True
        return np.where(is_copied[self.first], self.first, np.arange(len(rows))) if is_copied.any() else None


def _frequency(values: Array, sample: Array, kind: str) -> Array:
    """How likely another row is to have each value: as often as the others do, or at least as any that is possible."""
    others = np.searchsorted(sample, values, "right") - np.searchsorted(sample, values, "left") - 1
    steps = np.diff(sample)
    steps = steps[steps > 0]
    if kind == "text":
        least = 0.0
    elif kind == "numbers" and len(steps) >= _FEWEST_DISTINCT:
        least = steps.min() / (steps.sum() + steps.min())  # the numbers lie on a grid this fine
    else:
        least = 1 / (len(steps) + 1)
    return np.asarray(np.maximum(others / (len(sample) - 1), least))
