"""From traced tensors to an ONNX model, one primitive at a time."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from graphc_compiler.ir import BATCH, Tensor
from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.indexed import Gather, ScatterAdd
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.ir.leaves import Constant, Iota, Placeholder
from graphc_compiler.ir.recurrence import Final, Recurrence, Scan, Stacked, Step, body_of, carried, loop_membership
from graphc_compiler.ir.reductions import Contract, Reduce
from graphc_compiler.ir.tensor import topological_order
from graphc_compiler.ir.views import Place, Reshape, View, broadcast_shapes
from graphc_compiler.onnx import layout
from graphc_compiler.onnx.graph import Graph, Native, RecurrentOperator, element_type
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Shape
from graphc_runtime.wording import quoted

# Pinned, since the `onnx` package's defaults are newer than runtimes can load.
OPSET, IR_VERSION = 20, 9

ELEMENTWISE = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "tanh": "Tanh",
    "sigmoid": "Sigmoid",
    "softplus": "Softplus",
    "erf": "Erf",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "equal": "Equal",
    "logical_and": "And",
    "logical_or": "Or",
    "logical_not": "Not",
    "where": "Where",
}


def to_onnx(
    name: str, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor], weights: Mapping[str, Array]
) -> ModelProto:
    graph = Graph(list(inputs))
    results = {graph.fresh_name(output): y for output, y in outputs.items()}
    order, names, rows = topological_order(outputs.values()), list(inputs), None
    if any(
        isinstance(x.op, Scan | RecurrentOperator) for x in order
    ):  # in these, ONNX Runtime crashes on an empty batch
        rows, names = graph.rows(), graph.with_a_row(names)
    values = {x: Value(key, x.shape) for key, x in zip(names, inputs.values(), strict=True)}
    translation = _Translation(graph, weights, values)
    in_loops = loop_membership(order)
    for x in order:
        if x not in in_loops:
            translation.visit(x)
    for output, y in results.items():
        result = translation.whole(y)
        if rows:
            result = graph.add("Slice", result, graph.constant([0]), rows)
        graph.nodes.append(helper.make_node("Identity", [result], [output], output))
    takes, gives = ([_declare(key, x) for key, x in side.items()] for side in (inputs, results))
    proto = helper.make_graph(graph.nodes, name, takes, gives, list(graph.initializers.values()))
    return helper.make_model(proto, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


def _declare(name: str, x: Tensor) -> ValueInfoProto:
    shape: list[str | int] = ["batch" if size == BATCH else size for size in x.shape]
    return helper.make_tensor_value_info(name, element_type(x.dtype), shape)


class Value(NamedTuple):
    name: str
    shape: Shape
    """It broadcasts to its tensor's. The IR spells out every broadcast, but most of ONNX's operators do their own."""


class _Translation:
    def __init__(self, graph: Graph, weights: Mapping[str, Array], values: dict[Tensor, Value]) -> None:
        self.graph, self.weights, self.values = graph, weights, values
        self.fixed: set[Tensor] = set()
        """Those that depend on no data. Each is computed now, if a node reads it, and stored in the file."""
        self.loop_results: dict[Tensor, list[str]] = {}
        """By hub: the final carries, then the stacked outputs."""

    def visit(self, x: Tensor) -> None:
        """Translates a tensor whose inputs have been visited."""
        if x in self.values:
            return
        self.graph.layer = x.origin.node
        if isinstance(x.op, Scan):
            self.loop_results[x] = self.loop(x, x.op.loop)
        elif not x.batched and not _is_row_count(x) and self.fixed.issuperset(x.inputs):
            self.fixed.add(x)
        else:
            self.values[x] = self.broadcasting(x) or Value(self.primitive(x), x.shape)

    def value(self, x: Tensor) -> Value:
        if x in self.fixed:
            array = interpret([x], {"weight": self.weights})[x]
            return Value(
                self.graph.constant(array, x.dtype, x.op.name if isinstance(x.op, Placeholder) else ""), x.shape
            )
        return self.values[x]

    def whole(self, x: Tensor) -> str:
        name, shape = self.value(x)
        return name if shape == x.shape else self.graph.expand(name, x.shape)

    def broadcasting(self, x: Tensor) -> Value | None:
        """The primitives whose results can be smaller than their tensors."""
        graph = self.graph
        match x.op:
            case Constant(value=number):
                return Value(graph.constant(number, x.dtype), ())
            case Iota(axis=axis) if x.shape[axis] != BATCH:
                positions = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.rank - axis - 1))
                return Value(graph.constant(positions, x.dtype), positions.shape)
            case View(view):
                (base,) = x.inputs
                if layout.is_broadcast(view, base.shape):
                    return self.value(base)
                return Value(layout.read(graph, self.whole(base), base.shape, view), layout.unrepeated(view))
            case Elementwise(function):
                names, shapes = zip(*map(self.value, x.inputs), strict=True)
                return Value(self.elementwise(x, function, *names), broadcast_shapes(*shapes))
        return None

    def elementwise(self, x: Tensor, function: str, *operands: str) -> str:
        graph = self.graph
        match function:
            case "stop_gradient":
                return operands[0]
            case "to_float" | "to_int":
                return graph.cast(operands[0], x.dtype)
            case "expm1":
                return graph.add("Sub", graph.add("Exp", *operands), graph.constant(1, x.dtype))
            case "log1p":
                return graph.add("Log", graph.add("Add", *operands, graph.constant(1, x.dtype)))
            case "mix" | "unit_interval":
                raise GraphcError(
                    f"{quoted(x.origin.node)} draws random numbers when it predicts, which ONNX cannot repeat\n"
                    "help: draw them only if `scope.training`"
                )
        return graph.add(ELEMENTWISE[function], *operands)

    def primitive(self, x: Tensor) -> str:
        graph = self.graph
        if isinstance(x.op, Final | Stacked):
            hub, *value = x.inputs
            carries = len(carried(hub))
            index = x.op.index if isinstance(x.op, Final) else hub.inputs.index(value[0], 2 * carries) - carries
            return self.loop_results[hub][index]
        operands = list(map(self.whole, x.inputs))
        match x.op:
            case Native(emit=emit):
                return emit(graph, *operands)
            case Reshape(shape):
                return graph.reshape(operands[0], x.inputs[0].shape, shape)
            case Place():
                return layout.write(graph, x.op, operands, x)
            case Contract():
                return layout.multiply(graph, x.op, operands, x)
            case Reduce(kind, axes):
                return graph.add(f"Reduce{kind.title()}", *operands, graph.constant(axes), keepdims=0)
            case Gather():
                return graph.add("Gather", operands[0], self.clamped(operands[1], x.inputs[0].shape[0]))
            case ScatterAdd(entries):
                indices = graph.add("Unsqueeze", self.clamped(operands[1], entries), graph.constant([-1]))
                zeros = graph.expand(graph.constant(0, x.dtype), x.shape)
                return graph.add("ScatterND", zeros, indices, operands[0], reduction="add")
            case Iota():
                positions = graph.add("Range", graph.constant(0), graph.add("Squeeze", graph.rows()), graph.constant(1))
                column = graph.reshape(graph.cast(positions, x.dtype), [BATCH], [BATCH, *[1] * (x.rank - 1)])
                return graph.expand(column, x.shape)
        assert _is_row_count(x), x.op
        return graph.cast(graph.add("Squeeze", graph.rows()), x.dtype)

    def clamped(self, indices: str, entries: int) -> str:
        graph = self.graph
        return graph.add("Clip", graph.cast(indices, np.int64), graph.constant(0), graph.constant(entries - 1))

    def loop(self, hub: Tensor, loop: Recurrence) -> list[str]:
        graph, body = self.graph, body_of(loop, [hub])
        carries = [carry for carry, _ in carried(hub)]
        # A Scan needs a sequence to run along, even if its body reads none.
        steps = [x for x in body if isinstance(x.op, Step)]
        sequences = [self.whole(x.inputs[0]) for x in steps] or [graph.constant([range(loop.length)], "float32")]
        initial, results = [self.whole(x.inputs[0]) for x in carries], hub.inputs[len(carries) :]
        with graph.subgraph() as nodes:
            self.values |= {x: Value(graph.fresh_name(f"{graph.layer}/step"), x.shape) for x in (*carries, *steps)}
            for x in body:
                self.visit(x)
            outputs = [_declare(graph.add("Identity", self.whole(x)), x) for x in results]
        inputs = [_declare(self.values[x].name, x) for x in (*carries, *steps)]
        inputs += [] if steps else [helper.make_empty_tensor_value_info(graph.fresh_name("time"))]
        attributes = {}
        for side, number in (("input", len(sequences)), ("output", len(results) - len(carries))):
            if number:
                attributes[f"scan_{side}_axes"] = [1] * number
                attributes[f"scan_{side}_directions"] = [int(loop.reverse)] * number
        step = helper.make_graph(nodes, graph.fresh_name(f"{graph.layer}/body"), inputs, outputs)
        return graph.add_several(
            len(results), "Scan", *initial, *sequences, body=step, num_scan_inputs=len(sequences), **attributes
        )


def _is_row_count(x: Tensor) -> bool:
    return isinstance(x.op, Placeholder) and (x.op.role, x.op.name) == ("scalar", "rows")
