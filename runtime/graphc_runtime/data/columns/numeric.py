"""Encodes a column of numbers: a missing cell takes the median, and every value is scaled."""

from collections.abc import Sequence
from itertools import chain
from typing import ClassVar

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns.notices import Unexpected
from graphc_runtime.data.columns.scaling import fit_scaling, scaled
from graphc_runtime.data.containers import Table, is_large, mapped
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import quoted

_IN_CACHE = 2**16
"""How many cells to work on at a time, so that they stay in the CPU's cache."""
_FEWEST_ROWS = 512


class Number(Struct, frozen=True, tag_field="kind", tag="number"):
    column: str
    fill: float
    offset: float
    scale: float
    filled: int
    """How many cells were missing in the table that it was fitted on."""

    width: ClassVar[int] = 1

    @staticmethod
    def fit(table: Table, columns: Sequence[str], rows: Array | slice, normalize: str) -> list[Number]:
        """Fits many columns at once, since a table can have tens of thousands."""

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
        """Whether this can feed an input of that many indices or, for None, an input of floats."""
        return index_count is None and self.scale != 0


class NumberGroup:
    """Neighbouring columns of numbers, encoded together so that the result is written in whole rows."""

    def __init__(self, numbers: Sequence[Number]) -> None:
        self.numbers, self.width, self.columns = numbers, len(numbers), [each.column for each in numbers]
        self.fill, self.offset, self.scale = np.array([(n.fill, n.offset, n.scale) for n in numbers]).T[..., None]

    def encode(self, table: Table, out: Array) -> Unexpected:
        def encode_rows(rows: slice) -> Array:
            """Returns each column's number of missing cells."""
            matrix = table.matrix(self.columns, rows)
            if has_gaps := (missing := np.isnan(matrix)).any():
                np.copyto(matrix, self.fill, where=missing)
            out[rows] = scaled(matrix, self.offset, self.scale).T
            return np.asarray(missing.sum(1)) if has_gaps else no_gaps

        step, no_gaps = max(_FEWEST_ROWS, _IN_CACHE // self.width), np.zeros(self.width, int)
        slices = (slice(start, start + step) for start in range(0, len(table), step))
        gaps = sum(mapped(encode_rows, slices, is_large(len(table))), no_gaps)
        unexpected = ((each, n) for each, n in zip(self.numbers, gaps.tolist(), strict=True) if n and not each.filled)
        return Unexpected({(each.column, f"filled with {each.fill:g}", "a missing value"): n for each, n in unexpected})


def _median(values: Array) -> float:
    """Reorders the values. `np.median` takes twice as long, and imports `numpy.ma`."""
    middle = len(values) // 2
    values.partition(middle)
    return float(values[middle] if len(values) % 2 else (values[:middle].max() + values[middle]) / 2)


def _fill(table: Table, column: str, values: Array) -> float:
    """Replaces the missing values by the median of the others, and returns the median. Reorders the values."""
    missing = np.isnan(values)
    if not missing.any():
        return _median(values)
    if missing.all():
        raise GraphcError(f"{table.source}: column {quoted(column)} has no value in the training rows")
    values[missing] = median = _median(values[~missing])
    return median
