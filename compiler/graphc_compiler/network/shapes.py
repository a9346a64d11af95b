"""Infers shapes by tracing, even where some sizes wait for data or follow a mistake.

The network is traced twice, with two different guesses for every unknown size. A size that comes out the same both
times is known. A failure is real if it happens on the same shapes both times, and no guess at unknown ranks avoids it.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from graphc_compiler import limits
from graphc_compiler.definition import options_of, with_options
from graphc_compiler.diagnostics import Diagnostic, SpanLabel, error, past_limit
from graphc_compiler.ir import BATCH, DType, Tensor, format_shape, placeholder
from graphc_compiler.layers.inputs import Input
from graphc_compiler.layers.scope import Layer, Scope, Trace, Weight
from graphc_compiler.network import tracer
from graphc_compiler.network.node import Node, Reference
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Shape
from graphc_runtime.wording import quoted

type PartialShape = tuple[int | None, ...]
"""None stands for a size that the data will decide."""

_GUESSES = (48, 96)
_RANKS = (1, 2, 3)


@dataclass(frozen=True)
class NodeType:
    shape: PartialShape | None
    dtype: DType
    weights: Mapping[str, PartialShape]
    trainable: Collection[str]


@dataclass
class _Attempt:
    """A trace with one guess for everything that is not known."""

    trace: Trace = field(default_factory=lambda: Trace(training=True))
    weights: dict[str, list[Weight]] = field(default_factory=dict)
    failures: dict[str, GraphcError] = field(default_factory=dict)
    guessed: bool = False

    def input_shapes(self, node: Node) -> list[Shape]:
        return [self.trace.values[source].shape for source in node.inputs]


type Apply = Callable[[Trace, Node, Layer, Sequence[Tensor]], list[Weight]]


class _ShapeTracer:
    """A quick `tracer.apply`, which traces equal layers once for each type of input, and reuses the result.

    The trace that it leaves has the right shapes and weights, but does not compute the network.
    """

    def __init__(self) -> None:
        self.seen: dict[object, tuple[str, list[Weight]]] = {}

    def __call__(self, trace: Trace, node: Node, layer: Layer, inputs: Sequence[Tensor]) -> list[Weight]:
        options = [getattr(layer, option) for option in options_of(type(layer)) if option != "name"]
        masks = [trace.masks.get(source) is None for source in node.inputs]
        key = type(layer), repr(options), node.frozen, *masks, *((x.shape, x.dtype) for x in inputs)
        if key not in self.seen:
            self.seen[key] = node.name, tracer.apply(trace, node, layer, inputs)
            return self.seen[key][1]
        first, weights = self.seen[key]
        scope = Scope(trace, node.name, node.owner)
        for weight in weights:
            scope.weight(weight.name, weight.tensor.shape, weight.initializer, trainable=weight.trainable)
        trace.values[node.name], trace.masks[node.name] = trace.values[first], trace.masks.get(first)
        return scope.used


def _attempt(nodes: Mapping[str, Node], indices: Collection[str], size: int, rank: int, apply: Apply) -> _Attempt:
    attempt = _Attempt()
    values, parameters = attempt.trace.values, 0

    def data(node: Node, shape: Shape | None, dtype: DType | None) -> Tensor:
        attempt.guessed |= shape is None
        dtype = dtype or ("int32" if node.name in indices else "float32")
        return placeholder("data", node.name, (BATCH, *(shape or (size,) * rank)), dtype)

    for name, node in nodes.items():
        layer, inputs = node.layer, [values[source] for source in node.inputs]
        if isinstance(layer, Input):
            inputs = [data(node, tuple(layer.shape) if layer.shape else None, layer.dtype)]
        elif layer and (waiting := node.open_options):
            layer, attempt.guessed = with_options(layer, dict.fromkeys(waiting.values(), size)), True
        try:
            if layer:
                attempt.weights[name] = apply(attempt.trace, node, layer, inputs)
        except GraphcError as failure:
            attempt.failures[name] = failure
        if name not in attempt.weights:
            values[name] = data(node, None, None)
        elif node.owner == name and not attempt.guessed:
            parameters += sum(math.prod(weight.tensor.shape) for weight in attempt.weights[name])
            if parameters > limits.SIZE:
                raise past_limit("parameters", limits.SIZE, node.span)
    return attempt


def _agreed(first: Shape, second: Shape) -> PartialShape | None:
    if len(first) != len(second):
        return None
    return tuple(size if size == other else None for size, other in zip(first, second, strict=True))


def infer(nodes: Mapping[str, Node], indices: Collection[str]) -> tuple[dict[str, NodeType], Trace, list[Diagnostic]]:
    """Each node's type, a trace of shapes and weights, and the mismatches. The nodes in `indices` feed embeddings."""

    def attempt(size: int, rank: int) -> _Attempt:
        return _attempt(nodes, indices, size, rank, _ShapeTracer())

    attempts = {1: attempt(_GUESSES[0], 1)}
    if attempts[1].failures:
        attempts |= {rank: attempt(_GUESSES[0], rank) for rank in _RANKS[1:]}
    rank = min(attempts, key=lambda rank: len(attempts[rank].failures))
    first = attempts[rank]
    second = attempt(_GUESSES[1], rank) if first.guessed else first

    types, problems = {}, []
    for name, node in nodes.items():
        failures = [each.failures.get(name) for each in (first, second, *attempts.values())]
        if all(failures) and (failure := first.failures[name]):
            same_shapes = first.input_shapes(node) == second.input_shapes(node)
            if same_shapes or isinstance(failure, tracer.InputCountError):
                problems.append(_diagnose(node, failure, first.input_shapes(node) if same_shapes else []))
        weights = {
            weight.name: _agreed(weight.tensor.shape, other.tensor.shape) or (None,)
            for weight, other in zip(first.weights.get(name, []), second.weights.get(name, []), strict=False)
        }
        value, traced = first.trace.values[name], name in first.weights and name in second.weights
        shape = _agreed(value.shape, second.trace.values[name].shape) if traced else None
        trainable = {weight.name for weight in first.weights.get(name, []) if weight.trainable}
        types[name] = NodeType(shape, value.dtype, weights, trainable)
    return types, first.trace, problems


def guessed_trace(nodes: Mapping[str, Node], indices: Collection[str]) -> Trace | None:
    """A whole trace for training, if there is a guess at what is not known that every node accepts."""
    attempts = (_attempt(nodes, indices, _GUESSES[0], rank, tracer.apply) for rank in _RANKS)
    return next((attempt.trace for attempt in attempts if not attempt.failures), None)


def _diagnose(node: Node, failure: GraphcError, shapes: list[Shape]) -> Diagnostic:
    place = SpanLabel(node.span_of(getattr(failure, "option", None) or ""))
    sources = node.declaration.sources or [Reference(node.span, name) for name in node.inputs]
    inputs = [
        SpanLabel(span, f"{quoted(name)} is {format_shape(shape)}")
        for (span, name), shape in zip(sources, shapes, strict=False)
    ]
    if len(inputs) == 1 and inputs[0].span == node.span:
        place, inputs = place._replace(text=f"its input {inputs[0].text}"), []
    uses = [SpanLabel(block.span, "in this use of the block") for block in node.blocks[-1:]]
    code = "input-count" if isinstance(failure, tracer.InputCountError) else "shape-mismatch"
    return error(code, str(failure), place, *inputs, *uses, help=getattr(failure, "help", None))
