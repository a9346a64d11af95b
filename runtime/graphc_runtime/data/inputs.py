"""What was learned about an input, and how data becomes it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from graphc_runtime.data import arrays
from graphc_runtime.data.encoders import Category, Encoder, Number, Numbers, Surprises, Words, grouped
from graphc_runtime.data.memory import ensure_room
from graphc_runtime.data.scaling import fit_scaling, is_scaling, scaled
from graphc_runtime.data.signature import InputSignature
from graphc_runtime.data.table import Table
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Shape
from graphc_runtime.wording import counted, listed, quoted

BYTE_RANGE = 255


@dataclass(frozen=True)
class InputEncoding:
    name: str
    shape: Shape
    dtype: str = "float32"
    factor: float = 1.0
    """What the compiled program multiplies the array by, so that bytes can stay bytes until then."""
    index_count: int | None = None
    offset: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    """For each feature, or each channel of an array: the network sees (value - offset) / scale."""
    encoders: tuple[Encoder, ...] = ()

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
        return [name for encoder in self.encoders for name in encoder.names] or None

    @staticmethod
    def for_array(node: InputSignature, array: Array) -> InputEncoding:
        what = f"input {quoted(node.name)}"
        shape = node.shape or arrays.row_shape(array, what)
        if node.dtype == "int32":
            count = node.index_count or arrays.index_count(array, what, None)
            return InputEncoding(node.name, shape, "int32", index_count=count)
        return InputEncoding(node.name, shape, factor=1 / BYTE_RANGE if array.dtype == np.uint8 else 1.0)

    def normalized(self, array: Array, rows: Array | slice, method: str) -> InputEncoding:
        """With a scaling for each channel, fitted on some rows, in place of the factor."""
        if self.dtype == "int32" or method == "none":
            return replace(self, factor=1.0)
        what = f"input {quoted(self.name)}"
        values = arrays.reshaped(arrays.as_real(array, what), self.shape, what)
        if fault := arrays.first_non_finite(values, what):
            raise fault
        ensure_room(16 * values.size, f"normalizing {what}")
        offset, scale = fit_scaling(values[rows].reshape(-1, self.shape[-1]), method)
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
                f"give {shape}: {parts}\nhelp: leave out its `shape`, to take it from the data"
            )
        encoding = InputEncoding(node.name, node.shape or shape, dtype, encoders=encoders)
        if dtype == "int32":
            count = max(encoder.index_count for encoder in encoders if not isinstance(encoder, Number))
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
        if not is_scaling(self.offset, self.scale, self.shape) or self.dtype not in ("float32", "int32"):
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

    def encode_table(self, table: Table, surprises: Surprises) -> Array:
        """A row for each of the table's, not yet in the input's shape."""
        width = sum(part.width for part in self._parts)
        ensure_room(4 * len(table) * width, f"input {quoted(self.name)}, of {len(table):,} rows by {width:,},")
        out = np.zeros((len(table), width), self.dtype)
        for part, end in zip(self._parts, accumulate(part.width for part in self._parts), strict=True):
            surprises.update(part.encode(table, out[:, end - part.width : end]))
        return out

    @cached_property
    def _parts(self) -> list[Numbers | Category | Words]:
        return list(grouped(self.encoders))
