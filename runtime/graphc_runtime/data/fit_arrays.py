"""Splits a bundle of arrays, and learns what little they need."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from graphc_runtime.data import arrays, targets
from graphc_runtime.data.fitting import Earlier, Fitted, strata, with_positive
from graphc_runtime.data.inputs import InputEncoding
from graphc_runtime.data.padding import real_part, without_padding
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.settings import Settings
from graphc_runtime.data.signature import DataSplit, OutputSignature, Signature
from graphc_runtime.data.sources import Bundle
from graphc_runtime.data.splits import hold_out, holds_out
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array

_TABLE_KEYS = ("features", "ignore", "categorical", "text", "column_names", "missing", "window")


def fit_bundle(bundle: Bundle, settings: Settings, signature: Signature, earlier: Earlier | None) -> Fitted:
    for key in _TABLE_KEYS:
        if getattr(settings, key):
            raise GraphcError(f"`data.{key}` is for tables, but {bundle.source} holds arrays")
    keys = settings.targets(signature)
    if any(len(names) > 1 for names in keys.values()):
        raise GraphcError(f"{bundle.source} holds arrays, so `data.target` must name one for each output")
    others = [name for names in keys.values() for name in names if name not in {node.name for node in signature.inputs}]
    given = {node.name: bundle.input(node.name, len(signature.inputs) == 1, others) for node in signature.inputs}
    if earlier:
        inputs = earlier.inputs(signature)
    else:
        inputs = {node.name: InputEncoding.for_array(node, given[node.name]) for node in signature.inputs}
    untargeted = Preprocessing(inputs, {}, real_steps=signature.real_steps)

    @cache
    def masks() -> Mapping[str, Array]:
        encoded = {
            name: encoding.encode_array(given[name]) for name, encoding in inputs.items() if signature.real_steps
        }
        return untargeted.masks(encoded)

    def fit_target(output: OutputSignature) -> TargetEncoding:
        key = keys[output.name][0] if keys[output.name] else None
        if earlier and (target := earlier.target(output, settings)):
            return target
        if key in inputs and output.name not in bundle.y:
            return targets.reproducing(output, inputs[key])
        real = masks().get(output.name)
        array = without_padding(bundle.target(output.name, key, len(signature.outputs) == 1), real)
        if not array.size:
            raise GraphcError(f"{bundle.source} has no rows")
        like_bytes = not settings.normalize and any(
            encoding.factor != 1 and _is_picture_like(array, given[name], output) for name, encoding in inputs.items()
        )
        target = targets.fit_array(output, array, settings.task or output.task, like_bytes)
        if real is not None and target.task == "regression" and target.shape == real.shape[1:]:
            target = replace(target, shape=(*target.shape, 1))  # steps are not columns, to be scaled one by one
        return replace(target, columns=keys[output.name])

    fitted = replace(
        untargeted, targets=with_positive({out.name: fit_target(out) for out in signature.outputs}, settings)
    )
    whole = fitted.encode_bundle(bundle, targets=True)
    classes = strata(whole.targets, fitted.targets, settings)
    parts = hold_out(np.arange(len(whole)), settings, classes) if holds_out(settings) else {}
    if settings.normalize and not earlier:
        fitted = _normalized(fitted, given, whole, parts.get("train", slice(None)), settings.normalize, signature)
        whole = fitted.encode_bundle(bundle, targets=True)
    splits = {name: replace(whole, rows=rows) for name, rows in parts.items()} or {"train": whole}
    return Fitted(bundle.source, fitted, splits, classes is not None)


def _is_picture_like(target: Array, picture: Array, output: OutputSignature) -> bool:
    """Whether a target is bytes in the shape of an input, with a unit of the output for each."""
    fills_output = output.shape is None or math.prod(target.shape[1:]) == math.prod(output.shape)
    return target.dtype == np.uint8 and target.ndim > 1 and target.shape == picture.shape and fills_output


def _normalized(
    fitted: Preprocessing,
    given: dict[str, Array],
    whole: DataSplit,
    rows: Array | slice,
    method: str,
    signature: Signature,
) -> Preprocessing:
    inputs = {name: encoding.normalized(given[name], rows, method) for name, encoding in fitted.inputs.items()}
    encodings, masks = dict(fitted.targets), fitted.masks(whole.inputs)
    for output in signature.outputs:
        target = encodings[output.name]
        if target.input:
            encodings[output.name] = targets.reproducing(output, inputs[target.input])
        elif target.task == "regression" and not output.keeps_units:
            if fault := arrays.first_non_finite(whole.targets[output.name], "the target"):
                raise fault
            real = masks[output.name][rows] if output.name in masks else None
            values = real_part(whole.targets[output.name][rows], real).reshape(-1, target.width)
            encodings[output.name] = target.normalized(values, method)
    return replace(fitted, inputs=inputs, targets=encodings)
