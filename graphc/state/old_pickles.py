"""Converts a Model that graphc 0.1.0 pickled into the plain data that `serialization.from_pickled` reads.

Those pickles name internal classes that no longer exist. Each is loaded as a Stub, which only holds its fields. This
file describes 0.1.0 alone, so it imports nothing of today's graphc, and should never need to change.
"""

import io
import json
import math
import pickle
import re
from typing import Any

import numpy as np

_PACKAGES = ("graphc", "graphc_compiler", "graphc_runtime")
_SAVED_FIELDS = {
    "Preprocessing": "inputs targets reading window times",
    "InputEncoding": "name shape dtype factor index_count offset scale encoders",
    "TargetEncoding": "name task shape dtype classes positive factor offset scale columns input",
    "ReadOptions": "delimiter decimal quote missing column_names stated features targets needs_targets verbatim",
    "Number": "column fill offset scale filled",
    "Category": "column values start",
    "Words": "column vocabulary length",
}
"""What a version 1 model file holds of each class. A pickle may also hold cached properties."""
_ENCODERS = ("Number", "Category", "Words")
_ALIGNMENT = 16
"""Each array of a Store started at a multiple of this many values."""


class Stub:
    """Stands for any object of graphc, or any call of one of its functions. pickle sets its attributes."""

    arguments: tuple[Any, ...]
    entries: dict[Any, Any]
    """The items, if the object was a dict."""

    def __new__(cls, *arguments: Any) -> Stub:
        stub = super().__new__(cls)
        stub.arguments, stub.entries = arguments, {}
        return stub

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return type(name, (Stub,), {}) if module.partition(".")[0] in _PACKAGES else super().find_class(module, name)


def convert(pickled: bytes) -> dict[str, Any]:
    state = _Unpickler(io.BytesIO(pickled)).load()
    document, name, folder, _ = state.spec.arguments
    spec = _document(document)
    spec["name"] = spec.get("name") or re.sub(r"^(?=\$+[^\W\d][\w-]*$)", "$", name)  # a file's name is no variable

    arrays = _arrays(state.weights) if state.weights else {}
    for number, member in enumerate(state.members):
        arrays |= {f"{number}/{key}": array for key, array in _arrays(member).items()}
    log = state.history.entries
    recorded = [key for key, values in log.items() if isinstance(values[0], np.ndarray)]
    history = {
        "metrics": {key: values for key, values in log.items() if key not in recorded},
        "recorded": recorded,
        "best_epoch": getattr(state.history, "best_epoch", None),
    }
    optimizer = None
    if state.learner:
        _, moments, step = state.learner.arguments[:3]
        optimizer = {"moments": _arrays(moments), "step": step, "statistics_lag": True}
    return {
        "version": 1,
        "spec": spec,
        "preprocessing": _as_json(state.preprocessing),
        "class_weights": state.class_weights,
        "provenance": {"graphc": "0.1.0", **state.provenance},
        "history": history,
        "members": len(state.members),
        "arrays": arrays | {f"{key}/history": np.stack(log[key]) for key in recorded},
        "has_weights": bool(state.weights or state.members),
        "train": state.settings.section | ({"epochs": state.epochs} if state.preprocessing else {}),
        "folder": str(folder),
        "optimizer": optimizer,
    }


def _document(located: Any) -> Any:
    """A spec's values without their positions. A scalar that served as a name, such as `010`, keeps its spelling."""
    value = located.value
    if isinstance(value, dict):
        return {key: _document(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(_document, value))
    is_name = located.read_as_text and located.text and (value is None or located.text != json.dumps(value))
    return located.text if is_name else value


def _arrays(store: Any) -> dict[str, Any]:
    arrays, start = {}, 0
    for name, shape in store.arguments[0].items():
        size = math.prod(shape)
        arrays[name] = store.flat[start : start + size].reshape(shape)
        start += size + -size % _ALIGNMENT
    return arrays


def _as_json(value: Any) -> Any:
    if isinstance(value, Stub):
        name = type(value).__name__
        kind = {"kind": name.lower()} if name in _ENCODERS else {}
        return kind | {field: _as_json(getattr(value, field)) for field in _SAVED_FIELDS[name].split()}
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    return list(map(_as_json, value)) if isinstance(value, tuple) else value
