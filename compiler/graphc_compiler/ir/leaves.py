"""Primitives with no inputs: what a program is given, and what it knows already."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from graphc_compiler.ir.tensor import DType, Primitive, Tensor
from graphc_runtime.typing import Array, Shape

type Role = Literal["data", "weight", "moment", "scalar"]
"""Where an input lives: the batch, the model (parameters, running statistics), the optimizer, or the step."""


@dataclass(frozen=True)
class Leaf(Primitive):
    shape: Shape
    dtype: DType

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        return self.shape, self.dtype


@dataclass(frozen=True)
class Placeholder(Leaf):
    role: Role
    name: str


@dataclass(frozen=True)
class Constant(Leaf):
    """One number in every position."""

    value: float

    def evaluate(self, shape: Shape, *inputs: Array) -> Array:
        return np.broadcast_to(self.value, shape)


@dataclass(frozen=True)
class ConstantArray(Leaf):
    """An array that is known when compiling."""

    data: bytes

    def evaluate(self, shape: Shape, *inputs: Array) -> Array:
        return np.frombuffer(self.data, self.dtype).reshape(shape)


@dataclass(frozen=True)
class Iota(Leaf):
    """Each position's index along one axis."""

    axis: int

    def evaluate(self, shape: Shape, *inputs: Array) -> Array:
        return np.broadcast_to(np.indices(shape, sparse=True)[self.axis], shape)


def placeholder(role: Role, name: str, shape: Shape, dtype: DType = "float32") -> Tensor:
    return Placeholder(tuple(shape), dtype, role, name)()


def constant(value: float, shape: Shape = (), dtype: DType = "float32") -> Tensor:
    return Constant(tuple(shape), dtype, np.dtype("float64" if dtype == "float32" else dtype).type(value).item())()


def table(values: ArrayLike, dtype: Literal["float32", "int32"] = "float32") -> Tensor:
    array = np.asarray(values, dtype)
    return ConstantArray(array.shape, dtype, array.tobytes())()


def iota(shape: Shape, axis: int) -> Tensor:
    return Iota(tuple(shape), "int32", axis % len(shape))()


# What changes from step to step or run to run is read at run time, so that changing it compiles nothing.


def row_count() -> Tensor:
    """The number of rows in this batch."""
    return placeholder("scalar", "rows", ())


def learning_rate() -> Tensor:
    """This step's rate, with any schedule applied."""
    return placeholder("scalar", "rate", ())


def step_number() -> Tensor:
    """The number of steps taken before this one."""
    return placeholder("scalar", "step", (), "int32")


def random_seed() -> Tensor:
    return placeholder("scalar", "seed", (), "int32")
