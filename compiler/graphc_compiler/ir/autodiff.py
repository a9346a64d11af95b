"""Reverse-mode differentiation. Gradients are tensors of the same IR, so every later pass serves them too."""

from collections.abc import Sequence

from graphc_compiler.ir.leaves import constant
from graphc_compiler.ir.tensor import Origin, Tensor, topological_order, tracing


def gradients(result: Tensor, sources: Sequence[Tensor], cotangent: Tensor | None = None) -> list[Tensor | None]:
    """The gradient of `result` for each source, or None where none reaches it. The cotangent defaults to ones."""
    order = topological_order([result])
    active = set(sources)
    for tensor in order:
        if tensor.dtype == "float32" and not active.isdisjoint(tensor.inputs):
            active.add(tensor)

    cotangents = {result: constant(1, result.shape) if cotangent is None else cotangent}
    for tensor in reversed(order):
        if tensor not in cotangents:
            continue
        with tracing(Origin(tensor.origin.node, "backward")):
            for position, source in enumerate(tensor.inputs):
                part = tensor.op.gradient(tensor, cotangents[tensor], position) if source in active else None
                if part is not None:
                    cotangents[source] = cotangents[source] + part if source in cotangents else part
    return [cotangents.get(source) for source in sources]
