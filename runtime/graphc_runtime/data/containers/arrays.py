"""Holds arrays by name, and converts an array to what kernels read, or refuses it with a clear message.

An array that is already right is neither copied nor scanned. `what` is how a message names the array.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from graphc_runtime.errors import GraphcError
from graphc_runtime.system.resources import require_memory
from graphc_runtime.typing import Array, Arrays, Shape
from graphc_runtime.wording import quoted, suggestion

TARGET = "the target"
MOST_INDICES = 2**31 - 1
_USUAL_INPUT_KEYS = ("x", "X")
_USUAL_TARGET_KEYS = ("target", "y", "Y", "labels")


class NamedArrays(Struct, frozen=True):
    """Arrays as the user gave them: a dict, the contents of an .npz file, or a lone array under the name `x`."""

    source: str
    """What messages call the data."""
    arrays: Mapping[str, Any]
    y: Mapping[str, Any] = {}
    """Targets that were passed apart from the other arrays, by output."""

    def __contains__(self, key: str) -> bool:
        return key in self.arrays

    def named(self, key: str) -> Array:
        if key not in self.arrays:
            raise GraphcError(f"{self.source} has no array {quoted(key)}; {suggestion(key, self.arrays)}")
        return as_array(self.arrays[key], quoted(key))

    def input(self, name: str, is_only: bool, taken: Collection[str]) -> Array:
        """The array for an input. That of a model's only input can have any name that is not `taken`."""
        key: str | None = name
        if name not in self.arrays and is_only:
            free = [key for key in self.arrays if key not in taken and key not in _USUAL_TARGET_KEYS]
            key = free[0] if len(free) == 1 else next((key for key in _USUAL_INPUT_KEYS if key in free), None)
        if key is None or key not in self.arrays:
            raise GraphcError(f"{self.source} has no array for input {quoted(name)}; {suggestion(name, self.arrays)}")
        return as_array(self.arrays[key], f"input {quoted(name)}")

    def target(self, output: str, keys: Sequence[str], is_only: bool) -> Array:
        """The array that an output should predict. `keys` holds the array's name, if the spec gives one."""
        if output in self.y:
            return as_array(self.y[output], TARGET)
        for key in keys or (output, *(_USUAL_TARGET_KEYS if is_only else ())):
            if key in self.arrays:
                return as_array(self.arrays[key], TARGET)
        if keys:
            return self.named(keys[0])
        raise GraphcError(
            f"{self.source} has no target for output {quoted(output)}\n"
            "help: pass `y`, or name an array or an input in `data.target`"
        )


def ensure_room(size: int, what: str) -> None:
    """Fails unless `size` more bytes fit in memory."""
    require_memory(size, what, "use fewer rows or columns, or float32 or uint8 .npy files, which are read in place")


def as_array(value: Any, what: str) -> Array:
    if type(value) is np.ndarray:
        return value
    if np.ma.is_masked(value):
        raise GraphcError(f"{what} has masked values; fill them first")
    if hasattr(value, "toarray"):
        raise GraphcError(f"{what} is a sparse matrix; pass its .toarray()")
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise GraphcError(f"{what} is not an array: {error}") from error


def count_rows(inputs: Arrays, targets: Arrays) -> int:
    """The number of rows, which must be the same in every array."""
    named = by_description(inputs, targets)
    for what, array in named.items():
        row_shape(array, what)
    if len(counts := set(map(len, named.values()))) > 1:
        each = " and ".join(f"{what} has {len(array):,}" for what, array in named.items())
        raise GraphcError(f"the arrays must have the same number of rows, but {each}")
    return counts.pop()


def by_description(inputs: Arrays, targets: Arrays) -> Arrays:
    """The arrays, under the words that messages use for them."""
    described = {f"input {quoted(name)}": array for name, array in inputs.items()}
    return described | {f"the target of {quoted(name)}": array for name, array in targets.items()}


def row_shape(array: Array, what: str) -> Shape:
    """The shape of one example, which is (1,) for a vector."""
    if array.ndim == 0:
        raise GraphcError(f"{what} must be an array with a row for each example, not {quoted(array)}")
    if len(array) > MOST_INDICES:
        raise GraphcError(f"{what} has {len(array):,} rows, and the limit is {MOST_INDICES:,}")
    if 0 in array.shape[1:]:
        raise GraphcError(f"{what} has shape {array.shape}, so its rows are empty")
    return array.shape[1:] or (1,)


def reshaped(array: Array, shape: Shape, what: str) -> Array:
    """With rows of the given shape. Axes in another order are refused, since reshaping would scramble them."""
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
    """Contiguous float32, or uint8 if the array is uint8, which kernels also read."""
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
    """One more than the largest index. Fails unless all values are whole numbers from 0 to below `limit`."""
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
