"""Activations: layers with no weights that can also be the `activation` option of another. Formulas are PyTorch's."""

import math
from collections.abc import Callable
from typing import Annotated

from graphc_compiler import ir
from graphc_compiler.definition import Config, Registry, option
from graphc_compiler.ir import Tensor
from graphc_compiler.layers.scope import Layer, LayerError, Scope, layer
from graphc_compiler.layers.sequences import masked
from graphc_compiler.layers.shaping import feature_axis

activations = Registry[Layer]("activation", Layer)

type ActivationOption = Annotated[Config | Layer | None, activations]
"""An option named `activation` with this type becomes a node of its own."""


def activation[C: type](kind: str) -> Callable[[C], C]:
    """Define a layer that is also an activation."""
    return lambda cls: layer(kind)(activations(kind)(cls))


def _elu(x: Tensor, alpha: float, width: float = 1.0) -> Tensor:
    # Clamping keeps the unused branch finite. Otherwise its zero gradient, times infinity, would be NaN.
    return ir.where(x > 0, x, alpha * ir.expm1(ir.where(x > 0, 0, x) * (1 / width)))


def _hard_sigmoid(x: Tensor) -> Tensor:
    return ir.clip(x + 3, 0, 6) * (1 / 6)


@activation("linear")
class Identity(Layer):
    """`x`, unchanged."""

    keeps_range = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return x


@activation("relu")
class ReLU(Layer):
    """`max(x, 0)`."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return ir.maximum(x, 0)


@activation("relu6")
class ReLU6(Layer):
    """`x`, clipped to [0, 6]."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return ir.clip(x, 0, 6)


@activation("leaky_relu")
class LeakyReLU(Layer):
    """`x` above zero, `alpha * x` below."""

    alpha: float = option("The slope below zero.", default=0.01)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return ir.where(x > 0, x, self.alpha * x)


@activation("elu")
class ELU(Layer):
    """`x` above zero, `alpha * (exp(x) - 1)` below."""

    alpha: float = option("How far below zero the result can go.", default=1.0)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return _elu(x, self.alpha)


@activation("celu")
class CELU(Layer):
    """`x` above zero, `alpha * (exp(x / alpha) - 1)` below."""

    alpha: float = option("How far below zero the result can go.", default=1.0, exclusiveMinimum=0)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return _elu(x, self.alpha, self.alpha)


@activation("selu")
class SELU(Layer):
    """`1.0507 * elu(x)` with `alpha` 1.6733, which keeps mean zero and variance one from layer to layer."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return 1.0507009873554805 * _elu(x, 1.6732632423543772)


@activation("gelu")
class GELU(Layer):
    """`x * (1 + erf(x / sqrt(2))) / 2`."""

    approximate: bool = option("Whether to use the approximation by `tanh`.", default=False)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        if self.approximate:
            return 0.5 * x * (1 + ir.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
        return 0.5 * x * (1 + ir.erf(x * math.sqrt(0.5)))


@activation("silu")
class SiLU(Layer):
    """`x * sigmoid(x)`, also known as swish."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return x * ir.sigmoid(x)


@activation("mish")
class Mish(Layer):
    """`x * tanh(softplus(x))`."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return x * ir.tanh(ir.softplus(x))


@activation("sigmoid")
class Sigmoid(Layer):
    """`1 / (1 + exp(-x))`."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return ir.sigmoid(x)


@activation("log_sigmoid")
class LogSigmoid(Layer):
    """`log(sigmoid(x))`."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return -ir.softplus(-x)


@activation("hard_sigmoid")
class HardSigmoid(Layer):
    """`x / 6 + 1 / 2`, clipped to [0, 1]."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return _hard_sigmoid(x)


@activation("hard_silu")
class HardSiLU(Layer):
    """`x * hard_sigmoid(x)`, also known as hard swish."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return x * _hard_sigmoid(x)


@activation("tanh")
class Tanh(Layer):
    """The hyperbolic tangent."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return ir.tanh(x)


@activation("hard_tanh")
class HardTanh(Layer):
    """`x`, clipped to [-1, 1]."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return ir.clip(x, -1, 1)


@activation("softplus")
class Softplus(Layer):
    """`log(1 + exp(x))`."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return ir.softplus(x)


@activation("softsign")
class Softsign(Layer):
    """`x / (1 + abs(x))`."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return x / (1 + abs(x))


@activation("exp")
class Exp(Layer):
    """The exponential."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return ir.exp(x)


_MASKED_LOGIT = -1e30
"""Replaces padding. Its exponential is zero but, unlike minus infinity, it gives no NaN in a row of only padding."""


class AlongAxis(Layer):
    axis: int = option("The axis to sum over. The batch is axis 0, and -1 is the last.", default=-1)

    def steps_mask(self, x: Tensor, mask: Tensor | None) -> Tensor | None:
        """The padding mask if `axis` is the time axis, and otherwise None."""
        return mask if feature_axis(x, self.axis) == 1 else None

    def classes_axis(self, x: Tensor) -> int:
        axis = feature_axis(x, self.axis)
        if x.shape[axis] == 1:
            raise LayerError(
                f"`{self.kind}` over one unit gives the same result whatever its input",
                help="use `sigmoid` for one unit, or give each class a unit of its own",
            )
        return axis


@activation("softmax")
class Softmax(AlongAxis):
    """`exp(x) / sum(exp(x))`: probabilities that add up to one."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        mask = self.steps_mask(x, scope.mask)
        return masked(ir.softmax(masked(x, mask, _MASKED_LOGIT), self.classes_axis(x)), mask)


@activation("log_softmax")
class LogSoftmax(AlongAxis):
    """`x - log(sum(exp(x)))`."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        mask = self.steps_mask(x, scope.mask)
        return masked(ir.log_softmax(masked(x, mask, _MASKED_LOGIT), self.classes_axis(x)), mask)


@activation("log_sumexp")
class LogSumExp(AlongAxis):
    """`log(sum(exp(x)))`. The axis stays, with size one."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        mask = self.steps_mask(x, scope.mask)
        y = ir.log_sum_exp(masked(x, mask, _MASKED_LOGIT), feature_axis(x, self.axis))
        return y if mask is None else masked(y, ir.to_float(mask).max(1) > 0)
