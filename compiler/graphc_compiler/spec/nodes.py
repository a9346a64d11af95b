"""Writes blocks and repeats out, into one flat list of nodes."""

from dataclasses import dataclass, replace

from graphc_compiler.diagnostics import Span
from graphc_compiler.layers.scope import Layer
from graphc_compiler.spec.entries import BLOCK_INPUT, Body, Entry
from graphc_compiler.spec.validation import Checker
from graphc_runtime.wording import counted, quoted


@dataclass(frozen=True)
class Group:
    """One copy of a block."""

    name: str
    """The full name of the block's use."""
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
    """The node whose weights it uses: itself, unless it shares another's."""
    frozen: bool
    groups: tuple[Group, ...]
    """The blocks around it, outermost first."""
    entry: Entry

    @property
    def kind(self) -> str:
        return self.entry.spelled.kind

    @property
    def span(self) -> Span:
        return self.entry.spelled.span


@dataclass(frozen=True)
class _Context:
    prefix: str = ""
    owner_prefix: str = ""
    frozen: bool = False
    groups: tuple[Group, ...] = ()


def write_out(body: Body, checker: Checker) -> tuple[dict[str, Node], dict[str, str]]:
    """Every node by name, in running order, and the node that each name of the spec's own list means."""
    nodes: dict[str, Node] = {}

    def add(entry: Entry, inputs: list[str | None], context: _Context) -> str:
        name, owner = context.prefix + entry.name, context.owner_prefix + (entry.owner or entry).name
        frozen = context.frozen or entry.frozen
        if isinstance(entry.content, Body):
            for copy in range(entry.repeat):
                suffix = f"/{copy}/" if entry.repeat > 1 else "/"
                groups = (*context.groups, Group(name, entry.spelled.kind, copy, entry.repeat, entry.spelled.span))
                inner = add_all(entry.content, inputs, _Context(name + suffix, owner + suffix, frozen, groups))
                name_of_result = inner[entry.content.last.name]
                inputs = [name_of_result, *inputs[1:]]
            return name_of_result
        known = tuple(source for source in inputs if source is not None)
        sound = len(known) == len(inputs) and name not in nodes
        name += "" if name not in nodes else f" ({len(nodes)})"  # a duplicate has been reported
        nodes[name] = Node(name, entry.content if sound else None, known, owner, frozen, context.groups, entry)
        return add(entry.activation, [name], replace(context, frozen=False)) if entry.activation else name

    def add_all(body: Body, inputs: list[str | None], context: _Context) -> dict[str, str]:
        meanings: dict[str, str] = {}
        read = set()
        for entry in body.entries:
            sources = []
            for span, source in entry.sources:
                match = BLOCK_INPUT.fullmatch(source) if context.groups else None
                position = int(match[1] or 0) if match else 0
                if match and position >= len(inputs) > 0:
                    message = f"the block reads {quoted(source)}, but is given {counted(len(inputs), 'input')}"
                    checker.report("input-count", message, context.groups[-1].span, span)
                read.add(position if match else None)
                sources.append(inputs[position] if match and position < len(inputs) else meanings.get(source))
            meanings[entry.name] = add(entry, sources, context)
            if entry.activation:
                meanings[entry.activation.name] = meanings[entry.name]
        for position in set(range(1, len(inputs))) - read:
            message = f"the block is given {counted(len(inputs), 'input')}, but never reads `in_{position}`"
            checker.report(
                "input-count", message, context.groups[-1].span, help="its inputs are `in`, `in_1` and so on"
            )
        return meanings

    meanings = add_all(body, [], _Context())
    frozen = {node.owner for node in nodes.values() if node.frozen}
    return {
        name: replace(node, frozen=True) if node.owner in frozen else node for name, node in nodes.items()
    }, meanings
