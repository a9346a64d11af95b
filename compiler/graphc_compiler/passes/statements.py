"""Writes one kernel's scalar code, computing in place every tensor that has no buffer."""

import math
from collections.abc import Iterable, Mapping, Sequence

from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.indexed import Gather
from graphc_compiler.ir.leaves import Constant, Iota
from graphc_compiler.ir.recurrence import Step
from graphc_compiler.ir.tensor import BATCH, Origin, Tensor
from graphc_compiler.ir.views import IndexMap, Reshape, View
from graphc_compiler.passes.kernels import (
    ROWS,
    TIME,
    Affine,
    Axis,
    Body,
    Buffer,
    Instruction,
    Kernel,
)
from graphc_runtime.typing import Shape

type Index = Sequence[Affine]


def axes_of(shape: Shape) -> list[Axis]:
    return [ROWS if size == BATCH else Axis(size) for size in shape]


def index_of(axes: Iterable[Axis]) -> list[Affine]:
    return [Affine.of(axis) for axis in axes]


def flat(shape: Shape, index: Index) -> Affine:
    """The row-major position within a row."""
    return Affine.combine((at, math.prod(shape[axis + 1 :])) for axis, at in enumerate(index) if shape[axis] != BATCH)


def through(index_map: IndexMap, index: Index) -> list[Affine]:
    moves = [(at, *step) for at, step in zip(index, index_map.steps, strict=True) if step]
    return [
        Affine.combine(((at, stride) for at, along, stride in moves if along == axis), start)
        for axis, start in enumerate(index_map.start)
    ]


class Statement:
    """A kernel being written."""

    def __init__(self, buffers: Mapping[Tensor, Buffer]) -> None:
        self.buffers, self.body = buffers, Body()
        self._values: dict[tuple[Tensor, tuple[Affine, ...]], int] = {}

    def apply(self, op: str, *args: int, dtype: str = "float32") -> int:
        return self.body.add(Instruction(op, args, dtype=dtype))

    def constant(self, value: float, dtype: str = "float32") -> int:
        return self.body.add(Instruction("constant", value=value, dtype=dtype))

    def argument(self, name: str, dtype: str) -> int:
        return self.body.add(Instruction("argument", value=name, dtype=dtype))

    def access(self, op: str, buffer: Buffer, at: Affine, *args: int, stride: int = 0) -> int:
        return self.body.add(Instruction(op, args, buffer, at, stride, buffer.dtype))

    def clamp(self, index: int, entries: int) -> int:
        above = self.apply("maximum", index, self.constant(0, "int32"), dtype="int32")
        return self.apply("minimum", above, self.constant(entries - 1, "int32"), dtype="int32")

    def value(self, x: Tensor, index: Index) -> int:
        key = x, tuple(index)
        if key not in self._values:
            self._values[key] = self._compute(x, index)
        return self._values[key]

    def _compute(self, x: Tensor, index: Index) -> int:
        if x in self.buffers:
            return self.access("load", self.buffers[x], flat(x.shape, index))
        match x.op:
            case Constant(value=value):
                return self.constant(value, x.dtype)
            case Iota(axis=axis):
                position = self.body.add(Instruction("position", at=index[axis], dtype="int32"))
                if x.shape[axis] == BATCH:
                    return self.apply("add", position, self.argument("first", "int32"), dtype="int32")
                return position
            case Elementwise(name=name):
                return self.apply(name, *(self.value(source, index) for source in x.inputs), dtype=x.dtype)
            case View(map=index_map):
                return self.value(x.inputs[0], through(index_map, index))
            case Step():
                return self.value(x.inputs[0], [index[0], Affine.of(TIME), *index[1:]])
            case Reshape():
                return self.access("load", self.buffers[x.inputs[0]], flat(x.shape, index))
            case Gather():
                table, indices = x.inputs
                entry = self.clamp(self.value(indices, index[: indices.rank]), table.shape[0])
                within = flat(table.shape[1:], index[indices.rank :])
                return self.access("load", self.buffers[table], within, entry, stride=math.prod(table.shape[1:]))
        raise NotImplementedError(f"no lowering for {x.op}")

    def finish(self, axes: Iterable[Axis], summed: Iterable[Axis], origin: Origin, whole: bool) -> Kernel:
        loops = (tuple(axis for axis in group if axis.extent != 1) for group in (axes, summed))
        return Kernel(next(loops), next(loops), tuple(self.body.instructions), (origin,), whole)
