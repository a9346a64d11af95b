"""What the fitting of tables and the fitting of arrays share."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from graphc_runtime.data.inputs import InputEncoding
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.settings import Settings
from graphc_runtime.data.signature import DataSplit, OutputSignature, Signature
from graphc_runtime.data.splits import holds_out, is_ordered
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import listed, quoted


@dataclass(frozen=True)
class Earlier:
    """What an earlier fit learned. Weights that were trained with it need the same encoding."""

    preprocessing: Preprocessing
    keeps_targets: bool

    def target(self, output: OutputSignature, settings: Settings) -> TargetEncoding | None:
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

    def inputs(self, signature: Signature) -> dict[str, InputEncoding]:
        old = self.preprocessing.inputs
        if len(old) == len(signature.inputs) == 1:
            old = dict.fromkeys([signature.inputs[0].name], *old.values())
        inputs = {}
        for node in signature.inputs:
            if node.name not in old or (node.shape and math.prod(node.shape) != math.prod(old[node.name].shape)):
                shapes = listed(f"{one.name} {one.shape}" for one in old.values())
                raise GraphcError(f"input {quoted(node.name)} is unlike those of the earlier model: {shapes}")
            inputs[node.name] = replace(old[node.name], name=node.name, shape=node.shape or old[node.name].shape)
        return inputs


@dataclass(frozen=True)
class Fitted:
    source: str
    preprocessing: Preprocessing
    splits: dict[str, DataSplit]
    stratified: bool
    skipped: Counter[str] = field(default_factory=Counter)
    left_out: Mapping[str, str] = field(default_factory=dict)


def strata(values: Mapping[str, Array], encodings: Mapping[str, TargetEncoding], settings: Settings) -> Array | None:
    """The labels by which to stratify."""
    if not holds_out(settings) or is_ordered(settings):
        return None
    for name, array in values.items():
        if encodings[name].classes and array.ndim == 1:
            return array
        if encodings[name].classes and array.ndim == 2 and encodings[name].dtype == "float32" and array.shape[1] > 1:
            return np.asarray(array.argmax(-1))
    return None


def with_positive(encodings: dict[str, TargetEncoding], settings: Settings) -> dict[str, TargetEncoding]:
    positive = settings.positive
    if positive is not None and all(target.class_index(positive) is None for target in encodings.values()):
        classes = listed(label for target in encodings.values() for label in target.classes or ())
        raise GraphcError(f"`data.positive` is {quoted(positive)}, but the classes are: {classes or 'none'}")
    return {name: target.with_positive(positive) for name, target in encodings.items()}
