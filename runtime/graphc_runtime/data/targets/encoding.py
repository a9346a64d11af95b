"""How data becomes an output's target, and how the output becomes labels or quantities again."""

import math
from collections.abc import Callable, Sequence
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
from graphc_runtime.estimates import POSITIVE_MEAN, Estimates, point_index
from graphc_runtime.typing import Array, Shape, Task
from graphc_runtime.wording import listed, quoted

type ClassLabel = str | int | float | bool

_AS_WRITTEN = CellFormat(usual_missing=False)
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
    is_multilabel: bool = False
    """Whether each unit answers its own yes or no, so that several can be true at once."""
    flag_labels: tuple[tuple[ClassLabel, ClassLabel], ...] | None = None
    """For columns of flags that are not 0 and 1, how each spells its no and its yes."""
    estimates: Estimates = ()
    """What the output holds for each value, such as several quantiles."""
    threshold: float | None = None
    """For two classes, the probability of the positive one above which it is predicted."""

    @property
    def width(self) -> int:
        return len(self.classes) if self.classes and self.dtype == "int32" else self.shape[-1]

    @cached_property
    def of_output(self) -> TargetEncoding:
        """With the shape and scaling of all the estimates together."""
        if len(self.estimates) < 2:
            return self
        whole = replace(self, shape=(*self.shape[:-1], len(self.estimates) * self.width), estimates=())
        if self.offset is None or self.scale is None:
            return whole
        offset, scale = np.resize(self.offset, self.shape), np.resize(self.scale, self.shape)
        offsets = np.concatenate([offset * (each != "deviation") for each in self.estimates], -1)
        scales = np.tile(scale, len(self.estimates))
        return replace(whole, offset=tuple(offsets.ravel().tolist()), scale=tuple(scales.ravel().tolist()))

    def unscale[Values](self, values: Values, constant: Callable[[tuple[float, ...]], Any] = np.array) -> Values:
        """For targets, or for outputs, which are wider if they hold several estimates."""
        rows: Any = values
        is_output = self.estimates and rows.shape[-1] != self.width
        return Scaled.unscale(self.of_output if is_output else self, values, constant)

    def point(self, outputs: Array) -> Array:
        """The one estimate that stands for each value."""
        return np.split(outputs, len(self.estimates) or 1, -1)[point_index(self.estimates)]

    def decode(self, outputs: Array) -> Array:
        """`unscale` for predictions, which stay float32 where that is precise enough. Overflow is an error."""
        if self.scale is None:
            return outputs
        with np.errstate(over="ignore"):
            decoded = self.unscale(outputs, partial(np.array, dtype=np.float64 if self.needs_float64 else np.float32))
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
            flags = (probabilities > 0.5).astype(np.int32)
            if not self.flag_labels:
                return flags
            is_mixed = len({type(label) for pair in self.flag_labels for label in pair}) > 1
            pairs = np.array(self.flag_labels, object if is_mixed else None)
            return np.asarray(pairs[np.arange(len(pairs)), flags.reshape(-1, len(pairs))].reshape(flags.shape))
        labels: Array = np.array(self.classes)[self.predicted_indices(probabilities)]
        return labels

    def predicted_indices(self, probabilities: Array) -> Array:
        by_class, positive = self.class_probabilities(probabilities), self.positive_index
        if self.threshold is None:
            return np.asarray(by_class.argmax(-1))
        return np.where(by_class[..., positive] > self.threshold, positive, 1 - positive)

    @property
    def positive_index(self) -> int:
        return 1 if self.positive is None else self.positive

    def encode_array(self, array: Array) -> Array:
        """Classes can come as labels, or as a value for each class, whichever form they had in training."""
        if self.task == "regression":
            array = arrays.reshaped(array, self.shape, TARGET)
            if self.estimates == POSITIVE_MEAN:
                self._refuse_negative(arrays.as_real(array, TARGET), lambda row: f"{TARGET}, row {row}")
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
            return _indices(table, columns[0], self._lookup)
        if self.flag_labels:
            pairs = zip(columns, self.flag_labels, strict=True)
            flags, have = zip(*(_indices(table, column, _label_index(pair)) for column, pair in pairs), strict=True)
            values, present = np.stack(flags, axis=1).astype(np.float32), np.all(have, axis=0)
        else:
            values = np.empty((len(table), len(columns)), np.float32)
            offsets, scales = (np.resize(each, len(columns)) for each in (self.offset or 0, self.scale or 1))
            for position, column in enumerate(columns):
                values[:, position] = scaled(table.numbers(column), offsets[position], scales[position])
                if self.estimates == POSITIVE_MEAN:
                    self._refuse_negative(table.numbers(column), partial(table.place, name=column))
            present = ~np.isnan(values).any(axis=1)
        values[~present] = 0
        return arrays.reshaped(values, self.shape, TARGET), np.asarray(present)

    @staticmethod
    def _refuse_negative(values: Array, place: Callable[[int], str]) -> None:
        if len(found := np.argwhere(values < 0)):
            value = values[*found[0]]
            raise GraphcError(f"{place(int(found[0, 0]))}: `tweedie` takes no negative target, but this is {value:g}")

    def is_consistent(self) -> bool:
        """Whether the fields agree, which they may not if they come from an edited file."""
        has_classes = self.task == "classification" and bool(self.classes)
        is_typed = has_classes if self.dtype == "int32" else self.dtype == "float32" and bool(self.shape)
        has_pairs = self.flag_labels is None or len(self.flag_labels) == len(self.columns) == math.prod(self.shape)
        can_estimate = self.task == "regression" or not self.estimates
        can_choose = self.threshold is None or (len(self.classes or ()) == 2 and self.positive_index in (0, 1))
        return is_typed and has_pairs and can_estimate and can_choose and self.has_valid_scaling()

    def normalized(self, values: Array, method: str) -> TargetEncoding:
        if method == "none":
            return self
        offset, scale, *_ = fit_scaling(values, method)
        if self.estimates == POSITIVE_MEAN:  # zero must stay zero, and an untrained network then gives the mean
            mean = values.mean(0, np.float64)
            offset, scale = np.zeros_like(mean), np.where(mean > 0, mean, 1)
        return replace(self, factor=1.0, offset=tuple(offset.tolist()), scale=tuple(scale.tolist()))

    def with_positive(self, positive: Any) -> TargetEncoding:
        """The positive class is the one named, or else the second of two."""
        index = self.positive if positive is None else self.class_index(positive)
        index = 1 if index is None and len(self.classes or ()) == 2 else index
        return self if index == self.positive else replace(self, positive=index)

    def class_index(self, label: Any) -> int | None:
        index = int(self._lookup(TextColumn.of([_AS_WRITTEN.label(str(label))]))[0])
        return index if index >= 0 else None

    @cached_property
    def needs_float64(self) -> bool:
        """Whether float32 would round away the differences between its values, as it does those of timestamps."""
        return any(abs(offset) > 100 * scale for offset, scale in zip(self.offset or (), self.scale or (), strict=True))

    @cached_property
    def _is_indexed(self) -> bool:
        """Whether each class is its own index."""
        return self.classes == tuple(range(len(self.classes or ())))

    @cached_property
    def _lookup(self) -> LabelIndex:
        return _label_index(self.classes or ())


def _label_index(labels: Sequence[ClassLabel]) -> LabelIndex:
    return LabelIndex([_AS_WRITTEN.label(str(label)) for label in labels])


def _indices(table: Table, column: str, lookup: LabelIndex) -> tuple[Array, Array]:
    """The index of each row's label, and a mask of the rows that have one."""
    labels = table.labels(column, lookup.exact)
    indices, present = lookup(labels), ~labels.is_empty()
    if len(unknown := np.flatnonzero(present & (indices < 0))):
        raise GraphcError(
            f"{table.place(unknown[0], column)}: {quoted(labels[unknown[:1]].cells()[0])} is not among "
            f"the classes that the model knows: {listed(lookup.exact)}"
        )
    return np.maximum(indices, 0), present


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
