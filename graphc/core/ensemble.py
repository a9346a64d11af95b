"""Several sets of weights for one network, which answer with their mean."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc.core.programs import Outputs, Programs, run_over
from graphc.core.settings import Settings
from graphc_compiler.ir import Function, Origin, Tensor, log, maximum, placeholder, to_float, tracing
from graphc_compiler.layers.scope import Trace
from graphc_compiler.objective import Pair
from graphc_compiler.objective.confusion import Confusion
from graphc_compiler.spec import Network
from graphc_runtime.data import DataSplit, Preprocessing, RowError
from graphc_runtime.execution.store import Store
from graphc_runtime.trainer.loop import Scores

_LEAST_PROBABILITY = 1e-30


class Ensemble(Programs):
    """Averages probabilities where a softmax or sigmoid gives them, and otherwise the outputs themselves.

    Its own programs have no weights: they take the mean as their input, and decode or score it as a member's would.
    The members share one compiled program, so their number costs no compilation.
    """

    def __init__(
        self,
        network: Network,
        members: Sequence[Store],
        preprocessing: Preprocessing,
        class_weights: Mapping[str, list[float]],
        settings: Settings,
    ) -> None:
        super().__init__(network, Store({}), preprocessing, class_weights)
        self.members = [Programs(network, weights, preprocessing, class_weights) for weights in members]
        first = self.members[0]
        trace = first._trace(training=False)
        pairs = {name: Pair(trace, first.own_head(name, settings)) for name in trace.outputs}
        self._links = {name: pair.link for name, pair in pairs.items()}
        self._votes = {
            name: pairs[name].probabilities.reshape(output.shape) if self._links[name] else output
            for name, output in trace.outputs.items()
        }
        self._votes |= {_mask_name(name): to_float(mask) for name, mask in trace.output_masks.items()}
        self._voters = [member._engine(Function(self._votes), settings) for member in self.members]

    def predict(self, split: DataSplit, settings: Settings, *, decoded: bool = True) -> Outputs:
        return super().predict(self._mean(split), settings, decoded=decoded)

    def spread(self, split: DataSplit, settings: Settings, *, decoded: bool = True) -> Outputs:
        """The standard deviation of the members' predictions."""
        return _moments(member.predict(split, settings, decoded=decoded) for member in self.members)[1]

    def evaluator(self, split: DataSplit, settings: Settings) -> Callable[[], Scores | None]:
        return super().evaluator(self._mean(split), settings)

    def fault(self, split: DataSplit, settings: Settings) -> RowError:
        return super().fault(self._mean(split), settings)

    def evaluate_with_confusion(self, split: DataSplit, settings: Settings) -> tuple[Scores, dict[str, Confusion]]:
        return super().evaluate_with_confusion(self._mean(split), settings)

    def row_losses(self, split: DataSplit, settings: Settings) -> NDArray[Any]:
        return super().row_losses(self._mean(split), settings)

    def _mean(self, split: DataSplit) -> DataSplit:
        """The same rows, with the members' mean as their inputs."""
        rows = split.row_numbers()
        if len(rows):
            means = _moments(run_over(voter, split).outputs for voter in self._voters)[0]
        else:
            means = {name: np.zeros((0, *vote.shape[1:]), np.float32) for name, vote in self._votes.items()}
        return DataSplit(means, {name: target[rows] for name, target in split.targets.items()})

    def _trace(self, training: bool) -> Trace:
        return self._keep("trace", self._trace_from_mean)

    def _trace_from_mean(self) -> Trace:
        trace = Trace(training=False)
        for name, link in self._links.items():
            mean, ending = placeholder("data", name, self._votes[name].shape), self.network.heads[name]
            with tracing(Origin(name)):
                logits = _logits(mean, link) if link else mean
            trace.outputs[name] = mean if ending in ("softmax", "sigmoid") else logits
            if ending:
                trace.logits[name] = ending, logits
            if (mask := self._votes.get(_mask_name(name))) is not None:
                trace.output_masks[name] = placeholder("data", _mask_name(name), mask.shape) > 0
        return trace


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


def _moments(samples: Iterable[Outputs]) -> tuple[Outputs, Outputs]:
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
