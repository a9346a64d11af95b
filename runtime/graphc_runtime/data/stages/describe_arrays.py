"""The second stage, for arrays: works out which is which, and what each target is."""

import math
from collections.abc import Sequence
from copy import replace

import numpy as np

from graphc_runtime.data.columns import InputEncoding
from graphc_runtime.data.containers import NamedArrays, arrays
from graphc_runtime.data.containers.table import combined_codes
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.row_weights import SAMPLE_WEIGHT, row_weights
from graphc_runtime.data.signature import OutputSignature
from graphc_runtime.data.splits.identity import ArrayRows
from graphc_runtime.data.stages.description import Description, row_classes
from graphc_runtime.data.stages.read import RawData
from graphc_runtime.data.stages.requirements import Requirements
from graphc_runtime.data.targets import TargetEncoding, inference, without_padding
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import quoted

_TABLE_KEYS = ("features", "ignore", "numeric", "categorical", "dates", "text", "flag_missing",
    "column_names", "missing", "sheet", "window", "series", "horizon", "known", "season", "backtest")  # fmt: skip


def describe_arrays(data: NamedArrays, raw: RawData, required: Requirements) -> Description:
    settings, signature, names = required.settings, required.signature, raw.target_names
    for key in _TABLE_KEYS:
        if getattr(settings, key):
            raise GraphcError(f"`data.{key}` is for tables, but {data.source} holds arrays")
    if settings.normalize in ("robust", "window"):
        raise GraphcError(f"`data.normalize: {settings.normalize}` is for tables, but {data.source} holds arrays")
    if any(len(keys) > 1 for keys in names.values()):
        raise GraphcError(f"{data.source} holds arrays, so `data.target` must name one for each output")

    nodes = {node.name: node for node in signature.inputs}
    roles = {key: data.named(key) for key in (*settings.weight_and_group, *settings.time)}
    taken = [SAMPLE_WEIGHT, *roles, *(key for keys in names.values() for key in keys if key not in nodes)]
    given = {name: data.input(name, len(nodes) == 1, taken) for name in nodes}
    inputs = required.earlier_inputs() or {
        name: InputEncoding.for_array(nodes[name], given[name], may_scale=not required.has_weights) for name in nodes
    }
    draft = Preprocessing(
        inputs, {}, times=settings.time, weight=settings.weight, group=settings.group, real_steps=signature.real_steps
    )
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

    rows = arrays.count_rows(given, values)
    for name, array in given.items():  # a broadcast array can be far larger than the memory that it takes
        arrays.ensure_room(0 if array.flags.forc else array.size, f"input {quoted(name)}")
    if not rows:
        raise GraphcError(f"{data.source} has no rows")
    labelled = [name for name, target in targets.items() if target.task == "classification" and settings.holds_out]
    classes = row_classes({name: targets[name].encode_array(values[name]) for name in labelled}, targets)
    weights = (
        row_weights(data, settings.weight, np.ones(rows, bool)) if settings.weight or SAMPLE_WEIGHT in data else None
    )
    examples = np.arange(rows, dtype=np.int32) if weights is None else np.flatnonzero(weights).astype(np.int32)
    groups, times = (_ranks(roles, keys, rows) for keys in ([settings.group] if settings.group else [], settings.time))
    identity, draft = ArrayRows([*given.values(), *values.values()]), replace(draft, targets=targets)
    return Description(
        data, draft, reproduced, examples, identity, classes, weights, groups, times, values=values, masks=masks
    )


def _ranks(roles: Arrays, keys: Sequence[str], rows: int) -> Array | None:
    for key in keys:
        if roles[key].size != rows or roles[key].shape[:1] != (rows,):
            raise GraphcError(
                f"{quoted(key)} must have one value for each of {rows:,} rows, but has shape {roles[key].shape}"
            )
    return (
        combined_codes(
            roles[key].ravel().astype(str if roles[key].dtype == object else roles[key].dtype) for key in keys
        )
        if keys
        else None
    )


def _array_target(
    output: OutputSignature, array: Array, real: Array | None, images: list[Array], required: Requirements
) -> TargetEncoding:
    fills_output = output.shape is None or math.prod(array.shape[1:]) == math.prod(output.shape)
    is_like_input = array.dtype == np.uint8 and array.ndim > 1 and any(array.shape == x.shape for x in images)
    target = inference.infer_from_array(output, array, required.task(output), is_like_input and fills_output)
    if real is not None and target.task == "regression" and target.shape == real.shape[1:]:
        return replace(target, shape=(*target.shape, 1))  # All steps share one scaling, unlike a table's columns.
    return target
