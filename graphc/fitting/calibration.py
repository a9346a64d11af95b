"""What a trained model learns from its held-out rows: a temperature, a threshold, and the size of its errors."""

import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from graphc.programs import Outputs, Programs, feed
from graphc.state import ModelState
from graphc_compiler.layers.dense import Dense
from graphc_compiler.network import Network
from graphc_runtime.data import Dataset, DataSplit, TargetEncoding
from graphc_runtime.data.targets.intervals import Residuals
from graphc_runtime.data.targets.thresholds import best_threshold
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.typing import Array

_MOST_VALUES = 2**14
"""A temperature is one number, so a sample of the rows is enough to fit it."""
_SHARPNESSES = 0.2, 3.0


@dataclass(frozen=True)
class HeldOut:
    """Predictions for rows that the predicting weights never trained on."""

    split: DataSplit
    """The rows' targets and weights, with no inputs."""
    samples: Outputs
    """By output: for each member that did not train on the rows, or else just once, a prediction for each row."""

    @property
    def mean(self) -> Outputs:
        return {name: each.mean(0) for name, each in self.samples.items()}

    @staticmethod
    def of(programs: Programs, dataset: Dataset) -> HeldOut | None:
        """The data must have such rows. None if a prediction is not finite."""
        split, folds, engines = dataset.held_out, dataset.member_folds, programs.member_engines()
        assert split is not None
        data = feed(split)
        rows = [folds[number % len(folds)] if folds else split.rows for number in range(len(engines))]
        results = [engine.run(data, own) for engine, own in zip(engines, rows, strict=True)]
        if not all(result.finite for result in results):
            return None
        samples = {}
        for name in results[0].outputs:
            outputs = np.concatenate([result.outputs[name] for result in results])
            samples[name] = outputs.reshape(-1, len(split), *outputs.shape[1:])
        return HeldOut(replace(split, inputs={}).take(split.row_numbers()), samples)


def last_dense(network: Network, output: str) -> str:
    """The node whose weights take an output's temperature, so that the model needs nothing else to apply it."""
    node = network.nodes[network.outputs[output]]
    node = network.nodes[node.inputs[0]] if network.final_activations[output] else node
    is_alone = sum(node.owner == other.owner or node.name in other.inputs for other in network.nodes.values()) <= 2
    if type(node.layer) is not Dense or node.frozen or not is_alone:
        raise GraphcError(
            f"`train.calibrate` scales the last `dense` layer of `{output}`, but that output comes from `{node.name}`\n"
            "help: end it in a `dense` that is neither frozen nor shared, or leave `calibrate` out"
        )
    return node.owner


def tempered(held_out: HeldOut, programs: Programs) -> tuple[HeldOut, dict[str, float]]:
    """With each classifier's logits multiplied by the factor that fits these rows best, and those factors."""
    samples, factors = dict(held_out.samples), {}
    for name, target in programs.preprocessing.targets.items():
        if target.task == "classification" and not programs.network.has_padded_output:
            are_rivals = target.classes is not None and samples[name].shape[-1] > 1
            factors[name] = _best_factor(samples[name], held_out.split, name, are_rivals)
            samples[name] = _sharpened(samples[name], factors[name], are_rivals).astype(np.float32)
    return replace(held_out, samples=samples), factors


def _sharpened(probabilities: Array, factor: float, are_rivals: bool) -> Array:
    powers = probabilities.astype(np.float64) ** factor
    return np.asarray(
        powers / (powers.sum(-1, keepdims=True) if are_rivals else powers + (1 - probabilities) ** factor)
    )


def _best_factor(samples: Array, split: DataSplit, name: str, are_rivals: bool) -> float:
    rows = slice(None, None, 1 + samples.size // _MOST_VALUES)
    samples, targets = samples[:, rows], split.targets[name][rows]
    weights = None if split.weights is None else split.weights[rows]
    if targets.dtype == np.int32 and samples.shape[-1] > 1:
        targets = targets[..., None] == np.arange(samples.shape[-1])
    shares = targets.reshape(samples.shape[1:]).astype(np.float64)

    def loss(logarithm: float) -> float:
        mean = _sharpened(samples, math.exp(logarithm), are_rivals).mean(0).clip(1e-15, 1 - 1e-7)
        likelihoods = shares * np.log(mean) + (0 if are_rivals else (1 - shares) * np.log1p(-mean))
        by_row = -likelihoods.reshape(len(mean), -1).sum(1)
        return float(np.average(by_row, weights=weights)) + logarithm**2 / len(mean)  # few rows cannot move it far

    return math.exp(_least(loss, *map(math.log, _SHARPNESSES)))


def _least(function: Callable[[float], float], low: float, high: float) -> float:
    """Where a function with one valley is least, by grids that close in on it."""
    for _ in range(3):
        grid = np.linspace(low, high, 7)
        best = float(min(grid, key=function))
        low, high = max(low, best - (step := grid[1] - grid[0])), min(high, best + step)
    return best


def calibrated(state: ModelState, dataset: Dataset, *, has_temperature: bool = False) -> ModelState:
    """The model with what `train` asks to be fitted on held-out rows, and a quantity's errors there.

    It scales the weights in place, unless that was done when they were trained.
    """
    section, programs = state.config.section, state.programs.on(state.config.device)
    fitted, threshold = programs.preprocessing, section.get("threshold")
    quantities = [name for name, target in fitted.targets.items() if _takes_intervals(target) and not fitted.forecaster]
    wants_rows = quantities or section.get("calibrate") or isinstance(threshold, str)
    has_rows = wants_rows and dataset.held_out is not None and not programs.network.has_padded_output
    held_out = HeldOut.of(programs, dataset) if has_rows else None
    if held_out and section.get("calibrate") and dataset.validation_can_choose and not has_temperature:
        held_out, factors = tempered(held_out, programs)
        for name, factor in factors.items():
            for weights in state.members or [programs.weights]:
                for key in weights.keys() & {f"{last_dense(programs.network, name)}.{x}" for x in ("kernel", "bias")}:
                    weights[key][...] *= factor
    if held_out and quantities:
        errors = {name: _residuals(fitted.targets[name], held_out).to_json() for name in quantities}
        state = replace(state, provenance={**state.provenance, "errors": errors}, compiled=state.programs)
    targets = {name: _with_threshold(target, threshold, held_out) for name, target in fitted.targets.items()}
    if targets == fitted.targets or not state.preprocessing:
        return state
    return replace(state, preprocessing=replace(state.preprocessing, targets=targets))


def _takes_intervals(target: TargetEncoding) -> bool:
    return target.task == "regression" and not target.input and math.prod(target.shape) <= Residuals.MOST_UNITS


def _residuals(target: TargetEncoding, held_out: HeldOut) -> Residuals:
    predicted = target.point(held_out.mean[target.name])
    return Residuals.fit(predicted, held_out.split.targets[target.name] * np.float32(target.factor))


def _with_threshold(target: TargetEncoding, wanted: str | float | None, held_out: HeldOut | None) -> TargetEncoding:
    if len(target.classes or ()) != 2 or (wanted is None and target.threshold is None):
        return target
    if isinstance(wanted, str):
        labels = held_out.split.targets[target.name] if held_out else np.zeros(0)
        if not held_out or labels.dtype != np.int32 or np.ptp(labels) == 0:
            message = f"no held-out rows of both classes could choose a threshold for `{wanted}`, so it stays at 0.5"
            warnings.warn(message, GraphcWarning, stacklevel=2)
            return copy.replace(target, threshold=None)
        positive = target.positive_index
        scores = target.class_probabilities(held_out.mean[target.name])[..., positive]
        wanted = best_threshold(wanted, scores.ravel(), labels.ravel() == positive, held_out.split.weights)
    return copy.replace(target, threshold=wanted)
