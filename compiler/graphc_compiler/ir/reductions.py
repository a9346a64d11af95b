"""Primitives that sum over axes: reductions and contractions."""

import math
from dataclasses import dataclass
from string import ascii_letters
from typing import Literal

import numpy as np

from graphc_compiler.ir import elementwise, views
from graphc_compiler.ir.leaves import constant, iota, row_count
from graphc_compiler.ir.tensor import BATCH, Axes, DType, Primitive, ShapeError, Tensor, format_shape
from graphc_runtime.typing import Array, Shape


@dataclass(frozen=True)
class Reduce(Primitive):
    kind: Literal["sum", "max"]
    axes: tuple[int, ...]

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        (x,) = inputs
        if x.dtype != "float32":
            raise ShapeError(f"`{self.kind}` needs float32, but got {x.dtype}")
        return tuple(size for axis, size in enumerate(x.shape) if axis not in self.axes), x.dtype

    def evaluate(self, shape: Shape, *inputs: Array) -> Array:
        return np.asarray(np.sum(inputs[0], self.axes) if self.kind == "sum" else np.max(inputs[0], self.axes))

    def gradient(self, result: Tensor, cotangent: Tensor, position: int) -> Tensor:
        (x,) = result.inputs
        kept = _with_unit_axes(x.shape, self.axes)
        spread = views.broadcast_to(cotangent.reshape(kept), x.shape)
        if self.kind == "sum":
            return spread
        earliness = -elementwise.to_float(flat_index(x.shape, self.axes))
        first = elementwise.where(elementwise.equal(x, result.reshape(kept)), earliness, -math.inf).max(self.axes)
        return elementwise.where(elementwise.equal(earliness, first.reshape(kept)), spread, 0)


@dataclass(frozen=True)
class Contract(Primitive):
    """A sum of products, with a letter for each axis. Every letter appears in at least two of the three."""

    left: str
    right: str
    result: str

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        sizes: dict[str, int] = {}
        for letters, operand in zip((self.left, self.right), inputs, strict=True):
            if operand.dtype != "float32":
                raise ShapeError(f"a product needs float32, but got {operand.dtype}")
            if len(letters) != operand.rank or any(
                sizes.setdefault(letter, size) != size for letter, size in zip(letters, operand.shape, strict=True)
            ):
                shapes = " and ".join(format_shape(source.shape) for source in inputs)
                raise ShapeError(f"shapes {shapes} do not fit the product {self}")
        return tuple(sizes[letter] for letter in self.result), "float32"

    def evaluate(self, shape: Shape, *inputs: Array) -> Array:
        return np.asarray(np.einsum(str(self), *inputs, optimize=True))

    def gradient(self, result: Tensor, cotangent: Tensor, position: int) -> Tensor:
        left, right = result.inputs
        if position == 0:
            return Contract(self.result, self.right, self.left)(cotangent, right)
        return Contract(self.left, self.result, self.right)(left, cotangent)

    def unused_letter(self) -> str:
        return next(letter for letter in ascii_letters if letter not in self.left + self.right)

    def __str__(self) -> str:
        return f"{self.left},{self.right}->{self.result}"


@dataclass(frozen=True)
class SplitContract(Contract):
    """A product whose sum has been cut into parts. Its result has an axis with a partial sum for each part."""

    part: str
    """The letter of that axis."""


def _normalize(x: Tensor, axes: Axes) -> tuple[int, ...]:
    listed = range(x.rank) if axes is None else [axes] if isinstance(axes, int) else axes
    return tuple(sorted({views.normalize_axis(x, axis) for axis in listed}))


def _with_unit_axes(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def reduce(kind: Literal["sum", "max"], x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    axes = _normalize(x, axes)
    result = Reduce(kind, axes)(x)
    if kind == "max" and len(axes) > 1 and math.prod(x.shape[axis] for axis in axes) > 2**24:
        # Its gradient numbers the positions in float32, which counts no further.
        result = reduce(kind, x, axes[1:], keepdims=False).max(axes[0])
    if all(x.shape[axis] == 1 for axis in axes):
        result = x.reshape(result.shape)
    return result.reshape(_with_unit_axes(x.shape, axes)) if keepdims else result


def count(x: Tensor, axes: Axes) -> Tensor | float:
    """How many values a reduction over `axes` takes in: a tensor where the batch axis is among them."""
    size = math.prod(x.shape[axis] for axis in _normalize(x, axes))
    return row_count() * -size if size < 0 else float(size)


def flat_index(shape: Shape, axes: tuple[int, ...]) -> Tensor:
    """Each position's number, counting over `axes` in row-major order."""
    index = constant(0, shape, "int32")
    for axis in axes:
        index = iota(shape, axis) if shape[axis] == BATCH else index * shape[axis] + iota(shape, axis)
    return index


def contract(equation: str, left: Tensor, right: Tensor) -> Tensor:
    """`numpy.einsum` for two operands, as in `contract("...i,io->...o", x, kernel)`."""
    operands, result = equation.replace(" ", "").split("->")
    terms = operands.split(",")
    spare = "".join(letter for letter in ascii_letters if letter not in equation)
    widths = [x.rank - len(term) + 3 for term, x in zip(terms, (left, right), strict=True) if "..." in term]
    first, second, result = (term.replace("...", spare[: max([0, *widths])]) for term in (*terms, result))
    letters = first + second + result
    if any(letters.count(letter) < 2 for letter in letters) or any(
        len(set(term)) < len(term) for term in (first, second, result)
    ):
        raise ShapeError(f"each letter of {equation} must stand once in at least two of its three terms")
    return Contract(first, second, result)(left, right)
