"""A network: named nodes in running order, which can be traced."""

import hashlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from graphc_compiler.diagnostics import SpecError, error
from graphc_compiler.ir import BATCH, Tensor, placeholder
from graphc_compiler.layers.activations import Identity, LogSoftmax, Sigmoid, Softmax
from graphc_compiler.layers.dropout import Dropout
from graphc_compiler.layers.inputs import Input
from graphc_compiler.layers.scope import Layer, Trace
from graphc_compiler.layers.shaping import Flatten, Reshape
from graphc_compiler.network import tracer
from graphc_compiler.network.node import Node
from graphc_compiler.network.shapes import PartialShape, infer
from graphc_runtime.typing import Array
from graphc_runtime.wording import quoted

if TYPE_CHECKING:
    import networkx

PROBABILITY_LAYERS = (Softmax, LogSoftmax, Sigmoid)
"""If an output ends in one of these, a cross-entropy is computed from that layer's input, the logits."""
PASS_THROUGH_LAYERS = (Identity, Dropout, Flatten, Reshape)
"""In prediction, these give their input's values in the same order."""


class Network:
    def __init__(self, nodes: dict[str, Node], outputs: dict[str, str]) -> None:
        self.nodes = nodes
        self.outputs = outputs
        """The node that holds each output's value, which is its activation if it has one."""
        self.inputs = {name: node.layer for name, node in nodes.items() if isinstance(node.layer, Input)}
        self.embeddings = self._embeddings()
        """For each node whose values are indices, the nodes that look them up."""
        self.types, self.shape_trace, self.problems = infer(nodes, self.embeddings)
        """Each node's type; a trace that is right only in shapes and weights, with open sizes guessed; mismatches."""

    def _embeddings(self) -> dict[str, list[Node]]:
        readers: dict[str, dict[str, Node]] = {}
        for name, node in reversed(self.nodes.items()):
            if further := {name: node} if "vocabulary" in node.data_options else readers.get(name):
                for source in node.inputs:
                    readers.setdefault(source, {}).update(further)
        return {name: list(nodes.values()) for name, nodes in readers.items()}

    @cached_property
    def waiting(self) -> list[Node]:
        """The nodes that cannot be traced until the data has been seen."""
        shapeless = {name for name, layer in self.inputs.items() if layer.shape is None}
        return [node for name, node in self.nodes.items() if node.open_options or name in shapeless]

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
        for name in filter(self.embeddings.__contains__, self.inputs):
            sizes = [getattr(node.layer, node.data_options["vocabulary"]) for node in self.embeddings[name]]
            limits[name] = min((size for size in sizes if isinstance(size, int)), default=None)
        return limits

    @cached_property
    def final_activations(self) -> dict[str, str | None]:
        """The `softmax`, `log_softmax` or `sigmoid` that each output ends in."""
        return {output: node.kind if (node := self._final_activation(output)) else None for output in self.outputs}

    @cached_property
    def earlier_activations(self) -> dict[str, str]:
        """For an output that ends in none of those, any such node whose values it only moves, picks or averages."""
        plain = {output: name for output, name in self.outputs.items() if not self.final_activations[output]}
        found = {output: self._behind(name, lambda layer: layer.keeps_range) for output, name in plain.items()}
        return {output: node.name for output, node in found.items() if isinstance(node.layer, PROBABILITY_LAYERS)}

    def _final_activation(self, output: str) -> Node | None:
        node = self._behind(self.outputs[output], lambda layer: isinstance(layer, PASS_THROUGH_LAYERS))
        if isinstance(node.layer, Softmax | LogSoftmax):
            own, final = (self.shape_trace.values[name].shape for name in (node.name, self.outputs[output]))
            return node if node.layer.axis in (-1, len(own) - 1) and own[-1] == final[-1] else None
        return node if isinstance(node.layer, Sigmoid) else None

    def _behind(self, name: str, passes: Callable[[Layer], bool]) -> Node:
        """The first node whose layer does not pass, going back from `name` along first inputs."""
        node = self.nodes[name]
        while node.layer and passes(node.layer):
            node = self.nodes[node.inputs[0]]
        return node

    @cached_property
    def has_padded_output(self) -> bool:
        return any(self.shape_trace.masks.get(name) is not None for name in self.outputs.values())

    @cached_property
    def output_masks(self) -> dict[str, Tensor]:
        """The padding mask of each output that has one, as a function of the placeholders."""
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
            shape, dtype = self.shapes[name], self.types[name].dtype
            graph.add_node(name, op=node.kind, shape=shape and shape[1:], dtype=dtype, layer=node.layer)
            graph.add_edges_from((source, name) for source in node.inputs)
        return graph

    def placeholders(self) -> dict[str, Tensor]:
        self.require_complete()
        return {
            name: placeholder("data", name, (BATCH, *(source.shape or ())), self.types[name].dtype)
            for name, source in self.inputs.items()
        }

    def require_complete(self) -> None:
        problems = []
        for node in self.waiting:
            option = next(iter(node.open_options.values()), "shape")
            message = f"the `{option}` of {quoted(node.name)} is not known until data is read"
            help = "state it in the spec, or train the model first"
            problems.append(error("needs-data", message, node.span, help=help))
        if problems:
            raise SpecError(*problems)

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
            if final := self._final_activation(output):
                trace.logits[output] = (final.kind, trace.values[final.inputs[0]].reshape(trace.values[name].shape))
        trace.earlier_activations = self.earlier_activations
        return trace

    def initial_weights(self, seed: int) -> dict[str, Array]:
        """Each weight is drawn from the seed and its own name, so adding a layer leaves the others as they were."""
        self.require_complete()
        weights = {}
        for key, weight in self.shape_trace.weights.items():
            rng = np.random.default_rng([seed, int.from_bytes(hashlib.sha256(key.encode()).digest())])
            values = weight.initializer(rng, weight.tensor.shape)
            weights[key] = np.array(np.broadcast_to(values, weight.tensor.shape), np.float32, order="C")
        return weights
