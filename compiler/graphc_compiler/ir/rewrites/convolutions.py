"""Raises products of overlapping windows to convolutions, for targets that have their own and would copy the windows.

A convolution relates three tensors: `y = windows(x) * kernel`. Each of the three can be the result, since the gradients
of `x` and of `kernel` are products of the other two.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from graphc_compiler.ir.function import Function
from graphc_compiler.ir.reductions import Contract
from graphc_compiler.ir.rewrites.simplify import rewrite_only
from graphc_compiler.ir.tensor import BATCH, DType, Primitive, ShapeError, Tensor
from graphc_compiler.ir.views import IndexMap, Place, View, permute, view
from graphc_runtime.typing import Shape

MOST_SPATIAL_AXES = 3

type Margins = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Convolution(Primitive):
    """Its inputs are the two of `x`, `kernel` and `y` that it does not give, in that order. It has no gradient."""

    gives: Literal["x", "kernel", "y"]
    x: Shape
    """(batch, *space, channels)"""
    kernel: Shape
    """(*taps, channels / groups, filters)"""
    y: Shape
    """(batch, *positions, filters)"""
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    margins: Margins
    """The zeros before and after each spatial axis of `x`."""

    @property
    def groups(self) -> int:
        return self.x[-1] // self.kernel[-2]

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        shapes = {"x": self.x, "kernel": self.kernel, "y": self.y}
        result = shapes.pop(self.gives)
        axes = zip(self.x[1:], self.margins, self.kernel, self.dilations, self.strides, strict=False)
        positions = tuple((n + sum(pair) - (taps - 1) * gap - 1) // stride + 1 for n, pair, taps, gap, stride in axes)
        if [x.shape for x in inputs] != list(shapes.values()) or positions != self.y[1:-1]:
            raise ShapeError(f"{inputs} do not fit {self}")
        return result, "float32"


def raise_convolutions(function: Function) -> Function:
    """It must come before `simplify`, which merges the primitives that it looks for."""
    return rewrite_only(function, _from_windows, _into_windows, _cropped)


def convolves(function: Function) -> bool:
    return any(isinstance(x.op, Convolution) for x in raise_convolutions(function).tensors())


@dataclass(frozen=True)
class _Match:
    """A product that is a convolution. Each string of letters makes one axis of the convolution's own layout."""

    convolution: Convolution
    reads: IndexMap
    """From `x`, with its channels still apart, to the tensor that the windows slide over."""
    kernel_axes: list[str]
    y_axes: list[str]
    sizes: dict[str, int]

    def merged(self, x: Tensor, letters: str, axes: Sequence[str]) -> Tensor:
        ordered = permute(x, [letters.index(letter) for letter in "".join(axes)])
        return ordered.reshape(_merged_shape(axes, self.sizes))

    def split(self, x: Tensor, axes: Sequence[str], letters: str) -> Tensor:
        order = "".join(axes)
        return permute(x.reshape([self.sizes[letter] for letter in order]), list(map(order.index, letters)))


def _merged_shape(axes: Sequence[str], sizes: dict[str, int]) -> Shape:
    return tuple(math.prod(sizes[letter] for letter in axis) for axis in axes)


def _sizes(product: Contract, result: Tensor) -> dict[str, int]:
    return dict(zip(product.left + product.right, result.inputs[0].shape + result.inputs[1].shape, strict=True))


def _from_windows(result: Tensor) -> Tensor | None:
    """A product that reads windows gives `y` or, if it sums over the batch, the kernel's gradient."""
    if not isinstance(product := result.op, Contract):
        return None
    operands = list(zip(result.inputs, (product.left, product.right), strict=True))
    for (windows, letters), (other, others) in (operands, operands[::-1]):
        if not (isinstance(windows.op, View) and windows.batched) or other.batched == result.batched:
            continue
        kernel, y = (others, product.result) if result.batched else (product.result, others)
        source = windows.inputs[0]
        if found := _match(windows.op.map, source.shape, letters, kernel, y, _sizes(product, result)):
            convolution, x = _unpadded(found, source)
            if result.batched:
                return found.split(convolution(x, found.merged(other, kernel, found.kernel_axes)), found.y_axes, y)
            gradient = replace(convolution, gives="kernel")(x, found.merged(other, y, found.y_axes))
            return found.split(gradient, found.kernel_axes, kernel)
    return None


def _into_windows(result: Tensor) -> Tensor | None:
    """A product that is added into windows gives the gradient of `x`, which is also a transposed convolution."""
    match result.op, *(source.op for source in result.inputs):
        case Place(maps=(windows,), fill=0.0), Contract() as product:
            (patches,) = result.inputs
        case _:
            return None
    operands = zip(patches.inputs, (product.left, product.right), strict=True)
    (kernel, kernel_letters), (y, y_letters) = sorted(operands, key=lambda operand: operand[0].batched)
    if kernel.batched or not y.batched:
        return None
    found = _match(windows, result.shape, product.result, kernel_letters, y_letters, _sizes(product, patches))
    if not found:
        return None
    inputs = found.merged(kernel, kernel_letters, found.kernel_axes), found.merged(y, y_letters, found.y_axes)
    x = replace(found.convolution, gives="x")(*inputs).reshape(found.reads.shape)
    back = found.reads.inverse(result.shape)
    return view(x, back) if back else Place(result.shape, (found.reads,))(x)


def _match(windows: IndexMap, base: Shape, letters: str, kernel: str, y: str, sizes: dict[str, int]) -> _Match | None:
    """The three strings are the letters of the windows, of the kernel and of `y`."""
    steps = dict(zip(letters, windows.steps, strict=True))
    positions = [letter for letter in letters[1:] if letter not in kernel]
    groups = "".join(letter for letter in letters if letter in kernel and letter in y)
    channels = "".join(letter for letter in letters if letter not in y)
    taps: list[str] = []
    slides: list[_Slide] = []
    for position in positions:
        pairs = ((tap, _slide(steps[position], sizes[position], steps[tap], sizes[tap])) for tap in channels)
        # Along an axis where windows do not overlap, the convolution has windows of one.
        tap, slide = next((pair for pair in pairs if pair[1]), ("", None))
        taps.append(tap)
        slides.append(slide or _Slide(steps[position], sizes[position]))
        channels = channels.replace(tap, "")
    if not any(taps) or len(positions) > MOST_SPATIAL_AXES:
        return None
    filters = groups + "".join(letter for letter in kernel if letter not in letters)
    kernel_axes, y_axes = [*taps, channels, filters], [letters[0], *positions, filters]
    lengths = [slide.length_within(base, windows.start) for slide in slides]
    reads = IndexMap(
        (BATCH, *lengths, *(sizes[letter] for letter in groups + channels)),
        (windows.steps[0], *(slide.step for slide in slides), *(steps[letter] for letter in groups + channels)),
        windows.start,
    )
    if _leaves_its_base(reads, base):
        return None
    convolution = Convolution(
        "y",
        (BATCH, *lengths, *_merged_shape([groups + channels], sizes)),
        _merged_shape(kernel_axes, sizes),
        _merged_shape(y_axes, sizes),
        tuple(slide.stride for slide in slides),
        tuple(slide.dilation for slide in slides),
        ((0, 0),) * len(slides),
    )
    return _Match(convolution, reads, kernel_axes, y_axes, sizes)


@dataclass(frozen=True)
class _Slide:
    """How windows move along one spatial axis, and the stretch of the base's axis that they cover."""

    step: tuple[int, int] | None
    length: int
    stride: int = 1
    dilation: int = 1

    def length_within(self, base: Shape, start: Sequence[int]) -> int:
        """It takes in a remainder too short for another window, to save cutting that off."""
        if not self.step or self.step[1] != 1:
            return self.length
        rest = base[self.step[0]] - start[self.step[0]]
        return rest if rest < self.length + self.stride else self.length


def _slide(position: tuple[int, int] | None, count: int, tap: tuple[int, int] | None, size: int) -> _Slide | None:
    """None unless the two steps go the same way along one axis, and interleave."""
    if not (position and tap and position[0] == tap[0] and position[1] * tap[1] > 0):
        return None
    stride, dilation = abs(position[1]), abs(tap[1])
    travel, span = (count - 1) * stride, (size - 1) * dilation
    if span < stride or travel < dilation:
        return None
    return _Slide((position[0], position[1] // stride), travel + span + 1, stride, dilation)


def _leaves_its_base(reads: IndexMap, base: Shape) -> bool:
    """A remainder can lead outside where a third axis moves along the same axis of the base."""
    ends = list(reads.start)
    for size, step in zip(reads.shape, reads.steps, strict=True):
        if step and size != BATCH:
            ends[step[0]] += (size - 1) * max(step[1], 0)
    return any(end >= size != BATCH for end, size in zip(ends, base, strict=True))


def _unpadded(found: _Match, source: Tensor) -> tuple[Convolution, Tensor]:
    """The convolution and its `x`. If `source` is a tensor padded with zeros, the convolution does that padding."""
    convolution, reads = found.convolution, found.reads
    if isinstance(source.op, Place) and not source.op.fill and len(source.op.maps) == 1:
        margins = _margins(source.op.maps[0], source.shape) or ()
        padded = {axis: pair for axis, pair in enumerate(margins) if any(pair)}
        # The base's axes that `x` spans whole, by their place among its spatial axes.
        whole = [
            step[0] if step and step[1] == 1 and length == source.shape[step[0]] else None
            for length, step in zip(convolution.x[1:-1], reads.steps[1:], strict=False)
        ]
        if padded and padded.keys() <= set(whole):
            kept = tuple((0, 0) if axis is None else margins[axis] for axis in whole)
            convolution, source = _with_margins(convolution, kept), source.inputs[0]
            reads = replace(reads, shape=(*convolution.x[:-1], *reads.shape[1 + len(whole) :]))
    return convolution, view(source, reads).reshape(convolution.x)


def _cropped(result: Tensor) -> Tensor | None:
    """The gradient of padding crops the gradient of `x`, so the convolution need not compute those margins."""
    match result.op, *(source.op for source in result.inputs):
        case View(map=block), Convolution(gives="x") as convolution:
            margins = _margins(block, convolution.x)
            if margins and not any(margins[0] + margins[-1]) and not any(map(any, convolution.margins)):
                return _with_margins(convolution, margins[1:-1])(*result.inputs[0].inputs)
    return None


def _margins(index_map: IndexMap, base: Shape) -> Margins | None:
    """What a map leaves out at the ends of each axis of its base. None if it is not a plain block."""
    if not index_map.is_block():
        return None
    return tuple(
        (start, n - start - size) for start, size, n in zip(index_map.start, index_map.shape, base, strict=True)
    )


def _with_margins(convolution: Convolution, margins: Margins) -> Convolution:
    batch, *space, channels = convolution.x
    inner = (length - sum(pair) for length, pair in zip(space, margins, strict=True))
    return replace(convolution, x=(batch, *inner, channels), margins=margins)
