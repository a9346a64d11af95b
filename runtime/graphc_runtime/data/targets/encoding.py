"""How data becomes an output's target, and how the output becomes labels or quantities again."""

import math
from collections.abc import Sequence
from copy import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns.categorical import LabelIndex
from graphc_runtime.data.columns.scaling import Scaled, fit_scaling, scaled
from graphc_runtime.data.containers import CellFormat, Table, TextColumn, arrays, first_non_finite, overflow_in
from graphc_runtime.data.containers.arrays import TARGET
from graphc_runtime.data.containers.table import column_of_array
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Shape, Task
from graphc_runtime.wording import listed, quoted

type ClassLabel = str | int | float | bool

INDEX_ADVICE = (
    "\nhelp: labels in an array are indices from 0; as text or in a table, they are mapped for you. "
    "For a quantity, use a loss such as `mean_squared_error`"
)


class TargetEncoding(Scaled, Struct, frozen=True, dict=True):
    name: str
    """The name of the output."""
    task: Task
    shape: Shape
    dtype: str = "float32"
    """int32 for the indices of classes."""
    classes: tuple[ClassLabel, ...] | None = None
    """None for a regression, and for flags of which several can be true at once."""
    positive: int | None = None
    """The index of the class that metrics such as `f1` treat as positive."""
    factor: float = 1.0
    """The compiled program multiplies the target by this, so that an array of uint8 need not be converted."""
    offset: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    columns: tuple[str, ...] = ()
    """The table's columns that hold the target, or the name of its array."""
    input: str | None = None
    """The input that an autoencoder reproduces."""

    @property
    def width(self) -> int:
        return len(self.classes) if self.classes and self.dtype == "int32" else self.shape[-1]

    def decode(self, outputs: Array) -> Array:
        """`unscale` for predictions, which stay float32 where that is precise enough. Overflow is an error."""
        if self.scale is None:
            return outputs
        with np.errstate(over="ignore"):
            decoded = self.unscale(outputs, partial(np.array, dtype=self._decoded_dtype))
        if fault := first_non_finite(decoded, TARGET):
            raise overflow_in(fault.row)
        return decoded

    def class_probabilities(self, probabilities: Array) -> Array:
        """With a column for each class, even if the network gives only the probability of the second."""
        if probabilities.shape[-1] == 1 and len(self.classes or ()) == 2:
            return np.concatenate([1 - probabilities, probabilities], axis=-1)
        return probabilities

    def labels(self, probabilities: Array) -> Array:
        """The likeliest class or, where several can hold at once, a flag for each."""
        if self.task != "classification":
            raise GraphcError(f"output {quoted(self.name)} predicts numbers, so it has no labels")
        if self.classes is None:
            return (probabilities > 0.5).astype(np.int32)
        labels: Array = np.array(self.classes)[self.class_probabilities(probabilities).argmax(-1)]
        return labels

    def encode_array(self, array: Array) -> Array:
        """Classes can come as labels, or as a value for each class, whichever form they had in training."""
        if self.task == "regression":
            array = arrays.reshaped(array, self.shape, TARGET)
            if self.scale is None or self.factor != 1:
                return arrays.as_values(array, TARGET)
            return scaled(arrays.as_real(array, TARGET), self.offset, self.scale)
        label_shape = self.shape if self.dtype == "int32" else self.shape[:-1]
        if array.ndim > 1 and array.shape[1:] == (*label_shape, self.width):
            return _class_values(array)
        if self.classes is None or (len(self.classes) == 2 and self._is_indexed and are_probabilities(array)):
            return _class_values(arrays.reshaped(array, self.shape or (1,), TARGET))
        array = arrays.reshaped(array, label_shape, TARGET)
        if self._is_indexed and array.dtype.kind in "biuf":
            return arrays.as_indices(array, TARGET, len(self.classes), INDEX_ADVICE)
        labels, present = replace(self, dtype="int32").encode_table(table_of_labels(array), ("y",))
        if not present.all():
            raise GraphcError(f"{TARGET} is missing in row {present.argmin() // math.prod(label_shape)}")
        return labels.reshape(array.shape)

    def encode_table(self, table: Table, columns: Sequence[str]) -> tuple[Array, Array]:
        """The encoded target of each row, and a mask of the rows that have a target."""
        if self.classes is not None and self.dtype == "int32":
            labels = table.labels(columns[0])
            indices, present = self._lookup(labels), ~labels.is_empty()
            if len(unknown := np.flatnonzero(present & (indices < 0))):
                raise GraphcError(
                    f"{table.place(unknown[0], columns[0])}: {quoted(labels[unknown[:1]].cells()[0])} is not among "
                    f"the classes that the model knows: {listed(self.classes)}"
                )
            return np.maximum(indices, 0), present
        values = np.stack([table.numbers(column) for column in columns], axis=1)
        present = ~np.asarray(np.isnan(values).any(axis=1))
        values = scaled(values, self.offset or 0, self.scale or 1)
        values[~present] = 0
        return arrays.reshaped(values, self.shape, TARGET), present

    def is_consistent(self) -> bool:
        """Whether the fields agree, which they may not if they come from an edited file."""
        has_classes = self.task == "classification" and bool(self.classes)
        is_typed = has_classes if self.dtype == "int32" else self.dtype == "float32" and bool(self.shape)
        return is_typed and self.has_valid_scaling()

    def normalized(self, values: Array, method: str) -> TargetEncoding:
        if method == "none":
            return self
        offset, scale = fit_scaling(values, method)
        return replace(self, factor=1.0, offset=tuple(offset.tolist()), scale=tuple(scale.tolist()))

    def with_positive(self, positive: Any) -> TargetEncoding:
        """The positive class is the one named, or else the second of two."""
        index = self.positive if positive is None else self.class_index(positive)
        index = 1 if index is None and len(self.classes or ()) == 2 else index
        return self if index == self.positive else replace(self, positive=index)

    def class_index(self, label: Any) -> int | None:
        index = int(self._lookup(TextColumn.of([CellFormat().label(str(label))]))[0])
        return index if index >= 0 else None

    @cached_property
    def _decoded_dtype(self) -> type[np.floating[Any]]:
        """float64 where float32 would round away the differences between values, as with timestamps."""
        offset, scale = np.array([self.offset, self.scale])
        return np.float64 if (abs(offset) > 100 * scale).any() else np.float32

    @cached_property
    def _is_indexed(self) -> bool:
        """Whether each class is its own index."""
        return self.classes == tuple(range(len(self.classes or ())))

    @cached_property
    def _lookup(self) -> LabelIndex:
        return LabelIndex([CellFormat().label(str(label)) for label in self.classes or ()])


def are_probabilities(numbers: Array) -> bool:
    """Whether all lie from 0 to 1, and some strictly between, so that they cannot be labels."""
    if numbers.dtype.kind != "f":
        return False
    return bool(((numbers > 0) & (numbers < 1)).any() and not ((numbers < 0) | (numbers > 1)).any())


def _class_values(array: Array) -> Array:
    values = arrays.as_values(array, TARGET)
    if values.size and (values.min() < -1 or values.max() > 1):
        raise GraphcError(f"{TARGET} has a value for each class, so none can be beyond 1")
    return values


def table_of_labels(labels: Array) -> Table:
    """With the one column `y`, so that labels in an array are read as those in a table are."""
    cells = np.strings.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels
    return Table(TARGET, ("y",), (column_of_array(cells.reshape(-1)),), np.arange(labels.size), "row")
