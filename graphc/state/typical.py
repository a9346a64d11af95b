"""What a model records of its training rows: a typical row to explain against, and a baseline's predictions."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphc.config import TrainConfig
from graphc.state.model_state import ModelState
from graphc_compiler.network import Network
from graphc_compiler.objective import Loss
from graphc_compiler.objective.losses import Quantile
from graphc_runtime.data import Category, Dataset, DataSplit, InputEncoding, Preprocessing, TargetEncoding
from graphc_runtime.estimates import NORMAL
from graphc_runtime.typing import Array

MOST_VALUES = 2048
"""Nothing is recorded of an array whose rows are longer, to keep a model's description small."""
_MOST_ROWS, _MOST_SAMPLED = 10_000, 2**19


def record_of(dataset: Dataset, before: ModelState, config: TrainConfig) -> dict[str, Any]:
    """Entries for the model's provenance. The typical row is kept for as long as the encodings are."""
    fitted, train = dataset.preprocessing, dataset.train
    if fitted.window:
        return {}
    typical = before.provenance.get("typical row") if fitted is before.preprocessing else None
    if typical is None:
        typical = {name: _typical(encoding, train) for name, encoding in fitted.inputs.items()}
    baselines = {
        name: baseline_of(target, config.outputs[name].loss, train)
        for name, target in fitted.targets.items()
        if has_baseline(before.spec.network, fitted) and max(math.prod(target.shape), target.width) <= MOST_VALUES
    }
    return {"typical row": typical, "baselines": baselines}


def has_baseline(network: Network, fitted: Preprocessing) -> bool:
    return not (fitted.window or network.has_padded_output)


def baseline_of(target: TargetEncoding, loss: Loss | None, split: DataSplit) -> dict[str, Any]:
    """What it `predicts`, in words, and those `values`, in the network's units."""
    rows = slice(None) if split.rows is None else split.rows
    y = split.targets[target.name][rows]
    weights = None if split.weights is None else split.weights[rows].reshape(len(y), -1).mean(1, np.float64)
    if y.dtype == np.int32:
        steps = None if weights is None else weights.repeat(y.size // weights.size)
        counts = np.bincount(y.ravel(), steps, target.width)
        return {"predicts": "class shares", "values": (counts / counts.sum()).tolist()}
    with np.errstate(invalid="ignore", over="ignore"):  # training itself reports a target that is not finite
        if target.task == "classification":
            predicts, parts = "class shares", [_mean(y.clip(0), weights)]
        elif isinstance(loss, Quantile):
            found = np.quantile(y, loss.quantiles, 0, method="inverted_cdf", weights=weights)
            predicts, parts = "quantiles" if len(found) > 1 else "quantile", list(found)
        else:
            predicts, parts = "mean", [mean := _mean(y, weights)]
            if target.estimates == NORMAL:
                predicts, parts = "mean and deviation", [mean, np.sqrt(_mean((y - mean) ** 2, weights))]
    return {"predicts": predicts, "values": _plain(np.concatenate(parts, -1) * target.factor)}


def _mean(y: Array, weights: Array | None) -> Array:
    return np.asarray(y.mean(0, np.float64) if weights is None else np.average(y, 0, weights))


def _typical(encoding: InputEncoding, train: DataSplit) -> dict[str, str] | list[float] | None:
    """For a table, each column's commonest category, since the encoders hold its medians. For an array, a row."""
    x, rows, width = train.inputs[encoding.name], train.row_numbers(), math.prod(encoding.shape)
    if not encoding.encoders and width > MOST_VALUES:
        return None
    sample = x[rows[:: 1 + len(rows) // max(256, min(_MOST_ROWS, _MOST_SAMPLED // width))]].reshape(-1, width)
    if not encoding.encoders:
        is_index = encoding.dtype == "int32"
        return list(map(_commonest, sample.T)) if is_index else _plain(np.sort(sample, 0)[(len(sample) - 1) // 2])
    commonest, start = {}, 0
    for encoder in encoding.encoders:
        if isinstance(encoder, Category) and encoder.values:
            own = sample[:, start : start + encoder.width]
            index = own.sum(0).argmax() if encoder.start is None else _commonest(own) - encoder.start - 1
            commonest[encoder.column] = encoder.values[max(int(index), 0)]
        start += encoder.width
    return commonest


def _commonest(indices: Array) -> int:
    values, counts = np.unique(indices, return_counts=True)
    return int(values[counts.argmax()])


def _plain(values: Array) -> list[float]:
    """As JSON can hold them."""
    return list(np.where(np.isfinite(values), values, 0).ravel().tolist())


def recorded(provenance: Mapping[str, Any], key: str, name: str) -> Any:
    """What `record_of` put under `key` for an input or output. None for a model from before it did."""
    entries = provenance.get(key)
    return entries.get(name) if isinstance(entries, Mapping) else None
