"""What a spec may leave to the data: the shapes of inputs, the sizes of vocabularies, and `units: auto`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from graphc_compiler.layers.merging import Concatenate
from graphc_compiler.network.network import Network
from graphc_compiler.network.shapes import open_options
from graphc_compiler.spec.nodes import Node


@dataclass(frozen=True)
class InputFacts:
    """What the data says about one input."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    vocab_size: int | None = None
    padded: bool = False


def decide(network: Network, inputs: Mapping[str, InputFacts], widths: Mapping[str, int]) -> dict[tuple[str, str], Any]:
    """A value for each option that was left to the data, by node and option."""
    decided: dict[tuple[str, str], Any] = {}
    vocabularies: dict[str, int] = {}
    for name, source in network.inputs.items():
        facts = inputs[name]
        if source.shape is None:
            decided[name, "shape"] = facts.shape or (1,)
        if source.dtype is None and facts.dtype != network.types[name].dtype:
            decided[name, "dtype"] = facts.dtype
        if facts.padded and not source.padded:
            decided[name, "padded"] = True
        for reader in network.vocabularies.get(name, []):
            vocabularies[reader.owner] = max(facts.vocab_size or 0, vocabularies.get(reader.owner, 0))
    for node in network.waiting:
        if vocabularies.get(node.owner) and (option := open_options(node.layer).get("vocabulary")):
            decided[node.name, option] = vocabularies[node.owner]
    for output in filter(widths.__contains__, network.outputs):
        for node in sized_by_target(network, output):
            decided[node.name, open_options(node.layer)["width"]] = widths[output]
    return decided


def sized_by_target(network: Network, output: str) -> Iterator[Node]:
    """The nodes with `units: auto` whose width an output has."""
    reached, pending = set(), [network.outputs[output]]
    while pending:
        node = network.nodes[name := pending.pop()]
        if name in reached or (network.shapes[name] or [None])[-1]:
            continue
        reached.add(name)
        if "width" in open_options(node.layer):
            yield node
        elif not isinstance(node.layer, Concatenate):
            pending += node.inputs
