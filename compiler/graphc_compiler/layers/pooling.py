"""Pooling: a window, or all of space, and a reduction."""

import math

from graphc_compiler.definition import option
from graphc_compiler.ir import Tensor, constant, equal, expand_dims, maximum, where
from graphc_compiler.layers.scope import Layer, LayerError, Scope, layer
from graphc_compiler.layers.sequences import masked_max, masked_mean
from graphc_compiler.layers.windows import Padding, PerAxis, RaggedWindows, Windows, space_of


class _Pool(Layer):
    kernel_size: PerAxis = option("The window's size, for every spatial axis or for each.", default=2, minimum=1)
    strides: PerAxis | None = option("How far the window moves. Left out, by its own size.", default=None, minimum=1)
    padding: Padding = option("As for `conv`.", default="valid", minimum=0)

    keeps_range = reads_neighbors = True

    def reduce(self, x: Tensor, ragged: RaggedWindows, axes: range) -> Tensor:
        """Reduce the windows of `x` over `axes`, and keep them."""
        raise NotImplementedError

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        windows, rank = Windows.over(x, self.kernel_size, self.strides or self.kernel_size, self.padding), x.rank - 2
        if any(max(pair) >= size for pair, size in zip(windows.margins(space_of(x)), windows.sizes, strict=True)):
            raise LayerError("`padding` must be less than `kernel_size`, or a window holds no value", option="padding")
        ragged = RaggedWindows(windows, x, scope.mask)
        y = self.reduce(x, ragged, range(1 + rank, 1 + 2 * rank))
        scope.set_mask(ragged.mask)
        return y.reshape((*y.shape[: 1 + rank], x.shape[-1]))


@layer("max_pool")
class MaxPool(_Pool):
    """The greatest value in each window of (batch, *space, channels)."""

    def reduce(self, x: Tensor, ragged: RaggedWindows, axes: range) -> Tensor:
        peak = ragged.of(x, -math.inf).max(axes, keepdims=True)
        return peak if ragged.mask is None else where(equal(peak, -math.inf), 0, peak)


@layer("avg_pool")
class AvgPool(_Pool):
    """The mean of each window of (batch, *space, channels)."""

    count_padding: bool = option("Whether the zeros of `padding` count, as in PyTorch but not Keras.", default=True)

    def reduce(self, x: Tensor, ragged: RaggedWindows, axes: range) -> Tensor:
        is_padded = ragged.mask is not None
        if self.count_padding and not (is_padded and self.padding == "valid"):
            return ragged.of(x).mean(axes, keepdims=True)
        inside = expand_dims(ragged.of(constant(1, (x.shape[0] if is_padded else 1, *space_of(x)))), -1)
        total, count = ragged.of(x).sum(axes, keepdims=True), inside.sum(axes, keepdims=True)
        return total * (1 / (maximum(count, 1) if is_padded else count))


@layer("global_avg_pool")
class GlobalAvgPool(Layer):
    """Each channel's mean: (batch, *space, channels) to (batch, channels). It ignores a sequence's padding."""

    keeps_range = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return masked_mean(x, range(1, 1 + len(space_of(x))), scope.mask).reshape((x.shape[0], x.shape[-1]))


@layer("global_max_pool")
class GlobalMaxPool(Layer):
    """Each channel's greatest value: (batch, *space, channels) to (batch, channels). It ignores padding."""

    keeps_range = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return masked_max(x, range(1, 1 + len(space_of(x))), scope.mask).reshape((x.shape[0], x.shape[-1]))
