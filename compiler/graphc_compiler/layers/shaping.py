"""Layers that rearrange values."""

from __future__ import annotations

import math
from collections.abc import Sequence

from graphc_compiler.ir import BATCH, Tensor, format_shape
from graphc_compiler.layers.definition import option
from graphc_compiler.layers.scope import Layer, LayerError, Scope, layer


def feature_axis(x: Tensor, axis: int) -> int:
    """An `axis` option as an index of `x`, where it names any axis but the batch."""
    if not -x.rank < axis < x.rank or axis == 0:
        raise LayerError(
            f"`axis: {axis}` is not among the feature axes of {format_shape(x.shape)}",
            help="the batch is axis 0, so features start at 1; -1 is the last",
            option="axis",
        )
    return axis % x.rank


@layer("flatten")
class Flatten(Layer):
    """Joins every axis but the batch into one."""

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return x.reshape((BATCH, math.prod(x.shape[1:])))


@layer("reshape")
class Reshape(Layer):
    """Gives each example another shape, keeping the order of its values."""

    shape: Sequence[int] = option("The new shape, without the batch axis. One size may be -1: the rest.", minimum=-1)

    def __post_init__(self) -> None:
        if isinstance(self.shape, Sequence) and (0 in self.shape or self.shape.count(-1) > 1):
            raise LayerError("the sizes of a `reshape` are at least 1, but for one that may be -1", option="shape")

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        size, stated = math.prod(x.shape[1:]), abs(math.prod(self.shape))
        shape = [size // stated if width == -1 else width for width in self.shape]
        if math.prod(shape) != size:
            raise LayerError(
                f"cannot reshape {format_shape(x.shape)} to {list(self.shape)}",
                help=f"the sizes must multiply to {size}, the number of values in one example",
                option="shape",
            )
        return x.reshape((BATCH, *shape))
