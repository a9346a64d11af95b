"""The second stage: works out what each column or array is. Nothing here depends on which rows are for training."""

import math
from collections import Counter
from copy import replace

import numpy as np
from msgspec import Struct, field

from graphc_runtime.data.columns import InputEncoding, series
from graphc_runtime.data.columns.features import Features, choose_features
from graphc_runtime.data.containers import NamedArrays, Table, name_key
from graphc_runtime.data.containers.arrays import count_rows
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.settings import DataSettings
from graphc_runtime.data.signature import OutputSignature
from graphc_runtime.data.stages.read import RawData
from graphc_runtime.data.stages.requirements import Requirements, same_columns
from graphc_runtime.data.targets import TargetEncoding, inference, without_padding
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import counted, listed, quoted

_TABLE_KEYS = ("features", "ignore", "categorical", "text", "column_names", "missing", "window")


class Description(Struct, frozen=True):
    data: Table | NamedArrays
    """A series is in order of time."""
    draft: Preprocessing
    """The preprocessing so far. It has no scaling, no encoders for columns, and no autoencoder's target."""
    reproduced: dict[str, str]
    """For each output of an autoencoder, the input that it should reproduce."""
    examples: Array
    """The rows that can be examples: those with every target and, in a series, a window before them."""
    classes: Array | None
    """The class of every row, if a shuffled split can be stratified."""
    features: Features | None = None
    """For a table, unless an earlier fit has chosen them."""
    values: Arrays = {}
    """For arrays, each target as it was given, with its padded steps overwritten."""
    masks: Arrays = {}
    """For arrays, the steps that are not padding in each output that is a sequence."""
    skipped: Counter[str] = field(default_factory=Counter)


def describe(raw: RawData, required: Requirements) -> Description:
    if isinstance(raw.train, Table):
        return _describe_table(raw.train, raw, required)
    return _describe_arrays(raw.train, raw, required)


def _describe_table(table: Table, raw: RawData, required: Requirements) -> Description:
    if not len(table):
        raise GraphcError(f"{table.source} has no rows")
    signature = required.signature
    settings = replace(required.settings, categorical=required.settings.categorical + table.categorical)
    input_names, window = [node.name for node in signature.inputs], settings.window or 0

    reproduced, columns = {}, {}
    for output, names in raw.target_names.items():
        if len(names) == 1 and names[0] not in table and names[0] in input_names:
            reproduced[output] = names[0]
        elif names or output in table:
            columns[output] = tuple(map(table.own_name, names or [output]))
        else:
            raise GraphcError(
                f"output {quoted(output)} has no target\n"
                f"help: name a column in `data.target`; {table.source} has {listed(table.names, 20)}"
            )
    target_columns = list(dict.fromkeys(name for names in columns.values() for name in names))
    table, times = _as_series(table, settings, target_columns) if window else (table, ())

    targets, labels, is_example = {}, {}, np.arange(len(table)) >= window
    for node in (node for node in signature.outputs if node.name in columns):
        names, old = columns[node.name], required.earlier_target(node)
        if old and same_columns(old, names):
            targets[node.name] = replace(old, columns=names)
        else:
            is_category = names[0] in map(table.own_name, settings.categorical)
            task = required.task(node) or ("classification" if is_category else None)
            targets[node.name] = inference.infer_from_columns(node, table, names, task)
        labels[node.name], has_target = targets[node.name].encode_table(table, names)
        is_example &= has_target
    if not is_example.any():
        raise GraphcError(f"{table.source} has no row with a value for {listed(target_columns)}")

    examples, inputs = np.flatnonzero(is_example), required.earlier_inputs()
    return Description(
        table,
        Preprocessing(inputs or {}, targets, raw.reading, settings.window, times, signature.real_steps),
        reproduced,
        examples,
        _classes(labels, targets) if settings.shuffles else None,
        features=None if inputs else choose_features(table, settings, signature, target_columns, times),
        skipped=table.skipped + Counter({"row with no target": len(table) - window - len(examples)}),
    )


def _as_series(table: Table, settings: DataSettings, target_columns: list[str]) -> tuple[Table, tuple[str, ...]]:
    """The rows in order of time, and the columns that tell the time."""
    if len(table) <= (settings.window or 0):
        raise GraphcError(f"{table.source} has {counted(len(table), 'row')}, too few for a window of {settings.window}")
    others = [name for name in table.names if name not in target_columns]
    times, stated = series.time_columns(table, others), set(map(name_key, settings.categorical + settings.features))
    series.require_one_series(table, times, (name for name in others if name_key(name) not in stated))
    return table.take(series.in_time_order(table, times)), times


def _describe_arrays(data: NamedArrays, raw: RawData, required: Requirements) -> Description:
    settings, signature, names = required.settings, required.signature, raw.target_names
    for key in _TABLE_KEYS:
        if getattr(settings, key):
            raise GraphcError(f"`data.{key}` is for tables, but {data.source} holds arrays")
    if any(len(keys) > 1 for keys in names.values()):
        raise GraphcError(f"{data.source} holds arrays, so `data.target` must name one for each output")

    nodes = {node.name: node for node in signature.inputs}
    target_keys = [key for keys in names.values() for key in keys if key not in nodes]
    given = {name: data.input(name, len(nodes) == 1, target_keys) for name in nodes}
    inputs = required.earlier_inputs() or {name: InputEncoding.for_array(nodes[name], given[name]) for name in nodes}
    draft = Preprocessing(inputs, {}, real_steps=signature.real_steps)
    masks = draft.masks({name: inputs[name].encode_array(given[name]) for name in nodes if signature.real_steps})
    images = [given[name] for name in nodes if inputs[name].factor != 1 and not settings.normalize]

    reproduced, targets, values = {}, {}, {}
    for output in signature.outputs:
        name, old, real = output.name, required.earlier_target(output), masks.get(output.name)
        keys = old.columns if old else names[name]
        named_input = keys[0] if keys and keys[0] in nodes and name not in data.y else None
        if source := old.input if old else named_input:
            reproduced[name] = source
            continue
        values[name] = array = without_padding(data.target(name, keys, len(names) == 1), real)
        if not array.size:
            raise GraphcError(f"{data.source} has no rows")
        targets[name] = old or replace(_array_target(output, array, real, images, required), columns=keys)

    rows = count_rows(given, values)
    if not rows:
        raise GraphcError(f"{data.source} has no rows")
    labelled = [name for name, target in targets.items() if target.classes and settings.shuffles]
    classes = _classes({name: targets[name].encode_array(values[name]) for name in labelled}, targets)
    draft = replace(draft, targets=targets)
    return Description(data, draft, reproduced, np.arange(rows), classes, values=values, masks=masks)


def _array_target(
    output: OutputSignature, array: Array, real: Array | None, images: list[Array], required: Requirements
) -> TargetEncoding:
    fills_output = output.shape is None or math.prod(array.shape[1:]) == math.prod(output.shape)
    is_like_input = array.dtype == np.uint8 and array.ndim > 1 and any(array.shape == x.shape for x in images)
    target = inference.infer_from_array(output, array, required.task(output), is_like_input and fills_output)
    if real is not None and target.task == "regression" and target.shape == real.shape[1:]:
        return replace(target, shape=(*target.shape, 1))  # All steps share one scaling, unlike a table's columns.
    return target


def _classes(encoded: Arrays, targets: dict[str, TargetEncoding]) -> Array | None:
    """The class of each row, from the first target that has one class a row."""
    for name, array in encoded.items():
        if targets[name].classes and array.ndim == 1:
            return array
        if targets[name].classes and array.ndim == 2 and targets[name].dtype == "float32" and array.shape[1] > 1:
            return np.asarray(array.argmax(-1))
    return None
