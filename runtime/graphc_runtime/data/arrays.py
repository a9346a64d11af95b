"""Converts any array to what kernels read, or refuses it. An array that is ready is neither copied nor scanned."""

import math
from typing import Any

import numpy as np

from graphc_runtime.data.memory import ensure_room
from graphc_runtime.data.signature import DataSplit
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Shape
from graphc_runtime.wording import quoted

TARGET = "the target"
MOST_INDICES = 2**31 - 1
_SCAN = 2**20
"""Values to look at in one go."""


class RowError(GraphcError):
    """About one row. Its arguments are the words before the row's place, the row, and the words after."""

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


def row_shape(array: Array, what: str) -> Shape:
    """A row of a vector is one value wide."""
    if array.ndim == 0:
        raise GraphcError(f"{what} must be an array with a row for each example, not {quoted(array)}")
    if len(array) > MOST_INDICES:
        raise GraphcError(f"{what} has {len(array):,} rows, and the limit is {MOST_INDICES:,}")
    if 0 in array.shape[1:]:
        raise GraphcError(f"{what} has shape {array.shape}, so its rows are empty")
    return array.shape[1:] or (1,)


def reshaped(array: Array, shape: Shape, what: str) -> Array:
    """Rows can be flattened or unflattened. The same axes in another order would be scrambled, so they are refused."""
    given = row_shape(array, what)
    if array.shape[1:] == shape:
        return array
    have, want = ([size for size in axes if size != 1] for axes in (given, shape))
    if math.prod(given) != math.prod(shape):
        advice = ""
        if math.prod(shape) == array.size:
            advice = "\nhelp: for one example, add a first axis, as in x[None]"
        if what == TARGET and len(shape) > len(given):
            advice = "\nhelp: to predict once for each row, `flatten` or pool before the last layer"
        raise GraphcError(f"{what} has rows of shape {given}, but the model needs {shape}{advice}")
    if have != want and sorted(have) == sorted(want):
        raise GraphcError(
            f"{what} has rows of shape {given}, but the model needs {shape}\n"
            "help: transpose it, so that channels come last"
        )
    return array.reshape(len(array), *shape)


def as_values(array: Array, what: str) -> Array:
    """float32, or uint8 if it is that already."""
    return contiguous(as_real(array, what), np.dtype(np.uint8 if array.dtype == np.uint8 else np.float32), what)


def contiguous(array: Array, dtype: np.dtype[Any], what: str) -> Array:
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    ensure_room(dtype.itemsize * array.size, f"{what}, as {dtype},")
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(dtype, order="C")


def as_real(array: Array, what: str) -> Array:
    if array.dtype.kind in "biuf":
        return array
    try:
        if array.dtype.kind == "O":
            return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise GraphcError(f"{what} must hold numbers: {error}\nhelp: for categories or text, pass a frame") from error
    raise GraphcError(f"{what} must hold real numbers, but its dtype is {array.dtype}")


def index_count(array: Array, what: str, limit: int | None, advice: str = "") -> int:
    """One more than the largest index, once all are known to be whole numbers below the limit."""
    array, limit = as_real(array, what), limit or MOST_INDICES
    if not array.size:
        return 0
    largest, is_whole = array.max(), array.dtype.kind != "f" or bool((array == np.trunc(array)).all())
    if is_whole and array.min() >= 0 and float(largest) < limit:
        return int(largest) + 1
    values = array.astype(np.float64)
    place = np.unravel_index(np.argmin((values >= 0) & (values < limit) & (values == np.trunc(values))), array.shape)
    allowed = "0 or more" if limit == MOST_INDICES else f"from 0 to {limit - 1}"
    raise GraphcError(f"{what} has {array[place]} in row {place[0]}, but must hold whole numbers {allowed}{advice}")


def as_indices(array: Array, what: str, limit: int | None, advice: str = "") -> Array:
    index_count(array, what, limit, advice)
    return contiguous(as_real(array, what), np.dtype(np.int32), what)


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
    """Names the first value that is not finite. It scans all the data, so it is for after a failure."""
    arrays = {f"input {quoted(name)}": array for name, array in split.inputs.items()}
    arrays |= {f"the target of {quoted(name)}": array for name, array in split.targets.items()}
    return next(filter(None, (first_non_finite(array, what) for what, array in arrays.items())), None)
