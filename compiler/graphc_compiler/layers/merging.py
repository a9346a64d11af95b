"""Layers that join several inputs."""

import operator
from collections.abc import Sequence
from functools import reduce

from graphc_compiler.definition import option
from graphc_compiler.ir import Tensor, concat, constant, to_float
from graphc_compiler.layers.scope import Layer, LayerError, Scope, layer
from graphc_compiler.layers.shaping import feature_axis


def _aligned(kind: str, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """`inputs`, if they broadcast axis by axis. NumPy's rule for unequal ranks would pair the batch with features."""
    shapes = [x.shape for x in inputs]
    if len(set(map(len, shapes))) > 1 or any(len(set(sizes) - {1}) > 1 for sizes in zip(*shapes, strict=True)):
        raise LayerError(
            f"`{kind}` needs inputs of equal shape",
            help="give the branches the same size on each axis (or size 1), or join them with `concatenate`",
        )
    return inputs


@layer("add")
class Add(Layer):
    """The sum of two or more inputs of equal shape. An axis of size 1 is repeated."""

    def forward(self, scope: Scope, a: Tensor, b: Tensor, *rest: Tensor) -> Tensor:
        return reduce(operator.add, _aligned(self.kind, (a, b, *rest)))


@layer("subtract")
class Subtract(Layer):
    """The first input less the others. An axis of size 1 is repeated."""

    def forward(self, scope: Scope, a: Tensor, b: Tensor, *rest: Tensor) -> Tensor:
        return reduce(operator.sub, _aligned(self.kind, (a, b, *rest)))


@layer("multiply")
class Multiply(Layer):
    """The product of two or more inputs, value by value. An axis of size 1 is repeated."""

    def forward(self, scope: Scope, a: Tensor, b: Tensor, *rest: Tensor) -> Tensor:
        return reduce(operator.mul, _aligned(self.kind, (a, b, *rest)))


@layer("concatenate")
class Concatenate(Layer):
    """Joins two or more inputs along one axis."""

    axis: int = option("The axis to join along. The batch is axis 0, and -1 is the last.", default=-1)

    keeps_range = True

    def forward(self, scope: Scope, a: Tensor, b: Tensor, *rest: Tensor) -> Tensor:
        parts, axis = (a, b, *rest), feature_axis(a, self.axis)
        if any(
            (x.rank, x.shape[:axis], x.shape[axis + 1 :]) != (a.rank, a.shape[:axis], a.shape[axis + 1 :])
            for x in parts
        ):
            raise LayerError(
                f"`concatenate` needs inputs that are equal on every axis but {axis}",
                help="`flatten` or pool the inputs first, or choose another `axis`",
            )
        if axis == 1 and a.rank > 2 and any(mask is not None for mask in scope.masks):
            joined = concat([_real_steps(x, mask) for x, mask in zip(parts, scope.masks, strict=True)], 1) > 0
            scope.set_mask(joined)
            scope.trace.masks_with_gaps.add(joined)
        return concat(parts, axis)


def _real_steps(x: Tensor, mask: Tensor | None) -> Tensor:
    return constant(1, x.shape[:2]) if mask is None else to_float(mask)
