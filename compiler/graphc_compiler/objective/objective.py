"""Joins a traced network and its heads into the IR functions that train it, evaluate it and predict with it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Protocol

from graphc_compiler.ir import (
    Function,
    Origin,
    ShapeError,
    Tensor,
    constant,
    count,
    gradients,
    learning_rate,
    maximum,
    row_count,
    tracing,
)
from graphc_compiler.layers.scope import Trace, reads_rows
from graphc_compiler.objective.all_reduce import AllReduce, sharded_penalties
from graphc_compiler.objective.confusion import Confusion
from graphc_compiler.objective.head import Head
from graphc_compiler.objective.metrics import Metric, ScoredRows, actual_and_predicted, average
from graphc_compiler.objective.optimizers import Optimizer
from graphc_compiler.objective.pair import Pair
from graphc_compiler.objective.transforms import Moment, Parameter, clip_gradients
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Shape


class RunResult(Protocol):
    """What running a function over some rows gave."""

    @property
    def rows(self) -> int: ...
    @property
    def totals(self) -> Mapping[str, Array]: ...
    @property
    def outputs(self) -> Mapping[str, Array]: ...


@dataclass(frozen=True)
class TrainingStep:
    function: Function
    moments: dict[str, Moment]
    """The optimizer's arrays, by name. Bias correction assumes that they hold `initial` at step zero."""


@dataclass(frozen=True)
class DataParallelStep:
    gradients: Function
    """Runs on each shard of a batch, and writes the moments that `sums` lists."""
    update: Function
    """Takes the step, once `sums` have been added up over all shards. It reads no data."""
    sums: dict[str, Shape]
    penalty_pass: Function
    """With penalties on activations, runs on each shard first and writes `penalty_sums`, to be added up likewise."""
    penalty_sums: dict[str, Shape]


class _Term:
    """One head's term of the loss: the sum of `values`, over the sum of `count` or, with none, over their number."""

    def __init__(self, head: Head, pair: Pair) -> None:
        self.head, self.count, self.weights = head, None, None
        self.values = self.head.loss.forward(pair)
        if not self.values.batched:
            raise ShapeError(f"the loss `{self.head.loss.kind}` must give values for each row, not {self.values}")
        if self.head.loss.weighs_classes:
            self.count = pair.weight
        elif pair.weight is not None:
            weight = pair.weight
            self.values = self.values * weight.reshape(weight.shape[: self.values.rank])
        if weighting := pair.weighting:
            self.weights = weighting.weights_for(self.values)
            self.count = self.weights if self.count is None else weighting.applied(self.count)
            self.values = weighting.applied(self.values)
        # Divided by their own sum in each batch, a heavy row's weight would shrink with the batch, to nothing at 1.
        are_rows = (
            head.weights_average_one and self.count is self.weights and bool(weighting and weighting.weights.rank == 1)
        )
        self.divisor = None if are_rows else self.count
        """The `count` of a step's loss."""

    @property
    def factor(self) -> float:
        """The head's weight, divided by the number of values for each element of `divisor`."""
        sharing = 1 if self.divisor is None else math.prod(self.values.shape) / math.prod(self.divisor.shape)
        return self.head.weight / sharing

    def of_each_row(self) -> Tensor:
        """Each row's loss: the weighted mean of its values."""
        mean = _row_mean(self.values) * self.head.weight
        return mean if self.weights is None else mean / maximum(_row_mean(self.weights), 1e-30)

    def weighted_mean(self) -> Tensor:
        """The batch's loss. Only a scalar is divided, so the backward pass starts without a pass over the rows."""
        total = count(self.values, None) if self.divisor is None else maximum(self.divisor.sum(), 1e-30)
        return self.values.sum() * (self.factor / total)


class Objective:
    """What a network is trained to do. Totals are sums over rows, so scores do not depend on the batch size."""

    def __init__(self, trace: Trace, heads: Sequence[Head]) -> None:
        self.trace = trace
        with tracing(Origin("loss")):
            weightings = [head.weighting(trace) for head in heads]
        self._pairs = {head: head.pair(trace, weighting) for head, weighting in zip(heads, weightings, strict=True)}

    @property
    def higher_is_better(self) -> dict[str, bool]:
        """Whether a rise is a gain, by the name of each score."""
        losses = ["loss", *(self._name(head, "loss") for head in self._pairs)]
        metrics = {name: metric.higher_is_better for name, (_, metric, _) in self._measures.items()}
        return dict.fromkeys(losses, False) | metrics

    @cached_property
    def activation_penalties(self) -> list[Tensor]:
        """The penalties that read the data. Each belongs to a batch as a whole, and need not be a mean over rows."""
        return list(filter(reads_rows, self.trace.penalties))

    def training(
        self, optimizer: Optimizer, clip_norm: float | None = None, clip_value: float | None = None
    ) -> TrainingStep:
        updates, moments = self._descent(self._gradients(self._loss()), optimizer, clip_norm, clip_value)
        scores = self.evaluation()
        return TrainingStep(Function(scores.outputs, scores.totals, {**self.trace.updates, **updates}), moments)

    def data_parallel_training(
        self, optimizer: Optimizer, clip_norm: float | None = None, clip_value: float | None = None
    ) -> DataParallelStep:
        """The training step in two halves, for a batch whose rows are sharded among processes.

        A shard cannot know what the whole batch's loss is divided by, so it gives sums and their divisors apart.
        """
        all_reduce, for_penalties = AllReduce("sum"), AllReduce("penalty sum")
        of_weights = [penalty for penalty in self.trace.penalties if penalty not in self.activation_penalties]
        with tracing(Origin("loss")):
            rows = all_reduce(row_count())
            plain = [_row_mean(t.values).sum() * t.head.weight for t in self._terms if t.divisor is None]
            sums = [(_total(plain), rows)] if plain else []
            for term in self._terms:
                if term.divisor is not None:
                    sums.append((term.values.sum() * term.factor, maximum(all_reduce(term.divisor.sum()), 1e-30)))
            if self.activation_penalties:
                sums.append((_total(sharded_penalties(self.activation_penalties, for_penalties)), constant(1)))
            penalty = _total(of_weights) if of_weights else None
        parts = [] if penalty is None else [self._gradients(penalty)]
        for total, divisor in sums:
            of_shard = self._gradients(total)
            with tracing(Origin("optimizer", "update")):
                parts.append({name: all_reduce(x) * (1 / divisor) for name, x in of_shard.items() if x is not None})
        with tracing(Origin("optimizer", "update")):
            found = {name: [x for part in parts if (x := part.get(name)) is not None] for name in self.trace.weights}
            whole = {name: _total(each) for name, each in found.items() if each}
            state = {old: all_reduce(new * row_count()) / rows for old, new in self.trace.updates.items()}
        updates, _ = self._descent(whole, optimizer, clip_norm, clip_value)
        scores = self.evaluation()
        return DataParallelStep(
            Function(scores.outputs, scores.totals, all_reduce.updates),
            Function(updates=state | updates),
            all_reduce.shapes,
            Function(updates=for_penalties.updates),
            for_penalties.shapes,
        )

    def _descent(
        self,
        gradients: Mapping[str, Tensor | None],
        optimizer: Optimizer,
        clip_norm: float | None,
        clip_value: float | None,
    ) -> tuple[dict[Tensor, Tensor], dict[str, Moment]]:
        found = {name: x for name, x in gradients.items() if x is not None}
        if not found:
            raise GraphcError("there is nothing to train: the loss depends on no parameter that is not frozen")
        with tracing(Origin("optimizer", "update")):
            transform, rate = optimizer.transform(), learning_rate()
            clipped = clip_gradients(list(found.values()), clip_norm, clip_value)
        updates: dict[Tensor, Tensor] = {}
        moments: dict[str, Moment] = {}
        for name, gradient in zip(found, clipped, strict=True):
            weight = self.trace.weights[name]
            parameter = Parameter(name, weight.tensor, weight.decay)
            with tracing(Origin(weight.node, "update")):
                own_rate = rate if weight.rate == 1 else rate * weight.rate
                updates[weight.tensor] = weight.tensor - own_rate * transform(gradient, parameter)
            updates |= parameter.next_moments
            moments |= parameter.moments
        return updates, moments

    def evaluation(self, *, confusion: bool = False) -> Function:
        with tracing(Origin("metrics")):
            totals = {name: values.sum(0) for values, name in self._summed.items()}
            outputs = {name: values for values, name in self._kept.items()}
            for head, pair in self._pairs.items() if confusion else ():
                if (classes := actual_and_predicted(pair)) is not None:
                    outputs[f"confusion of {head.output}"] = classes
        return Function(outputs, totals)

    def row_losses(self) -> Function:
        with tracing(Origin("loss")):
            return Function({"loss": _total(term.of_each_row() for term in self._terms)})

    def probabilities(self) -> dict[str, Tensor]:
        """The outputs, with probabilities in place of a classifier's logits."""
        outputs = dict(self.trace.outputs)
        for head in self._pairs:
            pair = head.pair(self.trace)  # whatever its weight, every element gets a prediction
            if head.task == "classification" or head.expects == pair.link:
                with tracing(Origin(head.output)):
                    outputs[head.output] = pair.probabilities
        return outputs

    def value_and_grad(self) -> Function:
        """Totals of the loss, with its penalties, and of each parameter's gradient: divide them by the rows."""
        loss = self._loss() * row_count()
        totals = {
            name: constant(0, self.trace.weights[name].tensor.shape) if gradient is None else gradient
            for name, gradient in self._gradients(loss).items()
        }
        return Function(totals={"loss": loss, **totals})

    def scorer(
        self, data: Mapping[str, Array], rows: Array | None = None, weights: Mapping[str, Array] | None = None
    ) -> Callable[[RunResult], dict[str, float]]:
        """A function from a run of `training` or `evaluation` over these rows to its loss and metrics.

        The network's `weights` are needed only if a layer makes its padding mask from them.
        """
        scored = {pair: ScoredRows(pair, data, rows, weights or {}) for pair in self._pairs.values()}

        def score(run: RunResult) -> dict[str, float]:
            rows, scores = float(run.rows), {"loss": 0.0}
            means = {values: run.totals[name] / rows for values, name in self._summed.items()}
            for term in self._terms:
                weight = 1.0 if term.count is None else average(means[term.count])
                loss = average(means[term.values]) / weight if weight else 0.0
                scores["loss"] += term.head.weight * loss
                if len(self._terms) > 1:
                    scores[self._name(term.head, "loss")] = loss
            for name, (pair, metric, measured) in self._measures.items():
                values = [run.outputs[self._kept[x]] if metric.keeps_rows else means[x] for x in measured]
                finish = _finish_weighted if pair.weighting else type(metric).finish
                scores[name] = finish(metric, scored[pair], values)
            return scores

        return score

    def confusion(self, run: RunResult) -> dict[str, Confusion]:
        """By output, the counts of each actual and predicted class in a run of `evaluation(confusion=True)`."""
        found = {head: run.outputs.get(f"confusion of {head.output}") for head in self._pairs}
        return {head.output: Confusion(x, self._pairs[head].classes) for head, x in found.items() if x is not None}

    @cached_property
    def _terms(self) -> list[_Term]:
        with tracing(Origin("loss")):
            return [_Term(head, pair) for head, pair in self._pairs.items()]

    @cached_property
    def _measures(self) -> dict[str, tuple[Pair, Metric, Sequence[Tensor]]]:
        with tracing(Origin("metrics")):
            return {
                self._name(head, metric.label): (pair, metric, _measure(metric, pair))
                for head, pair in self._pairs.items()
                for metric in head.metrics
            }

    @cached_property
    def _summed(self) -> dict[Tensor, str]:
        """The tensors to sum over rows, each with the name of its total. A tensor with several uses is summed once."""
        names = self._measured(keeps_rows=False)
        for term in self._terms:
            names[term.values] = self._name(term.head, "loss")
            if term.count is not None:
                names[term.count] = self._name(term.head, "class weight" if term.weights is None else "weight")
        return names

    @cached_property
    def _kept(self) -> dict[Tensor, str]:
        return self._measured(keeps_rows=True)

    def _measured(self, *, keeps_rows: bool) -> dict[Tensor, str]:
        return {
            values: f"{name} {number}"
            for name, (_, metric, measured) in self._measures.items()
            if metric.keeps_rows == keeps_rows
            for number, values in enumerate(measured)
        }

    def _name(self, head: Head, name: str) -> str:
        return f"{head.output}_{name}" if len(self._pairs) > 1 else name

    def _loss(self) -> Tensor:
        terms = self._terms
        with tracing(Origin("loss")):
            return _total([*(term.weighted_mean() for term in terms), *self.trace.penalties])

    def _gradients(self, loss: Tensor) -> dict[str, Tensor | None]:
        trainable = {name: weight.tensor for name, weight in self.trace.weights.items() if weight.trainable}
        return dict(zip(trainable, gradients(loss, list(trainable.values())), strict=True))


def _measure(metric: Metric, pair: Pair) -> Sequence[Tensor]:
    """The metric's tensors. If elements have weights, each tensor is followed by its weights."""
    measured, weighting = metric.measure(pair), pair.weighting
    if not weighting:
        return measured
    return [
        part for x in measured for part in (x if metric.keeps_rows else weighting.applied(x), weighting.weights_for(x))
    ]


def _finish_weighted(metric: Metric, scored: ScoredRows, values: Sequence[Array]) -> float:
    """The score, from the values of `_measure`'s tensors and weights. NaN if all weights are zero."""
    if not values[1].any():
        return math.nan
    measured = [
        x[weights > 0] if metric.keeps_rows else x.sum(tuple(range(weights.ndim))) / weights.sum()
        for x, weights in zip(values[::2], values[1::2], strict=True)
    ]
    return metric.finish(scored, measured)


def _row_mean(x: Tensor) -> Tensor:
    return x.mean(range(1, x.rank))


def _total(parts: Iterable[Tensor]) -> Tensor:
    total: Tensor = reduce(add, parts)
    return total
