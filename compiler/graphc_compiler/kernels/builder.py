"""Writes one kernel's scalar code for tensors. A tensor that has no buffer is computed where it is used."""

import math
from collections.abc import Iterable, Mapping, Sequence

from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.indexed import Gather
from graphc_compiler.ir.leaves import Constant, Iota
from graphc_compiler.ir.recurrence import TimeSlice
from graphc_compiler.ir.tensor import BATCH, Origin, Tensor
from graphc_compiler.ir.views import IndexMap, Reshape, View
from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.indexing import ROWS, TIME, Affine, Argument, Axis
from graphc_compiler.kernels.instructions import BodyBuilder
from graphc_compiler.kernels.kernel import Kernel
from graphc_runtime.execution.program import Element
from graphc_runtime.typing import Shape

type Subscripts = Sequence[Affine]
"""Picks one value of a tensor: an index for each of its axes."""


def axes_of(shape: Shape) -> list[Axis]:
    return [ROWS if size == BATCH else Axis(size) for size in shape]


def subscripts(axes: Iterable[Axis]) -> list[Affine]:
    return [Affine.of(axis) for axis in axes]


def row_major(shape: Shape, index: Subscripts) -> Affine:
    """The position of a value within its row."""
    return Affine.combine((at, math.prod(shape[axis + 1 :])) for axis, at in enumerate(index) if shape[axis] != BATCH)


def mapped(index_map: IndexMap, index: Subscripts) -> list[Affine]:
    """Where a view's value at `index` lies in the tensor that it views."""
    moves = [(at, *step) for at, step in zip(index, index_map.steps, strict=True) if step]
    return [
        Affine.combine(((at, stride) for at, along, stride in moves if along == axis), start)
        for axis, start in enumerate(index_map.start)
    ]


def copy_kernel(source: Buffer, destination: Buffer, origin: Origin) -> Kernel:
    axis, builder = Axis(source.size), KernelBuilder({})
    builder.access("store", destination, Affine.of(axis), builder.access("load", source, Affine.of(axis)))
    return builder.finish([ROWS, axis] if source.batched else [axis], [], origin)


class KernelBuilder(BodyBuilder):
    def __init__(self, buffers: Mapping[Tensor, Buffer]) -> None:
        super().__init__()
        self._buffers = buffers
        self._values: dict[tuple[Tensor, tuple[Affine, ...]], int] = {}

    def value(self, x: Tensor, index: Subscripts) -> int:
        """The instruction that gives `x[index]`."""
        key = x, tuple(index)
        if key not in self._values:
            self._values[key] = self._compute(x, index)
        return self._values[key]

    def clamp(self, index: int, entries: int) -> int:
        """Keeps an index from the data within a table."""
        above = self.apply("maximum", index, self.constant(0, Element.INT32), element=Element.INT32)
        return self.apply("minimum", above, self.constant(entries - 1, Element.INT32), element=Element.INT32)

    def finish(self, axes: Iterable[Axis], summed: Iterable[Axis], origin: Origin) -> Kernel:
        axes, summed = (tuple(axis for axis in group if axis.extent != 1) for group in (axes, summed))
        return Kernel(axes, summed, tuple(self.instructions), (origin,))

    def _compute(self, x: Tensor, index: Subscripts) -> int:
        if x in self._buffers:
            return self.access("load", self._buffers[x], row_major(x.shape, index))
        match x.op:
            case Constant(value=value):
                return self.constant(value, Element(x.dtype))
            case Iota(axis=axis):
                position = self.position(index[axis])
                if x.shape[axis] != BATCH:
                    return position
                first_row = self.argument(Argument.FIRST_ROW, Element.INT32)
                return self.apply("add", position, first_row, element=Element.INT32)
            case Elementwise(name=name):
                return self.apply(name, *(self.value(source, index) for source in x.inputs), element=Element(x.dtype))
            case View(map=index_map):
                return self.value(x.inputs[0], mapped(index_map, index))
            case TimeSlice():
                return self.value(x.inputs[0], [index[0], Affine.of(TIME), *index[1:]])
            case Reshape():
                return self.access("load", self._buffers[x.inputs[0]], row_major(x.shape, index))
            case Gather():
                table, indices = x.inputs
                entry = self.clamp(self.value(indices, index[: indices.rank]), table.shape[0])
                within = row_major(table.shape[1:], index[indices.rank :])
                return self.access("load", self._buffers[table], within, entry, stride=math.prod(table.shape[1:]))
        raise NotImplementedError(f"no lowering for {x.op}")
