"""The programs of an ensemble: several sets of weights for one network, whose predictions are averaged."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from graphc.config import TrainConfig
from graphc.programs.overflow import CheckedEngine
from graphc.programs.single import Outputs, Programs, run_over
from graphc_compiler.ir import Function, Origin, Tensor, log, maximum, placeholder, to_float, tracing
from graphc_compiler.layers.scope import Trace
from graphc_compiler.network import Network
from graphc_compiler.objective.confusion import Confusion
from graphc_runtime.data import DataSplit, Preprocessing, RowError, TargetEncoding
from graphc_runtime.execution.store import Store
from graphc_runtime.trainer.loop import Scores

_LEAST_PROBABILITY = 1e-30


class Ensemble(Programs):
    """Averages probabilities where a softmax or sigmoid gives them, and otherwise the outputs themselves.

    Each call has two stages. The members run first, all on the same machine code. Their mean is then the input of a
    program with no weights, which decodes or scores it as it would a single model's output.
    """

    def __init__(
        self,
        network: Network,
        members: Sequence[Store],
        preprocessing: Preprocessing,
        class_weights: Mapping[str, list[float]],
        config: TrainConfig,
    ) -> None:
        super().__init__(network, Store({}), preprocessing, class_weights, config)
        self.members = [Programs(network, weights, preprocessing, class_weights, config) for weights in members]
        first = self.members[0]
        self._links = {name: first.fitted_head(name).pair(first._trace()).link for name in network.outputs}
        self._averaged = self.averaged(first._trace())

    def with_config(self, config: TrainConfig) -> Self:
        return super().with_config(config)._with(members=[member.with_config(config) for member in self.members])

    def averaged(self, trace: Trace) -> dict[str, Tensor]:
        """The tensors of a member's trace whose mean is taken."""
        averaged = {
            name: self.members[0].fitted_head(name).pair(trace).probabilities.reshape(y.shape)
            if self._links[name]
            else y
            for name, y in trace.outputs.items()
        }
        return averaged | {_mask_name(name): to_float(mask) for name, mask in trace.output_masks.items()}

    def trace_from(self, means: Mapping[str, Tensor]) -> Trace:
        """As a single model's trace would end, given the means of `averaged`."""
        trace = Trace(training=False)
        for name, link in self._links.items():
            mean, ending = means[name], self.network.final_activations[name]
            with tracing(Origin(name)):
                logits = _logits(mean, link) if link else mean
            trace.outputs[name] = mean if ending in ("softmax", "sigmoid") else logits
            if ending:
                trace.logits[name] = ending, logits
            if (mask := means.get(_mask_name(name))) is not None:
                trace.output_masks[name] = mask > 0
        return trace

    def member_engines(self) -> list[CheckedEngine]:
        def make() -> list[CheckedEngine]:
            first = self.members[0].on(self.device)._engine(Function(self._averaged))
            return [first, *(first.on(member.on(self.device)._binder()) for member in self.members[1:])]

        return self.cached(("members", self.config.threads, self.device), make)

    def score_outputs(self, split: DataSplit, means: Outputs) -> Scores | None:
        """The scores of these means of `averaged`, for a split that has just their rows."""
        return super().evaluator(replace(split, inputs=means))()

    def predict(self, split: DataSplit, *, decoded: bool = True) -> Outputs:
        means = self._mean(split)
        targets = self.preprocessing.targets
        if not decoded and all(self._is_final(targets[name], link) for name, link in self._links.items()):
            return {name: means.inputs[name] for name in self._links}
        return super().predict(means, decoded=decoded)

    def spread(self, split: DataSplit, *, decoded: bool = True) -> Outputs:
        """The standard deviation of the members' predictions."""
        return _mean_and_deviation(member.on(self.device).predict(split, decoded=decoded) for member in self.members)[1]

    def evaluator(self, split: DataSplit) -> Callable[[], Scores | None]:
        def evaluate() -> Scores | None:
            try:
                return Programs.evaluator(self, self._mean(split))()
            except RowError:
                return None

        return evaluate

    def non_finite_error(self, split: DataSplit) -> RowError:
        try:
            return super().non_finite_error(self._mean(split))
        except RowError as in_a_member:
            return in_a_member

    def evaluate_with_confusion(self, split: DataSplit) -> tuple[Scores, dict[str, Confusion]]:
        return super().evaluate_with_confusion(self._mean(split))

    def row_losses(self, split: DataSplit) -> NDArray[Any]:
        return super().row_losses(self._mean(split))

    def _is_final(self, target: TargetEncoding, link: str | None) -> bool:
        """Whether an output's mean is already what `TargetEncoding` decodes, which spares compiling a second stage."""
        return self._averaged[target.name].rank > 1 and (target.task == "classification") == bool(link)

    def _mean(self, split: DataSplit) -> DataSplit:
        """The same rows, with the members' mean as their inputs."""
        rows = split.row_numbers()
        if len(rows):
            means = _mean_and_deviation(run_over(engine, split).outputs for engine in self.member_engines())[0]
        else:
            means = {name: np.zeros((0, *x.shape[1:]), np.float32) for name, x in self._averaged.items()}
        return replace(replace(split, inputs={}).take(rows), inputs=means)

    def _trace(self, training: bool = False) -> Trace:
        means = self._averaged.items()
        return self.cached("trace", lambda: self.trace_from({n: placeholder("data", n, x.shape) for n, x in means}))


def mean_and_spread(samples: Sequence[Scores]) -> tuple[Scores, Scores]:
    """Each score's mean and standard deviation, over the samples in which it is defined."""
    mean, spread = {}, {}
    for name in samples[0] if samples else ():
        values = [scores[name] for scores in samples if math.isfinite(scores[name])]
        mean[name] = statistics.mean(values) if values else math.nan
        spread[name] = statistics.stdev(values) if len(values) > 1 else math.nan
    return mean, spread


def _mask_name(output: str) -> str:
    return f"mask of {output}"


def _logits(probabilities: Tensor, link: str) -> Tensor:
    logarithm = log(maximum(probabilities, _LEAST_PROBABILITY))
    return logarithm - log(maximum(1 - probabilities, _LEAST_PROBABILITY)) if link == "sigmoid" else logarithm


def _mean_and_deviation(samples: Iterable[Outputs]) -> tuple[Outputs, Outputs]:
    """The mean and the standard deviation by Welford's method, which holds one sample at a time."""
    means: dict[str, Any] = {}
    squares: dict[str, Any] = {}
    for count, sample in enumerate(samples, 1):
        for name, values in sample.items():
            change = values.astype(np.float64) - means.get(name, 0)
            means[name] = means.get(name, 0) + change / count
            squares[name] = squares.get(name, 0) + change * (values - means[name])
    deviations = {name: np.sqrt(each / max(count - 1, 1)).astype(np.float32) for name, each in squares.items()}
    return {name: each.astype(np.float32) for name, each in means.items()}, deviations
