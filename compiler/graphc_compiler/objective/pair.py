"""An output beside its target, in every form that a loss or a metric asks for."""

import math
from functools import cached_property

from graphc_compiler.ir import (
    BATCH,
    ShapeError,
    Tensor,
    clip,
    equal,
    exp,
    expand_dims,
    format_shape,
    log,
    one_hot,
    sigmoid,
    slice_axis,
    stop_gradient,
    table,
    to_float,
    where,
)
from graphc_compiler.layers.ragged import arange
from graphc_compiler.layers.scope import Trace
from graphc_compiler.objective.supervision import Supervision, split_estimates
from graphc_compiler.objective.weighting import Weighting
from graphc_runtime.errors import GraphcError
from graphc_runtime.estimates import point_index


class Pair:
    """What a loss or a metric is given. Each form is traced once, so that they share work, and keeps the last axis.

    With a `weighting`, the prediction and the target are zero wherever they do not count.
    """

    def __init__(self, trace: Trace, supervision: Supervision, weighting: Weighting | None = None) -> None:
        self.supervision, self.weighting = supervision, weighting
        output = trace.outputs[supervision.output]
        final, logits = trace.logits.get(supervision.output, (None, output))
        self._estimates = split_estimates(output, supervision.estimates)
        if len(self._estimates) > 1:
            output = logits = self._estimates[point_index(supervision.estimates)]
        self.link = "softmax" if final == "log_softmax" else final
        """The function that takes the logits to probabilities, if the network or the loss names one."""
        self.output, self.logits = (self._cleared(x if x.rank > 1 else expand_dims(x, -1)) for x in (output, logits))
        if supervision.expects in ("softmax", "sigmoid"):
            self.link = supervision.expects
        elif supervision.expects == "ranking":
            self.output = self.logits = slice_axis(self.output, -1, 0, 1) - slice_axis(self.output, -1, 1, 2)
            self.link = None

    @property
    def width(self) -> int:
        return self.output.shape[-1]

    @property
    def classes(self) -> int:
        return max(self.width, 2)

    @property
    def exclusive(self) -> bool:
        """Whether the units compete for one class. Otherwise each answers its own yes or no."""
        return self.width > 1 and (self.labels is not None or self.link != "sigmoid")

    @cached_property
    def prediction(self) -> Tensor:
        """The output, after the softmax or sigmoid that its loss implies."""
        return self._cleared(self.probabilities) if self.supervision.expects == self.link else self.output

    @cached_property
    def estimates(self) -> list[Tensor]:
        """Each of the loss's estimates, in the target's shape. The prediction is one of them."""
        return [self._cleared(x) for x in self._estimates] if len(self._estimates) > 1 else [self.prediction]

    @cached_property
    def pinball(self) -> Tensor:
        """The mean over the quantiles of each one's error, weighted by its side. With none, that of the median."""
        quantiles = self.supervision.quantiles
        pairs = zip(quantiles, self.estimates, strict=True) if quantiles else [(0.5, self.prediction)]
        first, *rest = ((x - self.target) * where(x > self.target, 1 - level, -level) for level, x in pairs)
        return sum(rest, first) * (1 / (1 + len(rest)))

    @cached_property
    def target(self) -> Tensor:
        """In float32, with the prediction's shape. Class labels are one-hot, or 0 and 1 for a single unit."""
        if self.labels is None:
            return self._aligned(self.supervision.target, self.output.shape)
        return self._cleared(to_float(self.actual))

    @cached_property
    def labels(self) -> Tensor | None:
        """The target as class indices, or None if it was given as float values."""
        target = self.supervision.target
        return self._aligned(target, self.output.shape[:-1]) if target.dtype == "int32" else None

    @cached_property
    def error(self) -> Tensor:
        return self.prediction - self.target

    @cached_property
    def squared_error(self) -> Tensor:
        return self.error * self.error

    @cached_property
    def absolute_error(self) -> Tensor:
        return abs(self.error)

    @cached_property
    def signs(self) -> Tensor:
        """The target as -1 and 1, whether it was given so or as 0 and 1."""
        return where(self.target > 0, 1, -1)

    @cached_property
    def shifted_logits(self) -> Tensor:
        """The logits minus their maximum, which keeps `exp` from overflowing and cancels out of every gradient."""
        return self.logits - stop_gradient(self.logits.max(-1, keepdims=True))

    @cached_property
    def log_partition(self) -> Tensor:
        """`log(sum(exp(shifted_logits)))`. Subtracting it from the shifted logits gives log-probabilities."""
        return log(self._partition)

    @cached_property
    def probabilities(self) -> Tensor:
        if self._is_probability:
            return clip(self.output, 0, 1)
        if self.width == 1 or self.link == "sigmoid":
            return sigmoid(self.logits)
        return self._powers * (1 / self._partition)

    @cached_property
    def predicted_index(self) -> Tensor:
        """The class with the highest score, as a float. Of equal scores it is the first."""
        if self.supervision.threshold is not None:
            return to_float(self._is_second_class)
        return _first_index(equal(self.shifted_logits, 0))

    @cached_property
    def actual_index(self) -> Tensor:
        if self.labels is not None:
            return to_float(expand_dims(self.labels, -1))
        return _first_index(equal(self.target, self.target.max(-1, keepdims=True)))

    @cached_property
    def predicted(self) -> Tensor:
        """True at the classes that the network chose."""
        if self.exclusive:
            return equal(self.predicted_index, arange(self.width))
        if self.supervision.threshold is not None:
            return self._is_second_class
        return self.logits > (0.5 if self._is_probability else 0)

    @cached_property
    def actual(self) -> Tensor:
        """True at the classes that the target names."""
        if self.labels is not None:
            return one_hot(self.labels, self.width) if self.width > 1 else expand_dims(self.labels, -1) > 0
        return equal(self.actual_index, arange(self.width)) if self.exclusive else self.target > 0.5

    @cached_property
    def outcomes(self) -> tuple[Tensor, Tensor, Tensor]:
        """Ones where a class is predicted and actual, predicted, and actual. A single unit stands for two classes."""
        predicted, actual = to_float(self.predicted), to_float(self.actual)
        if self.width == 1:
            predicted, actual = (to_float(equal(x, arange(2))) for x in (predicted, actual))
        return predicted * actual, predicted, actual

    @cached_property
    def weight(self) -> Tensor | None:
        """The weight of each row's class, if classes have weights."""
        weights = self.supervision.class_weights
        if weights is None:
            return None
        if len(weights) != self.classes:
            name = self.supervision.output
            raise GraphcError(f"`{name}` has {self.classes} classes, but there are {len(weights)} weights")
        if self.width == 1:
            return where(self.actual, weights[1], weights[0])
        if not self.exclusive:  # each unit's positives have a weight
            return where(self.actual, table(weights), 1)
        if self.link == "softmax":
            return self.at_target(table(weights))
        return where(self.actual, table(weights), 0).sum(-1, keepdims=True)

    def at_target(self, values: Tensor) -> Tensor:
        """The value at each row's class, or the sum of the values weighted by a target's shares."""
        chosen = self.target * values if self.labels is None else where(self.actual, values, 0)
        return chosen.sum(-1, keepdims=True)

    @cached_property
    def _is_second_class(self) -> Tensor:
        """By the threshold. A single unit gives the second class's probability."""
        positive, threshold, shares = self.supervision.positive, self.supervision.threshold, self.probabilities
        assert threshold is not None
        if self.width > 1:
            shares = slice_axis(shares, -1, positive, positive + 1)
        is_positive = (shares if positive or self.width > 1 else 1 - shares) > threshold
        return is_positive if positive else ~is_positive

    @cached_property
    def _powers(self) -> Tensor:
        return exp(self.shifted_logits)

    @cached_property
    def _partition(self) -> Tensor:
        return self._powers.sum(-1, keepdims=True)

    @property
    def _is_probability(self) -> bool:
        """Whether the output is one unit with no sigmoid, which a regression loss fits to 0 and 1 directly."""
        return self.width == 1 and self.link is None and self.supervision.expects == "values"

    def _aligned(self, target: Tensor, shape: tuple[int, ...]) -> Tensor:
        """`target`, reshaped to `shape`. It is never broadcast, which would compare it with the wrong values."""
        given, wanted = ([size for size in sizes if size not in (1, BATCH)] for sizes in (target.shape, shape))
        flattened = min(len(given), len(wanted)) == 1 and math.prod(given) == math.prod(wanted)
        if given != wanted and not flattened:
            help = "\nhelp: `flatten` or pool before the last layer" if len(wanted) > len(given) else ""
            raise ShapeError(
                f"output `{self.supervision.output}` has shape {format_shape(self.output.shape)}, "
                f"which does not fit a target of shape {format_shape(target.shape)}{help}"
            )
        return self._cleared(target.reshape(shape))

    def _cleared(self, x: Tensor) -> Tensor:
        return self.weighting.cleared(x) if self.weighting else x


def _first_index(condition: Tensor) -> Tensor:
    return -where(condition, -arange(condition.shape[-1]), -math.inf).max(-1, keepdims=True)
