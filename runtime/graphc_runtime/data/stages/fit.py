"""The fourth stage: learns encoders and scalings from the training rows, and so completes the preprocessing."""

from dataclasses import replace

import numpy as np

from graphc_runtime.data.columns import InputEncoding
from graphc_runtime.data.columns.features import fit_input
from graphc_runtime.data.containers import NamedArrays, Table, first_non_finite
from graphc_runtime.data.containers.arrays import TARGET
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.signature import OutputSignature
from graphc_runtime.data.stages.describe import Description
from graphc_runtime.data.stages.requirements import Requirements
from graphc_runtime.data.targets import TargetEncoding, inference, real_part
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import listed, quoted


def fit(description: Description, train: Array, required: Requirements) -> Preprocessing:
    inputs, targets = _fit_inputs(description, train, required), {}
    for output in required.signature.outputs:
        if source := description.reproduced.get(output.name):
            targets[output.name] = inference.reproducing(output, inputs[source])
        else:
            targets[output.name] = _fit_target(output, description, train, required)
    positive = required.settings.positive
    if positive is not None and all(target.class_index(positive) is None for target in targets.values()):
        classes = listed(label for target in targets.values() for label in target.classes or ())
        raise GraphcError(f"`data.positive` is {quoted(positive)}, but the classes are: {classes or 'none'}")
    targets = {name: target.with_positive(positive) for name, target in targets.items()}
    return replace(description.draft, inputs=inputs, targets=targets)


def _fit_inputs(description: Description, train: Array, required: Requirements) -> dict[str, InputEncoding]:
    data, draft, settings = description.data, description.draft, required.settings
    # The rows before a series' first target are inputs too. Where all rows are for training, a slice saves a copy.
    is_all = not settings.holds_out and len(train) == train[-1] + 1
    rows = slice(train[-1] + 1) if draft.window or is_all else train
    if isinstance(data, Table) and (features := description.features):
        return {node.name: fit_input(node, data, features, rows, settings) for node in required.signature.inputs}
    if isinstance(data, NamedArrays) and (method := _scaling_method(description, required)):
        return {name: old.normalized(draft.input_array(data, name), rows, method) for name, old in draft.inputs.items()}
    return draft.inputs


def _fit_target(
    output: OutputSignature, description: Description, train: Array, required: Requirements
) -> TargetEncoding:
    data, target = description.data, description.draft.targets[output.name]
    method = _scaling_method(description, required)
    if target.task != "regression" or target.scale or output.keeps_units or not method:
        return target
    if isinstance(data, Table):
        values = np.stack([data.numbers(name)[train] for name in target.columns], axis=1)
        return required.with_earlier_scaling(target) or target.normalized(values, method)
    values, real = target.encode_array(description.values[output.name]), description.masks.get(output.name)
    if fault := first_non_finite(values, TARGET):
        raise fault
    values = real_part(values[train], None if real is None else real[train])
    return target.normalized(values.reshape(-1, target.width), method)


def _scaling_method(description: Description, required: Requirements) -> str | None:
    """Tables are standardized by default. Arrays are scaled only on request, and only in a model's first fit."""
    if isinstance(description.data, Table):
        return required.settings.normalize or "standard"
    return None if required.earlier else required.settings.normalize
