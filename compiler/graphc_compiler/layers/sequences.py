"""Operations that ignore the padding of sequences. A mask is (batch, time), true at real steps; None is no padding."""

import math
from collections.abc import Sequence

from graphc_compiler.ir import Tensor, count, format_shape, maximum, to_float, where
from graphc_compiler.layers.scope import LayerError


def sequence_shape(x: Tensor) -> tuple[int, int]:
    """The steps and features of a sequence."""
    if x.dtype != "float32":
        raise LayerError(f"this layer needs float32 values, but is given {x.dtype} indices", help="add an `embedding`")
    if x.rank != 3:
        raise LayerError(
            f"this layer needs a sequence, (batch, steps, features), but is given {format_shape(x.shape)}",
            help="`reshape` it to [steps, features], or give an `lstm` or `gru` before it `return_sequences: true`",
        )
    return x.shape[1], x.shape[2]


def expand_like(mask: Tensor, x: Tensor) -> Tensor:
    """`mask`, with axes of size one added at the end so that it broadcasts against `x`."""
    return mask.reshape((*mask.shape, *[1] * (x.rank - mask.rank)))


def masked(x: Tensor, mask: Tensor | None, fill: float = 0.0) -> Tensor:
    return x if mask is None else where(expand_like(mask, x), x, fill)


def real_count(x: Tensor, axes: Sequence[int], mask: Tensor | None) -> Tensor | float:
    """How many real values a reduction takes in, with its axes kept. Never zero, so that it can divide."""
    if mask is None:
        return count(x, axes)
    others = math.prod(x.shape[axis] for axis in axes if axis >= mask.rank)
    return maximum(to_float(expand_like(mask, x)).sum(axes, keepdims=True) * others, 1)


def masked_mean(x: Tensor, axes: Sequence[int], mask: Tensor | None) -> Tensor:
    """The mean of the real values, or zero where there are none. The reduced axes stay, with size one."""
    return masked(x, mask).sum(axes, keepdims=True) * (1 / real_count(x, axes, mask))


def masked_max(x: Tensor, axes: Sequence[int], mask: Tensor | None) -> Tensor:
    """The greatest real value, or zero where there is none. The reduced axes stay, with size one."""
    peak = masked(x, mask, -math.inf).max(axes, keepdims=True)
    return peak if mask is None else where(to_float(expand_like(mask, x)).max(axes, keepdims=True) > 0, peak, 0)
