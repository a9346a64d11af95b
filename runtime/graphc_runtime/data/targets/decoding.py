"""Lays out one output as titled columns of predictions. `names` are the names of its units, if they have any."""

from collections.abc import Sequence

import numpy as np

from graphc_runtime.data.containers import TextColumn
from graphc_runtime.data.targets.encoding import TargetEncoding
from graphc_runtime.typing import Array

type TitledColumns = list[tuple[str, TextColumn | Array]]


def prediction_columns(target: TargetEncoding, outputs: Array, names: Sequence[str] | None) -> TitledColumns:
    if target.task == "regression":
        return _by_estimate("prediction", target, target.decode(outputs), names)
    if target.classes is None:
        flags = titled("prediction", (outputs > 0.5).astype(np.int32), names)
        if pairs := target.flag_labels:
            spelled = zip(flags, pairs, strict=True)
            flags = [(title, TextColumn(np.asarray(codes), list(map(str, pair)))) for (title, codes), pair in spelled]
        return flags + titled("probability", outputs, names)
    probabilities, labels = target.class_probabilities(outputs), list(map(str, target.classes))
    likeliest = titled("prediction", target.predicted_indices(outputs), None)
    columns: TitledColumns = [(title, TextColumn(np.asarray(codes, np.int32), labels)) for title, codes in likeliest]
    return columns + (titled("probability", probabilities, labels) if probabilities.ndim == 2 else [])


def spread_columns(target: TargetEncoding, deviations: Array, names: Sequence[str] | None) -> TitledColumns:
    """For the standard deviation among an ensemble's members, which is scaled but has no offset."""
    if target.classes is None:
        scale = np.array(target.of_output.scale or [1], np.float32)
        unscaled = (deviations.reshape(-1, len(scale)) * scale).reshape(deviations.shape)
        return titled("spread", target.point(unscaled), names)
    by_class = np.broadcast_to(deviations, (*deviations.shape[:-1], len(target.classes)))
    return titled("spread", by_class, list(map(str, target.classes))) if by_class.ndim == 2 else []


def _by_estimate(title: str, target: TargetEncoding, values: Array, names: Sequence[str] | None) -> TitledColumns:
    titles = [
        each if each == "deviation" else title if isinstance(each, str) else f"{title}_{each}"
        for each in target.estimates or ("mean",)
    ]
    parts = zip(titles, np.split(values, len(titles), -1), strict=True)
    return [column for each, part in parts for column in titled(each, part, names)]


def titled(title: str, values: Array, names: Sequence[str] | None) -> TitledColumns:
    flat = values.reshape(len(values), -1)
    if flat.shape[1] == 1:
        return [(title, flat[:, 0])]
    suffixes = names if names and len(names) == flat.shape[1] else range(flat.shape[1])
    return [(f"{title}_{suffix}", column) for suffix, column in zip(suffixes, flat.T, strict=True)]
