"""The items of a list of nodes, before blocks are written out, and the schemas that they are held to."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache

from graphc_compiler.diagnostics import Label
from graphc_compiler.layers.activations import activations
from graphc_compiler.layers.scope import Layer
from graphc_compiler.spec.schema import Schema, options_schema, record
from graphc_compiler.spec.sections import FROM, REPEAT
from graphc_compiler.spec.spelling import Spelled

type Path = tuple[str | int, ...]

PLACEMENT = ("name", "from", "share", "frozen")
"""The options that every node has."""

BLOCK_INPUT = re.compile(r"in(?:_([0-9]{1,4}))?")
"""What a block's nodes call its inputs: `in` or `in_0`, then `in_1` and so on."""


@dataclass(eq=False)
class Entry:
    spelled: Spelled
    """Of no kind after some mistakes."""
    path: Path
    """Where it stands in the document."""
    name: str
    content: Layer | Body | None = None
    """None after a mistake."""
    sources: list[Label] = field(default_factory=list)
    """The name of each entry that it reads, and where that was said."""
    owner: Entry | None = None
    inherited: Collection[str] = ()
    """The options that it takes from its owner."""
    frozen: bool = False
    repeat: int = 1
    activation: Entry | None = None


@dataclass
class Body:
    """A list of nodes: the spec's own, or a block's with its variables set."""

    entries: list[Entry]
    """In running order."""
    last: Entry
    size: int
    """Its nodes, with blocks written out."""
    depth: int
    """The blocks within one another that it holds."""


@cache
def node_schema(definition: type) -> Schema:
    schema = options_schema(definition)
    return schema | {"properties": schema["properties"] | {"from": FROM}}


def activation_schema() -> Schema:
    """The options of an `activation` node, before its function is known."""
    options: dict[str, Schema] = {}
    for definition in activations.kinds.values():
        options = node_schema(definition)["properties"] | options
    return record({"function": {"registry": activations}, **options}, ["function"])


def use_schema(variables: list[str]) -> Schema:
    """The options of a use of a block that has these variables."""
    return record({name: {} for name in variables} | {"repeat": REPEAT} | node_schema(Layer)["properties"])
