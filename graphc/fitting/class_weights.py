"""Turns `train.class_weights` into a weight for each class of each output."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphc.programs.masks import real_steps
from graphc_compiler.network import Network
from graphc_runtime.data import DataSplit, Preprocessing, real_part
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import listed


def class_weights_of(
    given: Any, network: Network, preprocessing: Preprocessing, split: DataSplit
) -> dict[str, list[float]]:
    """`given` is `balanced`, a list of weights, or a map from some of the labels to their weights."""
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
            targets = split.targets[name][rows]
            counts = np.ones(len(rows)) if split.weights is None else split.weights[rows]
            each = np.broadcast_to(counts.reshape(-1, *[1] * (targets.ndim - 1)), targets.shape)
            weights[name] = _balanced(real_part(targets, real), real_part(each, real), len(classes))
        elif isinstance(given, Mapping):
            by_label = {str(label): weight for label, weight in given.items()}
            weights[name] = [float(by_label.get(label, 1)) for label in classes]
            unknown -= set(classes)
        else:
            weights[name] = list(map(float, given))
    if unknown:
        raise GraphcError(f"`class_weights` names {listed(sorted(unknown))}, but the classes are {listed(classes)}")
    return weights


def _balanced(targets: Any, weights: Any, classes: int) -> list[float]:
    """Every class that occurs gets the same total weight, and the mean weight of a row stays as it is."""
    if targets.dtype == np.int32:
        counts = np.bincount(targets.ravel(), weights.ravel(), minlength=classes)
    else:
        counts = (targets * weights).reshape(-1, targets.shape[-1]).sum(0, np.float64)
        counts = np.append(weights.sum() - counts, counts) if len(counts) == 1 else counts
    return [float(counts.sum() / np.count_nonzero(counts) / count) if count else 1.0 for count in counts]
