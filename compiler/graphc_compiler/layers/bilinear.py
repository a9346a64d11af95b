"""A layer that is linear in each of two inputs."""

from graphc_compiler.definition import option
from graphc_compiler.ir import Tensor, contract
from graphc_compiler.layers.dense import AffineLayer
from graphc_compiler.layers.scope import LayerError, Scope, layer


@layer("bilinear")
class Bilinear(AffineLayer):
    """`a @ kernel[unit] @ b + bias` over the last axes of two inputs, with a kernel of shape [units, in_a, in_b]."""

    units: int = option("Width of the output.", minimum=1)

    linear = False

    def forward(self, scope: Scope, a: Tensor, b: Tensor) -> Tensor:
        if a.shape[:-1] != b.shape[:-1]:
            raise LayerError("`bilinear` needs inputs that are equal on every axis but the last")
        kernel = self.kernel(scope, (self.units, a.shape[-1], b.shape[-1]))
        return self.add_bias(scope, contract("...oj,...j->...o", contract("...i,oij->...oj", a, kernel), b))
