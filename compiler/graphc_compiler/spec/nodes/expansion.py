"""Writes blocks and repeats out, which turns nested lists of entries into the flat nodes of a network."""

from dataclasses import dataclass, replace

from graphc_compiler.network.node import BlockCopy, Node
from graphc_compiler.spec.nodes.entries import BLOCK_INPUT, Entry, NodeList
from graphc_compiler.spec.schema.checker import Checker
from graphc_runtime.wording import counted, quoted


@dataclass(frozen=True)
class _Context:
    """What the blocks around a list pass on to its nodes."""

    prefix: str = ""
    owner_prefix: str = ""
    frozen: bool = False
    blocks: tuple[BlockCopy, ...] = ()


class Expansion:
    def __init__(self, top: NodeList, checker: Checker) -> None:
        self.checker = checker
        self.nodes: dict[str, Node] = {}
        """By full name, in running order."""
        self.entries: dict[str, Entry] = {}
        """The entry that each node came from."""
        self.results = self._add_list(top, [], _Context())
        """For each name in the spec's own list, the node that gives its value."""
        frozen = {node.owner for node in self.nodes.values() if node.frozen}
        self.nodes |= {name: replace(node, frozen=True) for name, node in self.nodes.items() if node.owner in frozen}

    def _add(self, entry: Entry, inputs: list[str | None], context: _Context) -> str:
        """Adds the entry's nodes, and gives the name of the last. An input is None after a mistake."""
        name, owner = context.prefix + entry.name, context.owner_prefix + (entry.owner or entry).name
        frozen = context.frozen or entry.frozen
        if isinstance(entry.content, NodeList):
            for copy in range(entry.repeat):
                suffix = f"/{copy}/" if entry.repeat > 1 else "/"
                blocks = (*context.blocks, BlockCopy(name, entry.config.kind, copy, entry.repeat, entry.config.span))
                results = self._add_list(entry.content, inputs, _Context(name + suffix, owner + suffix, frozen, blocks))
                inputs = [results[entry.content.last.name], *inputs[1:]]
            return results[entry.content.last.name]
        known = tuple(source for source in inputs if source is not None)
        layer = entry.content if len(known) == len(inputs) else None
        if name in self.nodes:  # the duplicate has been reported
            name, layer = f"{name} ({len(self.nodes)})", None
        self.nodes[name] = Node(name, layer, known, owner, entry.declaration, frozen, context.blocks)
        self.entries[name] = entry
        return self._add(entry.activation, [name], replace(context, frozen=False)) if entry.activation else name

    def _add_list(self, nodes: NodeList, inputs: list[str | None], context: _Context) -> dict[str, str]:
        results: dict[str, str] = {}
        unread, given = set(range(1, len(inputs))), f"is given {counted(len(inputs), 'input')}"
        for entry in nodes.entries:
            sources: list[str | None] = []
            for span, source in entry.sources:
                if not (context.blocks and (match := BLOCK_INPUT.fullmatch(source))):
                    sources.append(results.get(source))
                    continue
                unread.discard(position := int(match[1] or 0))
                sources.append(inputs[position] if position < len(inputs) else None)
                if position >= len(inputs) > 0:
                    message = f"the block reads {quoted(source)}, but {given}"
                    self.checker.report("input-count", message, context.blocks[-1].span, span)
            results[entry.name] = self._add(entry, sources, context)
            if entry.activation:
                results[entry.activation.name] = results[entry.name]
        for position in unread:
            message = f"the block {given}, but never reads `in_{position}`"
            help = "its inputs are `in`, `in_1` and so on"
            self.checker.report("input-count", message, context.blocks[-1].span, help=help)
        return results
