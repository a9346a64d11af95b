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
from graphc_compiler.ir.recurrence import Final, Recurrence, Scan, Stacked, TimeSlice, body_of, carried, loop_membership
from graphc_compiler.ir.reductions import Contract, Reduce
from graphc_compiler.ir.tensor import topological_order
from graphc_compiler.ir.views import Place, Reshape, View, broadcast_shapes
from graphc_compiler.onnx import indexing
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
    # ONNX Runtime crashes on an empty batch in a loop, so such a batch gets a row, which is cut from the results.
    if any(isinstance(x.op, Scan | RecurrentOperator) for x in order):
        rows, names = graph.rows(), graph.with_a_row(names)
    values = {x: NamedValue(key, x.shape) for key, x in zip(names, inputs.values(), strict=True)}
    translation = _Translation(graph, weights, values)
    in_loops = loop_membership(order)
    for x in order:
        if x not in in_loops:
            translation.visit(x)
    for output, y in results.items():
        result = translation.expanded(y)
        if rows:
            result = graph.add("Slice", result, graph.constant([0]), rows)
        graph.nodes.append(helper.make_node("Identity", [result], [output], output))
    takes, gives = ([_declare(key, x) for key, x in side.items()] for side in (inputs, results))
    proto = helper.make_graph(graph.nodes, name, takes, gives, list(graph.initializers.values()))
    return helper.make_model(proto, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


def _declare(name: str, x: Tensor) -> ValueInfoProto:
    shape: list[str | int] = ["batch" if size == BATCH else size for size in x.shape]
    return helper.make_tensor_value_info(name, element_type(x.dtype), shape)


class NamedValue(NamedTuple):
    name: str
    shape: Shape
    """It may be smaller than its tensor's shape: the IR makes broadcasts explicit, but most ONNX operators need not."""


class _Translation:
    def __init__(self, graph: Graph, weights: Mapping[str, Array], values: dict[Tensor, NamedValue]) -> None:
        self.graph, self.weights, self.values = graph, weights, values
        self.constants: set[Tensor] = set()
        """The tensors that depend on no data. Each that a node reads is computed now, and stored in the file."""
        self.loop_results: dict[Tensor, list[str]] = {}
        """By the Scan tensor of a loop: the names of its final carries, then of its stacked outputs."""

    def visit(self, x: Tensor) -> None:
        """Translates a tensor whose inputs have been visited."""
        if x in self.values:
            return
        self.graph.layer = x.origin.node
        if isinstance(x.op, Scan):
            self.loop_results[x] = self.loop(x, x.op.loop)
        elif not x.batched and not _is_row_count(x) and self.constants.issuperset(x.inputs):
            self.constants.add(x)
        else:
            self.values[x] = self.broadcasting(x) or NamedValue(self.primitive(x), x.shape)

    def value(self, x: Tensor) -> NamedValue:
        if x in self.constants:
            array = interpret([x], {"weight": self.weights})[x]
            name = x.op.name if isinstance(x.op, Placeholder) else ""
            return NamedValue(self.graph.constant(array, x.dtype, name), x.shape)
        return self.values[x]

    def expanded(self, x: Tensor) -> str:
        name, shape = self.value(x)
        return name if shape == x.shape else self.graph.expand(name, x.shape)

    def broadcasting(self, x: Tensor) -> NamedValue | None:
        """Translates the primitives whose results may be left unbroadcast. None for any other."""
        graph = self.graph
        match x.op:
            case Constant(value=number):
                return NamedValue(graph.constant(number, x.dtype), ())
            case Iota(axis=axis) if x.shape[axis] != BATCH:
                positions = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.rank - axis - 1))
                return NamedValue(graph.constant(positions, x.dtype), positions.shape)
            case View(view):
                (base,) = x.inputs
                if indexing.is_broadcast(view, base.shape):
                    return self.value(base)
                return NamedValue(
                    indexing.translate_view(graph, self.expanded(base), base.shape, view), indexing.unrepeated(view)
                )
            case Elementwise(function):
                names, shapes = zip(*map(self.value, x.inputs), strict=True)
                return NamedValue(self.elementwise(x, function, *names), broadcast_shapes(*shapes))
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
            scan, *value = x.inputs
            carries = len(carried(scan))
            index = x.op.index if isinstance(x.op, Final) else scan.inputs.index(value[0], 2 * carries) - carries
            return self.loop_results[scan][index]
        operands = list(map(self.expanded, x.inputs))
        match x.op:
            case Native(emit=emit):
                return emit(graph, *operands)
            case Reshape(shape):
                return graph.reshape(operands[0], x.inputs[0].shape, shape)
            case Place():
                return indexing.translate_place(graph, x.op, operands, x)
            case Contract():
                return indexing.translate_contract(graph, x.op, operands, x)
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

    def loop(self, scan: Tensor, loop: Recurrence) -> list[str]:
        graph, body = self.graph, body_of(loop, [scan])
        carries = [carry for carry, _ in carried(scan)]
        # A Scan needs a sequence to run along, even if its body reads none.
        steps = [x for x in body if isinstance(x.op, TimeSlice)]
        sequences = [self.expanded(x.inputs[0]) for x in steps] or [graph.constant([range(loop.length)], "float32")]
        initial, results = [self.expanded(x.inputs[0]) for x in carries], scan.inputs[len(carries) :]
        with graph.subgraph() as nodes:
            self.values |= {x: NamedValue(graph.fresh_name(f"{graph.layer}/step"), x.shape) for x in (*carries, *steps)}
            for x in body:
                self.visit(x)
            outputs = [_declare(graph.add("Identity", self.expanded(x)), x) for x in results]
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
