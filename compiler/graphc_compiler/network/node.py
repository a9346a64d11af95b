"""A node: one layer at one place in a network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphc_compiler.definition import options_of
from graphc_compiler.diagnostics import Span
from graphc_compiler.layers.scope import Layer


class Reference(NamedTuple):
    """A name, and where it was written."""

    span: Span
    name: str


@dataclass(frozen=True)
class Declaration:
    """How a node was written. The copies of a block share the declarations of its nodes."""

    kind: str
    span: Span
    options: Mapping[str, Span] = field(default_factory=dict)
    sources: Sequence[Reference] = ()
    activation: bool = False
    """Whether it has an `activation` option, which became the next node."""


@dataclass(frozen=True)
class BlockCopy:
    name: str
    """The full name of the node that uses the block."""
    block: str
    copy: int
    repeat: int
    span: Span


@dataclass(frozen=True)
class Node:
    name: str
    layer: Layer | None
    """None only while a spec with a mistake is being checked."""
    inputs: tuple[str, ...]
    owner: str
    """The node that owns the weights: this node, unless it shares another's."""
    declaration: Declaration
    frozen: bool = False
    blocks: tuple[BlockCopy, ...] = ()
    """The blocks around the node, outermost first."""
    decided: Mapping[str, Any] = field(default_factory=dict)
    """The options of its layer that the data has set."""

    @property
    def kind(self) -> str:
        return self.declaration.kind

    @property
    def span(self) -> Span:
        return self.declaration.span

    def span_of(self, option: str) -> Span:
        return self.declaration.options.get(option, self.span)

    @property
    def data_options(self) -> dict[str, str]:
        """The options that data can set, by what sets them: the target's "width", or an input's "vocabulary"."""
        options = options_of(type(self.layer)).items() if self.layer else ()
        return {source: name for name, option in options if (source := option.metadata.get("from_data"))}

    @property
    def open_options(self) -> dict[str, str]:
        """The `data_options` that have no value yet."""
        return {key: name for key, name in self.data_options.items() if getattr(self.layer, name) in (None, "auto")}
