"""Convolutions over one to three spatial axes: pad, window, contract."""

from typing import Literal

from graphc_compiler.definition import option
from graphc_compiler.ir import Tensor, contract, slice_axis, unwindow
from graphc_compiler.layers.dense import AffineLayer
from graphc_compiler.layers.ragged import Extent
from graphc_compiler.layers.scope import LayerError, Scope, layer
from graphc_compiler.layers.sequences import masked
from graphc_compiler.layers.windows import Padding, PerAxis, RaggedWindows, Windows, space_of

_POSITIONS, _TAPS = "xyz", "uvw"


@layer("conv")
class Conv(AffineLayer):
    """A convolution of (batch, *space, channels), with a kernel of shape [*kernel_size, channels / groups, filters]."""

    filters: int = option("The number of output channels.", minimum=1)
    kernel_size: PerAxis = option("The window's size, for every spatial axis or for each.", default=3, minimum=1)
    strides: PerAxis = option("How far the window moves at a time.", default=1, kw_only=True, minimum=1)
    padding: Padding = option(
        "`same` gives `ceil(size / strides)` positions, `causal` pads only the past, and a number pads both sides.",
        default="valid",
        kw_only=True,
        minimum=0,
    )
    dilation: PerAxis = option("The distance between the values of a window.", default=1, kw_only=True, minimum=1)
    groups: int = option(
        "Splits channels and filters into groups that do not mix. One for each channel makes it depthwise.",
        default=1,
        kw_only=True,
        minimum=1,
    )

    reads_neighbors = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        windows = Windows.over(x, self.kernel_size, self.strides, self.padding, self.dilation)
        ragged, channels, rank = RaggedWindows(windows, x, scope.mask), x.shape[-1], len(windows.sizes)
        if channels % self.groups or self.filters % self.groups:
            raise LayerError(
                f"{self.groups} groups must divide both the {channels} channels and the {self.filters} filters",
                option="groups",
            )
        kernel = self.kernel(scope, (*windows.sizes, channels // self.groups, self.filters))
        # Axes of size one are left out, so that a plain or a depthwise product needs no reshaping.
        sizes = {"g": self.groups, "i": channels // self.groups, "o": self.filters // self.groups}
        ins, outs, both = ("".join(axis for axis in axes if sizes[axis] > 1) for axes in ("gi", "go", "igo"))
        positions, taps, aligned = _POSITIONS[:rank], _TAPS[:rank], ragged.align(x)
        y = contract(
            f"b{positions}{taps}{ins},{taps}{both}->b{positions}{outs}",
            ragged.windows.of(aligned.reshape((*aligned.shape[:-1], *(sizes[axis] for axis in ins)))),
            kernel.reshape((*windows.sizes, *(sizes[axis] for axis in both))),
        )
        scope.set_mask(ragged.mask)
        return self.add_bias(scope, y.reshape((*y.shape[: 1 + rank], self.filters)))


@layer("conv_transpose")
class ConvTranspose(AffineLayer):
    """The transpose of a convolution, for upsampling. Its kernel has shape [*kernel_size, channels, filters]."""

    filters: int = option("The number of output channels.", minimum=1)
    kernel_size: PerAxis = option("The window's size, for every spatial axis or for each.", default=3, minimum=1)
    strides: PerAxis = option(
        "How far apart the windows of neighbouring inputs land.", default=1, kw_only=True, minimum=1
    )
    padding: Literal["valid", "same"] | PerAxis = option(
        "`same` gives `size * strides` positions, and a number crops both sides.",
        default="valid",
        kw_only=True,
        minimum=0,
    )
    dilation: PerAxis = option("The distance between the values of a window.", default=1, kw_only=True, minimum=1)

    reads_neighbors = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        windows = Windows.over(x, self.kernel_size, self.strides, self.padding, self.dilation)
        space, taps = space_of(x), _TAPS[: len(windows.sizes)]
        kernel = self.kernel(scope, (*windows.sizes, x.shape[-1], self.filters))
        patches = contract(f"...i,{taps}io->...{taps}o", masked(x, scope.mask), kernel)
        scaled = [length * stride for length, stride in zip(space, windows.strides, strict=True)]
        overhangs = [span - stride for span, stride in zip(windows.spans, windows.strides, strict=True)]
        whole = [
            length + (max(overhang, 0) if self.padding == "same" else overhang)
            for length, overhang in zip(scaled, overhangs, strict=True)
        ]
        y = unwindow(patches, whole, windows.strides, windows.dilations)
        for axis, (before, after) in enumerate(windows.margins(scaled), 1):
            if before + after >= y.shape[axis]:
                raise LayerError(f"`padding` crops away all {y.shape[axis]} positions of axis {axis}", option="padding")
            y = slice_axis(y, axis, before, y.shape[axis] - after)
        if scope.mask is not None and (windows.strides[0], y.shape[1]) != (1, x.shape[1]):
            extent, stride = Extent.of(scope.mask), windows.strides[0]
            length = extent.length * stride + (y.shape[1] - scaled[0])
            scope.set_mask(extent.resized(extent.start * stride, length).mask(y.shape[1]))
        return self.add_bias(scope, y)
