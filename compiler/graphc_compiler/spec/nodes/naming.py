"""Names the nodes of a list. One that was given no name is numbered by its kind."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from graphc_compiler.definition import first_option
from graphc_compiler.hints import nearest
from graphc_compiler.layers.activations import activations
from graphc_compiler.layers.scope import layer
from graphc_compiler.spec.document.located import Located
from graphc_compiler.spec.document.parsed_config import ParsedConfig, parse_config
from graphc_compiler.spec.schema.generation import options_schema


class Names(NamedTuple):
    own: str
    activation: str | None
    """The name of the node that its `activation` option becomes."""


def as_layer(node: ParsedConfig) -> ParsedConfig:
    """`activation: relu` and `activation: {function: relu}` as `relu`; any other node as it is."""
    if node.kind != "activation":
        return node
    function = node.options.get("function")
    inner = parse_config(function or node.options)
    if not inner or (not function and inner.kind in ("function", "name", "from")):
        return node
    if not function:
        return inner
    own = inner.option_map(first_option(activations.kinds[inner.kind]) if inner.kind in activations.kinds else None)
    rest = node.options.without("function")
    return inner._replace(options=rest.with_entries({**own.value, **rest.value})) if own else inner


def activation_option(node: ParsedConfig) -> Located | None:
    definition = layer.kinds.get(node.kind)
    schema = options_schema(definition)["properties"].get("activation", {}) if definition else {}
    return node.options.get("activation") if schema.get("registry") is activations else None


def given_name(node: ParsedConfig) -> Located | None:
    name = node.options if node.kind == "input" and node.options.is_scalar else node.options.get("name")
    return name if name and name.is_scalar and name.value not in (None, "") else None


def name_nodes(nodes: Sequence[ParsedConfig], blocks: Collection[str] = ()) -> list[Names]:
    """`dense_0`, `dense_1` and so on, in order and for each kind, passing over names that are taken."""
    given = [written.as_text() if written else None for written in map(given_name, nodes)]
    taken, counters = set(given), defaultdict[str, Iterable[int]](itertools.count)

    def fresh(kind: str) -> str:
        if kind not in layer.kinds and kind not in blocks:  # so that one misspelling does not break every reference
            kind = nearest(kind, layer.kinds) or kind
        return next(name for number in counters[kind] if (name := f"{kind}_{number}") not in taken)

    names = []
    for node, name in zip(nodes, given, strict=True):
        function = parse_config(value) if (value := activation_option(node)) else None
        names.append(Names(name or fresh(node.kind), fresh(function.kind) if function else None))
    return names
