"""A network: named nodes in running order, which can be traced."""

import hashlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from graphc_compiler.diagnostics import Diagnostic, SpecError, error
from graphc_compiler.ir import BATCH, Tensor, placeholder
from graphc_compiler.layers.activations import Identity, LogSoftmax, Sigmoid, Softmax
from graphc_compiler.layers.dropout import Dropout
from graphc_compiler.layers.inputs import Input
from graphc_compiler.layers.scope import Layer, Trace
from graphc_compiler.layers.shaping import Flatten, Reshape
from graphc_compiler.network import tracer
from graphc_compiler.network.shapes import PartialShape, infer, open_options, option_from_data
from graphc_compiler.spec.nodes import Node
from graphc_runtime.typing import Array
from graphc_runtime.wording import quoted

if TYPE_CHECKING:
    import networkx

HEADS = (Softmax, LogSoftmax, Sigmoid)
"""The layers that make probabilities. A cross-entropy is computed from the input of the one that an output ends in."""
KEEP_ORDER = (Identity, Dropout, Flatten, Reshape)
"""The layers that, in prediction, give their input's values in the same order."""


class Network:
    def __init__(self, nodes: dict[str, Node], outputs: dict[str, str], problems: list[Diagnostic]) -> None:
        self.nodes = nodes
        self.outputs = outputs
        """The node that holds each output's value: its activation, if it has one."""
        self.inputs = {name: node.layer for name, node in nodes.items() if isinstance(node.layer, Input)}
        self.vocabularies = self._vocabularies()
        """The nodes whose values are indices, each with the nodes that look them up."""
        self.types, self.sketch = infer(nodes, self.vocabularies, problems)
        """Each node's type, and a trace of only shapes and weights, in which sizes that wait for data are guesses."""

    def _vocabularies(self) -> dict[str, list[Node]]:
        readers: dict[str, dict[str, Node]] = {}
        for name, node in reversed(self.nodes.items()):
            further = {name: node} if option_from_data(node.layer, "vocabulary") else readers.get(name)
            for source in node.inputs if further else ():
                readers.setdefault(source, {}).update(further or {})
        return {name: list(nodes.values()) for name, nodes in readers.items()}

    @cached_property
    def waiting(self) -> list[Node]:
        """The nodes that cannot be traced until the data has been seen."""
        return [
            node
            for node in self.nodes.values()
            if open_options(node.layer) or (isinstance(node.layer, Input) and node.layer.shape is None)
        ]

    @property
    def complete(self) -> bool:
        return not self.waiting

    @cached_property
    def shapes(self) -> dict[str, PartialShape | None]:
        """Each node's shape, batch first. A size, or a whole shape, that waits for data is None."""
        return {name: inferred.shape for name, inferred in self.types.items()}

    @cached_property
    def index_limits(self) -> dict[str, int | None]:
        """The inputs that embeddings read, each with the smallest vocabulary that they state."""
        limits = {}
        for name in filter(self.vocabularies.__contains__, self.inputs):
            layers = [node.layer for node in self.vocabularies[name]]
            sizes = [getattr(layer, option_from_data(layer, "vocabulary") or "") for layer in layers]
            limits[name] = min((size for size in sizes if isinstance(size, int)), default=None)
        return limits

    @cached_property
    def heads(self) -> dict[str, str | None]:
        """The `softmax`, `log_softmax` or `sigmoid` that each output ends in."""
        return {output: node.kind if (node := self._head(output)) else None for output in self.outputs}

    @cached_property
    def earlier_activations(self) -> dict[str, str]:
        """For an output that has no head, any such node whose values it only moves, picks or averages."""
        found = {output: self._origin(name, lambda layer: layer.keeps_range) for output, name in self.outputs.items()}
        return {out: node.name for out, node in found.items() if isinstance(node.layer, HEADS) and not self.heads[out]}

    def _head(self, output: str) -> Node | None:
        node = self._origin(self.outputs[output], lambda layer: isinstance(layer, KEEP_ORDER))
        if isinstance(node.layer, Softmax | LogSoftmax):
            own, final = (self.sketch.values[name].shape for name in (node.name, self.outputs[output]))
            return node if node.layer.axis in (-1, len(own) - 1) and own[-1] == final[-1] else None
        return node if isinstance(node.layer, Sigmoid) else None

    def _origin(self, name: str, passes: Callable[[Layer], bool]) -> Node:
        node = self.nodes[name]
        while node.layer and passes(node.layer):
            node = self.nodes[node.inputs[0]]
        return node

    @cached_property
    def has_padded_output(self) -> bool:
        return any(self.sketch.masks.get(name) is not None for name in self.outputs.values())

    @cached_property
    def output_masks(self) -> dict[str, Tensor]:
        """Of the placeholders, by output."""
        return self.trace().output_masks

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        readers: dict[str, list[Node]] = {name: [] for name in self.nodes}
        for node in self.nodes.values():
            for source in dict.fromkeys(node.inputs):
                readers[source].append(node)
        return readers

    @cached_property
    def graph(self) -> networkx.DiGraph[str]:
        import networkx  # it takes longer to import than a small model takes to train

        graph: networkx.DiGraph[str] = networkx.DiGraph()
        for name, node in self.nodes.items():
            shape = self.shapes[name]
            graph.add_node(
                name, op=node.kind, shape=shape and shape[1:], dtype=self.types[name].dtype, layer=node.layer
            )
            graph.add_edges_from((source, name) for source in node.inputs)
        return graph

    def placeholders(self) -> dict[str, Tensor]:
        self.require_complete()
        return {
            name: placeholder("data", name, (BATCH, *(source.shape or ())), self.types[name].dtype)
            for name, source in self.inputs.items()
        }

    def require_complete(self) -> None:
        help = "state it in the spec, or train the model first"
        missing = [(node, next(iter(open_options(node.layer).values()), "shape")) for node in self.waiting]
        if missing:
            raise SpecError(
                *(
                    error(
                        "needs-data",
                        f"the `{option}` of {quoted(node.name)} is not known until data is read",
                        node.span,
                        help=help,
                    )
                    for node, option in missing
                )
            )

    def trace(
        self,
        inputs: Mapping[str, Tensor] | None = None,
        training: bool = False,
        apply: Callable[[Trace, Node, Layer, list[Tensor]], object] = tracer.apply,
        first_row: Tensor | None = None,
    ) -> Trace:
        """The network applied to `inputs`, by default placeholders for the data. `apply` adds each node."""
        given, trace = {**self.placeholders(), **(inputs or {})}, Trace(training, first_row)
        for name, node in self.nodes.items():
            assert node.layer
            sources = [given[name]] if name in self.inputs else [trace.values[source] for source in node.inputs]
            apply(trace, node, node.layer, sources)
        for output, name in self.outputs.items():
            trace.outputs[output] = trace.values[name]
            if (mask := trace.masks.get(name)) is not None and trace.values[name].rank > mask.rank:
                trace.output_masks[output] = mask
            if head := self._head(output):
                trace.logits[output] = (head.kind, trace.values[head.inputs[0]].reshape(trace.values[name].shape))
        trace.earlier_activations = self.earlier_activations
        return trace

    def initial_weights(self, seed: int) -> dict[str, Array]:
        """Each weight is drawn from the seed and its own name, so adding a layer leaves the others as they were."""
        self.require_complete()
        weights = {}
        for key, weight in self.sketch.weights.items():
            rng = np.random.default_rng([seed, int.from_bytes(hashlib.sha256(key.encode()).digest())])
            values = weight.initializer(rng, weight.tensor.shape)
            weights[key] = np.array(np.broadcast_to(values, weight.tensor.shape), np.float32, order="C")
        return weights
