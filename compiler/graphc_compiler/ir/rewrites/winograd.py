"""Winograd's convolution F(2, 3): two neighbouring results of a window of three take four multiplications, not six.

Along two axes that is 16 in place of 36. The data, the taps (a filter's weights) and the results are each transformed
by a small matrix of ones and halves. The same identity serves a convolution and the gradient of its filter. No result
depends on a value outside its own window, so a NaN spreads no further than it would otherwise.
"""

import math
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

from graphc_compiler.ir.function import Function
from graphc_compiler.ir.reductions import Contract
from graphc_compiler.ir.rewrites.simplify import rewrite
from graphc_compiler.ir.tensor import Tensor
from graphc_compiler.ir.views import IndexMap, Place, View, concat, pad, slice_axis, view, window, window_map
from graphc_runtime.typing import Shape

type Matrix = tuple[tuple[float, ...], ...]

_DATA: Matrix = ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1))
_TAPS: Matrix = ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))
_RESULTS: Matrix = ((1, 0), (1, 1), (1, -1), (0, -1))


class WinogradLimits(NamedTuple):
    """The sizes within which the transforms cost less than they save."""

    fewest_channels: int
    fewest_positions: int
    largest_row: int


class _SlidingAxis(NamedTuple):
    """An axis that a window slides along: the product's letter for the window's position, and for a tap within it."""

    position: str
    tap: str


def winograd(function: Function, limits: WinogradLimits) -> Function:
    return rewrite(function, partial(in_fewer_products, limits=limits))


def in_fewer_products(x: Tensor, limits: WinogradLimits) -> Tensor | None:
    x = x if (convolution := _as_convolution(x)) is None else convolution
    if not isinstance(x.op, Contract) or not isinstance(x.inputs[0].op, View):
        return None
    (windows, other), (left, right, result) = x.inputs, (x.op.left, x.op.right, x.op.result)
    slides = _slides(x.op, x.inputs[0].op.map)[-2:]
    positions = math.prod(windows.shape[left.index(slide.position)] for slide in slides)
    if not slides or any(term[-1] in "".join(map("".join, slides)) for term in (left, right, result)):
        return None
    channels = min(windows.shape[-1], other.shape[-1], x.shape[-1])
    if left[-1] == right[-1] == result[-1] or channels < limits.fewest_channels:
        return None
    largest_row = max(y.row_size for y in (windows.inputs[0], other, x) if y.batched)
    if positions < limits.fewest_positions or largest_row > limits.largest_row:
        return None

    inward, outward = _TAPS, _RESULTS
    if slides[0].tap in result:
        # With the axes swapped, the data is transformed afresh. That is quicker than keeping it at four times its size.
        inward, outward, slides = _RESULTS, _TAPS, slides[::-1]
    operands = _transformed(windows, left, slides, _DATA), _transformed(other, right, slides, inward)
    products = Contract(*(_with_one_tap_axis(term, slides) for term in (left, right, result)))(*operands)
    maps = _parts(x.shape, result, slides, len(outward[0]))
    terms = [slice_axis(products, -2, n, n + 1).reshape(maps[0].shape) for n in range(products.shape[-2])]
    return Place(x.shape, maps)(*_combined(terms, tuple(zip(*outward, strict=True)), len(slides)))


def _as_convolution(x: Tensor) -> Tensor | None:
    """The gradient of a padded input adds windows back and crops them. That is a convolution with reversed taps."""
    match x.op, *(source.op for source in x.inputs), *(inner.op for source in x.inputs for inner in source.inputs):
        case View(map=crop), Place(shape=padded, maps=(windows,), fill=0), Contract(left, right, result):
            gradient, kernel = x.inputs[0].inputs[0].inputs
        case _:
            return None
    rank = len(result) - len(padded)
    taps, ones, space = result[1 + rank : 1 + 2 * rank], (1,) * rank, slice(1, 1 + rank)
    if (
        left[: 1 + rank] != result[: 1 + rank]
        or not right.startswith(taps)
        or crop != IndexMap.block(x.shape, crop.start)
    ):
        return None
    sizes = kernel.shape[:rank]
    if windows != window_map(padded, sizes, ones, ones) or x.shape[1 + rank :] != padded[1 + rank :]:
        return None
    margins = [
        (size - 1 - start, start + length - old)
        for size, start, length, old in zip(
            sizes, crop.start[space], x.shape[space], gradient.shape[space], strict=True
        )
    ]
    if min(map(min, margins), default=-1) < 0:
        return None
    gradient = pad(gradient, [(0, 0), *margins, *[(0, 0)] * (gradient.rank - 1 - rank)])
    for axis in range(rank):
        kernel = slice_axis(kernel, axis, None, None, -1)
    convolve = Contract(left[: 1 + rank] + taps + left[1 + rank :], right, result.replace(taps, ""))
    return convolve(window(gradient, sizes, ones, ones), kernel)


def _slides(contraction: Contract, windows: IndexMap) -> list[_SlidingAxis]:
    """The axes along which a window of three moves by one, an even number of times."""
    return [
        _SlidingAxis(position, tap)
        for (position, count, step), (tap, taps, tap_step) in combinations(
            zip(contraction.left, windows.shape, windows.steps, strict=True), 2
        )
        if step and step == tap_step and step[1] == 1 and count % 2 == 0 and taps == 3
        if (position in contraction.right) == (tap in contraction.result) != (tap in contraction.right)
        if (position in contraction.right) != (position in contraction.result)
    ]


def _with_one_tap_axis(term: str, slides: list[_SlidingAxis]) -> str:
    """All of a tile's products lie along one axis, just before the channels."""
    kept = "".join(letter for letter in term if letter not in [slide.tap for slide in slides])
    return kept[:-1] + slides[0].tap + kept[-1]


def _parts(shape: Shape, term: str, slides: list[_SlidingAxis], count: int) -> tuple[IndexMap, ...]:
    """For each place in a tile, the values that all tiles have there. The data's fourth is one past the last tap."""
    positions, taps = zip(*slides, strict=True)
    kept = [(axis, 1 + (letter in positions)) for axis, letter in enumerate(term) if letter not in taps]
    moved = [term.index(slide.tap if slide.tap in term else slide.position) for slide in slides]
    return tuple(
        IndexMap(
            tuple(shape[axis] // step for axis, step in kept),
            tuple(kept),
            tuple(place[moved.index(axis)] if axis in moved else 0 for axis in range(len(shape))),
        )
        for place in product(range(count), repeat=len(slides))
    )


def _transformed(x: Tensor, term: str, slides: list[_SlidingAxis], matrix: Matrix) -> Tensor:
    parts = _combined([view(x, part) for part in _parts(x.shape, term, slides, len(matrix[0]))], matrix, len(slides))
    return concat(parts, -1).reshape((*parts[0].shape[:-1], len(parts), parts[0].shape[-1]))


def _combined(parts: list[Tensor], matrix: Matrix, axes: int) -> list[Tensor]:
    """Applies the matrix along each axis of a tile, whose parts are in row-major order."""
    width = len(matrix[0])
    for _ in range(axes):
        runs = [parts[start : start + width] for start in range(0, len(parts), width)]
        parts = [_weighted_sum(row, run) for row in matrix for run in runs]
    return parts


def _weighted_sum(weights: tuple[float, ...], parts: list[Tensor]) -> Tensor:
    terms = [(weight > 0, part * abs(weight)) for weight, part in zip(weights, parts, strict=True) if weight]
    (is_added, total), *rest = sorted(terms, key=lambda term: not term[0])
    total = total if is_added else -total
    for is_added, term in rest:
        total = total + term if is_added else total - term
    return total
