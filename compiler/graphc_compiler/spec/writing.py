"""Makes a document of what a Spec holds. What has not changed since it was read keeps its form and its variables."""

from collections.abc import Mapping
from typing import Any

from graphc_compiler.definition import first_option
from graphc_compiler.diagnostics import Span, SpecError, error
from graphc_compiler.network import Network, Node
from graphc_compiler.spec.document.located import KeyPath, Located, locate
from graphc_compiler.spec.document.parsed_config import parse_config
from graphc_compiler.spec.nodes.entries import Entry
from graphc_compiler.spec.nodes.naming import as_layer
from graphc_compiler.spec.reading import Reading
from graphc_runtime.wording import quoted


def write(reading: Reading, network: Network, sections: Mapping[str, Mapping[str, Any]]) -> Located:
    document = reading.document
    for path, item in sized_items(reading.entries, network).items():
        document = document.with_value(path, item)
    changed = {name: _section(reading, name, held) for name, held in sections.items() if held or document.get(name)}
    return document.with_entries(document.entries | changed)


def _section(reading: Reading, name: str, held: Mapping[str, Any]) -> Located:
    whole, as_read = Span(reading.document.span.source), reading.values.get(name, {})
    written = reading.document.get(name) or Located({}, whole)
    if held is as_read:
        return written
    # Compared as text, since `True == 1`, and `early_stopping` tells them apart.
    same = [key for key in held if key in written.entries and repr(held[key]) == repr(as_read.get(key))]
    return locate({**held, **{key: written.entries[key] for key in same}}, whole, literal=True)


def sized_items(entries: Mapping[str, Entry], network: Network) -> dict[KeyPath, Located]:
    """The items of `nodes` and `blocks` that the data has set options of, with those options.

    All copies of a block come from the same items, so the data must have sized them alike.
    """
    decided = {entries[name].path: option for name, node in network.nodes.items() for option in node.decided}
    items: dict[KeyPath, Located] = {}
    for name, node in network.nodes.items():
        if option := decided.get(path := entries[name].path):
            item = _sized_item(entries[name], node, network.nodes[node.owner])
            if items.setdefault(path, item).plain() != item.plain():
                message = f"the data decides {quoted(option)} here, but not alike for each use of the block"
                raise SpecError(error("needs-data", message, node.span, help="give it a number, through a variable"))
    return items


def _sized_item(entry: Entry, node: Node, owner: Node) -> Located:
    written, meant = (config and as_layer(config) for config in map(parse_config, (entry.written, entry.substituted)))
    assert written and meant
    if written.kind != meant.kind or (isinstance(meant.options.value, dict) and written.options.is_scalar):
        # A variable stands for the whole node, or for all its options, so it has to be written out.
        written = meant._replace(options=locate(meant.options.plain(), node.span, literal=True))
    options = written.option_map(first_option(type(node.layer)))
    assert options
    # A node that shares weights inherits the sizes that it does not state. Stating one would cancel its activation.
    inherited = {key for key, value in owner.decided.items() if entry.owner and node.decided.get(key) == value}
    stated = {key: value for key, value in node.decided.items() if key in options.entries or key not in inherited}
    return locate({written.kind: options.entries | stated}, node.span)
