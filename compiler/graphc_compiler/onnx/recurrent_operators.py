"""ONNX's LSTM and GRU, which order their gates differently, run along axis 0, and allow padding only at the end."""

from collections.abc import Mapping
from functools import partial

from graphc_compiler.ir import BATCH, Tensor, concat, constant, expand_dims, permute, to_float
from graphc_compiler.layers.recurrent import GRU, LSTM
from graphc_compiler.layers.sequences import masked
from graphc_compiler.onnx.graph import Graph, RecurrentOperator
from graphc_runtime.typing import Shape

_GATE_ORDERS = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2)}


def translate(layer: LSTM | GRU, x: Tensor, mask: Tensor | None, weights: Mapping[str, Tensor], shape: Shape) -> Tensor:
    def stacked(name: str) -> Tensor:
        """(directions, rows, gates), with a bias that the layer lacks as zeros."""
        parts = []
        for prefix in ("", "reverse_")[: 1 + layer.bidirectional]:
            weight = weights.get(prefix + name, constant(0, (layer.gates * layer.units,)))
            gates = layer.split(expand_dims(weight, 0) if weight.rank == 1 else weight)
            parts.append(expand_dims(concat([gates[gate] for gate in _GATE_ORDERS[layer.kind]], 1), 0))
        return concat(parts, 0)

    kernels = [permute(stacked(name), (0, 2, 1)) for name in ("kernel", "recurrent_kernel")]
    biases = concat([stacked("bias"), stacked("recurrent_bias")], 2)
    operands = [x, *kernels, biases.reshape((biases.shape[0], biases.shape[2]))]
    if mask is None:
        return RecurrentOperator(shape, "float32", partial(_run, layer, shape))(*operands)
    y = RecurrentOperator(shape, "float32", partial(_run_padded, layer, shape, x.shape))(to_float(mask), *operands)
    return masked(y, mask if layer.return_sequences else to_float(mask).max(1) > 0)


def _run(layer: LSTM | GRU, shape: Shape, graph: Graph, x: str, *others: str) -> str:
    sequence, last = graph.add_several(
        2,
        layer.kind.upper(),
        graph.transpose(x, (1, 0, 2)),
        *others,
        hidden_size=layer.units,
        direction="bidirectional" if layer.bidirectional else "forward",
        **({"linear_before_reset": 1} if isinstance(layer, GRU) else {}),
    )
    y = graph.transpose(sequence, (2, 0, 1, 3)) if layer.return_sequences else graph.transpose(last, (1, 0, 2))
    return graph.add("Reshape", y, graph.constant(shape))


def _run_padded(layer: LSTM | GRU, shape: Shape, given: Shape, graph: Graph, real: str, x: str, *weights: str) -> str:
    """Moves each row's real steps to its front, and their results back, so that padding may be anywhere."""
    steps, time = given[1], graph.constant([1])

    def reordered(values: str, order: str, shape: Shape) -> str:
        indices = graph.expand(graph.reshape(order, (BATCH, steps), (BATCH, steps, 1)), shape)
        return graph.add("GatherElements", values, indices, axis=1)

    _, real_first = graph.add_several(2, "TopK", real, graph.constant([steps]))  # ties keep their order
    lengths = graph.add("Max", graph.add("ReduceSum", real, time, keepdims=0), graph.constant(1, "float32"))
    y = _run(layer, shape, graph, reordered(x, real_first, given), *weights, graph.cast(lengths, "int32"))
    if not layer.return_sequences:
        return y
    places = graph.add("CumSum", real, graph.constant(1), exclusive=1)
    return reordered(y, graph.cast(places, "int64"), shape)
