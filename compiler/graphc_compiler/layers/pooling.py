"""Pooling: a window, or all of space, and a reduction."""

import math

from graphc_compiler.ir import Tensor, constant, expand_dims
from graphc_compiler.layers.definition import option
from graphc_compiler.layers.scope import Layer, LayerError, Scope, layer
from graphc_compiler.layers.sequences import masked_max, masked_mean
from graphc_compiler.layers.windows import Padding, PerAxis, Windows, space_of


class _Pool(Layer):
    kernel_size: PerAxis = option("The window's size, for every spatial axis or for each.", default=2, minimum=1)
    strides: PerAxis | None = option("How far the window moves. Left out, by its own size.", default=None, minimum=1)
    padding: Padding = option("As for `conv`.", default="valid", minimum=0)

    selects = True

    def reduce(self, x: Tensor, windows: Windows, axes: range, real: Tensor | None) -> Tensor:
        """Reduce the windows of `x` over `axes`, and keep them."""
        raise NotImplementedError

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        windows, rank = Windows.over(x, self.kernel_size, self.strides or self.kernel_size, self.padding), x.rank - 2
        if any(max(pair) >= size for pair, size in zip(windows.margins(space_of(x)), windows.sizes, strict=True)):
            raise LayerError("`padding` must be less than `kernel_size`, or a window holds no value", option="padding")
        y = self.reduce(x, windows, range(1 + rank, 1 + 2 * rank), windows.real(scope.mask))
        scope.set_mask(windows.mask_after(scope.mask))
        return y.reshape((*y.shape[: 1 + rank], x.shape[-1]))


@layer("max_pool")
class MaxPool(_Pool):
    """The greatest value in each window of (batch, *space, channels)."""

    def reduce(self, x: Tensor, windows: Windows, axes: range, real: Tensor | None) -> Tensor:
        return masked_max(windows.of(x, -math.inf), axes, real)


@layer("avg_pool")
class AvgPool(_Pool):
    """The mean of each window of (batch, *space, channels)."""

    count_padding: bool = option("Whether the zeros of `padding` count, as in PyTorch but not Keras.", default=True)

    def reduce(self, x: Tensor, windows: Windows, axes: range, real: Tensor | None) -> Tensor:
        if real is None and not self.count_padding:
            inside = expand_dims(windows.of(constant(1, (1, *space_of(x)))), -1)
            return windows.of(x).sum(axes, keepdims=True) * (1 / inside.sum(axes, keepdims=True))
        return masked_mean(windows.of(x), axes, real)


@layer("global_avg_pool")
class GlobalAvgPool(Layer):
    """Each channel's mean: (batch, *space, channels) to (batch, channels). It ignores a sequence's padding."""

    selects = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return masked_mean(x, range(1, 1 + len(space_of(x))), scope.mask).reshape((x.shape[0], x.shape[-1]))


@layer("global_max_pool")
class GlobalMaxPool(Layer):
    """Each channel's greatest value: (batch, *space, channels) to (batch, channels). It ignores padding."""

    selects = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return masked_max(x, range(1, 1 + len(space_of(x))), scope.mask).reshape((x.shape[0], x.shape[-1]))
