"""An ONNX graph under construction, and the way for traced code to write to it directly."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from graphc_compiler.ir import BATCH, DType, Tensor
from graphc_compiler.ir.leaves import Leaf
from graphc_runtime.typing import Shape


@dataclass(frozen=True)
class Native(Leaf):
    """A primitive whose only meaning is the ONNX nodes that `emit(graph, *input_names)` writes."""

    emit: Callable[..., str]


class RecurrentOperator(Native):
    """A Native primitive that runs an LSTM or a GRU."""


def operator(kind: str, shape: Shape, *inputs: Tensor, dtype: DType = "float32", **attributes: Any) -> Tensor:
    """One of ONNX's operators as a traced tensor of that shape."""
    return Native(shape, dtype, lambda graph, *names: graph.add(kind, *names, **attributes))(*inputs)


def element_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """Collects nodes, whose values go by name. BATCH is -1, which ONNX's Reshape also takes for an inferred size."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: dict[tuple[object, ...], TensorProto] = {}
        self.layer = ""
        """The prefix of new nodes' names: the network's node that is being translated."""
        self._first_input, self._taken = inputs[0], set(inputs)

    def fresh_name(self, wanted: str) -> str:
        name = next(name for name in chain([wanted], (f"{wanted}_{n}" for n in count(1))) if name not in self._taken)
        self._taken.add(name)
        return name

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.add_several(1, kind, *inputs, **attributes)[0]

    def add_several(self, results: int, kind: str, *inputs: str, **attributes: Any) -> list[str]:
        names = [self.fresh_name(f"{self.layer}/{kind}") for _ in range(results)]
        self.nodes.append(helper.make_node(kind, inputs, names, names[0], **attributes))
        return names

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.int64, name: str = "") -> str:
        array = np.asarray(values, dtype)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self.initializers:
            self.initializers[key] = numpy_helper.from_array(array, self.fresh_name(name or f"{self.layer}/constant"))
        return self.initializers[key].name

    @contextmanager
    def subgraph(self) -> Iterator[list[NodeProto]]:
        """Collects the nodes added in this block. They can read every value from before it."""
        outer, self.nodes = self.nodes, []
        yield self.nodes
        self.nodes = outer

    def rows(self) -> str:
        """The batch size, as a vector of one."""
        return self.add("Shape", self._first_input, end=1)

    def with_a_row(self, inputs: Sequence[str]) -> list[str]:
        """The inputs, with a row of zeros if they have none. From now on, `rows` counts that row."""
        zero = self.constant([0])
        margins = self.add("Concat", zero, self.cast(self.add("Equal", self.rows(), zero), np.int64), axis=0)
        padded = [self.add("Pad", x, margins, "", zero) for x in inputs]
        self._first_input = padded[0]
        return padded

    def cast(self, x: str, dtype: DTypeLike) -> str:
        return self.add("Cast", x, to=element_type(dtype))

    def expand(self, x: str, shape: Shape) -> str:
        if shape[:1] == (BATCH,):
            return self.add("Expand", x, self.add("Concat", self.rows(), self.constant(shape[1:]), axis=0))
        return self.add("Expand", x, self.constant(shape))

    def reshape(self, x: str, old: Iterable[int], new: Iterable[int]) -> str:
        shape = tuple(new)
        return x if tuple(old) == shape else self.add("Reshape", x, self.constant(shape))

    def transpose(self, x: str, order: Sequence[int]) -> str:
        return x if list(order) == sorted(order) else self.add("Transpose", x, perm=order)
