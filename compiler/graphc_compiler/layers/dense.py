"""The dense layer, and the options that it has in common with convolutions."""

from typing import Literal

from graphc_compiler.definition import option
from graphc_compiler.ir import Tensor, contract
from graphc_compiler.layers.activations import ActivationOption
from graphc_compiler.layers.scope import Initializer, Layer, LayerError, Scope, layer
from graphc_runtime.typing import Shape


class AffineLayer(Layer):
    """A layer with a kernel and a bias."""

    activation: ActivationOption = option("Applied to the result, as a node of its own.", default=None, kw_only=True)
    use_bias: bool = option("Whether to learn an offset.", default=True, kw_only=True)
    kernel_initializer: Initializer = option("How the kernel starts.", default="glorot_uniform", kw_only=True)
    bias_initializer: Initializer = option("How the bias starts.", default="zeros", kw_only=True)
    l1: float = option("Adds `l1 * sum(abs(kernel))` to the loss.", default=0.0, kw_only=True, minimum=0)
    l2: float = option("Adds `l2 * sum(kernel ** 2)` to the loss.", default=0.0, kw_only=True, minimum=0)

    linear = True

    def kernel(self, scope: Scope, shape: Shape) -> Tensor:
        kernel = scope.param("kernel", shape, self.kernel_initializer)
        if self.l1:
            scope.penalize(self.l1 * abs(kernel).sum())
        if self.l2:
            scope.penalize(self.l2 * (kernel * kernel).sum())
        return kernel

    def add_bias(self, scope: Scope, y: Tensor) -> Tensor:
        return y + scope.param("bias", y.shape[-1:], self.bias_initializer) if self.use_bias else y


@layer("dense")
class Dense(AffineLayer):
    """An affine map of the last axis: `x @ kernel + bias`, with a kernel of shape [in, out]."""

    units: int | Literal["auto"] = option(
        "Width of the output. On an output, `auto` is the number of classes or the target's width.",
        minimum=1,
        from_data="width",
    )

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        if x.dtype != "float32":
            raise LayerError(
                f"`dense` needs float32 values, but is given {x.dtype} indices",
                help="put an `embedding` before it, or give the input `dtype: float32`",
            )
        return self.add_bias(scope, contract("...i,io->...o", x, self.kernel(scope, (x.shape[-1], int(self.units)))))
