"""Reads lists of nodes, the spec's own and its blocks', into entries."""

from graphc_compiler import limits
from graphc_compiler.definition import first_option, given_options
from graphc_compiler.diagnostics import Span, past_limit
from graphc_compiler.layers.activations import activations
from graphc_compiler.layers.scope import layer
from graphc_compiler.spec.edges import connect
from graphc_compiler.spec.entries import PLACEMENT, Body, Entry, Path, activation_schema, node_schema, use_schema
from graphc_compiler.spec.located import Located
from graphc_compiler.spec.naming import activation_option, as_layer, name_nodes
from graphc_compiler.spec.sections import BLOCK
from graphc_compiler.spec.sharing import share_weights
from graphc_compiler.spec.spelling import Spelled
from graphc_compiler.spec.validation import Checker
from graphc_compiler.spec.variables import Substituter, Variables
from graphc_runtime.wording import quoted


def declared_variables(block: Located | None) -> list[str]:
    variables = block and block.get("vars")
    return list(variables.entries) if variables else []


class BodyReader:
    def __init__(self, document: Located, checker: Checker) -> None:
        self.checker, self.substitute = checker, Substituter(checker)
        self.variables = self.substitute.define(document.get("vars"), {}, {})
        blocks = document.get("blocks") or Located({}, document.span)
        self.blocks = {name: self._block(name, block, blocks.key_span(name)) for name, block in blocks.entries.items()}
        """None for one with a mistake."""
        self.bodies: dict[tuple[str, str], Body] = {}
        """By block and variables. Each is read once, so a runaway expansion is counted and never carried out."""
        self.open_blocks: list[str] = []

    def _block(self, name: str, block: Located, span: Span) -> Located | None:
        if name in layer.kinds or name == "activation":
            self.checker.report("duplicate-name", f"{quoted(name)} is a layer already", span, help="rename the block")
            return None
        if isinstance(block.value, list):
            block = Located({"nodes": block}, block.span)
        if self.checker.check(block, BLOCK, name, span) is None:
            return None
        if clash := next((key for key in declared_variables(block) if key in (*PLACEMENT, "repeat")), None):
            message = f"{quoted(clash)} is an option of every block, so it cannot be a variable"
            self.checker.report("duplicate-name", message, block.value["vars"].key_span(clash), help="rename it")
            return None
        return block

    def body(self, nodes: Located, path: Path, variables: Variables) -> Body:
        if len(nodes.items) > limits.NODES:
            raise past_limit("nodes", limits.NODES, nodes.span)
        kinds = [*layer.kinds, "activation", *self.blocks]
        spellings = [self._spelled(self.substitute(item, variables), kinds) for item in nodes.items]
        names = name_nodes(spellings, self.blocks)
        entries = [Entry(spelled, (*path, index), names[index].own) for index, spelled in enumerate(spellings)]
        if any(spelled.options.get("share") for spelled in spellings):
            share_weights(entries, self.checker)
            names = name_nodes([entry.spelled for entry in entries], self.blocks)  # an activation may be inherited
        size = len(entries) + sum(bool(activation) for _, activation in names)
        for entry, (_, activation) in zip(entries, names, strict=True):
            if entry.spelled.kind in self.blocks:
                self._read_use(entry)
            elif entry.spelled.kind in layer.kinds:
                self._read_layer(entry, activation)
            if isinstance(entry.content, Body):
                size += entry.content.size * entry.repeat - 1
            if size > limits.NODES:
                raise past_limit("nodes, with blocks and repeats written out", limits.NODES, entry.spelled.span)
        depth = max(entry.content.depth + 1 if isinstance(entry.content, Body) else 0 for entry in entries)
        if depth > limits.DEPTH:
            raise past_limit("blocks within blocks", limits.DEPTH, nodes.span)
        return Body(connect(entries, self.checker, in_block=bool(self.open_blocks)), entries[-1], size, depth)

    def _spelled(self, item: Located, kinds: list[str]) -> Spelled:
        """The item with its options in full. After a mistake, it keeps what other nodes may know it by."""
        written = self.checker.spelled(item, "node", kinds)
        if not written:
            name = next(filter(None, (part.get("name") for part in (item, *item.entries.values()))), None)
            return Spelled("", item.span, Located({"name": name} if name else {}, item.span))
        node = as_layer(written)
        if options := self._options(node, is_activation=written.kind == "activation"):
            return node._replace(options=options)
        return Spelled("" if node.kind in kinds else node.kind, node.span, Located(node.options.entries, node.span))

    def _options(self, node: Spelled, *, is_activation: bool) -> Located | None:
        checker = self.checker
        if node.options in checker.excused:
            return None
        if node.kind == "activation":  # it would be of its function's kind by now, if it had one
            checker.check(node.in_full("function") or node.options, activation_schema(), node.kind, node.span)
            return None
        if is_activation:
            definition = checker.definition(node, activations)
        elif node.kind in self.blocks:
            return checker.options(node, next(iter(declared_variables(self.blocks[node.kind])), None))
        else:
            definition = checker.definition(node, layer, also=("activation", *self.blocks))
        return checker.options(node, first_option(definition)) if definition else None

    def _read_layer(self, entry: Entry, activation: str | None) -> None:
        built, options = self.checker.instance(layer, entry.spelled, node_schema(layer.kinds[entry.spelled.kind]))
        entry.content, entry.frozen = built, bool(built and built.frozen)
        if activation and (written := activation_option(entry.spelled)):
            function = activations.build(options["activation"]) if options else None
            if function and given_options(function).keys() & PLACEMENT:
                message = "an `activation` option has only the function's own options"
                self.checker.report("unknown-key", message, written.span, help="to name it, make it a node of its own")
            spelled = Spelled(function.kind if function else "", written.span, Located({}, written.span))
            entry.activation = Entry(spelled, entry.path, activation, function)

    def _read_use(self, entry: Entry) -> None:
        name, span, written = entry.spelled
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
        if key not in self.bodies:
            self.open_blocks.append(name)
            variables = self.substitute.define(block.get("vars"), self.variables, given)
            self.bodies[key] = self.body(block.value["nodes"], ("blocks", name, "nodes"), variables)
            self.open_blocks.pop()
        if options is not None:
            entry.content = self.bodies[key]
            entry.repeat, entry.frozen = options.get("repeat", 1), options.get("frozen", False)
