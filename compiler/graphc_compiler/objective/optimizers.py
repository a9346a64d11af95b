"""Optimizers. Each is a chain of transforms, whose result a step multiplies by the learning rate and subtracts."""

from typing import Any

from graphc_compiler.definition import Definition, Registry, option
from graphc_compiler.objective.transforms import (
    Transform,
    add_decayed_weights,
    add_momentum,
    chain,
    scale_by_adam,
    scale_by_belief,
    scale_by_radam,
    scale_by_root_mean,
    scale_by_root_sum,
    scale_by_trust_ratio,
    scale_by_yogi,
)
from graphc_runtime.errors import GraphcError


def _learning_rate(default: float) -> Any:
    return option("The size of a step, before any schedule.", default=default, minimum=0)


def _decay(subject: str, default: float) -> Any:
    return option(f"The share of {subject} that a step keeps.", default=default, minimum=0, exclusiveMaximum=1)


def _epsilon(default: float) -> Any:
    return option("Keeps the divisor above zero.", default=default, exclusiveMinimum=0)


def _weight_decay(default: float = 0.0) -> Any:
    return option("How strongly every parameter is pulled towards zero.", default=default, minimum=0)


_MEAN, _SQUARE = "the gradient's running mean", "the gradient's running square"


class Optimizer(Definition):
    learning_rate: float = _learning_rate(0.01)  # read at run time, so that changing it compiles nothing

    def transform(self) -> Transform:
        raise NotImplementedError


optimizer = Registry[Optimizer]("optimizer", Optimizer)


@optimizer("sgd")
class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum."""

    learning_rate: float = _learning_rate(0.01)
    momentum: float = _decay("the velocity", 0.0)
    nesterov: bool = option("Whether to look one step of momentum ahead.", default=False)
    weight_decay: float = _weight_decay()

    def __post_init__(self) -> None:
        if self.nesterov and not self.momentum:
            raise GraphcError("`nesterov` needs a `momentum`, such as 0.9")

    def transform(self) -> Transform:
        return chain(add_decayed_weights(self.weight_decay), add_momentum(self.momentum, nesterov=self.nesterov))


@optimizer("adam")
class Adam(Optimizer):
    """Steps along the gradient's mean, over its root mean square (Kingma and Ba, 2015)."""

    learning_rate: float = _learning_rate(1e-3)
    beta_1: float = _decay(_MEAN, 0.9)
    beta_2: float = _decay(_SQUARE, 0.999)
    epsilon: float = _epsilon(1e-8)
    weight_decay: float = _weight_decay()

    def transform(self) -> Transform:
        return chain(add_decayed_weights(self.weight_decay), scale_by_adam(self.beta_1, self.beta_2, self.epsilon))


@optimizer("adamw")
class AdamW(Adam):
    """Adam with weight decay kept out of its averages (Loshchilov and Hutter, 2019)."""

    weight_decay: float = _weight_decay(0.01)

    def transform(self) -> Transform:
        return chain(scale_by_adam(self.beta_1, self.beta_2, self.epsilon), add_decayed_weights(self.weight_decay))


@optimizer("radam")
class RAdam(Adam):
    """Adam that scales down its early steps, while its averages are still noisy (Liu et al., 2020)."""

    def transform(self) -> Transform:
        return chain(add_decayed_weights(self.weight_decay), scale_by_radam(self.beta_1, self.beta_2, self.epsilon))


@optimizer("adabelief")
class AdaBelief(Adam):
    """Adam that divides by the gradient's spread about its mean (Zhuang et al., 2020)."""

    epsilon: float = _epsilon(1e-16)

    def transform(self) -> Transform:
        return chain(add_decayed_weights(self.weight_decay), scale_by_belief(self.beta_1, self.beta_2, self.epsilon))


@optimizer("yogi")
class Yogi(Adam):
    """Adam whose running square changes by bounded steps (Zaheer et al., 2018)."""

    learning_rate: float = _learning_rate(0.01)
    epsilon: float = _epsilon(1e-3)

    def transform(self) -> Transform:
        return chain(add_decayed_weights(self.weight_decay), scale_by_yogi(self.beta_1, self.beta_2, self.epsilon))


@optimizer("lamb")
class LAMB(Adam):
    """AdamW with each parameter's step sized by the parameter's own norm (You et al., 2020)."""

    learning_rate: float = _learning_rate(0.01)
    epsilon: float = _epsilon(1e-6)

    def transform(self) -> Transform:
        adam = scale_by_adam(self.beta_1, self.beta_2, self.epsilon)
        return chain(adam, add_decayed_weights(self.weight_decay), scale_by_trust_ratio)


@optimizer("rmsprop")
class RMSprop(Optimizer):
    """Divides the gradient by its running root mean square."""

    learning_rate: float = _learning_rate(0.01)
    decay: float = _decay(_SQUARE, 0.99)
    epsilon: float = _epsilon(1e-8)
    momentum: float = _decay("the velocity", 0.0)
    centered: bool = option("Whether to divide by the gradient's spread about its mean instead.", default=False)
    weight_decay: float = _weight_decay()

    def transform(self) -> Transform:
        scale = scale_by_root_mean(self.decay, self.epsilon, centered=self.centered)
        return chain(add_decayed_weights(self.weight_decay), scale, add_momentum(self.momentum))


@optimizer("adagrad")
class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares so far (Duchi et al., 2011)."""

    learning_rate: float = _learning_rate(0.01)
    initial_accumulator_value: float = option("Where the sum of squares starts.", default=0.0, minimum=0)
    epsilon: float = _epsilon(1e-10)
    weight_decay: float = _weight_decay()

    def transform(self) -> Transform:
        scale = scale_by_root_sum(self.epsilon, self.initial_accumulator_value)
        return chain(add_decayed_weights(self.weight_decay), scale)
