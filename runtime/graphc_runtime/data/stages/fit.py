"""The fourth stage: learns encoders and scalings from the training rows, and so completes the preprocessing."""

from copy import replace

import numpy as np

from graphc_runtime.data.columns import InputEncoding
from graphc_runtime.data.columns.features import fit_input, widened
from graphc_runtime.data.containers import NamedArrays, Table, first_non_finite
from graphc_runtime.data.containers.arrays import TARGET
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.signature import OutputSignature
from graphc_runtime.data.stages.description import Description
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
    fitted = replace(description.draft, inputs=inputs, targets=targets)
    if (forecaster := fitted.forecaster) and not forecaster.usual_noise:
        assert isinstance(description.data, Table) and description.timeline and fitted.window
        values = fitted.target_values(description.data)
        return replace(fitted, forecaster=forecaster.fit(values, description.timeline, train, fitted.window))
    return fitted


def _fit_inputs(description: Description, train: Array, required: Requirements) -> dict[str, InputEncoding]:
    data, draft, settings = description.data, description.draft, required.settings
    rows, method = _input_rows(train, draft.window or 0), required.scaling(isinstance(data, Table))
    if isinstance(data, NamedArrays):
        if required.earlier:
            draft.warn_of_unusual_arrays(data)
        given = {name: draft.input_array(data, name) for name in draft.inputs}
        inputs = {name: old.covering(given[name], is_first=not required.earlier) for name, old in draft.inputs.items()}
        return {name: old.normalized(given[name], rows, method) for name, old in inputs.items()} if method else inputs
    if not (features := description.features):
        return {name: widened(old, data, rows, bool(draft.window)) for name, old in draft.inputs.items()}
    # A forecast must follow a trend, and an autoencoder's output must unscale to its input.
    is_linear = method == "window" or (method == "robust" and (draft.window or description.reproduced))
    method, inputs = "trend" if is_linear else method or "none", {}
    forecaster = draft.forecaster
    for node in required.signature.inputs:
        steps = forecaster.horizon if forecaster and node.name in forecaster.future_inputs else draft.window
        windowed = draft.target_columns if forecaster else ()
        inputs[node.name] = fit_input(node, data, features, rows, replace(settings, window=steps), method, windowed)
    return inputs


def _input_rows(train: Array, window: int) -> Array | slice:
    """The training rows, with the windows before them. Where they are the first rows, a slice saves a copy."""
    if window:
        starts, ends = (
            np.bincount(edge, minlength=train[-1] + 2) for edge in (np.maximum(train - window, 0), train + 1)
        )
        train = np.flatnonzero(np.cumsum(starts - ends))
    return slice(len(train)) if len(train) == train[-1] + 1 else train


def _fit_target(
    output: OutputSignature, description: Description, train: Array, required: Requirements
) -> TargetEncoding:
    data, target = description.data, description.draft.targets[output.name]
    method = required.scaling(isinstance(data, Table))
    if target.task != "regression" or target.scale or output.keeps_units or not method or description.draft.forecaster:
        return target
    if isinstance(data, Table):
        values = data.matrix(target.columns, train).T
        return required.with_earlier_scaling(target) or target.normalized(values, method)
    values, real = target.encode_array(description.values[output.name]), description.masks.get(output.name)
    if fault := first_non_finite(values, TARGET):
        raise fault
    values = real_part(values[train], None if real is None else real[train])
    return target.normalized(values.reshape(-1, target.width), method)
