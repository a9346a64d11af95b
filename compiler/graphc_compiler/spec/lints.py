"""Warnings of what is valid in a spec but unlikely to be meant."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from functools import reduce

from graphc_compiler.ir import gradients
from graphc_compiler.layers.activations import Linear, LogSoftmax, Sigmoid, Softmax
from graphc_compiler.layers.dense import Dense
from graphc_compiler.layers.dropout import Dropout
from graphc_compiler.layers.shaping import Flatten, Reshape
from graphc_compiler.spec.diagnostics import Diagnostic, Label, in_order, warning
from graphc_compiler.spec.network import Network
from graphc_compiler.spec.nodes import Node
from graphc_compiler.spec.parse import Spec
from graphc_compiler.text import listing, quote


def lint(spec: Spec) -> list[Diagnostic]:
    checks = (_unused_nodes, _needless_layers, _cancelled_biases, _unreached_parameters, _idle_options)
    return in_order([*spec.unused, *(found for check in checks for found in check(spec.network))])


def _local(node: Node) -> str:
    """Its name within its block, so that every copy of the block gives the same warning."""
    return quote(node.entry.name)


def _needed(network: Network) -> set[str]:
    needed = set(network.outputs.values())
    for name in reversed(network.nodes):
        if name in needed:
            needed.update(network.graph.predecessors(name))
    return needed


def _only_reader(network: Network, name: str) -> Node | None:
    """The one node that uses `name`'s values, passing over any that only move or drop them."""
    while network.graph.out_degree(name) == 1 and name not in network.outputs.values():
        (name,) = network.graph.successors(name)
        if not isinstance(network.nodes[name].layer, Linear | Flatten | Reshape | Dropout):
            return network.nodes[name]
    return None


def _unused_nodes(network: Network) -> Iterator[Diagnostic]:
    needed = _needed(network)
    for name, node in network.nodes.items():
        if name not in needed and not network.graph.out_degree(name):
            help = "read it with `from:`, list it under `outputs:`, or remove it"
            yield warning("unused", f"no output depends on {_local(node)}", node.span, help=help)


def _needless_layers(network: Network) -> Iterator[Diagnostic]:
    for name, node in network.nodes.items():
        if not node.layer or not (node.layer.linear or isinstance(node.layer, Softmax | Sigmoid)):
            continue
        if not ((reader := _only_reader(network, name)) and reader.layer):
            continue
        first, second = node.layer, reader.layer
        places = Label(reader.span), Label(node.span, "follows this")
        # Layers of different kinds, or with groups, are a known way to factor one large map into small ones.
        is_grouped = any(getattr(one, "groups", 1) != 1 for one in (first, second))
        if (
            first.linear
            and second.linear
            and not is_grouped
            and (type(first) is type(second) or isinstance(second, Dense))
        ):
            message = f"{_local(node)} and {_local(reader)} are linear with nothing between, so they act as one layer"
            yield warning("linear-pair", message, *places, help=f"give {_local(node)} an `activation`, such as `relu`")
        if isinstance(first, Softmax | Sigmoid) and isinstance(second, Softmax | LogSoftmax | Sigmoid):
            message = f"`{second.kind}` is applied to values that `{first.kind}` has made probabilities already"
            yield warning("squashed-twice", message, *places, help="keep one of the two")


def _cancelled_biases(network: Network) -> Iterator[Diagnostic]:
    for name, node in network.nodes.items():
        if not (node.layer and node.layer.linear and getattr(node.layer, "use_bias", False)):
            continue
        readers = [network.nodes[reader] for reader in network.graph.successors(name)]
        if readers and all(one.layer and one.layer.centers for one in readers) and name not in network.outputs.values():
            message = f"the bias of {_local(node)} has no effect, since `{readers[0].kind}` subtracts the mean"
            yield warning("useless-bias", message, node.span, readers[0].span, help="set `use_bias: false`")


def _unreached_parameters(network: Network) -> Iterator[Diagnostic]:
    trace, needed = network.sketch, _needed(network)
    weights = [weight for weight in trace.weights.values() if weight.trainable and weight.node in needed]
    totals = [value.sum() for name in network.outputs.values() if (value := trace.values[name]).dtype == "float32"]
    if not totals or None in network.shapes.values():  # a node that could not be traced hides what lies before it
        return
    unreached: dict[str, list[str]] = {}
    for weight, gradient in zip(
        weights, gradients(reduce(operator.add, totals), [w.tensor for w in weights]), strict=True
    ):
        if gradient is None:
            unreached.setdefault(weight.node, []).append(quote(weight.name))
    for name, names in unreached.items():
        message = f"no gradient reaches {listing(names)} of {_local(network.nodes[name])}"
        yield warning("no-gradient", message, network.nodes[name].span, help="set `frozen: true` if that is meant")


def _idle_options(network: Network) -> Iterator[Diagnostic]:
    for name, node in network.nodes.items():
        if node.entry.frozen and network.shapes[name] and not network.types[name].weights:
            span = node.entry.spelled.options.key_span("frozen")
            yield warning(
                "unused", f"{_local(node)} has no weights to freeze", span, help="freeze the layers that have"
            )
