"""A traced tensor: one node of the IR, and the interface that every primitive implements."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, NoReturn

from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Shape

BATCH = -1
"""The size of the batch axis, the only one not known when compiling. It is always a tensor's first axis."""

type DType = Literal["float32", "int32", "bool"]
type Operand = Tensor | float
type Axes = int | Sequence[int] | None


class ShapeError(GraphcError):
    """Operands whose shapes or types do not fit the operation."""


def format_shape(shape: Shape) -> str:
    return "(" + ", ".join("batch" if size == BATCH else str(size) for size in shape) + ")"


@dataclass(frozen=True)
class Origin:
    """The node of the layer graph that a tensor was traced for, and the part of a training step it belongs to."""

    node: str = ""
    phase: Literal["forward", "backward", "update"] = "forward"


_origin: ContextVar[Origin] = ContextVar("origin", default=Origin())  # noqa: B039 (it is frozen)


@contextmanager
def tracing(origin: Origin) -> Iterator[None]:
    """Attribute the tensors made in this block to `origin`."""
    token = _origin.set(origin)
    try:
        yield
    finally:
        _origin.reset(token)


@dataclass(frozen=True)
class Primitive:
    """An operation with its attributes. Equal primitives on the same inputs give the same value."""

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        """The result's type. Raises ShapeError where the inputs do not fit."""
        raise NotImplementedError

    def evaluate(self, shape: Shape, *inputs: Array) -> Array:
        """The meaning in NumPy. `shape` is the result's, with the batch size filled in."""
        raise NotImplementedError

    def gradient(self, result: Tensor, cotangent: Tensor, position: int) -> Tensor | None:
        """What `cotangent` contributes to the input at `position`, or None for nothing."""
        return None

    def __call__(self, *inputs: Tensor) -> Tensor:
        shape, dtype = self.infer(*inputs)
        if BATCH in shape[1:]:
            raise ShapeError(f"the batch axis must stay first, but the result would be {format_shape(shape)}")
        return Tensor(self, inputs, shape, dtype)


class Operators:
    """What Tensor's methods call. These are defined over Tensor, so the package fills them in once it has loaded."""

    elementwise: Callable[..., Tensor]
    reduce: Callable[..., Tensor]
    count: Callable[[Tensor, Axes], Operand]
    reshape: Callable[[Tensor, Shape], Tensor]


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Tensor:
    """A value that a program will compute. Operators broadcast as NumPy's do; `==` is identity, so use `equal`."""

    op: Primitive
    inputs: tuple[Tensor, ...]
    shape: Shape
    dtype: DType
    origin: Origin = field(default_factory=_origin.get)

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the reflected operator

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def batched(self) -> bool:
        return self.shape[:1] == (BATCH,)

    @property
    def row_size(self) -> int:
        """The number of values in one row, or in all if there is no batch axis."""
        return math.prod(size for size in self.shape if size != BATCH)

    def __repr__(self) -> str:
        return f"<Tensor {self.dtype}{format_shape(self.shape)}>"

    def __bool__(self) -> NoReturn:
        raise TypeError("a traced tensor has no value yet; choose between tensors with `where`")

    def __add__(self, other: Operand) -> Tensor:
        return Operators.elementwise("add", self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return Operators.elementwise("add", other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return Operators.elementwise("subtract", self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return Operators.elementwise("subtract", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return Operators.elementwise("multiply", self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return Operators.elementwise("multiply", other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return Operators.elementwise("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return Operators.elementwise("divide", other, self)

    def __neg__(self) -> Tensor:
        return Operators.elementwise("negative", self)

    def __abs__(self) -> Tensor:
        return Operators.elementwise("absolute", self)

    def __lt__(self, other: Operand) -> Tensor:
        return Operators.elementwise("less", self, other)

    def __le__(self, other: Operand) -> Tensor:
        return Operators.elementwise("less_equal", self, other)

    def __gt__(self, other: Operand) -> Tensor:
        return Operators.elementwise("less", other, self)

    def __ge__(self, other: Operand) -> Tensor:
        return Operators.elementwise("less_equal", other, self)

    def __and__(self, other: Tensor) -> Tensor:
        return Operators.elementwise("logical_and", self, other)

    def __or__(self, other: Tensor) -> Tensor:
        return Operators.elementwise("logical_or", self, other)

    def __invert__(self) -> Tensor:
        return Operators.elementwise("logical_not", self)

    def sum(self, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
        return Operators.reduce("sum", self, axes, keepdims)

    def max(self, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The greatest value. Its gradient goes to the first of equal values, as in PyTorch's pooling."""
        return Operators.reduce("max", self, axes, keepdims)

    def mean(self, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self.sum(axes, keepdims=keepdims) * (1 / Operators.count(self, axes))

    def reshape(self, shape: Sequence[int]) -> Tensor:
        """The same values in row-major order. A batched tensor's new shape starts with BATCH."""
        return Operators.reshape(self, tuple(shape))


def topological_order(results: Iterable[Tensor]) -> list[Tensor]:
    """Every tensor that `results` need, inputs before their users. Iterative, since graphs can be deep."""
    order: list[Tensor] = []
    seen: set[Tensor] = set()
    stack = [(tensor, False) for tensor in reversed(list(results))]
    while stack:
        tensor, expanded = stack.pop()
        if expanded:
            order.append(tensor)
        elif tensor not in seen:
            seen.add(tensor)
            stack.append((tensor, True))
            stack.extend((source, False) for source in reversed(tensor.inputs))
    return order
