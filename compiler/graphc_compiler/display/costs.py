"""What a network costs in arithmetic and memory, counted from its trace."""

import math
from collections import Counter

from graphc_compiler.ir import Tensor
from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.recurrence import loop_membership
from graphc_compiler.ir.reductions import Contract, Reduce
from graphc_compiler.ir.tensor import topological_order
from graphc_compiler.network import Network
from graphc_compiler.objective import Optimizer
from graphc_compiler.objective.transforms import moments_per_weight
from graphc_runtime.execution.program import Element
from graphc_runtime.typing import Shape


def _size(shape: Shape) -> int:
    """The number of values, for one example if the shape has the batch axis, whose size is -1."""
    return abs(math.prod(shape))


def _operations(tensor: Tensor) -> int:
    op = tensor.op
    if isinstance(op, Contract):
        sizes = dict(zip(op.left + op.right, (size for x in tensor.inputs for size in x.shape), strict=True))
        return 2 * _size(tuple(sizes.values()))
    if isinstance(op, Reduce):
        return _size(tensor.inputs[0].shape)
    is_arithmetic = isinstance(op, Elementwise) and tensor.dtype == "float32" and op.name != "stop_gradient"
    return _size(tensor.shape) if is_arithmetic else 0


def flops(network: Network) -> Counter[str]:
    """Each layer's operations in predicting one example. A multiply-add is two, and any other function is one.

    Work on weights alone is left out, since a whole batch shares it.
    """
    order = topological_order(network.trace().values.values())
    loops, counts = loop_membership(order), Counter[str]()
    for tensor in order:
        if tensor.batched:
            counts[tensor.origin.node] += _operations(tensor) * (loops[tensor].length if tensor in loops else 1)
    return counts


def training_bytes(network: Network, optimizer: Optimizer, batch: int) -> int:
    """An estimate: the weights, their gradients and moments, and each node's result and its gradient for a batch."""
    trace, moments = network.shape_trace, moments_per_weight(optimizer.transform())
    weights = sum(
        _size(weight.tensor.shape) * (2 + moments if weight.trainable else 1) for weight in trace.weights.values()
    )
    results = sum(_size(x.shape) * (1 if name in network.inputs else 2) for name, x in trace.values.items())
    return Element.FLOAT32.size * (weights + batch * results)
