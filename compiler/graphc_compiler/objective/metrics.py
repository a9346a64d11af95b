"""Metrics, exact over all rows: the compiled step adds up sums, and a little NumPy finishes them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from graphc_compiler.definition import Definition, Registry, option
from graphc_compiler.ir import Function, Tensor, concat, constant, equal, iota, to_float, where
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.objective.losses import Loss, Quantile
from graphc_compiler.objective.pair import Pair
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Task

_CHUNK = 2**17
"""How many target values are evaluated at a time to find their variance."""


class Metric(Definition):
    task: ClassVar[Task] = "classification"
    """The task that the metric suits. Regression metrics also apply to a classifier's probabilities."""
    higher_is_better: ClassVar[bool] = True
    keeps_rows: ClassVar[bool] = False
    """Whether `finish` needs the measured values of every row, and not only their mean."""

    @property
    def label(self) -> str:
        """The name that the metric is reported under."""
        return self.kind

    def measure(self, pair: Pair) -> Sequence[Tensor]:
        """The tensors, each with a value for every row, that `finish` computes the score from."""
        raise NotImplementedError

    def finish(self, scored: ScoredRows, measured: Sequence[Array]) -> float:
        """The score, from each measured tensor's mean over rows or, with `keeps_rows`, from all its rows.

        If elements have weights, the mean is weighted, over every axis that has them, and rows of no weight are gone.
        """
        raise NotImplementedError


metric = Registry[Metric]("metric", Metric)


def default_metrics(task: Task, loss: Loss | None = None) -> tuple[Metric, ...]:
    for_quantities = ["quantile_error", "coverage"] if isinstance(loss, Quantile) else ["rmse", "r2"]
    return tuple(map(metric.build, ["accuracy"] if task == "classification" else for_quantities))


def average(values: Array) -> float:
    """Several times as quick as `mean` on a few values, which counts when an epoch takes microseconds."""
    return float(sum(values.ravel().tolist()) if values.size <= 64 else values.sum()) / values.size


class ScoredRows:
    """The rows that a metric is taken over."""

    def __init__(self, pair: Pair, data: Mapping[str, Array], rows: Array | None, weights: Mapping[str, Array]) -> None:
        self.pair, self._data, self._rows, self._weights = pair, data, rows, weights
        self.unit = np.abs(pair.supervision.scale, dtype=np.float64)
        """What an error of 1 is in the target's own units."""
        self.squared_unit = self.unit * self.unit

    @cached_property
    def variance(self) -> Array:
        """The variance of each target column. Training does not change it, so it is computed once, in NumPy."""
        target = self.pair.target
        if self.pair.weighting:
            return self._weighted_variance(target, self.pair.weighting.weights)
        width = math.prod(target.shape[1:])
        # NumPy is quick only along long rows, so several narrow rows are joined into one.
        joined = -(-256 // width)
        origin, sums = None, np.zeros((2, joined * width))
        for (values,) in self._chunks([target], joined * max(1, _CHUNK // (joined * width))):
            values = values.reshape(-1, width)
            if origin is None:  # a typical value, so that a large mean cannot cancel the spread
                origin = np.tile(np.sort(values[:9], axis=0)[len(values[:9]) // 2], (joined, 1))
            if spare := -len(values) % joined:
                values = np.concatenate([values, origin[:spare]])
            deviations = values.reshape(-1, joined * width) - origin.ravel()
            sums += deviations.sum(0), np.einsum("ij,ij->j", deviations, deviations)
        mean, square = sums.reshape(2, joined, width).sum(1) / self._count
        return np.reshape(square - mean * mean, target.shape[1:])

    @cached_property
    def varies(self) -> bool:
        return bool((self.variance > 0).all())

    @property
    def _count(self) -> int:
        return len(next(iter(self._data.values())) if self._rows is None else self._rows)

    def _chunks(self, tensors: list[Tensor], size: int) -> Iterator[list[Array]]:
        """The values of `tensors`, for `size` rows at a time."""
        names = Function({str(number): x for number, x in enumerate(tensors)}).inputs("data")
        for start in range(0, self._count, size):
            part = slice(start, start + size) if self._rows is None else self._rows[start : start + size]
            batch = {name: self._data[name][part] for name in names}
            values = interpret(tensors, {"data": batch, "weight": self._weights}, np.float32)
            yield [values[x] for x in tensors]

    def _weighted_variance(self, target: Tensor, weights: Tensor) -> Array:
        """The variance over all axes that have weights, so that the step at which a value stands does not matter."""
        origin, total, sums = None, 0.0, np.zeros((2, *target.shape[weights.rank :]))
        for values, shares in self._chunks([target, weights], max(1, _CHUNK // math.prod(target.shape[1:]))):
            values, shares = values[shares > 0].astype(np.float64), shares[shares > 0].astype(np.float64)
            if len(values):
                origin = values[0] if origin is None else origin
                sums += [np.tensordot(shares, (values - origin) ** power, 1) for power in (1, 2)]
                total += shares.sum()
        return np.asarray(sums[1] / total - (sums[0] / total) ** 2)


class _Error(Metric):
    task = "regression"
    higher_is_better = False


@metric("mae")
class MAE(_Error):
    """The mean absolute error, in the target's own units."""

    def measure(self, pair: Pair) -> Sequence[Tensor]:
        return [pair.absolute_error]

    def finish(self, scored: ScoredRows, measured: Sequence[Array]) -> float:
        return average(measured[0] * scored.unit)


@metric("quantile_error")
class QuantileError(MAE):
    """The `quantile` loss, in the target's own units. Under any other loss it is the median's, half of `mae`."""

    def measure(self, pair: Pair) -> Sequence[Tensor]:
        return [pair.pinball]


@metric("coverage")
class Coverage(Metric):
    """The share of targets from the lowest quantile to the highest or, with one prediction, at or below it."""

    task = "regression"

    def measure(self, pair: Pair) -> Sequence[Tensor]:
        *lower, highest = pair.estimates if pair.supervision.quantiles else [pair.prediction]
        below = pair.target <= highest
        return [to_float(below & (pair.target >= lower[0]) if lower else below)]

    def finish(self, scored: ScoredRows, measured: Sequence[Array]) -> float:
        return average(measured[0])


@metric("mse")
class MSE(_Error):
    """The mean squared error, in the square of the target's own units."""

    def measure(self, pair: Pair) -> Sequence[Tensor]:
        return [pair.squared_error]

    def finish(self, scored: ScoredRows, measured: Sequence[Array]) -> float:
        return average(measured[0] * scored.squared_unit)


@metric("rmse")
class RMSE(MSE):
    """The root of the mean squared error, in the target's own units."""

    def finish(self, scored: ScoredRows, measured: Sequence[Array]) -> float:
        return math.sqrt(super().finish(scored, measured))


@metric("r2")
class RSquared(MSE):
    """The share of the target's variance that the model explains, averaged over its columns."""

    higher_is_better = True

    def finish(self, scored: ScoredRows, measured: Sequence[Array]) -> float:
        (squares,), variance = measured, scored.variance
        if scored.varies:
            return 1 - average(squares / variance)
        # A constant column is explained wholly or not at all.
        return 1 - average(np.divide(squares, variance, out=np.sign(squares), where=variance > 0))


def _scored_class(pair: Pair) -> int | None:
    """The positive class, if there are two. None if there are more, since a metric is then averaged over them."""
    return pair.supervision.positive if pair.width == 1 or (pair.width == 2 and pair.exclusive) else None


@metric("accuracy")
class Accuracy(Metric):
    """The share of predicted labels that are right."""

    def measure(self, pair: Pair) -> Sequence[Tensor]:
        if pair.exclusive:
            return [to_float(equal(pair.predicted_index, pair.actual_index))]
        return [where(pair.actual, to_float(pair.predicted), to_float(~pair.predicted))]

    def finish(self, scored: ScoredRows, measured: Sequence[Array]) -> float:
        return average(measured[0])


@metric("top_k_accuracy")
class TopKAccuracy(Accuracy):
    """The share of rows whose class is among the `k` highest scores. It is reported as `top_5_accuracy`, say."""

    k: int = option("How many of the highest scores count.", default=5, minimum=1)

    @property
    def label(self) -> str:
        return f"top_{self.k}_accuracy"

    def measure(self, pair: Pair) -> Sequence[Tensor]:
        if not pair.exclusive:
            name = pair.supervision.output
            raise GraphcError(f"the metric `top_k_accuracy` needs `{name}` to have a unit for each class")
        scores = pair.shifted_logits
        own = where(pair.actual, scores, 0).sum(-1, keepdims=True)
        earlier = to_float(iota((pair.width,), 0)) < pair.actual_index
        ahead = (scores > own) | (equal(scores, own) & earlier)
        return [to_float(to_float(ahead).sum(-1) < self.k)]


class _Ratio(Metric):
    """A ratio of true and false positives and negatives: of the positive class, or averaged over those that occur."""

    def terms(self, hits: Array, predicted: Array, actual: Array) -> tuple[Array, Array]:
        """Numerator and denominator by class, from the shares of rows that are true, predicted and actual positives."""
        raise NotImplementedError

    def measure(self, pair: Pair) -> Sequence[Tensor]:
        return pair.outcomes

    def finish(self, scored: ScoredRows, measured: Sequence[Array]) -> float:
        pair = scored.pair
        hits, predicted, actual = (share.reshape(-1, share.shape[-1]).mean(0) for share in measured)
        if pair.weighting:  # two sums of the same weights can round differently
            actual = np.where(actual > 1 - 1e-6, 1, actual)
        above, below = self.terms(hits, predicted, actual)
        ratios = np.divide(above, below, out=np.zeros_like(above), where=below > 0)
        if (positive := _scored_class(pair)) is not None:
            return float(ratios[positive])
        return float(ratios[predicted + actual > 0].mean() if pair.exclusive else ratios.mean())


@metric("precision")
class Precision(_Ratio):
    """The share of predicted positives that are positive."""

    def terms(self, hits: Array, predicted: Array, actual: Array) -> tuple[Array, Array]:
        return hits, predicted


@metric("recall")
class Recall(_Ratio):
    """The share of positives that are predicted positive, also called sensitivity."""

    def terms(self, hits: Array, predicted: Array, actual: Array) -> tuple[Array, Array]:
        return hits, actual


@metric("specificity")
class Specificity(_Ratio):
    """The share of negatives that are predicted negative."""

    def terms(self, hits: Array, predicted: Array, actual: Array) -> tuple[Array, Array]:
        return (1 - actual) - (predicted - hits), 1 - actual


@metric("f1")
class F1(_Ratio):
    """The harmonic mean of precision and recall."""

    def terms(self, hits: Array, predicted: Array, actual: Array) -> tuple[Array, Array]:
        return 2 * hits, predicted + actual


class _Ranking(Metric):
    """A measure of how well the scores put positives ahead of negatives, averaged over the classes that have both."""

    keeps_rows = True

    def of_class(self, scores: Array, positive: Array, weights: Array | None) -> float:
        raise NotImplementedError

    def measure(self, pair: Pair) -> Sequence[Tensor]:
        # Logarithms keep apart the scores that would round to a probability of 1.
        if not pair.exclusive:
            scores = pair.logits
        elif pair.width == 2:
            scores = 2 * pair.logits - pair.logits.sum(-1, keepdims=True)
        else:
            scores = pair.shifted_logits - pair.log_partition
        return [scores, to_float(pair.actual), *([pair.weighting.weights] if pair.weighting else [])]

    def finish(self, scored: ScoredRows, measured: Sequence[Array]) -> float:
        scores, actual, *weights = measured
        columns = list(zip(*(x.reshape(-1, scored.pair.width).T for x in (scores, actual > 0)), strict=True))
        if (chosen := _scored_class(scored.pair)) is not None:
            column, positive = columns[-1]
            columns = [(column, positive) if chosen else (-column, ~positive)]
        found = [
            self.of_class(column, positive, weights[0] if weights else None)
            for column, positive in columns
            if 0 < np.count_nonzero(positive) < len(column)
        ]
        return float(np.mean(found)) if found else math.nan


@metric("auc")
class AreaUnderCurve(_Ranking):
    """The area under the ROC curve: the chance that a positive outscores a negative. NaN if either is absent."""

    def of_class(self, scores: Array, positive: Array, weights: Array | None) -> float:
        if weights is None:
            return _area(scores.take(np.flatnonzero(positive)), scores)
        positives, negatives = _by_rank(scores, positive, weights)
        return float(positives @ (negatives.cumsum() - negatives / 2) / (positives.sum() * negatives.sum()))


@metric("average_precision")
class AveragePrecision(_Ranking):
    """The mean over positives of the precision among all that score as high. NaN without positives and negatives."""

    def of_class(self, scores: Array, positive: Array, weights: Array | None) -> float:
        positives, negatives = (each[::-1] for each in _by_rank(scores, positive, weights))
        return float(positives @ (positives.cumsum() / (positives + negatives).cumsum()) / positives.sum())


def _area(positives: Array, scores: Array) -> float:
    """The area under the ROC curve, from the positives' mean rank among all scores. A tie counts half."""
    positives, scores = np.sort(positives), np.sort(scores)
    rank = (np.searchsorted(scores, positives, "left") + np.searchsorted(scores, positives, "right")).mean() / 2
    return float(rank - len(positives) / 2) / (len(scores) - len(positives))


def _by_rank(scores: Array, positive: Array, weights: Array | None) -> tuple[Array, Array]:
    """The weight of the positives, and of the negatives, that have each score, from the lowest."""
    shares = 1 if weights is None else weights.repeat(len(scores) // len(weights))  # a row's holds for each step
    ranks = np.unique(scores, return_inverse=True)[1]
    return np.bincount(ranks, shares * positive), np.bincount(ranks, shares * ~positive)


def actual_and_predicted(pair: Pair) -> Tensor | None:
    """Each element's actual class, predicted class and weight, along the last axis. None unless each has one class."""
    if pair.supervision.task != "classification" or not (pair.exclusive or pair.width == 1):
        return None
    both = (pair.actual_index, pair.predicted_index) if pair.exclusive else (pair.actual, pair.predicted)
    weight = constant(1, both[0].shape)
    return concat([*map(to_float, both), pair.weighting.applied(weight) if pair.weighting else weight], -1)
