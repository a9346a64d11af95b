"""Reads a list of nodes, the spec's or a block's: each entry's options, name and edges."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from graphc_compiler.layers.activations import activations
from graphc_compiler.layers.definition import first_option, given_options
from graphc_compiler.layers.scope import Layer, layer
from graphc_compiler.spec import limits
from graphc_compiler.spec.diagnostics import Label, Span, past_limit
from graphc_compiler.spec.hints import name_hint
from graphc_compiler.spec.located import Located
from graphc_compiler.spec.naming import Names, activation_option, as_layer, given_name, name_nodes
from graphc_compiler.spec.schema import Schema, options_schema, record
from graphc_compiler.spec.sections import BLOCK, FROM, REPEAT
from graphc_compiler.spec.validation import Checker, Spelled
from graphc_compiler.spec.variables import Substituter, Variables
from graphc_compiler.text import quote

Path: TypeAlias = tuple[str | int, ...]

BLOCK_INPUT = re.compile(r"in(?:_([0-9]{1,4}))?")
"""What a block's nodes call its inputs: `in` or `in_0`, then `in_1` and so on."""

_PLACEMENT = ("name", "from", "share", "frozen")
_ACTIVATION = {"properties": {"function": {"family": activations}}, "required": ["function"]}
_OF_THE_WEIGHTS = re.compile("l1|l2|.*_initializer")


def node_schema(definition: type) -> Schema:
    schema = options_schema(definition)
    return schema | {"properties": schema["properties"] | {"from": FROM}}


def use_schema(variables: list[str]) -> Schema:
    """The options of a use of a block that has these variables."""
    return record({name: {} for name in variables} | {"repeat": REPEAT} | node_schema(Layer)["properties"])


@dataclass(eq=False)
class Entry:
    """One item of a list of nodes."""

    spelled: Spelled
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

    @property
    def size(self) -> int:
        return self.content.size * self.repeat if isinstance(self.content, Body) else 2 if self.activation else 1


@dataclass
class Body:
    entries: list[Entry]
    """In running order."""
    last: Entry
    size: int
    """Its nodes, with blocks written out."""


class EntryReader:
    def __init__(self, checker: Checker, blocks: Located | None, variables: Located | None) -> None:
        self.checker, self.substitute = checker, Substituter(checker)
        self.variables = self.substitute.define(variables, {}, {})
        self.blocks: dict[str, Located | None] = {}
        self.bodies: dict[tuple[str, str], Body | None] = {}
        """By block and variables: each is read once, so a runaway expansion is counted and never carried out."""
        self.open_blocks: list[str] = []
        if blocks and isinstance(blocks.value, dict):
            for name, block in blocks.value.items():
                self.blocks[name] = self._definition(name, block, blocks.key_span(name))

    def _definition(self, name: str, block: Located, span: Span) -> Located | None:
        if name in layer.kinds or name == "activation":
            self.checker.report("duplicate-name", f"{quote(name)} is a layer already", span, help="rename the block")
            return None
        if isinstance(block.value, list):
            block = Located({"nodes": block}, block.span)
        if self.checker.check(block, BLOCK, name, span) is None:
            return None
        if (variables := block.get("vars")) and (clashes := variables.value.keys() & {*_PLACEMENT, "repeat"}):
            message = f"{quote(min(clashes))} is an option of every block, so it cannot be a variable"
            self.checker.report("duplicate-name", message, variables.key_span(min(clashes)), help="rename it")
            return None
        return block

    def body(self, nodes: Located, path: Path, variables: Variables) -> Body:
        items = nodes.value if isinstance(nodes.value, list) else [nodes]
        if len(items) > limits.NODES:
            raise past_limit("nodes", limits.NODES, nodes.span)
        spellings = [self._spelled(self.substitute(item, variables)) for item in items]
        names = name_nodes(spellings, self.blocks)
        entries = [
            Entry(spelled, (*path, index), own)
            for index, (spelled, (own, _)) in enumerate(zip(spellings, names, strict=True))
        ]
        if any(entry.spelled.options.get("share") for entry in entries):
            self._share(entries)
            names = name_nodes([entry.spelled for entry in entries], self.blocks)  # an activation may be inherited
        size = 0
        for entry, named, above in zip(entries, names, [None, *entries], strict=False):
            entry.name = named.own
            self._read(entry, named)
            self._connect(entry, above)
            size += entry.size
            if size > limits.NODES:
                raise past_limit("nodes, with blocks and repeats written out", limits.NODES, entry.spelled.span)
        return Body(self._running_order(entries), entries[-1], size)

    def _spelled(self, item: Located) -> Spelled:
        """The item with its options in full, or of no kind after a mistake."""
        checker, broken = self.checker, Spelled("", item.span, Located({}, item.span))
        written = checker.spelled(item, "node", [*layer.kinds, "activation", *self.blocks])
        if not written:
            inner = [part.get("name") for part in item.value.values()] if isinstance(item.value, dict) else []
            name = next(filter(None, [item.get("name"), *inner]), None)
            return broken._replace(options=Located({"name": name} if name else {}, item.span))
        node = as_layer(written)
        broken = broken._replace(options=node.options if isinstance(node.options.value, dict) else broken.options)
        if node.options in checker.excused:
            return broken
        if node.kind == "activation":
            checker.check(node.in_full("function") or item, _ACTIVATION, "activation", node.span)
            return broken
        if node.kind in self.blocks and written is node:
            first = next(iter(self._block_variables(node.kind)), None)
        elif definition := checker.definition(
            node, layer if written is node else activations, ("activation", *self.blocks) if written is node else ()
        ):
            first = first_option(definition)
        else:
            return broken._replace(kind=node.kind if node.kind not in layer.kinds else "")
        options = checker.options(node, first)
        return node._replace(options=options) if options else broken

    def _block_variables(self, name: str) -> list[str]:
        variables = block.get("vars") if (block := self.blocks[name]) else None
        return list(variables.value) if variables else []

    def _share(self, entries: list[Entry]) -> None:
        """Find whose weights each entry uses, and give it the options that it leaves out."""
        by_name = {entry.name: entry for entry in entries}
        for entry in entries:
            share = entry.spelled.options.get("share")
            if not share or not share.is_scalar or not entry.spelled.kind:
                continue
            owner = by_name.get(share.as_text())
            if not owner:
                self.unknown_node(Label(share.span, share.as_text()), by_name)
            elif owner.spelled.kind and owner.spelled.kind != entry.spelled.kind:
                message = f"{quote(entry.spelled.kind)} cannot share the weights of {quote(owner.spelled.kind)}"
                self.checker.report("invalid-share", message, share.span, owner.spelled.span)
            elif further := owner.spelled.options.get("share"):
                message = f"{quote(owner.name)} has no weights of its own to share"
                self.checker.report("invalid-share", message, share.span, further.span, help="name the node that has")
            elif owner.spelled.kind:
                self._inherit(entry, owner)
                continue
            entry.spelled = entry.spelled._replace(kind="")

    def _inherit(self, entry: Entry, owner: Entry) -> None:
        own, theirs = entry.spelled.options, owner.spelled.options.without(*_PLACEMENT)
        for key in filter(lambda key: key == "repeat" or _OF_THE_WEIGHTS.fullmatch(key), own.value):
            if key not in theirs.value or theirs.value[key].plain() != own.value[key].plain():
                message = f"{quote(key)} differs from that of {quote(owner.name)}, whose weights this node shares"
                self.checker.report("invalid-share", message, own.key_span(key), help="set it there, and not here")
        if own.without(*_PLACEMENT).value:
            theirs = theirs.without("activation")
        entry.owner, entry.inherited = owner, theirs.value.keys() - own.value.keys()
        entry.spelled = entry.spelled._replace(options=own.with_items({**theirs.value, **own.value}))
        entry.spelled.options.keys = {**theirs.keys, **own.keys}

    def _read(self, entry: Entry, names: Names) -> None:
        kind = entry.spelled.kind
        if kind in self.blocks:
            self._read_use(entry)
        elif kind in layer.kinds:
            built, options = self.checker.instance(layer, entry.spelled, node_schema(layer.kinds[kind]))
            entry.content, entry.frozen = built, bool(built and built.frozen)
            if names.activation and (written := activation_option(entry.spelled)):
                spelled = Spelled(names.activation.rpartition("_")[0], written.span, Located({}, written.span))
                function = activations.build(options["activation"]) if options else None
                if function and given_options(function).keys() & _PLACEMENT:
                    help = "to name it, write it as a node of its own"
                    message = "an `activation` option has only the function's own options"
                    self.checker.report("unknown-key", message, written.span, help=help)
                entry.activation = Entry(spelled, entry.path, names.activation, function)

    def _read_use(self, entry: Entry) -> None:
        name, span, written = entry.spelled
        if not (block := self.blocks[name]):
            return
        declared = self._block_variables(name)
        options = self.checker.check(written, use_schema(declared), name, span) or {}
        given = {key: value for key in declared if (value := written.get(key))}
        if name in self.open_blocks:
            message = f"the block {quote(name)} contains itself"
            self.checker.report("cycle", message, span, help="use `repeat` to chain copies of a block")
            return
        if len(self.open_blocks) >= limits.DEPTH:
            raise past_limit("blocks within blocks", limits.DEPTH, span)
        key = (name, repr({variable: (value.plain(), value.text) for variable, value in given.items()}))
        if key not in self.bodies:
            self.open_blocks.append(name)
            variables = self.substitute.define(block.get("vars"), self.variables, given)
            self.bodies[key] = self.body(block.value["nodes"], ("blocks", name, "nodes"), variables)
            self.open_blocks.pop()
        entry.content, entry.repeat = self.bodies[key], options.get("repeat", 1)
        entry.frozen = options.get("frozen", False)

    def _connect(self, entry: Entry, above: Entry | None) -> None:
        kind, span, options = entry.spelled
        stated = options.get("from")
        if kind == "input":
            if self.open_blocks:
                self.checker.report("invalid-input", "a block cannot hold an `input`", span, help="read `from: in`")
            elif stated:
                self.checker.report("invalid-input", "an `input` reads no other node", options.key_span("from"))
        elif stated:
            sources = stated.value if isinstance(stated.value, list) else [stated]
            if all(source.is_scalar and source not in self.checker.excused for source in sources):
                entry.sources = [Label(source.span, source.as_text()) for source in sources]
            else:
                entry.content = None
        elif above or self.open_blocks:
            entry.sources = [Label(span, above.name if above else "in")]
        elif entry.content:
            help = "start with a node such as `- input: {shape: [784]}`, or `- input` to take the shape from the data"
            self.checker.report("invalid-input", f"{quote(kind)} has no node above it to read", span, help=help)
            entry.content = None

    def unknown_node(self, reference: Label, known: Collection[str]) -> None:
        help = name_hint(reference.text, known, "nodes")
        if "," in reference.text:
            help = f"write a list: {quote(f'[{reference.text}]')}"
        self.checker.report("unknown-node", f"there is no node {quote(reference.text)}", reference.span, help=help)

    def _by_name(self, entries: list[Entry]) -> dict[str, Entry]:
        by_name: dict[str, Entry] = {}
        for entry in entries:
            span = name.span if (name := given_name(entry.spelled)) else entry.spelled.span
            if len(entry.name) > limits.NAME_LENGTH:
                raise past_limit("characters in a name", limits.NAME_LENGTH, span)
            if re.search("[/\ud800-\udfff]", entry.name) and entry.spelled.kind:
                help = "a slash joins a block's name to its nodes'" if "/" in entry.name else None
                self.checker.report("invalid-value", f"{quote(entry.name)} cannot be a name", span, help=help)
            if self.open_blocks and BLOCK_INPUT.fullmatch(entry.name):
                self.checker.report("duplicate-name", f"{quote(entry.name)} is an input of the block", span)
            if (first := by_name.setdefault(entry.name, entry)) is not entry:
                earlier = Label((given_name(first.spelled) or first.spelled).span, "first used here")
                message = f"two nodes are named {quote(entry.name)}"
                self.checker.report("duplicate-name", message, Label(span, "used again"), earlier)
            if entry.activation:
                by_name[entry.activation.name] = entry
        return by_name

    def _running_order(self, entries: list[Entry]) -> list[Entry]:
        """The file's order, but with each entry after those that it reads."""
        by_name = self._by_name(entries)
        known = [*by_name, *(["in"] if self.open_blocks else [])]

        def sources(entry: Entry) -> Iterator[tuple[Label, Entry]]:
            for source in entry.sources:
                if source.text in by_name:
                    yield source, by_name[source.text]
                elif not (self.open_blocks and BLOCK_INPUT.fullmatch(source.text)):
                    self.unknown_node(source, known)

        done: dict[Entry, None] = {}
        for start in entries:
            pending = {} if start in done else {start: sources(start)}
            while pending:
                entry = next(reversed(pending))
                reference, source = next(pending[entry], (None, None))
                if not reference or not source:
                    done[pending.popitem()[0]] = None
                elif source in pending:
                    self._cycle(reference, source, entry)
                elif source not in done:
                    pending[source] = sources(source)
        return list(done)

    def _cycle(self, reference: Label, source: Entry, reader: Entry) -> None:
        if source is reader:
            self.checker.report("cycle", f"{quote(reader.name)} reads itself", reference.span)
        else:
            message = f"{quote(source.name)} and {quote(reader.name)} each depend on the other"
            help = "a node with no `from` reads the one above it"
            self.checker.report("cycle", message, reference.span, source.spelled.span, help=help)
