"""Turns a model's state into plain data, for a file or a pickle, and back.

Both hold a description in JSON's types and arrays by name, and neither names a class of graphc, so that every later
release can read them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphc.config import TrainConfig
from graphc.state.data_shapes import require_agreement
from graphc.state.model_state import ModelState
from graphc.state.weights import require_finite
from graphc.version import __version__
from graphc_compiler.definition import NEWER_KINDS, is_built_in
from graphc_compiler.spec import Spec, load_spec, parse_spec
from graphc_compiler.spec.schema.missing import Missing, ModelFile
from graphc_runtime.data import Preprocessing, SeenRows, UnrecordedRows
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.store import Store
from graphc_runtime.storage import model_file
from graphc_runtime.trainer import checkpoints
from graphc_runtime.trainer.epoch_log import EpochLog
from graphc_runtime.trainer.loop import OptimizerState
from graphc_runtime.typing import Arrays


def load_state(path: Path, overrides: Sequence[str] = ()) -> ModelState:
    """From a spec or a model file."""
    if model_file.is_model_file(path) or model_file.is_pickle(path):
        return read_model(path, overrides)
    return ModelState.untrained(load_spec(path, overrides))


def read_model(path: Path, overrides: Sequence[str] = ()) -> ModelState:
    """From a model file or a checkpoint."""
    if path.suffix.lower() in (".yaml", ".yml"):
        raise GraphcError(f"{path} is a spec, not a trained model\nhelp: `graphc train {path}` makes one")
    with model_file.read(path, "model", "checkpoint") as (saved, arrays):
        if saved["kind"] == "checkpoint":
            model, arrays = checkpoints.as_model(saved, arrays)
            saved = {**model, "version": saved["version"]}
        spec = _read_spec(saved, str(path), path.parent, overrides)
        state = _read_state(spec, TrainConfig.of(spec, spec.train), saved, arrays, str(path))
    require_finite(weights_by_name(state), f"{path} is damaged")
    return state


def file_contents(state: ModelState) -> tuple[dict[str, Any], Arrays]:
    """The description and arrays of a model file."""
    require_finite(weights_by_name(state), "the model cannot be saved")
    return _contents(state, state.resolved_spec)


def description_of(state: ModelState, spec: Spec) -> dict[str, Any]:
    """The part of the description that training does not change, and that a checkpoint therefore holds too."""
    losses = [output.loss for output in state.config.outputs.values() if output.loss]
    used = [*losses, *(metric for output in state.config.outputs.values() for metric in output.metrics or ())]
    own_kinds = sorted(
        NEWER_KINDS & {each.kind for each in used if isinstance(each, Missing) or not is_built_in(type(each))}
    )
    return {
        "spec": _without_log(spec.to_json()),
        "preprocessing": state.preprocessing and state.preprocessing.to_json(),
        "seen": state.seen.to_json() if isinstance(state.seen, SeenRows) else None,
        "class_weights": state.class_weights,
        "loss_expects": {loss.kind: loss.expects for loss in losses},
        **({"own_kinds": own_kinds} if own_kinds else {}),
        "provenance": {"graphc": __version__, **state.provenance},
        **({"members": len(state.members)} if state.members else {}),
    }


def to_pickled(state: ModelState) -> dict[str, Any]:
    """A model file's contents, plus what a copy needs to train on exactly as the original would."""
    description, arrays = _contents(state, state.spec)
    optimizer = state.optimizer and {
        "moments": dict(Store.of(state.optimizer.moments)),
        "step": state.optimizer.step,
        "statistics_lag": state.optimizer.statistics_lag,
    }
    return {
        "version": model_file.VERSION,
        **description,
        "arrays": arrays,
        "has_weights": state.weights is not None or bool(state.members),
        # Apart from the spec, since the next fit inherits only some of its keys.
        **_without_log({"train": state.config.section}),
        "folder": str(state.spec.folder),
        "optimizer": optimizer,
    }


def from_pickled(saved: Mapping[str, Any]) -> ModelState:
    if saved["version"] > model_file.VERSION:
        raise GraphcError("this model was pickled by a newer graphc\nhelp: upgrade graphc")
    origin = "the pickled model"
    spec = _read_spec(saved, origin, Path(saved["folder"]))
    config = TrainConfig.of(spec, spec.replace(train=saved["train"]).train)
    if not saved["has_weights"]:
        return ModelState(spec, config)
    state = _read_state(spec, config, saved, saved["arrays"], origin)
    if kept := saved["optimizer"]:
        return replace(state, optimizer=OptimizerState(Store.of(kept["moments"]), kept["step"], kept["statistics_lag"]))
    return state


def _contents(state: ModelState, spec: Spec) -> tuple[dict[str, Any], Arrays]:
    """The arrays are copies, which later training leaves alone."""
    history, recorded = state.history.pack()
    return {**description_of(state, spec), "history": history}, {**Store.of(weights_by_name(state)), **recorded}


def _without_log(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """A stored model neither tells where its run was logged, nor makes its next user's runs go there."""
    if "log" not in document.get("train", ()):
        return document
    return {**document, "train": {key: value for key, value in document["train"].items() if key != "log"}}


def weights_by_name(state: ModelState) -> Arrays:
    """A member's names start with its number, as in `0/dense_0.kernel`."""
    members = {f"{n}/{name}": array for n, member in enumerate(state.members) for name, array in member.items()}
    return state.weights or members


def _read_spec(saved: Mapping[str, Any], origin: str, folder: Path, overrides: Sequence[str] = ()) -> Spec:
    own_kinds = NEWER_KINDS if saved.get("version") == 1 else frozenset(saved.get("own_kinds", ()))
    source = ModelFile(origin, loss_expects=dict(saved.get("loss_expects", {})), own_kinds=own_kinds)
    return parse_spec(_without_log(saved["spec"]), source, overrides, folder)


def _read_state(spec: Spec, config: TrainConfig, saved: Mapping[str, Any], arrays: Arrays, origin: str) -> ModelState:
    def weights_under(prefix: str) -> Store:
        weights = Store({name: weight.tensor.shape for name, weight in spec.network.shape_trace.weights.items()})
        for name, shape in weights.shapes.items():
            found = arrays.get(prefix + name)
            if found is None or found.shape != shape or found.dtype != np.float32:
                raise GraphcError(f"{origin} has no float32 `{prefix}{name}` of shape {shape}, which the spec needs")
            weights[name][...] = found
        return weights

    spec.network.require_complete()
    members = tuple(weights_under(f"{n}/") for n in range(saved.get("members", 0)))
    weights, preprocessing = None if members else weights_under(""), None
    if saved["preprocessing"] is not None or members:
        preprocessing = Preprocessing.from_json(saved["preprocessing"])
        require_agreement(spec.network, preprocessing)
    class_weights = {name: list(map(float, each)) for name, each in saved["class_weights"].items()}
    history, provenance = EpochLog.unpack(saved["history"], arrays), dict(saved["provenance"])
    return ModelState(
        spec, config, weights, preprocessing, class_weights, history, provenance, None, members, _read_seen(saved)
    )


def _read_seen(saved: Mapping[str, Any]) -> SeenRows | UnrecordedRows | None:
    """A model of format version 1 has no record of its rows, so what it does say about its split is gathered."""
    provenance = saved["provenance"]
    if saved.get("seen") or "rows" not in provenance:
        return SeenRows.from_json(saved["seen"]) if saved.get("seen") else None
    section = _read_spec(saved, "the model", Path()).data  # as it was trained, without overrides
    return UnrecordedRows(
        int(provenance["rows"]), section | {key: provenance[key] for key in provenance.keys() & {"validation"}}
    )
