"""The geometry of layers that slide a window over (batch, *space, channels)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from graphc_compiler.ir import Tensor, format_shape, pad, to_float, window
from graphc_compiler.layers.scope import LayerError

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

    def real(self, mask: Tensor | None) -> Tensor | None:
        """Which steps of each window are real, as (batch, positions, size), in a padded sequence."""
        return self.of(to_float(mask)) > 0 if mask is not None and len(self.sizes) == 1 else None

    def mask_after(self, mask: Tensor | None) -> Tensor | None:
        """Steps that keep their places keep their mask. Otherwise a window is real if any of its steps is."""
        if self.padding in ("same", "causal") and set(self.strides) == {1}:
            return mask
        real = self.real(mask)
        return None if real is None else to_float(real).max(2) > 0
