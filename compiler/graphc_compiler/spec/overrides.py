"""Applies `--set KEY=VALUE` to a document, before the document is read."""

__lazy_modules__ = ["graphc_compiler.spec.document.yaml_text"]  # a saved model needs no YAML

import re
from collections.abc import Sequence
from typing import Any

from graphc_compiler import limits
from graphc_compiler.definition import Registry, first_option
from graphc_compiler.diagnostics import Diagnostic, SourceFile, Span, SpecError, error
from graphc_compiler.hints import name_hint
from graphc_compiler.layers.scope import layer
from graphc_compiler.spec.document.located import VARIABLE, KeyPath, Located
from graphc_compiler.spec.document.parsed_config import ParsedConfig, parse_config
from graphc_compiler.spec.document.yaml_text import read_yaml, scalar
from graphc_compiler.spec.nodes.lists import declared_variables
from graphc_compiler.spec.nodes.naming import as_layer, name_nodes
from graphc_compiler.spec.nodes.variables import Substituter
from graphc_compiler.spec.schema.checker import Checker
from graphc_compiler.spec.schema.generation import Schema, child_schema, options_schema
from graphc_compiler.spec.schema.sections import DATA, SPEC, TRAIN
from graphc_runtime.wording import quoted


def override(document: Located, assignment: str, problems: list[Diagnostic]) -> Located:
    source = SourceFile("--set", assignment)
    key, equals, text = assignment.partition("=")
    span, start = Span(source, 0, 0, len(key)), len(key) + 1
    try:
        if not equals or not all(key.strip().split(".")) or key.count(".") > limits.DEPTH:
            raise SpecError(error("invalid-override", "expected KEY=VALUE, as in `train.epochs=3`", Span(source, 0)))
        is_yaml = re.match(r"""\s*([\[{"']|\w+: )""", text)
        value = read_yaml(source, problems, start) if is_yaml else scalar(text.strip() or text, Span(source, 0, start))
        return _Assignment(document, value, span).into(document, tuple(key.strip().split(".")), SPEC, ())
    except SpecError as failure:
        problems += failure.diagnostics
        return document


class _Assignment:
    """Follows a key through a document: to nodes by name, and through short forms. `trail` is the way so far."""

    def __init__(self, document: Located, value: Located, span: Span) -> None:
        self.document, self.value, self.span = document, value, span
        self.blocks = blocks.entries if (blocks := document.get("blocks")) else {}

    def refuse(self, message: str, help: str | None = None) -> SpecError:
        return SpecError(error("invalid-override", message, self.span, help=help))

    def into(self, old: Located | None, path: KeyPath, schema: Schema, trail: KeyPath) -> Located:
        """`old`, which stands at `trail` and is held to `schema`, with the value at `path` within it."""
        if not path:
            return self.value
        if old and isinstance(old.value, str) and VARIABLE.fullmatch(old.value):
            raise self.refuse(f"{quoted(trail[-1])} is {quoted(old.value)}", f"set {quoted(f'vars.{old.value[1:]}')}")
        if old and isinstance(old.value, list) and trail[:-1] == ("blocks",):
            old = Located({"nodes": old}, old.span)
        if old and trail in (("nodes",), ("blocks", *trail[1:2], "nodes")):
            return self.into_nodes(Located(old.items, old.span), path, trail)
        if "registry" in schema:
            return self.into_config(old or Located(schema.get("default"), self.span), path, schema["registry"], trail)
        if old and isinstance(old.value, list):
            return self.into_list(old, path, schema, trail)
        if old and "shorthand" in schema and not any(map(old.get, schema["properties"])):
            old = Located({schema["shorthand"]: old}, old.span)
        return self.into_map(old if old and old.entries else Located({}, self.span), path, schema, trail)

    def into_list(self, old: Located, path: KeyPath, schema: Schema, trail: KeyPath) -> Located:
        if str(path[0]) not in map(str, range(len(old.items))):
            raise self.refuse(f"{quoted(trail[-1])} has no item {quoted(path[0])}", "items count from 0")
        index = int(path[0])
        return old.with_value((index,), self.into(old.items[index], path[1:], child_schema(schema, 0), (*trail, index)))

    def into_map(self, old: Located, path: KeyPath, schema: Schema, trail: KeyPath) -> Located:
        key = str(path[0])
        if not trail and key not in schema["properties"] and (section := self.section_of(key)):
            raise self.refuse(f"a spec has no {quoted(key)}", f"set {quoted('.'.join(map(str, (section, *path))))}")
        if trail == ("vars",) and key not in old.entries:
            raise self.refuse(f"there is no variable {quoted(key)}", name_hint(key, old.entries, "variables"))
        child = self.into(old.get(key), path[1:], child_schema(schema, key), (*trail, key))
        return Located({**old.entries, key: child}, old.span, keys={key: self.span, **old.keys})

    def section_of(self, key: str) -> str | None:
        """The section that has `key`, for a `--set` that left the section out."""
        keys = {"vars": declared_variables(self.document), "train": TRAIN["properties"], "data": DATA["properties"]}
        is_node = re.fullmatch(r"\w+_\d+", key)
        return next((section for section, known in keys.items() if key in known), "nodes" if is_node else None)

    def into_config(self, old: Located, path: KeyPath, registry: Registry[Any], trail: KeyPath) -> Located:
        """Both `optimizer.adam.learning_rate` and `optimizer.learning_rate` reach the option."""
        config = parse_config(old)
        if path[0] in registry.kinds or not config:
            kind, path = str(path[0]), path[1:]
            if not config or config.kind != kind:
                config = ParsedConfig(kind, self.span, Located(None, self.span))
        return self.into_options(config, path, registry.kinds.get(config.kind), trail)

    def into_options(self, old: ParsedConfig, path: KeyPath, definition: type | None, trail: KeyPath) -> Located:
        variables = iter(declared_variables(self.blocks.get(old.kind)))
        options = old.option_map(first_option(definition) if definition else next(variables, None))
        if path and not options:
            raise self.refuse(f"{quoted(old.kind)} must be mended in the spec before an option of it can be set")
        options = self.into(options, path, options_schema(definition) if definition else {}, (*trail, old.kind))
        return Located({old.kind: options}, old.span, keys={old.kind: old.span})

    def into_nodes(self, nodes: Located, path: KeyPath, trail: KeyPath) -> Located:
        checker = Checker([])  # what it finds is found again when the document is read
        substitute = Substituter(checker)
        variables = substitute.define(self.document.get("vars"), {}, {})
        if trail != ("nodes",):
            variables = substitute.define(self.document.at(trail[:-1]).get("vars"), variables, {})
        index, path = self.find([substitute(item, variables) for item in nodes.items], path)
        if not path:
            raise self.refuse("name the option to set, as in `nodes.dense_0.units=64`")
        item = nodes.items[index]
        if not (node := parse_config(substitute(item, variables) if item.is_scalar else item)):
            return nodes
        if node.kind == "activation" and not node.options.get("function"):
            node = node._replace(options=Located({"function": node.options}, node.span))
        definition = None if node.kind in (*self.blocks, "activation") else checker.definition(node, layer)
        return nodes.with_value((index,), self.into_options(node, path, definition, (*trail, index)))

    def find(self, items: Sequence[Located], path: KeyPath) -> tuple[int, KeyPath]:
        """The position of the node that `path` starts with, whose name may hold dots, and the rest of the path."""
        names = name_nodes(
            [as_layer(parse_config(item) or ParsedConfig("", item.span, item)) for item in items], self.blocks
        )
        positions = {own: index for index, (own, _) in enumerate(names)}
        for length in range(len(path), 0, -1):
            if (name := ".".join(map(str, path[:length]))) in positions:
                return positions[name], path[length:]
        help = name_hint(str(path[0]), positions, "nodes")
        if owner := next((own for own, activation in names if activation == path[0]), None):
            help = f"it is an option of {quoted(owner)}: set {quoted(f'nodes.{owner}.activation')}"
        elif "/" in str(path[0]):
            help = "set a variable of the block's use, or a node of the block itself: `blocks.BLOCK.nodes.NODE.OPTION`"
        raise self.refuse(f"there is no node {quoted(path[0])}", help)
