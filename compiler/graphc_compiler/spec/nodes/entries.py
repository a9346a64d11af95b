"""The items of a list of nodes, before blocks are written out."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from graphc_compiler.layers.scope import Layer
from graphc_compiler.network.node import Declaration, Reference
from graphc_compiler.spec.document.located import KeyPath, Located
from graphc_compiler.spec.document.parsed_config import ParsedConfig

COMMON_OPTIONS = ("name", "from", "share", "frozen")
"""The options that every node has."""

BLOCK_INPUT = re.compile(r"in(?:_([0-9]{1,4}))?")
"""What a block's nodes call its inputs: `in` or `in_0`, then `in_1` and so on."""


@dataclass(eq=False)
class Entry:
    """One item of a list of nodes: a layer, or a use of a block. The reader of the list fills it in step by step."""

    path: KeyPath
    written: Located
    substituted: Located
    """`written`, with its variables replaced by their values."""
    config: ParsedConfig
    """With a map of all its options, inherited ones too. Its kind is empty after some mistakes."""
    name: str
    content: Layer | NodeList | None = None
    """None after a mistake."""
    sources: list[Reference] = field(default_factory=list)
    owner: Entry | None = None
    """The entry that its `share` names."""
    frozen: bool = False
    repeat: int = 1
    activation: Entry | None = None

    @cached_property
    def declaration(self) -> Declaration:
        kind, span, options = self.config
        spans = {key: value.span for key in options.entries if (value := options.get(key))}
        return Declaration(kind, span, spans, self.sources, self.activation is not None)


@dataclass
class NodeList:
    """The spec's own `nodes`, or a block's with its variables set."""

    entries: list[Entry]
    """In running order."""
    last: Entry
    size: int
    """The number of nodes, with blocks and repeats written out."""
    depth: int
    """How deeply blocks are nested in it."""
