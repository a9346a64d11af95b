"""Primitives whose indices are data. An index out of range is clamped, so that no kernel leaves its table."""

from dataclasses import dataclass

import numpy as np

from graphc_compiler.ir.tensor import DType, Primitive, ShapeError, Tensor
from graphc_runtime.typing import Array, Shape


@dataclass(frozen=True)
class Gather(Primitive):
    """`table[indices]`."""

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        table, indices = inputs
        if indices.dtype != "int32" or table.batched:
            raise ShapeError(f"a lookup needs int32 indices and a table with no batch axis, not {indices} and {table}")
        return (*indices.shape, *table.shape[1:]), table.dtype

    def evaluate(self, shape: Shape, *inputs: Array) -> Array:
        return np.take(inputs[0], inputs[1], axis=0, mode="clip")

    def gradient(self, result: Tensor, cotangent: Tensor, position: int) -> Tensor:
        table, indices = result.inputs
        return ScatterAdd(table.shape[0])(cotangent, indices)


@dataclass(frozen=True)
class ScatterAdd(Primitive):
    """A table of `entries` zeros, with each of the values added at its index."""

    entries: int

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        values, indices = inputs
        if indices.dtype != "int32" or values.shape[: indices.rank] != indices.shape:
            raise ShapeError(f"a scatter needs an int32 index for each value, not {indices} for {values}")
        if values.dtype == "bool":
            raise ShapeError("a scatter adds numbers, so count truth values with `to_float`")
        return (self.entries, *values.shape[indices.rank :]), values.dtype

    def evaluate(self, shape: Shape, *inputs: Array) -> Array:
        values, indices = inputs
        table = np.zeros(shape, values.dtype)
        np.add.at(table, np.clip(indices, 0, self.entries - 1), values)
        return table

    def gradient(self, result: Tensor, cotangent: Tensor, position: int) -> Tensor:
        return gather(cotangent, result.inputs[1])


def gather(table: Tensor, indices: Tensor) -> Tensor:
    return Gather()(table, indices)


def scatter_add(values: Tensor, indices: Tensor, entries: int) -> Tensor:
    return ScatterAdd(entries)(values, indices)
