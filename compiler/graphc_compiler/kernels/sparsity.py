"""Guesses which tensors have many zeros. A product may skip them; a wrong guess costs only time."""

from collections.abc import Iterable, Mapping

from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.leaves import Constant, Placeholder
from graphc_compiler.ir.tensor import Tensor
from graphc_compiler.ir.views import Reshape, View
from graphc_runtime.execution.program import Feed

_SPARSE_DATA, _RECTIFIED = 0.2, 0.5
"""The assumed densities of data that was seen to be sparse, and of the output of `relu`."""


def densities(tensors: Iterable[Tensor], feeds: Mapping[str, Feed]) -> dict[Tensor, float]:
    """The share of each tensor's values that are not zero, or that are true. `tensors` is in topological order."""
    known: dict[Tensor, float] = {}
    for x in tensors:
        match x.op, *(source.op for source in x.inputs):
            case (Placeholder(role="data", name=name),) if feeds[name].sparse:
                known[x] = _SPARSE_DATA
            case Elementwise(name="maximum"), _, Constant(value=0):
                known[x] = _RECTIFIED
            case Elementwise(name="less"), Constant(value=0), _:
                known[x] = known[x.inputs[1]]
            case (Elementwise(name="where"), _, _, Constant(value=0)) | (Elementwise(name="multiply"), _, _):
                known[x] = min(known[source] for source in x.inputs[:2])
            case Reshape() | View(), _:
                known[x] = known[x.inputs[0]]
            case _:
                known[x] = 1
    return known
