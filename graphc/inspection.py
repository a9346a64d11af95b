"""What a model file says about itself: where it came from, and what it learned."""

import math
from typing import Any

import numpy as np

from graphc.programs import Programs
from graphc.state import ModelState
from graphc_compiler.layers.dense import Dense
from graphc_runtime.data import Number
from graphc_runtime.typing import Array


def describe(state: ModelState) -> dict[str, Any]:
    if state.members:
        return {**describe(state.member(0)), "members": len(state.members), "shown": "the first member", "linear": None}
    programs, history, provenance = state.programs, state.history, state.provenance
    preprocessing, kept_epoch = (
        programs.preprocessing,
        history.epochs if history.best_epoch is None else history.best_epoch,
    )
    targets = {
        name: {"task": target.task, "columns": list(target.columns), "classes": list(target.classes or ())}
        for name, target in preprocessing.targets.items()
    }
    return {
        "name": state.spec.name,
        "graphc": provenance.get("graphc"),
        "data": provenance.get("data") or state.spec.data.get("train") or state.spec.data.get("dataset"),
        "rows": provenance.get("rows"),
        "features": list(preprocessing.columns) or None,
        "targets": {name: {key: x for key, x in target.items() if x} for name, target in targets.items()},
        "train": state.resolved_spec.train or None,
        "epochs": history.epochs,
        "best_epoch": history.best_epoch,
        "scores": {name: values[kept_epoch - 1] for name, values in history.metrics.items() if kept_epoch} or None,
        "weights": {name: _statistics(array) for name, array in programs.weights.items()},
        "linear": linear_form(programs),
    }


def _statistics(array: Array) -> dict[str, Any]:
    values = array.astype(np.float64)
    return {"shape": array.shape, **{key: float(getattr(values, key)()) for key in ("mean", "std", "min", "max")}}


def linear_form(programs: Programs) -> dict[str, Any] | None:
    """The coefficients of a model that is one dense layer, with the scaling of its features and target undone."""
    network, preprocessing = programs.network, programs.preprocessing
    if len(network.inputs) > 1 or len(network.outputs) > 1 or preprocessing.forecaster:
        return None
    (features,), ((output, target),) = preprocessing.inputs.values(), preprocessing.targets.items()
    nodes = [node for node in network.nodes.values() if node.kind not in ("input", "flatten", "dropout")]
    nodes = nodes[:-1] if network.final_activations[output] else nodes
    if len(nodes) != 1 or not isinstance(nodes[0].layer, Dense) or network.shape_trace.values[nodes[0].name].rank != 2:
        return None
    is_curved = any(isinstance(encoder, Number) and encoder.curve for encoder in features.encoders)
    if is_curved or target.estimates or (network.final_activations[output] and target.scale):
        return None

    kernel = programs.weights[f"{nodes[0].owner}.kernel"].astype(np.float64)
    bias = programs.weights.get(f"{nodes[0].owner}.bias", 0.0)
    width = math.prod(features.shape)
    offset, scale = np.resize(features.offset or 0.0, width), np.resize(features.scale or 1.0, width)
    coefficients = kernel * features.factor / scale[:, None]
    intercept = bias - offset @ coefficients
    coefficients, [intercept] = coefficients * (target.scale or 1.0), target.unscale(intercept[None])

    names = features.names or [f"{features.name}[{index}]" for index in range(width)]
    if preprocessing.window:
        names = [f"{name}[t-{lag}]" for lag in range(preprocessing.window, 0, -1) for name in names]
    outputs = target.classes[-len(intercept) :] if target.classes else target.columns
    return {
        "of": "logits" if target.task == "classification" or network.final_activations[output] else "prediction",
        "outputs": list(map(str, outputs if len(outputs) == len(intercept) else range(len(intercept)))),
        "coefficients": dict(zip(names, coefficients.tolist(), strict=True)),
        "intercept": intercept.tolist(),
    }
