"""Layers that standardize values, then scale them by `gamma` and shift them by `beta` along the last axis."""

from collections.abc import Sequence

from graphc_compiler.definition import option
from graphc_compiler.ir import Tensor, constant, maximum, sqrt, stop_gradient
from graphc_compiler.layers.scope import Layer, LayerError, Scope, layer
from graphc_compiler.layers.sequences import masked_mean, real_count
from graphc_compiler.layers.windows import space_of


class _Moments:
    """The mean and variance over some axes, traced so that the gradient needs only one pass of two sums.

    The variance's gradient with respect to the mean is zero, so `centered` treats the mean as a constant. The mean's
    other gradient flows through `drift`, whose value is zero and whose shape is only that of the mean.
    """

    def __init__(self, x: Tensor, axes: Sequence[int], mask: Tensor | None) -> None:
        if all(x.shape[axis] == 1 for axis in axes):
            raise LayerError("this layer would standardize each value alone, which gives one result for every input")
        self.mean = masked_mean(x, axes, mask)
        fixed = stop_gradient(self.mean)
        self.centered, self.drift = x - fixed, fixed - self.mean
        self.variance = masked_mean(self.centered * self.centered, axes, mask)

    def standardized(self, epsilon: float, gamma: Tensor | None = None, beta: Tensor | None = None) -> Tensor:
        """Give `gamma` and `beta` where they are constant over the axes, to fold them into one multiply and add."""
        factor = (1 if gamma is None else gamma) / sqrt(self.variance + epsilon)
        shift = self.drift * factor
        return self.centered * factor + (shift if beta is None else shift + beta)


class _Norm(Layer):
    epsilon: float = option("Added to the variance.", default=1e-5, kw_only=True, exclusiveMinimum=0)

    def gamma_and_beta(self, scope: Scope, x: Tensor) -> tuple[Tensor, Tensor]:
        return scope.param("gamma", x.shape[-1:], "ones"), scope.param("beta", x.shape[-1:], "zeros")


@layer("batch_norm")
class BatchNorm(_Norm):
    """Standardizes each channel over the batch in training. Otherwise, or if frozen, it uses running statistics."""

    momentum: float = option(
        "The weight of each batch in the running `mean` and `variance`, as in PyTorch: Keras's 0.99 is 0.01 here.",
        default=0.1,
        minimum=0,
        maximum=1,
    )

    subtracts_mean = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        gamma, beta = self.gamma_and_beta(scope, x)
        mean, variance = scope.state("mean", gamma.shape, "zeros"), scope.state("variance", gamma.shape, "ones")
        if not scope.training or scope.frozen:
            factor = gamma / sqrt(variance + self.epsilon)
            return x * factor + (beta - mean * factor)
        axes = range(x.rank - 1)
        batch, count = _Moments(x, axes, scope.mask), constant(0) + real_count(x, axes, scope.mask)
        unbiased = batch.variance * (count / maximum(count - 1, 1))
        for running, fresh in ((mean, batch.mean), (variance, unbiased)):
            scope.update(running, running + self.momentum * (fresh.reshape(running.shape) - running))
        return batch.standardized(self.epsilon, gamma, beta)


@layer("layer_norm")
class LayerNorm(_Norm):
    """Standardizes over the last axis."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        gamma, beta = self.gamma_and_beta(scope, x)
        return _Moments(x, [x.rank - 1], None).standardized(self.epsilon) * gamma + beta


@layer("rms_norm")
class RMSNorm(Layer):
    """Divides by the root mean square over the last axis. It has no `beta`."""

    epsilon: float = option("Added to the mean square.", default=1e-6, kw_only=True, exclusiveMinimum=0)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        factor = 1 / sqrt((x * x).mean(-1, keepdims=True) + self.epsilon)
        return x * factor * scope.param("gamma", x.shape[-1:], "ones")


@layer("instance_norm")
class InstanceNorm(_Norm):
    """Standardizes each channel of each example over its spatial axes."""

    subtracts_mean = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        moments = _Moments(x, range(1, 1 + len(space_of(x))), scope.mask)
        return moments.standardized(self.epsilon, *self.gamma_and_beta(scope, x))


@layer("group_norm")
class GroupNorm(_Norm):
    """Standardizes each example over its spatial axes and each group of neighbouring channels."""

    groups: int = option("The number of groups.", minimum=1)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        *leading, channels = x.shape
        if channels % self.groups:
            raise LayerError(f"{self.groups} groups do not divide {channels} channels", option="groups")
        groups = (self.groups, channels // self.groups)
        moments = _Moments(x.reshape((*leading, *groups)), [*range(1, x.rank - 1), x.rank], scope.mask)
        gamma, beta = (weight.reshape(groups) for weight in self.gamma_and_beta(scope, x))
        return moments.standardized(self.epsilon, gamma, beta).reshape(x.shape)
