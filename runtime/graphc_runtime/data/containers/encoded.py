"""Encoded rows, ready for a model, and the errors that point to one of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.data.containers.arrays import by_description
from graphc_runtime.data.containers.baselines import Baselines
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array

_SCAN = 2**20
"""How many values to search at a time."""


@dataclass(frozen=True)
class DataSplit:
    """Some rows of encoded data. Splits of one source share its arrays, and differ only in `rows`."""

    inputs: dict[str, Array]
    targets: dict[str, Array]
    rows: NDArray[np.int32] | None = None
    """Which rows of the arrays belong to the split, or None for all."""
    weights: NDArray[np.float32] | None = None
    """How much each row of the arrays counts in losses and metrics. None where all count the same.

    A forecaster has a weight for each value of its target.
    """
    baselines: Baselines | None = None
    """For a forecaster, what each row of the arrays is relative to."""

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values())) if self.rows is None else self.rows)

    def row_numbers(self) -> NDArray[np.int32]:
        return np.arange(len(self), dtype=np.int32) if self.rows is None else self.rows

    def take(self, rows: Array) -> DataSplit:
        """A copy of these rows of the arrays."""
        inputs, targets = ({name: array[rows] for name, array in part.items()} for part in (self.inputs, self.targets))
        weights = None if self.weights is None else self.weights[rows]
        return DataSplit(inputs, targets, None, weights, self.baselines and self.baselines.take(rows))

    def own_baselines(self) -> Baselines:
        """Those of the split's rows, for a forecaster."""
        assert self.baselines
        return self.baselines if self.rows is None else self.baselines.take(self.rows)


class RowError(GraphcError):
    """An error in one row. Its arguments are the words before the row's place, the row's number, and the rest."""

    @property
    def row(self) -> int:
        return int(self.args[1])

    def at(self, place: str) -> str:
        """The message, for a caller that knows where the row came from."""
        return f"{self.args[0]} in {place}{self.args[2]}"

    def __str__(self) -> str:
        return self.at(f"row {self.row}")


def overflow_in(row: int) -> RowError:
    return RowError("the model's values overflow float32, or become NaN,", row, "; is the data scaled as in training?")


def first_non_finite(array: Array, what: str) -> RowError | None:
    if array.dtype.kind != "f" or not array.size:
        return None
    step = max(1, _SCAN // array[0].size)
    for start in range(0, len(array), step):
        finite = np.isfinite(array[start : start + step])
        if not finite.all():
            row, *rest = map(int, np.unravel_index(finite.argmin(), finite.shape))
            value = array[start + row, *rest]
            fault = "NaN" if np.isnan(value) else "infinity, or a number too large for float32,"
            return RowError(f"{what} has {fault}", start + row, f", at {rest}" if rest else "")
    return None


def explain_non_finite(split: DataSplit) -> str | None:
    fault = find_non_finite(split)
    return str(fault) if fault else None


def find_non_finite(split: DataSplit) -> RowError | None:
    """Names the first value that is not finite. This scans all the data, so call it only after a failure."""
    arrays = by_description(split.inputs, split.targets)
    return next(filter(None, (first_non_finite(array, what) for what, array in arrays.items())), None)
