"""The parts that optimizers are chained from. Each maps a gradient, or an earlier part's result, to a new one.

The last result is multiplied by the learning rate and subtracted from the weight. Scalars that depend only on the
step's number, such as bias corrections, are traced when a transform is made, so that all weights share them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add

from graphc_compiler.ir import (
    Tensor,
    clip,
    constant,
    expm1,
    maximum,
    minimum,
    placeholder,
    sqrt,
    step_number,
    to_float,
    where,
)
from graphc_runtime.typing import Shape


@dataclass(frozen=True)
class Moment:
    """An array that an optimizer keeps between steps, such as Adam's running mean of a gradient."""

    shape: Shape
    initial: float


@dataclass
class Parameter:
    """A weight as an optimizer sees it. Transforms record here the moments that they keep for it."""

    name: str
    value: Tensor
    decay: float = 1.0
    """How many times the optimizer's weight decay it gets."""
    moments: dict[str, Moment] = field(default_factory=dict)
    next_moments: dict[Tensor, Tensor] = field(default_factory=dict)
    """Each moment's value after this step, by its placeholder."""

    def track(self, name: str, advance: Callable[[Tensor], Tensor], initial: float = 0.0) -> Tensor:
        """Declare a moment that `advance` updates at each step, and give its value after this step."""
        key = f"{self.name}.{name}"
        old = placeholder("moment", key, self.value.shape)
        self.moments[key] = Moment(old.shape, initial)
        self.next_moments[old] = advance(old)
        return self.next_moments[old]

    def average(self, name: str, value: Tensor, decay: float, initial: float = 0.0) -> Tensor:
        """An exponential moving average of `value`."""
        return self.track(name, lambda old: old + (1 - decay) * (value - old), initial)


type Transform = Callable[[Tensor, Parameter], Tensor]


def moments_per_weight(transform: Transform) -> int:
    sample = Parameter("", placeholder("weight", "", (1,)))
    transform(sample.value, sample)
    return len(sample.moments)


def chain(*transforms: Transform) -> Transform:
    return lambda direction, parameter: reduce(lambda so_far, part: part(so_far, parameter), transforms, direction)


def add_decayed_weights(decay: float) -> Transform:
    def transform(direction: Tensor, parameter: Parameter) -> Tensor:
        own = decay * parameter.decay
        return direction + own * parameter.value if own else direction

    return transform


def add_momentum(momentum: float, *, nesterov: bool = False) -> Transform:
    def transform(direction: Tensor, parameter: Parameter) -> Tensor:
        velocity = parameter.track("velocity", lambda old: momentum * old + direction)
        return direction + momentum * velocity if nesterov else velocity

    return transform if momentum else chain()


def scale_by_root_sum(epsilon: float, initial: float) -> Transform:
    """Adagrad: divides by the root of the sum of squared gradients."""

    def transform(gradient: Tensor, parameter: Parameter) -> Tensor:
        return gradient / (sqrt(parameter.track("square", lambda old: old + gradient * gradient, initial)) + epsilon)

    return transform


def scale_by_root_mean(decay: float, epsilon: float, *, centered: bool) -> Transform:
    """RMSprop: divides by the root of a moving average of squared gradients."""

    def transform(gradient: Tensor, parameter: Parameter) -> Tensor:
        square = parameter.average("square", gradient * gradient, decay)
        if centered:
            mean = parameter.average("mean", gradient, decay)
            square = maximum(square - mean * mean, 0)  # rounding can take a steady gradient's variance below zero
        return gradient / (sqrt(square) + epsilon)

    return transform


def scale_by_adam(beta_1: float, beta_2: float, epsilon: float) -> Transform:
    return _mean_over_root(beta_1, beta_2, *_corrected_divisor(beta_1, beta_2, epsilon))


def scale_by_radam(beta_1: float, beta_2: float, epsilon: float) -> Transform:
    """RAdam. `length` is the moving average's effective length, its paper's rho, and `limit` what that tends to."""
    first, second = _bias_correction(beta_1), _bias_correction(beta_2)
    limit = 2 / (1 - beta_2) - 1
    length = limit - 2 * _steps_taken() * (1 - second) / second
    rectifier = sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
    # Until the average is long enough to trust, the step is plain momentum.
    root_factor = where(length > 5, first / (rectifier * sqrt(second)), 0)
    return _mean_over_root(beta_1, beta_2, root_factor, where(length > 5, epsilon * root_factor, first))


def _mean_over_root(beta_1: float, beta_2: float, root_factor: Tensor, addend: Tensor) -> Transform:
    def transform(gradient: Tensor, parameter: Parameter) -> Tensor:
        mean = parameter.average("mean", gradient, beta_1)
        square = parameter.average("square", gradient * gradient, beta_2)
        return mean / (sqrt(square) * root_factor + addend)

    return transform


def scale_by_belief(beta_1: float, beta_2: float, epsilon: float, root_epsilon: float = 1e-16) -> Transform:
    """`root_epsilon` is Optax's `eps_root`: each step adds it to the square, under the root."""
    root_factor, addend = _corrected_divisor(beta_1, beta_2, epsilon)

    def transform(gradient: Tensor, parameter: Parameter) -> Tensor:
        mean = parameter.average("mean", gradient, beta_1)
        surprise = gradient - mean
        square = parameter.average("square", surprise * surprise + root_epsilon / (1 - beta_2), beta_2)
        return mean / (sqrt(square) * root_factor + addend)

    return transform


def scale_by_yogi(beta_1: float, beta_2: float, epsilon: float, initial: float = 1e-6) -> Transform:
    root_factor, addend = _corrected_divisor(beta_1, beta_2, epsilon)

    def transform(gradient: Tensor, parameter: Parameter) -> Tensor:
        mean = parameter.average("mean", gradient, beta_1)
        fresh, rate = gradient * gradient, 1 - beta_2
        square = parameter.track(
            "square", lambda old: old + where(old < fresh, rate, where(old > fresh, -rate, 0)) * fresh, initial
        )
        return mean / (sqrt(square) * root_factor + addend)

    return transform


def scale_by_trust_ratio(direction: Tensor, parameter: Parameter) -> Tensor:
    weight_norm, update_norm = _norm([parameter.value]), _norm([direction])
    return direction * where((weight_norm > 0) & (update_norm > 0), weight_norm / update_norm, 1)


def clip_gradients(gradients: Sequence[Tensor], norm: float | None, value: float | None) -> list[Tensor]:
    """Limit each element to `value`, and then the length of all the gradients together to `norm`."""
    gradients = [gradient if value is None else clip(gradient, -value, value) for gradient in gradients]
    if norm is None:
        return gradients
    factor = minimum(norm / (_norm(gradients) + 1e-6), 1)
    return [gradient * factor for gradient in gradients]


def _norm(tensors: Sequence[Tensor]) -> Tensor:
    return sqrt(reduce(add, ((x * x).sum() for x in tensors)))


def _steps_taken() -> Tensor:
    return to_float(step_number()) + 1


def _bias_correction(decay: float) -> Tensor:
    """`1 - decay ** steps`. Dividing by it corrects a moving average for having started at zero."""
    return -expm1(_steps_taken() * math.log(decay)) if decay else constant(1)


def _corrected_divisor(beta_1: float, beta_2: float, epsilon: float) -> tuple[Tensor, Tensor]:
    """Adam's two bias corrections, moved into its divisor: `mean / (sqrt(square) * root_factor + addend)`."""
    first = _bias_correction(beta_1)
    return first / sqrt(_bias_correction(beta_2)), first * epsilon
