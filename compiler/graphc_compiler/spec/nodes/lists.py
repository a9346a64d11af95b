"""Reads a list of nodes, the spec's own or a block's, into entries."""

from graphc_compiler import limits
from graphc_compiler.definition import first_option, given_options
from graphc_compiler.diagnostics import Span, past_limit
from graphc_compiler.layers.activations import activations
from graphc_compiler.layers.scope import layer
from graphc_compiler.spec.document.located import KeyPath, Located
from graphc_compiler.spec.document.parsed_config import ParsedConfig
from graphc_compiler.spec.nodes.edges import connect
from graphc_compiler.spec.nodes.entries import COMMON_OPTIONS, Entry, NodeList
from graphc_compiler.spec.nodes.naming import activation_option, as_layer, name_nodes
from graphc_compiler.spec.nodes.variables import Substituter, Variables
from graphc_compiler.spec.nodes.weight_sharing import share_weights
from graphc_compiler.spec.schema.checker import Checker
from graphc_compiler.spec.schema.sections import BLOCK, activation_schema, node_schema, use_schema
from graphc_runtime.wording import quoted


def declared_variables(block: Located | None) -> list[str]:
    variables = block and block.get("vars")
    return list(variables.entries) if variables else []


class NodeListReader:
    def __init__(self, document: Located, checker: Checker) -> None:
        self.document, self.checker, self.substitute = document, checker, Substituter(checker)
        self.variables = self.substitute.define(document.get("vars"), {}, {})
        blocks = document.get("blocks") or Located({}, document.span)
        self.blocks = {name: self._block(name, block, blocks.key_span(name)) for name, block in blocks.entries.items()}
        """The definition of each block, or None if it has a mistake."""
        self.lists: dict[tuple[str, str], NodeList] = {}
        """The nodes of blocks, by name and variables. Each is read once, so a runaway size is found by counting."""
        self.open_blocks: list[str] = []

    def _block(self, name: str, block: Located, span: Span) -> Located | None:
        if name in layer.kinds or name == "activation":
            self.checker.report("duplicate-name", f"{quoted(name)} is a layer already", span, help="rename the block")
            return None
        if isinstance(block.value, list):
            block = Located({"nodes": block}, block.span)
        if self.checker.check(block, BLOCK, name, span) is None:
            return None
        if clash := next((key for key in declared_variables(block) if key in (*COMMON_OPTIONS, "repeat")), None):
            message = f"{quoted(clash)} is an option of every block, so it cannot be a variable"
            self.checker.report("duplicate-name", message, block.value["vars"].key_span(clash), help="rename it")
            return None
        return block

    def read(self, nodes: Located, path: KeyPath, variables: Variables) -> NodeList:
        if len(nodes.items) > limits.NODES:
            raise past_limit("nodes", limits.NODES, nodes.span)
        kinds = [*layer.kinds, "activation", *self.blocks]
        items = [self.substitute(item, variables) for item in nodes.items]
        configs = [self._config(item, kinds) for item in items]
        names = name_nodes(configs, self.blocks)
        entries = [Entry((*path, n), item, items[n], configs[n], names[n].own) for n, item in enumerate(nodes.items)]
        if any(config.options.get("share") for config in configs):
            share_weights(entries, self.checker)
            names = name_nodes([entry.config for entry in entries], self.blocks)  # an activation may be inherited
        size = len(entries) + sum(bool(activation) for _, activation in names)
        for entry, (_, activation) in zip(entries, names, strict=True):
            if entry.config.kind in self.blocks:
                self._read_use(entry)
            elif entry.config.kind in layer.kinds:
                self._read_layer(entry, activation)
            if isinstance(entry.content, NodeList):
                size += entry.content.size * entry.repeat - 1
            if size > limits.NODES:
                raise past_limit("nodes, with blocks and repeats written out", limits.NODES, entry.config.span)
        depth = max(entry.content.depth + 1 if isinstance(entry.content, NodeList) else 0 for entry in entries)
        if depth > limits.DEPTH:
            raise past_limit("blocks within blocks", limits.DEPTH, nodes.span)
        return NodeList(connect(entries, self.checker, in_block=bool(self.open_blocks)), entries[-1], size, depth)

    def _config(self, item: Located, kinds: list[str]) -> ParsedConfig:
        """The item's config, with a map of options. After a mistake it keeps its name, which other nodes may use."""
        written = self.checker.parse(item, "node", kinds)
        if not written:
            name = next(filter(None, (part.get("name") for part in (item, *item.entries.values()))), None)
            return ParsedConfig("", item.span, Located({"name": name} if name else {}, item.span))
        node = as_layer(written)
        if options := self._options(node, is_activation=written.kind == "activation"):
            return node._replace(options=options)
        kind = "" if node.kind in kinds else node.kind
        return ParsedConfig(kind, node.span, Located(node.options.entries, node.span))

    def _options(self, node: ParsedConfig, *, is_activation: bool) -> Located | None:
        checker = self.checker
        if node.options in checker.reported:
            return None
        if node.kind == "activation":  # `as_layer` found no function in it
            checker.check(node.option_map("function") or node.options, activation_schema(), node.kind, node.span)
            return None
        if is_activation:
            definition = checker.definition(node, activations)
        elif node.kind in self.blocks:
            return checker.options(node, next(iter(declared_variables(self.blocks[node.kind])), None))
        else:
            definition = checker.definition(node, layer, also=("activation", *self.blocks))
        return checker.options(node, first_option(definition)) if definition else None

    def _read_layer(self, entry: Entry, activation: str | None) -> None:
        built, options = self.checker.instance(layer, entry.config, node_schema(layer.kinds[entry.config.kind]))
        entry.content, entry.frozen = built, bool(built and built.frozen)
        if activation and (written := activation_option(entry.config)):
            function = activations.build(options["activation"]) if options else None
            if function and given_options(function).keys() & COMMON_OPTIONS:
                message = "an `activation` option has only the function's own options"
                self.checker.report("unknown-key", message, written.span, help="to name it, make it a node of its own")
            path = (*entry.path, entry.config.kind, "activation")
            config = ParsedConfig(function.kind if function else "", written.span, Located({}, written.span))
            entry.activation = Entry(path, written, written, config, activation, function)

    def _read_use(self, entry: Entry) -> None:
        name, span, written = entry.config
        if not (block := self.blocks[name]):
            return
        declared = declared_variables(block)
        options = self.checker.check(written, use_schema(declared), name, span)
        if name in self.open_blocks:
            message = f"the block {quoted(name)} contains itself"
            self.checker.report("cycle", message, span, help="use `repeat` to chain copies of a block")
            return
        if len(self.open_blocks) >= limits.DEPTH:
            raise past_limit("blocks within blocks", limits.DEPTH, span)
        given = {key: value for key in declared if (value := written.get(key))}
        key = (name, repr({variable: (value.plain(), value.text) for variable, value in given.items()}))
        if key not in self.lists:
            self.open_blocks.append(name)
            path = ("blocks", name, "nodes") if self.document.at(("blocks", name)).entries else ("blocks", name)
            variables = self.substitute.define(block.get("vars"), self.variables, given)
            self.lists[key] = self.read(block.value["nodes"], path, variables)
            self.open_blocks.pop()
        if options is not None:
            entry.content = self.lists[key]
            entry.repeat, entry.frozen = options.get("repeat", 1), options.get("frozen", False)
