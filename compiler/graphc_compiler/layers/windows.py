"""The geometry of layers that slide a window over (batch, *space, channels)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from graphc_compiler.ir import Tensor, constant, format_shape, maximum, minimum, pad, window
from graphc_compiler.layers.ragged import Extent, quotient, shifted
from graphc_compiler.layers.scope import LayerError
from graphc_compiler.layers.sequences import masked

type PerAxis = int | Sequence[int]
type Padding = Literal["valid", "same", "causal"] | int | Sequence[int]


def space_of(x: Tensor) -> tuple[int, ...]:
    """The sizes of the axes between the batch and the channels."""
    if not 3 <= x.rank <= 5:
        raise LayerError(
            f"this layer needs 1 to 3 spatial axes and then channels, but its input is {format_shape(x.shape)}",
            help="give the input a shape such as [steps, channels] or [height, width, channels], or `reshape` it",
        )
    return x.shape[1:-1]


def per_axis(x: Tensor, name: str, value: PerAxis) -> tuple[int, ...]:
    """The option `name` for each spatial axis of `x`."""
    rank = len(space_of(x))
    if isinstance(value, int):
        return (value,) * rank
    if len(value) != rank:
        raise LayerError(
            f"`{name}` has {len(value)} values, but {format_shape(x.shape)} has {rank} between batch and channels",
            help="give one value for each spatial axis, or one for all; the last axis is always the channels",
            option=name,
        )
    return tuple(value)


def _by(sizes: Sequence[int]) -> str:
    return " x ".join(map(str, sizes))


@dataclass(frozen=True)
class Windows:
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding
    aligned: bool = False
    """Whether the first spatial axis has been padded already, by `RaggedWindows.align`."""

    @staticmethod
    def over(x: Tensor, kernel_size: PerAxis, strides: PerAxis, padding: Padding, dilation: PerAxis = 1) -> Windows:
        return Windows(
            per_axis(x, "kernel_size", kernel_size),
            per_axis(x, "strides", strides),
            per_axis(x, "dilation", dilation),
            padding if isinstance(padding, str) else per_axis(x, "padding", padding),
        )

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.sizes, self.dilations, strict=True)]

    def margins(self, space: Sequence[int]) -> list[tuple[int, int]]:
        """The padding before and after each spatial axis. Where `same` needs an odd amount, more goes after."""
        if self.aligned:
            return [(0, 0), *replace(self, aligned=False).margins(space)[1:]]
        if isinstance(self.padding, tuple):
            return [(width, width) for width in self.padding]
        if self.padding == "same":
            axes = zip(space, self.spans, self.strides, strict=True)
            totals = [max(span - (length % stride or stride), 0) for length, span, stride in axes]
            return [(total // 2, total - total // 2) for total in totals]
        return [(span - 1 if self.padding == "causal" else 0, 0) for span in self.spans]

    def of(self, x: Tensor, fill: float = 0.0) -> Tensor:
        """(batch, *space, *channels) to (batch, *positions, *sizes, *channels)."""
        rank = len(self.sizes)
        padded = pad(x, [(0, 0), *self.margins(x.shape[1 : 1 + rank]), *[(0, 0)] * (x.rank - 1 - rank)], fill)
        if any(length < span for length, span in zip(padded.shape[1:], self.spans, strict=False)):
            help = "use a smaller `kernel_size`, `padding: same`, or less pooling before this layer"
            if rank == 2 and x.shape[1] in (1, 3) and x.shape[1] < x.shape[2] == x.shape[-1]:
                help = f"channels come last: an image has a shape such as {[*x.shape[2:4], x.shape[1]]}"
            raise LayerError(
                f"a window of {_by(self.spans)} does not fit in an input of {_by(x.shape[1 : 1 + rank])}",
                help=help,
                option="kernel_size",
            )
        return window(padded, self.sizes, self.strides, self.dilations)


class RaggedWindows:
    """Windows over padded sequences, placed as if each row had no padding. With no mask they are plain Windows.

    They start at the row's first real step and end at its last. A row that is shorter than a window gets one window.
    """

    def __init__(self, windows: Windows, x: Tensor, mask: Tensor | None) -> None:
        self.windows, self._given, self._offset = windows, mask, None
        self.mask = mask
        """The padding mask of the result."""
        (before, after), span, stride = windows.margins(space_of(x))[0], windows.spans[0], windows.strides[0]
        if mask is None or (stride == 1 and before + after == span - 1):  # then every step keeps its place
            return
        extent, count = Extent.of(mask), windows.of(x).shape[1]
        if windows.padding == "same":  # its margins depend on the length
            length = quotient(extent.length + (stride - 1), stride)
            margin = quotient(maximum((length - 1) * stride + span - extent.length, 0), 2)
            margins = max(span - stride, 0) // 2, (span - 1) // 2
        else:
            length = quotient(maximum(extent.length + (before + after - span), 0), stride) + 1
            margin, margins = constant(before), (before, before)
        first = minimum(quotient(extent.start, stride), count - 1)
        furthest = max(stride - 1, x.shape[1] - 1 - (count - 1) * stride)
        self._offset, self._offsets = (
            extent.start - first * stride - margin,
            range(-margins[1], furthest - margins[0] + 1),
        )
        self._steps = (count - 1) * stride + span
        self.windows, self.mask = replace(windows, aligned=True), extent.resized(first, length).mask(count)

    def align(self, x: Tensor, fill: float = 0.0) -> Tensor:
        """`x` with `fill` in place of padding, and each row shifted so that a window starts at its first real step."""
        x = masked(x, self._given, fill)
        return x if self._offset is None else shifted(x, self._offset, self._offsets, self._steps, fill)

    def of(self, x: Tensor, fill: float = 0.0) -> Tensor:
        return self.windows.of(self.align(x, fill), fill)
