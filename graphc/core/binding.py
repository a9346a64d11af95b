"""Fits a network to its data: what it asks of the data, and what the data settles in return."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphc.core.padding import RealStepsOf, input_facts, real_steps
from graphc.core.settings import Settings
from graphc_compiler.layers.activations import activations
from graphc_compiler.spec import Network, Spec
from graphc_runtime.data import Dataset, DataSplit, InputSignature, OutputSignature, Preprocessing, Signature, real_part
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import listed


def signature_of(spec: Spec, settings: Settings) -> Signature:
    network, limits = spec.network, spec.network.index_limits
    inputs = tuple(
        InputSignature(
            name,
            _known(network.shapes[name]),
            "int32" if name in limits else node.dtype,
            tuple(node.columns) if node.columns else None,
            limits.get(name),
        )
        for name, node in network.inputs.items()
    )
    outputs = []
    for name, node in network.outputs.items():
        loss, shape = settings.goals[name].loss, network.shapes.get(node)
        task = (loss.task if loss else None) or ("classification" if network.heads[name] else None)
        # A standardized target would be out of reach of an output that ends in relu or sigmoid.
        last = network.nodes[node].kind
        keeps_units = bool(loss and loss.keeps_units) or (last in activations.kinds and last != "linear")
        outputs.append(OutputSignature(name, _known(shape), task, keeps_units))
    return Signature(inputs, tuple(outputs), RealStepsOf(spec) if network.has_padded_output else None)


def _known(shape: tuple[int | None, ...] | None) -> tuple[int, ...] | None:
    """Without the batch axis, or None if any size waits for data."""
    return None if shape is None or None in shape else tuple(size or 0 for size in shape[1:])


def resolve(spec: Spec, settings: Settings, preprocessing: Preprocessing) -> Spec:
    """With the input shapes, vocabularies and `units: auto` that the data gives."""
    widths = {}
    for name, target in preprocessing.targets.items():
        binary = "sigmoid" in (spec.network.heads[name], getattr(settings.goals[name].loss, "expects", None))
        widths[name] = 1 if binary and target.dtype == "int32" and target.width == 2 else target.width
    resolved = spec.resolve(input_facts(preprocessing.inputs), widths)
    require_agreement(resolved.network, preprocessing)
    return resolved


def require_agreement(network: Network, preprocessing: Preprocessing) -> None:
    """Kernels trust the shapes and indices that the preprocessing gives, and it may have come from a file."""
    inputs, targets = preprocessing.inputs, preprocessing.targets
    if set(inputs) != set(network.inputs) or set(targets) != set(network.outputs):
        raise GraphcError(
            f"the data is encoded for {listed([*inputs, *targets])}, "
            f"but the inputs and outputs are {listed([*network.inputs, *network.outputs])}"
        )
    for name, x in network.placeholders().items():
        encoding, limit = inputs[name], network.index_limits.get(name)
        in_range = limit is None or 0 < (encoding.index_count or 0) <= limit
        if (encoding.shape, encoding.dtype) != (x.shape[1:], x.dtype) or not in_range:
            raise GraphcError(f"the data is encoded in a way that does not fit input `{name}`")
    for name, node in network.outputs.items():
        target, units = targets[name], abs(network.sketch.values[node].shape[-1])
        if target.dtype == "int32" and target.width != max(units, 2):
            raise GraphcError(f"the target has {target.width:,} classes, but output `{name}` has {units:,} units")


def parts_of(dataset: Dataset) -> dict[str, DataSplit]:
    parts = {"train": dataset.train, "validation": dataset.validation, "test": dataset.test}
    return {name: split for name, split in parts.items() if split is not None}


def class_weights_of(
    given: Any, network: Network, preprocessing: Preprocessing, split: DataSplit
) -> dict[str, list[float]]:
    """By output, a weight for each class: from `balanced`, a list of weights, or a map from some labels to theirs."""
    classifiers = {name: target for name, target in preprocessing.targets.items() if target.task == "classification"}
    if not classifiers:
        raise GraphcError("`class_weights` needs classes, but the target is a number")
    weights, unknown = {}, set(map(str, given)) if isinstance(given, Mapping) else set()
    for name, target in classifiers.items():
        classes = [str(label) for label in target.classes or range(max(target.width, 2))]
        if given == "balanced":
            rows = split.row_numbers()
            masks = real_steps(network, preprocessing.inputs, split.inputs) if network.has_padded_output else {}
            real = masks[name][rows] if name in masks else None
            weights[name] = _balanced(real_part(split.targets[name][rows], real), len(classes))
        elif isinstance(given, Mapping):
            by_label = {str(label): weight for label, weight in given.items()}
            weights[name] = [float(by_label.get(label, 1)) for label in classes]
            unknown -= set(classes)
        else:
            weights[name] = list(map(float, given))
    if unknown:
        raise GraphcError(f"`class_weights` names {listed(sorted(unknown))}, but the classes are {listed(classes)}")
    return weights


def _balanced(targets: Any, classes: int) -> list[float]:
    """Every class that occurs gets the same total weight, and the mean weight of a row is 1."""
    if targets.dtype == np.int32:
        counts = np.bincount(targets.ravel(), minlength=classes).astype(np.float64)
    else:
        counts = targets.reshape(-1, targets.shape[-1]).sum(0, np.float64)
        counts = np.append(targets.size - counts, counts) if len(counts) == 1 else counts
    return [float(counts.sum() / np.count_nonzero(counts) / count) if count else 1.0 for count in counts]
