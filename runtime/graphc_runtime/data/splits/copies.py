"""Finds the rows that are copies of one another, and tells them from rows that only happen to be equal."""

import numpy as np
from msgspec import Struct

from graphc_runtime.data.splits.identity import Rows, TableRows
from graphc_runtime.data.splits.seen import Past, SeenRows
from graphc_runtime.typing import Array

_FEWEST_DISTINCT = 20
"""A table of fewer different rows is a few categories, however they are encoded."""
_CHANCE = 0.05
"""A row repeats by chance if a table of this size, with independent columns, would hold this many more like it."""
_NEAR_CHANCE = 0.001
"""The same for rows that differ in one column, where more proof is needed."""
_SAMPLE = 2**15
_FEWEST_NEAR_COPIES = 3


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

    def originals(self, data: Rows, rows: Array, chance: float = _CHANCE) -> Array | None:
        """For each row, the position of the row that it copies, or else its own. None if no row is a copy."""
        distinct, repeated = np.flatnonzero(self.occurrences == 0), self.first[self.occurrences == 1]
        if len(distinct) < _FEWEST_DISTINCT:
            return None
        sample = distinct[:: 1 + len(distinct) // _SAMPLE]
        expected = _expected(data, rows[repeated], rows[sample], len(rows), chance)
        is_copied = np.zeros(len(rows), bool)
        is_copied[repeated[expected < chance]] = True
        return np.where(is_copied[self.first], self.first, np.arange(len(rows))) if is_copied.any() else None


def near_copies(data: TableRows, rows: Array) -> tuple[str, Array] | None:
    """A column that keeps the books, such as the day of loading, and the `originals` of the rows without it."""
    sample = rows if len(rows) <= 2 * _SAMPLE else np.unique(np.random.default_rng(0).choice(rows, 2 * _SAMPLE))
    total = sum((term for *_, term in data.terms([sample])), np.zeros(len(sample), np.uint64))
    repeats = {name: _count_repeats(total - term) for name, _, term in data.terms([sample])}
    name = max(data.features, key=repeats.__getitem__, default=None)
    if name is None or len(data.features) < 2 or repeats[name] < _count_repeats(total) + _FEWEST_NEAR_COPIES:
        return None
    others = data.without(name)
    found = Repeats.among(others.hashes()[rows])
    originals = found.originals(others, rows, _NEAR_CHANCE) if found else None
    return None if originals is None else (name, originals)


def count_trained_on(data: Rows, rows: Array, seen: SeenRows, trained: int) -> int:
    """How many of these held-out rows equal one of the model's `trained` rows. 0 if chance explains them."""
    hashes = data.hashes()[rows]
    is_recorded = hashes <= seen.limit  # a large record keeps only a sample
    recorded, is_match = rows[is_recorded], seen.past(hashes[is_recorded]) == Past.TRAINED
    if len(recorded) < 2 or is_match.mean() < 0.01:
        return 0
    step = 1 + len(recorded) // _SAMPLE
    expected = _expected(data, recorded[::step], recorded[::step], trained, _NEAR_CHANCE)
    is_rare = expected < _CHANCE
    is_proved = np.count_nonzero(is_match[::step] & is_rare) > 1 + 4 * expected[is_rare].sum()
    return round(float(is_match.mean()) * len(rows)) if is_proved else 0


def _count_repeats(hashes: Array) -> int:
    ordered = np.sort(hashes)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _expected(data: Rows, rows: Array, sample: Array, count: int, negligible: float) -> Array:
    """How many rows like each of these chance would put among `count`, going by the columns of a sample."""
    expected = np.full(len(rows), float(count))
    for values, kind in data.columns(np.concatenate([rows, sample])):
        expected *= _frequency(values[: len(rows)], np.sort(values[len(rows) :]), kind)
        if expected.max() < negligible:
            break
    return expected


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
