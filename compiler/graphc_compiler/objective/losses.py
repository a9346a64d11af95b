"""Losses. Each gives values for every row, and the objective takes their mean."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

from graphc_compiler.definition import Definition, Registry, option
from graphc_compiler.ir import Tensor, concat, exp, log, maximum, minimum, softplus, sqrt, table, where
from graphc_compiler.layers.scope import Trace
from graphc_compiler.objective.pair import Pair
from graphc_compiler.objective.supervision import Expectation, split_estimates
from graphc_runtime.errors import GraphcError
from graphc_runtime.estimates import NORMAL, POSITIVE_MEAN, Estimates, point_index
from graphc_runtime.typing import Task

_LEAST_DEVIATION, _LEAST_MEAN = 1e-5, 1e-20


class Loss(Definition):
    expects: ClassVar[Expectation] = "values"
    task: ClassVar[Task | None] = None
    """The task that choosing this loss implies."""
    keeps_units: ClassVar[bool] = False
    """Whether the target must keep its own units, since standardizing it would change the loss's meaning."""
    weighs_classes: ClassVar[bool] = False
    """Whether `forward` applies class weights itself, and the mean divides by their sum. Otherwise they scale it."""

    @property
    def estimates(self) -> Estimates:
        return ()

    def estimate(self, output: Tensor, *, is_activated: bool) -> Tensor:
        """The `estimates`, from the last node's values. They are the model's output, which `forward` is given."""
        return output

    def forward(self, pair: Pair) -> Tensor:
        raise NotImplementedError

    def mismatch(self, output: str, final: str | None, width: int | None, earlier: str | None = None) -> str | None:
        """Why the loss cannot read an output with this `final` activation and `width` units. None if it can.

        `earlier` names a softmax or sigmoid node that the output's values have passed through, but do not end in.
        """
        if self.expects in ("softmax", "sigmoid") and earlier:
            repair = "make it the last node, over the last axis, or remove it"
            return f"`{self.kind}` would apply a {self.expects} to the probabilities of `{earlier}`; {repair}"
        link = "softmax" if final == "log_softmax" else final
        other = "binary_cross_entropy" if self.expects == "softmax" else "categorical_cross_entropy"
        if self.expects == "softmax" and width == 1:
            return f"`{self.kind}` needs a unit for each class, but `{output}` has one; use `{other}`"
        if self.expects in ("softmax", "sigmoid") and link not in (None, self.expects):
            repair = f"use {self.expects}, or `{other}`"
            return f"`{self.kind}` goes with {self.expects}, but `{output}` is a {link}; {repair}"
        if self.expects == "ranking" and width not in (None, 2):
            return f"`{self.kind}` compares 2 scores, but `{output}` has {width}"
        return None


loss = Registry[Loss]("loss", Loss)


def default_loss(trace: Trace, output: str, task: Task, is_multilabel: bool = False) -> Loss:
    if task == "regression":
        return loss.build("mean_squared_error")
    final, _ = trace.logits.get(output, (None, None))
    binary = final == "sigmoid" or (is_multilabel and final is None) or abs(trace.outputs[output].shape[-1]) == 1
    return loss.build("binary_cross_entropy" if binary else "categorical_cross_entropy")


class _Regression(Loss):
    task = "regression"


class _Classification(Loss):
    task = "classification"


@loss("mean_squared_error")
class MeanSquaredError(_Regression):
    """The square of the error."""

    def forward(self, pair: Pair) -> Tensor:
        return pair.squared_error


@loss("mean_absolute_error")
class MeanAbsoluteError(_Regression):
    """The size of the error."""

    def forward(self, pair: Pair) -> Tensor:
        return pair.absolute_error


@loss("huber")
class Huber(_Regression):
    """Half the squared error up to `delta`, and linear beyond, so that outliers pull less."""

    delta: float = option("The error at which the loss turns linear.", default=1.0, exclusiveMinimum=0)

    def forward(self, pair: Pair) -> Tensor:
        size = pair.absolute_error
        return where(size < self.delta, 0.5 * pair.squared_error, self.delta * (size - 0.5 * self.delta))


@loss("log_cosh")
class LogCosh(_Regression):
    """The logarithm of the error's hyperbolic cosine: a smooth Huber loss."""

    def forward(self, pair: Pair) -> Tensor:
        size, square = pair.absolute_error, pair.squared_error
        # Near zero the closed form is a difference of near equals, so its Taylor series is used.
        return where(size < 0.1, square * (0.5 - square * (1 / 12)), size + softplus(-2 * size) - math.log(2))


@loss("poisson")
class Poisson(_Regression):
    """For counts: `rate - count * log(rate)`. End the network in `softplus` or `exp` to keep the rate positive."""

    keeps_units = True

    def forward(self, pair: Pair) -> Tensor:
        return pair.prediction - pair.target * log(pair.prediction + 1e-8)


@loss("quantile")
class Quantile(_Regression):
    """The pinball loss, which fits a quantile. Several each get a unit, and never cross."""

    quantiles: Sequence[float] = option(
        "One quantile, or several in rising order.", default=(0.5,), exclusiveMinimum=0, exclusiveMaximum=1, minItems=1
    )

    def __post_init__(self) -> None:
        given = self.quantiles
        vars(self)["quantiles"] = quantiles = (given,) if isinstance(given, float | int) else tuple(given)
        if any(low >= high for low, high in pairwise(quantiles)):
            raise GraphcError(f"`quantiles` must be in rising order, with none repeated, but are {list(quantiles)}")

    @property
    def estimates(self) -> Estimates:
        return tuple(map(float, self.quantiles)) if len(self.quantiles) > 1 else ()

    def estimate(self, output: Tensor, *, is_activated: bool) -> Tensor:
        """The middle one is free, and each other unit is a gap. Zeros give the gaps of a standard normal."""
        from statistics import NormalDist

        parts, middle = split_estimates(output, self.estimates), point_index(self.estimates)
        normal = list(map(NormalDist().inv_cdf, self.quantiles))
        for outer in (*reversed(range(middle)), *range(middle + 1, len(parts))):
            inner = outer + 1 if outer < middle else outer - 1
            parts[outer] = parts[inner] + _positive(parts[outer]) * (normal[outer] - normal[inner])
        return concat(parts, -1)

    def forward(self, pair: Pair) -> Tensor:
        return pair.pinball


@loss("gaussian")
class Gaussian(_Regression):
    """The negative log-likelihood of a normal distribution, with a unit for its mean and one for its deviation."""

    @property
    def estimates(self) -> Estimates:
        return NORMAL

    def estimate(self, output: Tensor, *, is_activated: bool) -> Tensor:
        mean, spread = split_estimates(output, NORMAL)
        return concat([mean, _positive(spread) + _LEAST_DEVIATION], -1)

    def forward(self, pair: Pair) -> Tensor:
        deviation = maximum(pair.estimates[1], _LEAST_DEVIATION / 2)  # it is zero where a row has no weight
        distance = pair.error / deviation
        return 0.5 * distance * distance + log(deviation) + 0.5 * math.log(math.tau)


@loss("tweedie")
class Tweedie(_Regression):
    """The Tweedie deviance, for amounts that are often exactly zero and never negative. It predicts their mean."""

    power: float = option(
        "Near 1 is like `poisson`, and near 2 like a gamma.", default=1.5, exclusiveMinimum=1, exclusiveMaximum=2
    )

    @property
    def estimates(self) -> Estimates:
        return POSITIVE_MEAN

    def estimate(self, output: Tensor, *, is_activated: bool) -> Tensor:
        return output if is_activated else exp(minimum(output, 60))

    def forward(self, pair: Pair) -> Tensor:
        target, low, high = pair.target, 1 - self.power, 2 - self.power
        log_mean, log_target = (log(maximum(x, _LEAST_MEAN)) for x in (pair.prediction, target))
        best = where(target > 0, exp(high * log_target), 0) / (low * high)
        return 2 * (best - target * exp(low * log_mean) / low + exp(high * log_mean) / high)


def _positive(x: Tensor) -> Tensor:
    """It is 1 at 0."""
    return softplus(x) * (1 / math.log(2))


@loss("cosine_similarity")
class CosineSimilarity(_Regression):
    """One less the cosine of the angle between prediction and target, along the last axis."""

    keeps_units = True

    def forward(self, pair: Pair) -> Tensor:
        first, second = (sqrt((x * x).sum(-1) + 1e-12) for x in (pair.prediction, pair.target))
        return 1 - (pair.prediction * pair.target).sum(-1) / (first * second)


@loss("binary_cross_entropy")
class BinaryCrossEntropy(_Classification):
    """For two classes, or a yes or no in each unit. It sees exactly one sigmoid."""

    expects = "sigmoid"

    label_smoothing: float = option("The share of a target that is spread evenly.", default=0.0, minimum=0, maximum=1)

    def forward(self, pair: Pair) -> Tensor:
        logits, smoothing = pair.logits, self.label_smoothing
        if pair.labels is not None and not smoothing:
            return softplus(logits * where(pair.actual, -1, 1))
        target = pair.target * (1 - smoothing) + smoothing / 2 if smoothing else pair.target
        return softplus(logits) - logits * target


@loss("categorical_cross_entropy")
class CategoricalCrossEntropy(_Classification):
    """For one class out of several, given as labels or one-hot rows. It sees exactly one softmax."""

    expects = "softmax"
    weighs_classes = True

    label_smoothing: float = option("The share of a target that is spread evenly.", default=0.0, minimum=0, maximum=1)

    def forward(self, pair: Pair) -> Tensor:
        smoothing = self.label_smoothing
        if pair.labels is not None and not smoothing:
            surprise = pair.log_partition - pair.at_target(pair.shifted_logits)
            return surprise if pair.weight is None else surprise * pair.weight
        shares = pair.target * (1 - smoothing) + smoothing / pair.width if smoothing else pair.target
        if pair.supervision.class_weights is not None:
            shares = shares * table(pair.supervision.class_weights)
        return (shares * (pair.log_partition - pair.shifted_logits)).sum(-1, keepdims=True)


@loss("kl_divergence")
class KLDivergence(_Classification):
    """How far the predicted distribution is from the target's. It sees exactly one softmax."""

    expects = "softmax"

    def forward(self, pair: Pair) -> Tensor:
        log_ratio = pair.log_partition - pair.shifted_logits
        if pair.labels is None:
            log_ratio = log_ratio + log(where(pair.target > 0, pair.target, 1))
        return pair.at_target(log_ratio)


@loss("hinge")
class Hinge(_Classification):
    """`max(0, 1 - sign * score)`, where the sign is 1 for a positive target and -1 otherwise."""

    expects = "margins"

    def forward(self, pair: Pair) -> Tensor:
        return maximum(1 - pair.signs * pair.prediction, 0)


@loss("categorical_hinge")
class CategoricalHinge(_Classification):
    """How far the right class falls short of leading the best other class by 1."""

    expects = "margins"

    def forward(self, pair: Pair) -> Tensor:
        if pair.width == 1:
            return Hinge().forward(pair)
        rival = where(pair.actual, -math.inf, pair.prediction).max(-1, keepdims=True)
        return maximum(1 + rival - pair.at_target(pair.prediction), 0)


@loss("soft_margin")
class SoftMargin(_Classification):
    """`log(1 + exp(-sign * score))`, where the sign is 1 for a positive target and -1 otherwise."""

    expects = "margins"

    def forward(self, pair: Pair) -> Tensor:
        return softplus(-pair.signs * pair.prediction)


@loss("margin_ranking")
class MarginRanking(_Classification):
    """For an output of two scores: the first should lead where the target is positive, and the second elsewhere."""

    expects = "ranking"

    margin: float = option("The lead that is enough.", default=0.0, minimum=0)

    def forward(self, pair: Pair) -> Tensor:
        return maximum(self.margin - pair.signs * pair.prediction, 0)
