"""What was learned about an output's target: how data becomes it, and how outputs become data again."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from graphc_runtime.data import arrays
from graphc_runtime.data.arrays import TARGET
from graphc_runtime.data.encoders import Lookup, in_order
from graphc_runtime.data.inputs import BYTE_RANGE, InputEncoding
from graphc_runtime.data.readers.frames import read_columns
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.scaling import fit_scaling, is_scaling, scaled
from graphc_runtime.data.signature import OutputSignature, Task
from graphc_runtime.data.spelling import Spelling
from graphc_runtime.data.survey import is_numeric
from graphc_runtime.data.table import Table, Text
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Shape
from graphc_runtime.wording import counted, listed, quoted

type Label = str | int | float | bool

_MOST_CLASSES = 1_000_000
_FEW_CLASSES = 20
_INDEX_ADVICE = (
    "\nhelp: labels in an array are indices from 0; as text or in a table, they are mapped for you. "
    "For a quantity, use a loss such as `mean_squared_error`"
)


@dataclass(frozen=True)
class TargetEncoding:
    name: str
    """The output's."""
    task: Task
    shape: Shape
    dtype: str = "float32"
    """int32 for the indices of classes."""
    classes: tuple[Label, ...] | None = None
    positive: int | None = None
    factor: float = 1.0
    offset: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    """Along the last axis: the data's own units are the network's * scale + offset."""
    columns: tuple[str, ...] = ()
    """Where it is found: a table's columns, or an array's key."""
    input: str | None = None
    """The input that an autoencoder reproduces."""

    @property
    def width(self) -> int:
        return len(self.classes) if self.classes and self.dtype == "int32" else self.shape[-1]

    def decode(self, outputs: Array) -> Array:
        if self.scale is None:
            return outputs
        offset, scale = self._own_units
        with np.errstate(over="ignore"):
            decoded = np.reshape(outputs.reshape(-1, len(scale)) * scale + offset, outputs.shape)
        if fault := arrays.first_non_finite(decoded, TARGET):
            raise arrays.overflow_in(fault.row)
        return decoded

    def class_probabilities(self, probabilities: Array) -> Array:
        """With a column for each class, even if the network gives only the second's."""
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
        """Classes can come as labels or as a value for each, whichever they were in training."""
        if self.task == "regression":
            array = arrays.reshaped(array, self.shape, TARGET)
            if self.scale is None or self.factor != 1:
                return arrays.as_values(array, TARGET)
            return scaled(arrays.as_real(array, TARGET), self.offset, self.scale)
        label_shape = self.shape if self.dtype == "int32" else self.shape[:-1]
        if array.ndim > 1 and array.shape[1:] == (*label_shape, self.width):
            return _class_values(array)
        if self.classes is None or (len(self.classes) == 2 and self._is_indexed and _is_soft(array)):
            return _class_values(arrays.reshaped(array, self.shape or (1,), TARGET))
        array = arrays.reshaped(array, label_shape, TARGET)
        if self._is_indexed and array.dtype.kind in "biuf":
            return arrays.as_indices(array, TARGET, len(self.classes), _INDEX_ADVICE)
        labels, present = replace(self, dtype="int32").encode_table(_as_table(array), ("y",))
        if not present.all():
            raise GraphcError(f"{TARGET} is missing in row {present.argmin() // math.prod(label_shape)}")
        return labels.reshape(array.shape)

    def encode_table(self, table: Table, columns: Sequence[str]) -> tuple[Array, Array]:
        """The targets, and which rows have one."""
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
        has_classes = self.task == "classification" and bool(self.classes)
        is_typed = has_classes if self.dtype == "int32" else self.dtype == "float32" and bool(self.shape)
        return is_typed and is_scaling(self.offset, self.scale, self.shape)

    def normalized(self, values: Array, method: str) -> TargetEncoding:
        if method == "none":
            return self
        offset, scale = fit_scaling(values, method)
        return replace(self, factor=1.0, offset=tuple(offset.tolist()), scale=tuple(scale.tolist()))

    def with_positive(self, positive: Any) -> TargetEncoding:
        """The second of two classes, unless another is named."""
        index = self.positive if positive is None else self.class_index(positive)
        index = 1 if index is None and len(self.classes or ()) == 2 else index
        return self if index == self.positive else replace(self, positive=index)

    def class_index(self, label: Any) -> int | None:
        index = int(self._lookup(Text.of([Spelling().label(str(label))]))[0])
        return index if index >= 0 else None

    @cached_property
    def _own_units(self) -> Array:
        """In float64 where float32 would round away the differences, as with timestamps."""
        offset, scale = np.array([self.offset, self.scale])
        return np.array([offset, scale], np.float64 if (abs(offset) > 100 * scale).any() else np.float32)

    @cached_property
    def _is_indexed(self) -> bool:
        return self.classes == tuple(range(len(self.classes or ())))

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup([Spelling().label(str(label)) for label in self.classes or ()])


def reproducing(output: OutputSignature, source: InputEncoding) -> TargetEncoding:
    """The target of an autoencoder."""
    if source.dtype == "int32":
        classes = tuple(range(source.index_count or 0))
        return TargetEncoding(output.name, "classification", source.shape, "int32", classes, input=source.name)
    shape = output.shape or source.shape
    if math.prod(shape) != math.prod(source.shape):
        raise GraphcError(
            f"output {quoted(output.name)} has shape {shape}, "
            f"so it cannot reproduce input {quoted(source.name)}, of shape {source.shape}"
        )
    target = TargetEncoding(output.name, "regression", shape, input=source.name)
    return _in_bytes(target) if source.factor != 1 else replace(target, offset=source.offset, scale=source.scale)


def fit_array(output: OutputSignature, array: Array, task: Task | None, like_bytes: bool) -> TargetEncoding:
    """`like_bytes`: the target is an image, to be scaled as the input's bytes are."""
    given = arrays.row_shape(array, TARGET)
    per_unit = output.shape is not None and math.prod(given) == math.prod(output.shape)
    values = TargetEncoding(output.name, "regression", output.shape if per_unit and output.shape else given)
    if like_bytes:
        return _in_bytes(values)
    if array.dtype.kind in "USO" and task != "regression" and math.prod(given) == 1:
        return replace(fit_columns(output, _as_table(array), ("y",), task), columns=())
    array = arrays.as_real(array, TARGET)
    one_each = math.prod(given) == 1
    if task is None:  # Labels in an array are indices, so two values make classes only if they are whole.
        task = _guess_task(output, array, one_each)
        if (
            task == "classification"
            and output.width in (None, 1)
            and array.dtype.kind == "f"
            and (array != array.round()).any()
        ):
            task = "regression"
    if task == "regression":
        if output.shape and not per_unit:
            arrays.reshaped(array, output.shape, TARGET)
        return values
    label_shape = () if one_each else given if output.shape is None else output.shape[:-1]
    if output.shape is None and not one_each and array.max() <= 1:
        per_unit = True
    if per_unit and given[-1] > 1 and output.width != 1:
        exclusive = bool(np.allclose(array.sum(-1, dtype=np.float64), 1, atol=1e-3))
        return replace(values, task=task, classes=tuple(range(values.width)) if exclusive else None)
    if output.width in (None, 1) and _is_soft(array):
        return replace(values, task=task, classes=(0, 1))
    if one_each and array.dtype.kind in "if" and array.min() == -1 and (np.abs(array) == 1).all():
        return TargetEncoding(output.name, task, (), "int32", (-1, 1))
    count = max(2, output.width or arrays.index_count(array, TARGET, _MOST_CLASSES, _INDEX_ADVICE))
    classes = (False, True) if array.dtype == bool and count == 2 else tuple(range(count))
    return TargetEncoding(output.name, task, label_shape, "int32", classes)


def fit_columns(output: OutputSignature, table: Table, columns: tuple[str, ...], task: Task | None) -> TargetEncoding:
    """Not yet normalized, since the split depends on the classes."""
    first = columns[0]
    if len(columns) == 1 and task != "regression":
        numbers = table.numbers(first) if is_numeric(table, first) and task is None else None
        if numbers is None or _guess_task(output, numbers[~np.isnan(numbers)], True) == "classification":
            return _classes_of(output, table, first)
    if output.shape and math.prod(output.shape) != len(columns):
        raise GraphcError(
            f"output {quoted(output.name)} has shape {output.shape}, "
            f"but its target is {counted(len(columns), 'column')}: {listed(columns)}\nhelp: use `units: auto`"
        )
    target = TargetEncoding(output.name, task or "regression", output.shape or (len(columns),), columns=columns)
    if task != "classification":
        return target
    flags, present = target.encode_table(table, columns)
    if flags.min() < 0 or flags.max() > 1:
        raise GraphcError(f"{table.source}: as flags for classes, {listed(columns)} must hold values from 0 to 1")
    return replace(target, classes=columns if np.allclose(flags[present].sum(-1), 1, atol=1e-3) else None)


def _classes_of(output: OutputSignature, table: Table, column: str) -> TargetEncoding:
    counts = table.labels(column).counts()
    counts.pop("", None)
    labels, where = in_order(counts), f"{table.source}: the target {quoted(column)}"
    if len(labels) < 2:
        raise GraphcError(f"{where} has {f'only the value {quoted(labels[0])}' if labels else 'no value'}")
    if len(labels) > 2 and output.width in (None, 1) and _is_soft(table.parsed(column)) and len(labels) > _FEW_CLASSES:
        return TargetEncoding(output.name, "classification", (1,), classes=(0, 1), columns=(column,))
    if output.width not in (None, len(labels)) and (output.width, len(labels)) != (1, 2):
        raise GraphcError(
            f"{where} has {len(labels):,} classes ({listed(labels)}), but output {quoted(output.name)} "
            f"has {counted(output.width or 0, 'unit')}\nhelp: use `units: auto`, or `task: regression` for a quantity"
        )
    if output.width is None and len(labels) > _FEW_CLASSES and 2 * len(labels) > sum(counts.values()):
        raise GraphcError(
            f"{where} has {len(labels):,} different values in {sum(counts.values()):,} rows, too many to be classes: "
            f"{listed(labels, 4)}\nhelp: a quantity needs plain numbers and `task: regression`"
        )
    return TargetEncoding(output.name, "classification", (), "int32", _typed(labels), columns=(column,))


def _typed(labels: list[str]) -> tuple[Label, ...]:
    """Numbers or booleans, if that loses nothing of how they were written."""
    if labels == ["False", "True"]:
        return (False, True)
    for kind in (int, float):
        with suppress(ValueError):
            numbers = tuple(map(kind, labels))
            if [str(number).removesuffix(".0") for number in numbers] == labels and max(map(abs, numbers)) < 2**63:
                return numbers
    return tuple(labels)


def _guess_task(output: OutputSignature, numbers: Array, one_each: bool) -> Task:
    """Classes if there are just two values, or if only they would explain the output's width."""
    if not one_each or not numbers.size:
        return "regression"
    two_valued = len(np.unique(numbers[:100])) <= 2 and len(np.unique(numbers)) == 2
    return "classification" if two_valued or (output.width or 1) > 1 else "regression"


def _is_soft(numbers: Array) -> bool:
    """Whether these are probabilities rather than labels."""
    if numbers.dtype.kind != "f":
        return False
    return bool(((numbers > 0) & (numbers < 1)).any() and not ((numbers < 0) | (numbers > 1)).any())


def _in_bytes(target: TargetEncoding) -> TargetEncoding:
    return replace(target, factor=1 / BYTE_RANGE, offset=(0.0,), scale=(float(BYTE_RANGE),))


def _class_values(array: Array) -> Array:
    values = arrays.as_values(array, TARGET)
    if values.size and (values.min() < -1 or values.max() > 1):
        raise GraphcError(f"{TARGET} has a value for each class, so none can be beyond 1")
    return values


def _as_table(labels: Array) -> Table:
    cells = np.strings.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels
    return read_columns("the target", ["y"], [cells.reshape(-1)], ReadOptions())
