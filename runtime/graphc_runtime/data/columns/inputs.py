"""How data becomes one of a model's inputs: through an encoder for each column of a table, or as an array."""

import math
from copy import replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns.calendar import Calendar
from graphc_runtime.data.columns.categorical import Category
from graphc_runtime.data.columns.notices import Unexpected
from graphc_runtime.data.columns.numeric import MissingFlag, Number, NumberGroup
from graphc_runtime.data.columns.scaling import FAR_OUTSIDE, Scaled, fit_scaling, scaled, widened
from graphc_runtime.data.columns.text import Words
from graphc_runtime.data.containers import Table, arrays, ensure_room, first_non_finite
from graphc_runtime.data.signature import InputSignature
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Shape
from graphc_runtime.wording import counted, listed, quoted

type Encoder = Number | Category | Words | Calendar | MissingFlag

BYTE_RANGE = 255
_CHECKED_VALUES = 2**14
"""About how many of an array's values are compared with the range of training."""


class InputEncoding(Scaled, Struct, frozen=True, dict=True):
    name: str
    shape: Shape
    dtype: str = "float32"
    factor: float = 1.0
    """The compiled program multiplies the array by this, so that an array of uint8 need not be converted."""
    index_count: int | None = None
    """For an int32 input, one more than its largest index."""
    offset: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    encoders: tuple[Encoder, ...] = ()
    trained: tuple[float, float] | None = None
    """The least and the greatest value in the arrays that it was trained on."""

    @cached_property
    def raw(self) -> bool:
        """Whether an array of the right shape needs no encoding. Its indices, if it has any, still need checking."""
        return (self.dtype == "float32") != bool(self.index_count) and self.scale is None and not self.encoders

    @property
    def padding(self) -> bool:
        """Whether index 0 is padding."""
        return any(isinstance(encoder, Words) and encoder.length for encoder in self.encoders)

    @property
    def names(self) -> list[str] | None:
        """A name for each encoded feature, if the input comes from a table."""
        return [name for encoder in self.encoders for name in encoder.names] or None

    @staticmethod
    def for_array(node: InputSignature, array: Array, may_scale: bool) -> InputEncoding:
        what = f"input {quoted(node.name)}"
        shape = node.shape or arrays.row_shape(array, what)
        if node.dtype == "int32":
            count = node.index_count or arrays.index_count(array, what, None)
            return InputEncoding(node.name, shape, "int32", index_count=count)
        return InputEncoding(node.name, shape, factor=1 / BYTE_RANGE if array.dtype == np.uint8 and may_scale else 1.0)

    def covering(self, array: Array, is_first: bool) -> InputEncoding:
        """With the range of this training data. After the first fit, it changes only for data far outside it."""
        if self.dtype == "int32" or array.dtype.kind not in "iuf" or not array.size:
            return self
        if not is_first and (not self.trained or self.is_usual(array.flat[:: 1 + array.size // 61 | 1].tolist())):
            return self
        low, high = float(array.min()), float(array.max())
        old = self.trained or (low, high)
        return replace(self, trained=(min(low, old[0]), max(high, old[1]))) if math.isfinite(high - low) else self

    def is_usual(self, values: list[float]) -> bool:
        """A quick look at a few of an array's values."""
        low, high = self._usual
        greatest = max(values)
        return low <= min(values) and greatest <= high and (self.factor == 1 or not 0 < greatest < 1)

    def unusual_values(self, array: Array) -> str | None:
        """What to tell the user of an array that is scaled unlike those of training, judging by some of its rows."""
        if self._usual[1] == math.inf or array.dtype.kind not in "iuf" or not array.size or not array.ndim:
            return None
        step, (low, high) = 1 + array.size // _CHECKED_VALUES, self._usual
        sample = array[::step]
        least, greatest = float(sample.min()), float(sample.max())
        trained = " to ".join(f"{value:.4g}" for value in self.trained or (0, BYTE_RANGE))
        if (least < low or greatest > high) and math.isfinite(greatest - least):
            place = np.unravel_index(sample.argmax() if greatest > high else sample.argmin(), sample.shape)
            found = f"{sample[place]:.7g} in row {place[0] * step}, far outside the range of training ({trained})"
        elif self.factor != 1 and 0 < greatest <= 1 < (self.trained or (0, BYTE_RANGE))[1] / 16 and (sample % 1).any():
            found = f"no value above 1, but the model was trained on bytes ({trained}), which it scales itself"
        else:
            return None
        return f"input {quoted(self.name)} has {found}"

    @cached_property
    def _usual(self) -> tuple[float, float]:
        if not self.trained and self.factor == 1:
            return -math.inf, math.inf
        low, high = self.trained or (0, BYTE_RANGE)
        return widened(low, high, FAR_OUTSIDE)

    def normalized(self, array: Array, rows: Array | slice, method: str) -> InputEncoding:
        """With a scaling for each channel, fitted on some rows, in place of the factor."""
        if self.dtype == "int32" or method == "none":
            return replace(self, factor=1.0)
        what = f"input {quoted(self.name)}"
        values = arrays.reshaped(arrays.as_real(array, what), self.shape, what)
        if fault := first_non_finite(values, what):
            raise fault
        ensure_room(16 * values.size, f"normalizing {what}")
        offset, scale, *_ = fit_scaling(values[rows].reshape(-1, self.shape[-1]), method)
        return replace(self, factor=1.0, offset=tuple(offset.tolist()), scale=tuple(scale.tolist()))

    @staticmethod
    def for_columns(
        node: InputSignature, encoders: tuple[Encoder, ...], dtype: str, window: int | None
    ) -> InputEncoding:
        width = sum(encoder.width for encoder in encoders)
        shape = (window, width) if window else (width,)
        if not width or (node.shape and math.prod(node.shape) != math.prod(shape)):
            parts = listed(f"{encoder.column} ({encoder.width})" for encoder in encoders)
            raise GraphcError(
                f"input {quoted(node.name)} has shape {node.shape}, but its {counted(len(encoders), 'column')} "
                f"give {shape}: {parts}\nhelp: leave out its `shape`, to take it from the data, "
                "or say what a column holds under `data.numeric` or `data.categorical`"
            )
        encoding = InputEncoding(node.name, node.shape or shape, dtype, encoders=encoders)
        if dtype == "int32":
            count = max(encoder.index_count for encoder in encoders if isinstance(encoder, Category | Words))
            if node.index_count and count > node.index_count:
                raise GraphcError(
                    f"input {quoted(node.name)} needs {count:,} indices, but its embedding has {node.index_count:,}\n"
                    "help: leave out the embedding's `vocab_size`, to take it from the data"
                )
            return replace(encoding, index_count=count)
        pairs = [(e.offset, e.scale) if isinstance(e, Number) else (0.0, 1.0) for e in encoders for _ in range(e.width)]
        offset, scale = zip(*pairs, strict=True)
        return replace(encoding, offset=offset, scale=scale)

    def is_consistent(self, window: int) -> bool:
        """Whether the fields agree, which they may not if they come from an edited file."""
        if not self.has_valid_scaling() or self.dtype not in ("float32", "int32"):
            return False
        if self.encoders and window * sum(encoder.width for encoder in self.encoders) != math.prod(self.shape):
            return False
        return all(encoder.fits(self.index_count if self.dtype == "int32" else None) for encoder in self.encoders)

    def encode_array(self, array: Array) -> Array:
        what = f"input {quoted(self.name)}"
        array = arrays.reshaped(array, self.shape, what)
        if self.dtype == "int32":
            return arrays.as_indices(array, what, self.index_count)
        if self.scale is not None:
            return scaled(arrays.as_real(array, what), self.offset, self.scale)
        return arrays.as_values(array, what)

    def encode_table(self, table: Table, unexpected: Unexpected, unfilled: Table | None = None) -> Array:
        """A flat row for each of the table's rows. Adds to the counts in `unexpected`.

        `unfilled` is a series as it was before its missing cells were filled.
        """
        width, start = sum(part.width for part in self._parts), 0
        ensure_room(4 * len(table) * width, f"input {quoted(self.name)}, of {len(table):,} rows by {width:,},")
        out = np.zeros((len(table), width), self.dtype)
        for part in self._parts:
            source = unfilled if unfilled and isinstance(part, MissingFlag) else table
            unexpected.update(part.encode(source, out[:, start : start + part.width]))
            start += part.width
        return out

    @cached_property
    def _parts(self) -> list[NumberGroup | Category | Words | Calendar | MissingFlag]:
        """The encoders, with each run of numbers in one group."""
        runs: list[tuple[type, list[Any]]] = [(kind, list(run)) for kind, run in groupby(self.encoders, type)]
        return [part for kind, run in runs for part in ([NumberGroup(run)] if kind is Number else run)]
