"""Fills in what a network leaves to the data: the shapes of inputs, the sizes of vocabularies, and `units: auto`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from graphc_compiler.definition import with_options
from graphc_compiler.diagnostics import SpecError
from graphc_compiler.layers.merging import Concatenate
from graphc_compiler.network.network import Network
from graphc_compiler.network.node import Node

type Sizes = dict[str, dict[str, Any]]
"""Values for the options that were left to the data, by node and option."""


@dataclass(frozen=True)
class InputFacts:
    """What the data says about one input."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    vocab_size: int | None = None
    padded: bool = False


def decide_sizes(network: Network, inputs: Mapping[str, InputFacts], widths: Mapping[str, int]) -> Sizes:
    """`widths` are what `units: auto` means for each output."""
    decided: Sizes = defaultdict(dict)
    by_owner: dict[tuple[str, str], int] = {}  # nodes that share weights share their sizes
    for name, layer in network.inputs.items():
        facts = inputs[name]
        if layer.shape is None:
            decided[name]["shape"] = tuple(map(int, facts.shape)) or (1,)
        if layer.dtype is None and facts.dtype != network.types[name].dtype:
            decided[name]["dtype"] = facts.dtype
        if facts.padded and not layer.padded:
            decided[name]["padded"] = True
        for node in network.embeddings.get(name, []):
            by_owner[node.owner, "vocabulary"] = max(facts.vocab_size or 0, by_owner.get((node.owner, "vocabulary"), 0))
    for output in filter(widths.__contains__, network.outputs):
        by_owner |= {(node.owner, "width"): widths[output] for node in sized_by_target(network, output)}
    for node in network.waiting:
        for source, option in node.open_options.items():
            if size := by_owner.get((node.owner, source)):
                decided[node.name][option] = int(size)
    return decided


def with_sizes(network: Network, sizes: Sizes) -> Network:
    """A complete network, whose layers have these options."""
    nodes = dict(network.nodes)
    for name, options in sizes.items():
        node = nodes[name]
        assert node.layer
        nodes[name] = replace(node, layer=with_options(node.layer, options), decided={**node.decided, **options})
    sized = Network(nodes, network.outputs) if sizes else network
    if sized.problems:
        raise SpecError(*sized.problems)
    sized.require_complete()
    return sized


def sized_by_target(network: Network, output: str) -> Iterator[Node]:
    """The nodes with `units: auto` that decide the width of `output`."""
    reached, pending = set(), [network.outputs[output]]
    while pending:
        node = network.nodes[name := pending.pop()]
        if name in reached or (network.shapes[name] or [None])[-1]:
            continue
        reached.add(name)
        if "width" in node.open_options:
            yield node
        elif not isinstance(node.layer, Concatenate):
            pending += node.inputs
