"""Layers that rearrange values."""

import math
from collections.abc import Sequence

from graphc_compiler.definition import option
from graphc_compiler.ir import BATCH, Tensor, format_shape, pad, permute, slice_axis
from graphc_compiler.layers.ragged import Extent
from graphc_compiler.layers.scope import Layer, LayerError, Scope, layer
from graphc_compiler.layers.sequences import masked
from graphc_compiler.layers.windows import space_of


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

    keeps_range = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return x.reshape((BATCH, math.prod(x.shape[1:])))


@layer("reshape")
class Reshape(Layer):
    """Gives each example another shape, keeping the order of its values."""

    shape: Sequence[int] = option("The new shape, without the batch axis. One size may be -1: the rest.", minimum=-1)

    keeps_range = True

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


@layer("transpose")
class Transpose(Layer):
    """Reorders the axes of each example."""

    axes: Sequence[int] | None = option(
        "The new order of the axes after the batch, which are numbered from 1. Left out, they are reversed.",
        default=None,
    )

    keeps_range = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        features = list(range(1, x.rank))
        order = features[::-1] if self.axes is None else list(self.axes)
        if sorted(order) != features:
            raise LayerError(
                f"{order} is not an order of the feature axes of {format_shape(x.shape)}",
                help=f"name each of {features} once; the batch is axis 0 and stays first",
                option="axes",
            )
        scope.set_mask(scope.mask if order[0] == 1 else None)
        return permute(x, [0, *order])


@layer("split")
class Split(Layer):
    """One of the pieces that an axis is cut into. Write a node for each piece that is needed."""

    pieces: int | Sequence[int] = option("The number of equal pieces, or the size of each.", minimum=1)
    index: int = option("Which piece this node gives, from 0.", minimum=0)
    axis: int = option("The axis to cut. The batch is axis 0, and -1 is the last.", default=-1)

    keeps_range = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        axis = feature_axis(x, self.axis)
        length, pieces = x.shape[axis], self.pieces
        sizes = [length // pieces] * min(pieces, length) if isinstance(pieces, int) else list(pieces)
        if sum(sizes) != length:
            wanted = f"{pieces} equal pieces" if isinstance(pieces, int) else f"pieces of {sizes}"
            raise LayerError(f"cannot cut axis {axis} of {format_shape(x.shape)} into {wanted}", option="pieces")
        if self.index >= len(sizes):
            raise LayerError(f"there is no piece {self.index}: they are numbered 0 to {len(sizes) - 1}", option="index")
        start, stop = sum(sizes[: self.index]), sum(sizes[: self.index + 1])
        if axis == 1 and scope.mask is not None:
            scope.set_mask(slice_axis(scope.mask, 1, start, stop))
        return slice_axis(x, axis, start, stop)


@layer("pad")
class Pad(Layer):
    """Extends the spatial axes of (batch, *space, channels) with a constant."""

    padding: int | Sequence[int | Sequence[int]] = option(
        "A width for every side, or for each spatial axis a width or a pair, [before, after].", minimum=0
    )
    value: float = option("What the new positions hold.", default=0.0)

    keeps_range = reads_neighbors = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        rank = len(space_of(x))
        listed = [self.padding] * rank if isinstance(self.padding, int) else self.padding
        pairs = [(width, width) if isinstance(width, int) else width for width in listed]
        if len(pairs) != rank or any(len(pair) != 2 for pair in pairs):
            raise LayerError(
                f"`padding` needs a width or a pair for each spatial axis, and {format_shape(x.shape)} has {rank}",
                help=f"write it as in {[[1, 2]] * rank}",
                option="padding",
            )
        widths = [(0, 0), *((before, after) for before, after in pairs), (0, 0)]
        if scope.mask is not None:
            extent, added = Extent.of(scope.mask), sum(widths[1])
            scope.set_mask(extent.resized(extent.start, extent.length + added).mask(x.shape[1] + added))
        return pad(masked(x, scope.mask, self.value), widths, self.value)
