"""A model as an ONNX file, which takes the values that `predict` takes and gives what it gives."""

import json
from collections.abc import Mapping
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

from graphc.extras import needs_extra
from graphc.programs.ensemble import Ensemble
from graphc.programs.estimates import with_estimates
from graphc.state import ModelState
from graphc.state.serialization import weights_by_name
from graphc.state.weights import require_finite
from graphc.version import __version__
from graphc_compiler.ir import Tensor, placeholder
from graphc_compiler.ir.leaves import Placeholder
from graphc_compiler.ir.rewrites.substitution import substitute
from graphc_compiler.layers.scope import Trace
from graphc_runtime.data import (
    PADDING,
    UNKNOWN_WORD,
    Category,
    InputEncoding,
    Number,
    Preprocessing,
    TargetEncoding,
    Words,
)
from graphc_runtime.errors import GraphcError
from graphc_runtime.storage import model_file
from graphc_runtime.system import files

with needs_extra("onnx", "exporting to ONNX"):
    import onnx

    from graphc.exporting.scaling import date_origin, decoded_output, encoded_input, given_encoders, raw_input
    from graphc.exporting.windows import ScaledWindows
    from graphc_compiler.onnx import IR_VERSION, apply_layer, to_onnx

_FIRST_BYTES = onnx.ModelProto(ir_version=IR_VERSION, producer_name="graphc").SerializeToString()
"""How every export starts."""


def serialize(state: ModelState) -> bytes:
    programs = state.programs
    network, preprocessing = programs.network, programs.preprocessing
    weights = weights_by_name(state)
    size = sum(weight.nbytes for weight in weights.values())
    _require_room(size, "the weights")
    require_finite(weights, "the model cannot be exported")

    encodings, forecaster = preprocessing.inputs, preprocessing.forecaster
    inputs = {name: raw_input(x, encodings[name], bool(forecaster)) for name, x in network.placeholders().items()}
    encoded = {name: encoded_input(x, encodings[name], preprocessing.steps_of(name)) for name, x in inputs.items()}
    if windows := forecaster and ScaledWindows.of(preprocessing, forecaster, inputs):
        encoded = {name: windows.input(x, encodings[name]) for name, x in encoded.items()}
    trace = _trace(state, encoded)
    outputs = {
        name: windows.output(y, name) if windows else decoded_output(y, preprocessing.targets[name])
        for name, y in trace.outputs.items()
    }
    model = to_onnx(state.spec.name or "model", inputs, outputs, weights)

    model.producer_name, model.producer_version = "graphc", __version__
    targets = list(zip(model.graph.output, (preprocessing.targets[name] for name in outputs), strict=True))
    for declared in (declared for declared, target in targets if target.needs_float64):
        declared.type.tensor_type.elem_type = onnx.TensorProto.DOUBLE
    metadata = {
        "inputs": {name: _describe_input(encodings[name], preprocessing) for name in inputs},
        "outputs": {y.name: _describe_output(target, network.final_activations[target.name]) for y, target in targets},
    }
    properties = {key: json.dumps(value) for key, value in metadata.items()}
    _require_room(size + sum(map(len, properties.values())), "the weights, categories and labels")
    onnx.helper.set_model_props(model, properties)
    return bytes(model.SerializeToString())


def _trace(state: ModelState, inputs: Mapping[str, Tensor]) -> Trace:
    """An ensemble's members stand side by side, each under its own weights' names, and end in their mean."""
    programs = state.programs

    def traced() -> Trace:
        return with_estimates(programs.network.trace(inputs, apply=apply_layer), programs.network, state.config)

    if not isinstance(programs, Ensemble):
        return traced()
    members = [_of_member(programs.averaged(traced()), number) for number in range(len(state.members))]
    means = {name: reduce(add, (each[name] for each in members)) * (1 / len(members)) for name in members[0]}
    return programs.trace_from(means)


def _of_member(tensors: Mapping[str, Tensor], number: int) -> dict[str, Tensor]:
    def own(given: Placeholder) -> Tensor | None:
        return placeholder("weight", f"{number}/{given.name}", given.shape) if given.role == "weight" else None

    renamed = substitute(tensors.values(), own)
    return {name: renamed[x] for name, x in tensors.items()}


def _require_room(size: int, what: str) -> None:
    if size > onnx.checker.MAXIMUM_PROTOBUF:
        raise GraphcError(f"{what} are past the 2 GB that one ONNX file can hold")


def write(path: Path, contents: bytes, *, chosen: bool = True) -> None:
    """It replaces only an ONNX file and, unless the user has `chosen` the path, only one that graphc wrote."""
    if path.is_file() and path.stat().st_size:
        if path.resolve().suffix.lower() != ".onnx" or model_file.is_model_file(path):
            raise GraphcError(f"{path} exists and is not an ONNX file; choose another name")
        with path.open("rb") as old:
            if not chosen and old.read(len(_FIRST_BYTES)) != _FIRST_BYTES:
                raise GraphcError(f"{path} exists and was not made by graphc; to replace it, name it with -o")
    files.check_suffix(path, "graphc exports only ONNX", (".onnx", ""))
    files.replace_contents(path, contents)


def _describe_input(encoding: InputEncoding, fitted: Preprocessing) -> dict[str, Any]:
    is_future = fitted.forecaster and encoding.name in fitted.forecaster.future_inputs
    steps = {"horizon" if is_future else "window": fitted.window and fitted.steps_of(encoding.name)}
    facts = {"columns": list(map(_describe_column, given_encoders(encoding))), **steps}
    return {key: value for key, value in {**facts, "vocab_size": encoding.index_count}.items() if value}


def _describe_column(encoder: Number | Category | Words) -> dict[str, Any]:
    facts: dict[str, Any]
    if isinstance(encoder, Number):
        facts = (
            {"kind": "date", "origin": encoder.spelled(date_origin(encoder))} if encoder.is_date else {"kind": "number"}
        )
    elif isinstance(encoder, Category):
        facts = {"kind": "one_hot", "values": encoder.values}
        if encoder.start is not None:
            facts |= {"kind": "index", "first": encoder.start + 1, "unknown": encoder.start}
    else:
        facts = {"kind": "word_flags", "values": encoder.vocabulary, "rules": encoder.rules}
        if encoder.length:
            facts |= {"kind": "word_indices", "first": encoder.first_index, "unknown": UNKNOWN_WORD}
            facts |= {"padding": PADDING, "length": encoder.length}
    return {"name": encoder.column, **facts}


def _describe_output(target: TargetEncoding, activation: str | None) -> dict[str, Any]:
    facts = {"task": target.task, "columns": target.columns, "classes": target.classes, "activation": activation}
    more: dict[str, Any] = {
        "flag_labels": target.flag_labels,
        "estimates": target.estimates,
        "threshold": target.threshold,
    }
    more["positive"] = target.threshold and target.classes and str(target.classes[target.positive_index])
    return {key: value for key, value in (facts | more).items() if value}
