"""Encodes a column of numbers: a missing cell takes the median, and every value is scaled."""

import math
from collections.abc import Sequence
from copy import replace
from itertools import chain
from typing import ClassVar

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns import dates, outliers
from graphc_runtime.data.columns.notices import Unexpected
from graphc_runtime.data.columns.scaling import FAR_OUTSIDE, fit_scaling, scaled, widened
from graphc_runtime.data.containers import Table, is_large, mapped
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import quoted

_IN_CACHE = 2**16
"""How many cells to work on at a time, so that they stay in the CPU's cache."""
_FEWEST_ROWS = 512
_MARGIN = 0.25
"""How far a robust scaling follows values beyond those of training, as a share of their range."""


class Number(Struct, frozen=True, tag_field="kind", tag="number"):
    """In order: fills a missing cell, clips to the `limits`, applies the `curve`, and scales."""

    column: str
    fill: float
    offset: float
    scale: float
    filled: int
    """How many cells were missing in the table that it was fitted on."""
    trained: tuple[float, float] | None = None
    """The range of the training rows, without any wild cells that the `limits` cut off."""
    limits: tuple[float, float] | None = None
    curve: outliers.Curve | None = None
    is_date: bool = False
    """Whether the numbers are days since 1970."""

    width: ClassVar[int] = 1

    @staticmethod
    def fit(table: Table, columns: Sequence[str], rows: Array | slice, method: str) -> list[Number]:
        """Fits many columns at once, since a table can have tens of thousands.

        `method` is a value of `data.normalize`, or `trend`: robust, but linear, and with room to keep rising.
        """

        def fit_some(names: Sequence[str]) -> list[Number]:
            matrix = table.matrix(names, rows)
            filled = [int(np.count_nonzero(np.isnan(table.parsed(name)))) for name in names]
            fills = [_fill(table, *each) for each in zip(names, matrix, filled, strict=True)]
            if method in ("robust", "trend"):
                return [_robust(*each, method) for each in zip(names, fills, filled, matrix, strict=True)]
            offsets, scales, lows, highs = (each.tolist() for each in fit_scaling(matrix.T, method))
            return list(map(Number, names, fills, offsets, scales, filled, zip(lows, highs, strict=True), strict=True))

        step = max(1, _IN_CACHE // len(table))
        groups = (columns[start : start + step] for start in range(0, len(columns), step))
        return list(chain.from_iterable(mapped(fit_some, groups, is_large(len(table)) and not table.spill)))

    @property
    def names(self) -> list[str]:
        return [self.column]

    @property
    def usual(self) -> tuple[float, float]:
        """A value outside this range is named in a warning."""
        if self.limits:
            return self.limits
        if not self.trained and (self.offset, self.scale) == (0, 1):
            return -math.inf, math.inf
        # A model of format version 1 has no record of its range.
        return widened(*self.trained or (self.offset - 3 * self.scale, self.offset + 3 * self.scale), FAR_OUTSIDE)

    def fits(self, index_count: int | None) -> bool:
        """Whether this can feed an input of that many indices or, for None, an input of floats."""
        return index_count is None and self.scale != 0 and not (self.curve and self.curve.width == 0)

    def covering(self, other: Number) -> Number:
        """With room for the values of further training too. Those within the old limits are encoded as before."""
        if (
            not (self.trained and other.trained)
            or self.usual[0] <= other.trained[0] <= other.trained[1] <= self.usual[1]
        ):
            return self
        limits = self.limits and other.limits and _union(self.limits, other.limits)
        return replace(self, trained=_union(self.trained, other.trained), limits=limits)

    def spelled(self, value: float) -> str:
        return dates.spelled(np.array([round(value * dates.DAY)]))[0] if self.is_date else f"{value:.7g}"


class MissingFlag(Struct, frozen=True, tag_field="kind", tag="missing"):
    """1 where a number is missing."""

    column: str

    width: ClassVar[int] = 1

    @property
    def names(self) -> list[str]:
        return [f"{self.column} is missing"]

    def fits(self, index_count: int | None) -> bool:
        return index_count is None

    def encode(self, table: Table, out: Array) -> Unexpected:
        out[:, 0] = np.isnan(table.parsed(self.column))
        return Unexpected()


class NumberGroup:
    """Neighbouring columns of numbers, encoded together so that the result is written in whole rows."""

    def __init__(self, numbers: Sequence[Number]) -> None:
        self.numbers, self.width, self.columns = numbers, len(numbers), [each.column for each in numbers]
        facts = np.array([(each.fill, each.offset, each.scale, *each.usual) for each in numbers])
        self.fill, self.offset, self.scale, self.low, self.high = facts.T[..., None]
        self.curves = {position: each.curve for position, each in enumerate(numbers) if each.curve}

    def encode(self, table: Table, out: Array) -> Unexpected:
        def encode_rows(rows: slice) -> Array:
            """Returns each column's number of missing cells, and then of unusual ones."""
            matrix, counts = table.matrix(self.columns, rows), np.zeros((2, self.width), int)
            if not ((matrix.min(1, keepdims=True) >= self.low) & (matrix.max(1, keepdims=True) <= self.high)).all():
                missing = np.isnan(matrix)
                counts[:] = [
                    np.count_nonzero(cells, 1) for cells in (missing, (matrix < self.low) | (matrix > self.high))
                ]
                np.copyto(matrix, self.fill, where=missing)
                for position in np.flatnonzero(counts[1]).tolist():
                    if limits := self.numbers[position].limits:
                        matrix[position].clip(*limits, out=matrix[position])
            for position, curve in self.curves.items():
                matrix[position] = curve(matrix[position])
            out[rows] = scaled(matrix, self.offset, self.scale).T
            return counts

        step = max(_FEWEST_ROWS, _IN_CACHE // self.width) * (8 if table.spill else 1)
        slices = (slice(start, start + step) for start in range(0, len(table), step))
        gaps, unusual = sum(mapped(encode_rows, slices, is_large(len(table))), np.zeros((2, self.width), int))
        found = Unexpected()
        for position in np.flatnonzero(gaps + unusual).tolist():
            number = self.numbers[position]
            if gaps[position] and not number.filled:
                found[number.column, f"filled with {number.spelled(number.fill)}", "a missing value"] = int(
                    gaps[position]
                )
            if unusual[position]:
                found[_unusual_cell(table, number)] = int(unusual[position])
        return found


def _unusual_cell(table: Table, number: Number) -> tuple[str, str, str]:
    values, (low, high) = table.parsed(number.column), number.usual
    row = int(np.nanargmax(np.maximum(low - values, values - high)))
    trained = f" ({' to '.join(map(number.spelled, number.trained))})" if number.trained else ""
    cell = f"{number.spelled(values[row])} in {table.line_word} {table.lines[row]}"
    outcome = "clipped" if number.limits else "the model can only guess there"
    return number.column, outcome, f"a value far outside the range of training{trained}, such as {cell}"


def _robust(column: str, fill: float, filled: int, values: Array, method: str) -> Number:
    sample = outliers.sorted_sample(values)
    (least, most), low, high = outliers.fences(sample), float(values.min()), float(values.max())
    if low < least or high > most:
        tame, sample = values[(values >= least) & (values <= most)], sample[(sample >= least) & (sample <= most)]
        low, high = float(tame.min()), float(tame.max())
    if curve := outliers.curve_for(sample) if method == "robust" else None:
        first, last = map(curve.inverse, widened(float(curve(low)), float(curve(high)), _MARGIN / 2))
        sample, limits = curve(sample), (first, last)
    else:
        limits = widened(low, high, _MARGIN if method == "robust" else FAR_OUTSIDE)
    offset, scale, *_ = map(float, fit_scaling(sample, "standard"))
    # A rare value, such as the 1 of a flag that is nearly always 0, must not dwarf the other columns.
    farthest = float(np.abs((curve or np.asarray)(np.array([low, high])) - offset).max())
    return Number(column, fill, offset, max(scale, farthest / 8), filled, (low, high), limits, curve)


def _union(one: tuple[float, float], other: tuple[float, float]) -> tuple[float, float]:
    return min(one[0], other[0]), max(one[1], other[1])


def _median(values: Array) -> float:
    """Reorders the values. `np.median` takes twice as long, and imports `numpy.ma`."""
    middle = len(values) // 2
    values.partition(middle)
    return float(values[middle] if len(values) % 2 else (values[:middle].max() + values[middle]) / 2)


def _fill(table: Table, column: str, values: Array, gaps: int) -> float:
    """Replaces the missing values by the median of the others, and returns the median. Reorders the values."""
    if not gaps or not (missing := np.isnan(values)).any():
        return _median(values)
    if missing.all():
        raise GraphcError(f"{table.source}: column {quoted(column)} has no value in the training rows")
    values[missing] = median = _median(values[~missing])
    return median
