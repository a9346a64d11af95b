"""Splits a source, and learns its preprocessing from the training rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from graphc_runtime.data import arrays, targets
from graphc_runtime.data.encoders import Surprises
from graphc_runtime.data.features import Features
from graphc_runtime.data.inputs import InputEncoding
from graphc_runtime.data.preprocessing import Preprocessing, attach_targets
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.request import Array, Output, Request, Split
from graphc_runtime.data.series import in_time_order, time_columns
from graphc_runtime.data.settings import Settings
from graphc_runtime.data.sources import Bundle
from graphc_runtime.data.splits import hold_out, holds_out, is_ordered
from graphc_runtime.data.table import Table
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.data.wording import counted, listed, quoted
from graphc_runtime.errors import GraphcError

_TABLE_KEYS = ("features", "ignore", "categorical", "text", "column_names", "missing", "window")


@dataclass(frozen=True)
class Earlier:
    """What an earlier fit learned. Weights that were trained with it need the same encoding."""

    preprocessing: Preprocessing
    keeps_targets: bool

    def target(self, output: Output, settings: Settings) -> TargetEncoding | None:
        target = self.preprocessing.targets.get(output.name)
        if target and self.keeps_targets and (target.input or (settings.task or output.task) in (None, target.task)):
            return target
        return None

    def scaled_alike(self, target: TargetEncoding) -> TargetEncoding | None:
        """The same quantity, if it was a target before."""
        for old in self.preprocessing.targets.values():
            if (old.task, old.columns, old.shape, old.input) == ("regression", target.columns, target.shape, None):
                return replace(old, name=target.name)
        return None

    def inputs(self, request: Request) -> dict[str, InputEncoding]:
        old = self.preprocessing.inputs
        if len(old) == len(request.inputs) == 1:
            old = dict.fromkeys([request.inputs[0].name], *old.values())
        inputs = {}
        for node in request.inputs:
            if node.name not in old or (node.shape and math.prod(node.shape) != math.prod(old[node.name].shape)):
                shapes = listed(f"{one.name} {one.shape}" for one in old.values())
                raise GraphcError(f"input {quoted(node.name)} is unlike those of the earlier model: {shapes}")
            inputs[node.name] = replace(old[node.name], name=node.name, shape=node.shape or old[node.name].shape)
        return inputs


@dataclass(frozen=True)
class Fitted:
    source: str
    preprocessing: Preprocessing
    splits: dict[str, Split]
    stratified: bool
    skipped: Counter[str] = field(default_factory=Counter)
    left_out: Mapping[str, str] = field(default_factory=dict)
    surprises: Surprises = field(default_factory=Counter)


def fit_bundle(bundle: Bundle, settings: Settings, request: Request, earlier: Earlier | None) -> Fitted:
    for key in _TABLE_KEYS:
        if getattr(settings, key):
            raise GraphcError(f"`data.{key}` is for tables, but {bundle.source} holds arrays")
    keys = settings.targets(request)
    if any(len(names) > 1 for names in keys.values()):
        raise GraphcError(f"{bundle.source} holds arrays, so `data.target` must name one for each output")
    others = [name for names in keys.values() for name in names if name not in {node.name for node in request.inputs}]
    given = {node.name: bundle.input(node.name, len(request.inputs) == 1, others) for node in request.inputs}
    if earlier:
        inputs = earlier.inputs(request)
    else:
        inputs = {node.name: InputEncoding.for_array(node, given[node.name]) for node in request.inputs}

    def fit_target(output: Output) -> TargetEncoding:
        key = keys[output.name][0] if keys[output.name] else None
        if earlier and (target := earlier.target(output, settings)):
            return target
        if key in inputs and output.name not in bundle.y:
            return targets.reproducing(output, inputs[key])
        array = bundle.target(output.name, key, len(request.outputs) == 1)
        if not array.size:
            raise GraphcError(f"{bundle.source} has no rows")
        images = [given[name].shape for name, encoding in inputs.items() if encoding.factor != 1]
        is_picture = array.dtype == np.uint8 and array.ndim > 1 and array.shape in images
        like_bytes = (
            is_picture
            and not settings.normalize
            and array.size == len(array) * math.prod(output.shape or array.shape[1:])
        )
        target = targets.fit_array(output, array, settings.task or output.task, like_bytes)
        return replace(target, columns=keys[output.name])

    fitted = Preprocessing(inputs, _with_positive({out.name: fit_target(out) for out in request.outputs}, settings))
    whole = fitted.encode_bundle(bundle, targets=True)
    classes = _classes(whole.targets, fitted.targets, settings)
    parts = hold_out(np.arange(len(whole)), settings, classes) if holds_out(settings) else {}
    if settings.normalize and not earlier:
        fitted = _normalized(fitted, given, whole, parts.get("train", slice(None)), settings.normalize, request)
        whole = fitted.encode_bundle(bundle, targets=True)
    splits = {name: replace(whole, rows=rows) for name, rows in parts.items()} or {"train": whole}
    return Fitted(bundle.source, fitted, splits, classes is not None)


def _normalized(
    fitted: Preprocessing, given: dict[str, Array], whole: Split, rows: Array | slice, method: str, request: Request
) -> Preprocessing:
    inputs = {name: encoding.normalized(given[name], rows, method) for name, encoding in fitted.inputs.items()}
    encodings = dict(fitted.targets)
    for output in request.outputs:
        target = encodings[output.name]
        if target.input:
            encodings[output.name] = targets.reproducing(output, inputs[target.input])
        elif target.task == "regression" and not output.keeps_units:
            if fault := arrays.first_non_finite(whole.targets[output.name], "the target"):
                raise GraphcError(fault)
            values = whole.targets[output.name][rows].reshape(-1, target.width)
            encodings[output.name] = target.normalized(values, method)
    return replace(fitted, inputs=inputs, targets=encodings)


def fit_table(
    table: Table, y: Any, settings: Settings, request: Request, reading: ReadOptions, earlier: Earlier | None
) -> Fitted:
    if not len(table):
        raise GraphcError(f"{table.source} has no rows")
    kept = {out.name: target for out in request.outputs if earlier and (target := earlier.target(out, settings))}
    named = settings.targets(request)
    named |= {name: (old.input,) if old.input else old.columns for name, old in kept.items() if not named[name]}
    table, named = attach_targets(table, y, named)
    columns = {name: _target_columns(table, name, named[name], request) for name in named}
    all_targets = list(dict.fromkeys(name for names in columns.values() for name in names))

    window = earlier.preprocessing.window if earlier else settings.window
    times = time_columns(table, [name for name in table.names if name not in all_targets]) if window else ()
    if window:
        table, settings = table.take(in_time_order(table, times)), replace(settings, window=window)
        if len(table) <= window:
            raise GraphcError(f"{table.source} has {counted(len(table), 'row')}, too few for a window of {window}")

    encodings, labels, present = {}, {}, np.arange(len(table)) >= (window or 0)
    for output in request.outputs:
        if names := columns[output.name]:
            is_listed = names[0] in map(table.own_name, settings.categorical)
            task = settings.task or output.task or ("classification" if is_listed else None)
            target = kept.get(output.name) or targets.fit_columns(output, table, names, task)
            labels[output.name], has_target = target.encode_table(table, names)
            encodings[output.name], present = replace(target, columns=names), present & has_target
    if not present.any():
        raise GraphcError(f"{table.source} has no row with a value for {listed(all_targets)}")
    usable, classes = np.flatnonzero(present), _classes(labels, encodings, settings)
    parts = hold_out(usable, settings, None if classes is None else classes[usable])
    train = parts["train"]
    rows = slice(train[-1] + 1) if window or len(train) == len(table) else train

    features = Features(table, settings, rows, all_targets, times)
    inputs = earlier.inputs(request) if earlier else features.fit(request)
    for output in request.outputs:
        if not columns[output.name]:
            encodings[output.name] = targets.reproducing(output, inputs[named[output.name][0]])
        elif (target := encodings[output.name]).task == "regression" and not (
            output.name in kept or output.keeps_units
        ):
            values = np.stack([table.numbers(name)[train] for name in target.columns], axis=1)
            alike = earlier and earlier.scaled_alike(target)
            encodings[output.name] = alike or target.normalized(values, settings.normalize or "standard")

    encodings = _with_positive({output.name: encodings[output.name] for output in request.outputs}, settings)
    dialect = ReadOptions(table.delimiter, table.spelling.decimal, reading.quote, reading.missing, reading.column_names)
    fitted, surprises = Preprocessing(inputs, encodings, dialect, window, times), Surprises()
    whole = fitted.encode_table(table, surprises, columns)
    splits = {name: replace(whole, rows=part - np.int32(window or 0)) for name, part in parts.items()}
    skipped = table.skipped + Counter({"row with no target": len(table) - (window or 0) - len(usable)})
    stratified = classes is not None
    return Fitted(
        table.source, fitted, splits, stratified, skipped, features.left_out, surprises if earlier else Counter()
    )


def _target_columns(table: Table, output: str, names: tuple[str, ...], request: Request) -> tuple[str, ...]:
    """There are none for an autoencoder."""
    if len(names) == 1 and names[0] not in table and any(node.name == names[0] for node in request.inputs):
        return ()
    if not names and output not in table:
        raise GraphcError(
            f"output {quoted(output)} has no target\n"
            f"help: name a column in `data.target`; {table.source} has {listed(table.names, 20)}"
        )
    return tuple(map(table.own_name, names or [output]))


def _classes(values: Mapping[str, Array], encodings: Mapping[str, TargetEncoding], settings: Settings) -> Array | None:
    """The labels by which to stratify."""
    if not holds_out(settings) or is_ordered(settings):
        return None
    for name, array in values.items():
        if encodings[name].classes and array.ndim == 1:
            return array
        if encodings[name].classes and array.ndim == 2 and encodings[name].dtype == "float32" and array.shape[1] > 1:
            return np.asarray(array.argmax(-1))
    return None


def _with_positive(encodings: dict[str, TargetEncoding], settings: Settings) -> dict[str, TargetEncoding]:
    positive = settings.positive
    if positive is not None and all(target.class_index(positive) is None for target in encodings.values()):
        classes = listed(label for target in encodings.values() for label in target.classes or ())
        raise GraphcError(f"`data.positive` is {quoted(positive)}, but the classes are: {classes or 'none'}")
    return {name: target.with_positive(positive) for name, target in encodings.items()}
