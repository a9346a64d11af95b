"""Works out a target's task, shape and classes from its values. Scaling comes later, from the training rows."""

import math
from collections import Counter
from contextlib import suppress
from copy import replace

import numpy as np

from graphc_runtime.data.columns.categorical import sorted_labels
from graphc_runtime.data.columns.inputs import BYTE_RANGE, InputEncoding
from graphc_runtime.data.columns.types import is_numeric, is_zero_padded, markers_that_are_values
from graphc_runtime.data.containers.arrays import TARGET, as_real, index_count, reshaped, row_shape
from graphc_runtime.data.containers.table import Table
from graphc_runtime.data.signature import OutputSignature
from graphc_runtime.data.targets.encoding import (
    INDEX_ADVICE,
    ClassLabel,
    TargetEncoding,
    are_probabilities,
    table_of_labels,
)
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Task
from graphc_runtime.wording import counted, listed, quoted

_MOST_CLASSES = 1_000_000
_FEW_CLASSES = 20
_SHORT_WORDS = {"no", "ok", "on", "up", "ja", "si", "sí"}
_YES = {"yes", "y", "true", "t", "ja", "j", "oui", "si", "sí", "on", "present", "positive", "pos", "+"}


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
    target = TargetEncoding(output.name, "regression", shape, input=source.name, estimates=output.estimates)
    return _in_bytes(target) if source.factor != 1 else replace(target, offset=source.offset, scale=source.scale)


def infer_from_array(output: OutputSignature, array: Array, task: Task | None, is_image: bool) -> TargetEncoding:
    """`is_image` says that the target is uint8, to be scaled as the input's bytes are."""
    given = row_shape(array, TARGET)
    one_each = math.prod(given) == 1
    per_unit = output.shape is not None and math.prod(given) == math.prod(output.shape)
    shape = output.shape if per_unit and output.shape else given
    values = TargetEncoding(output.name, "regression", shape, estimates=output.estimates)
    if is_image:
        return _in_bytes(values)
    if array.dtype.kind in "USO" and task != "regression" and one_each:
        return replace(infer_from_columns(output, table_of_labels(array), ("y",), task), columns=())
    array = as_real(array, TARGET)
    if task is None:
        task = _guess_task(output, array, one_each)
    if task == "regression":
        if output.shape and not per_unit:
            reshaped(array, output.shape, TARGET)  # raises the error that gives both shapes
        return values

    if output.shape is None and not one_each and array.max() <= 1:
        per_unit = True
    if per_unit and given[-1] > 1 and output.width != 1:  # one-hot rows, or flags
        return _of_flags(replace(values, task=task), output, array, tuple(range(values.width)))
    if output.width in (None, 1) and are_probabilities(array):
        return replace(values, task=task, classes=(0, 1))
    if one_each and array.dtype.kind in "if" and array.min() == -1 and (np.abs(array) == 1).all():
        return TargetEncoding(output.name, task, (), "int32", (-1, 1))
    if one_each and output.width is None and (labels := _labels_that_skip(array)):
        return TargetEncoding(output.name, task, (), "int32", labels)
    count = max(2, output.width or index_count(array, TARGET, _MOST_CLASSES, INDEX_ADVICE))
    classes = (False, True) if array.dtype == bool and count == 2 else tuple(range(count))
    label_shape = () if one_each else given if output.shape is None else output.shape[:-1]
    return TargetEncoding(output.name, task, label_shape, "int32", classes)


def infer_from_columns(
    output: OutputSignature, table: Table, columns: tuple[str, ...], task: Task | None
) -> TargetEncoding:
    first = columns[0]
    if len(columns) == 1 and task != "regression":
        numbers = table.numbers(first) if task is None and _is_quantity(table, first) else None
        if numbers is None or _guess_task(output, numbers[~np.isnan(numbers)], True) == "classification":
            return _classes_of(output, table, first)
    if output.shape and math.prod(output.shape) != len(columns):
        raise GraphcError(
            f"output {quoted(output.name)} has shape {output.shape}, "
            f"but its target is {counted(len(columns), 'column')}: {listed(columns)}\nhelp: use `units: auto`"
        )
    shape = output.shape or (len(columns),)
    target = TargetEncoding(output.name, task or "regression", shape, columns=columns, estimates=output.estimates)
    is_quantity = task == "regression" or (len(columns) == 1 and not output.prefers_classes)
    pairs = None if is_quantity else _flag_labels(table, columns)
    if task is None and pairs and (output.prefers_classes or not all(_is_quantity(table, name) for name in columns)):
        target = replace(target, task="classification")
    if target.task != "classification":
        return target
    if not pairs and (odd := next((name for name in columns if not _holds_shares(table, name)), None)):
        raise GraphcError(
            f"{table.source}: several target columns are flags, so each must hold two values, or shares from 0 to 1, "
            f"but {quoted(odd)} has {listed(sorted_labels(_label_counts(table, odd)), 5)}\n"
            "help: give each column an output of its own, with a map under `data.target`"
        )
    are_bits = not pairs or all(repr(pair) == "(0, 1)" for pair in pairs)
    target = replace(target, flag_labels=None if are_bits else pairs)
    flags, present = target.encode_table(table, columns)
    return _of_flags(target, output, flags[present], columns)


def _of_flags(
    target: TargetEncoding, output: OutputSignature, flags: Array, names: tuple[ClassLabel, ...]
) -> TargetEncoding:
    """Classes if each row's flags add up to 1. Otherwise each is a label of its own."""
    totals = flags.sum(-1, dtype=np.float64)
    if np.allclose(totals, 1, atol=1e-3):
        return replace(target, classes=names)
    if output.is_exclusive and (totals > 1.5).any():
        raise GraphcError(
            f"output {quoted(output.name)} ends in a softmax, which picks one label, "
            f"but {counted(int(np.count_nonzero(totals > 1.5)), 'row')} of its target have several\n"
            "help: end it in `sigmoid`, which gives each label a probability of its own"
        )
    return replace(target, is_multilabel=True)


def _flag_labels(table: Table, columns: tuple[str, ...]) -> tuple[tuple[ClassLabel, ClassLabel], ...] | None:
    """Each column's no and yes, if every one has two values. One that has only one takes the others' pair."""
    found = [
        set(_label_counts(table, name)) if len(table.take(slice(99)).labels(name).counts()) <= 3 else set()
        for name in columns
    ]
    shared = set().union(*found)
    pairs = [shared if len(own) == 1 else own for own in found]
    if any(len(pair) != 2 for pair in pairs) or any(are_probabilities(table.parsed(name)) for name in columns):
        return None
    ordered = (_typed(sorted(sorted_labels(pair), key=lambda label: label.casefold() in _YES)) for pair in pairs)
    return tuple((no, yes) for no, yes in ordered)


def _holds_shares(table: Table, name: str) -> bool:
    numbers = table.parsed(name)
    return not ((numbers < 0) | (numbers > 1)).any()


def _is_quantity(table: Table, name: str) -> bool:
    return is_numeric(table, name) and not is_zero_padded(table, name)


def _label_counts(table: Table, column: str) -> dict[str, int]:
    counts = table.labels(column, markers_that_are_values(table, column)).counts()
    counts.pop("", None)
    if len(set(map(str.casefold, counts))) == len(counts):
        return counts
    spellings, merged = dict[str, str](), Counter[str]()
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        # `Yes` and `YES` are one class. In short symbols case can count, as between `a` and `A`, or `Co` and `CO`.
        key = label.casefold() if len(label) > 2 or label.casefold() in _SHORT_WORDS else label
        merged[spellings.setdefault(key, label)] += counts[label]
    return merged


def _labels_that_skip(array: Array) -> tuple[int, ...] | None:
    """The labels of an array of whole numbers, unless they are just the indices from 0."""
    labels = np.unique(array)
    are_whole = labels.dtype.kind in "iu" or bool(
        labels.dtype.kind == "f" and (labels == np.trunc(labels)).all() and abs(labels).max() < 2**53
    )
    if not are_whole or len(labels) < 2 or (labels[0], labels[-1]) == (0, len(labels) - 1):
        return None
    return None if len(labels) > _FEW_CLASSES and 2 * len(labels) > len(array) else tuple(map(int, labels))


def _classes_of(output: OutputSignature, table: Table, column: str) -> TargetEncoding:
    counts = _label_counts(table, column)
    labels, where = sorted_labels(counts), f"{table.source}: the target {quoted(column)}"
    if len(labels) < 2:
        raise GraphcError(f"{where} has {f'only the value {quoted(labels[0])}' if labels else 'no value'}")
    if len(labels) > _FEW_CLASSES and output.width in (None, 1) and are_probabilities(table.parsed(column)):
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


def _typed(labels: list[str]) -> tuple[ClassLabel, ...]:
    """The labels as numbers or booleans, unless that would change how they are written."""
    if labels == ["False", "True"]:
        return (False, True)
    for kind in (int, float):
        with suppress(ValueError):
            numbers = tuple(map(kind, labels))
            if [str(number).removesuffix(".0") for number in numbers] == labels and max(map(abs, numbers)) < 2**63:
                return numbers
    return tuple(labels)


def _guess_task(output: OutputSignature, numbers: Array, one_each: bool) -> Task:
    """Classification if one value a row must feed several units, or if its two values look like codes."""
    if not one_each or not numbers.size:
        return "regression"
    if (output.width or 1) > 1:
        return "classification"
    if len(np.unique(numbers[:100])) > 2 or len(values := np.unique(numbers).astype(np.float64)) != 2:
        return "regression"
    # 9.99 and 19.99 are prices. So are 10 and 20, to a network that was given one unit for them.
    are_codes = (values == np.trunc(values)).all() and (output.width is None or abs(values).max() < 10)
    return "classification" if are_codes else "regression"


def _in_bytes(target: TargetEncoding) -> TargetEncoding:
    return replace(target, factor=1 / BYTE_RANGE, offset=(0.0,), scale=(float(BYTE_RANGE),))
