"""Changes to a document before it is read: `--set KEY=VALUE`, and what the data decides."""

__lazy_modules__ = ["graphc_compiler.spec.reader"]  # a saved model needs no YAML

import re
from collections.abc import Sequence
from typing import Any

from graphc_compiler import limits
from graphc_compiler.definition import Registry, first_option
from graphc_compiler.diagnostics import Diagnostic, Source, Span, SpecError, error
from graphc_compiler.hints import name_hint
from graphc_compiler.layers.scope import layer
from graphc_compiler.spec.bodies import declared_variables
from graphc_compiler.spec.entries import Path
from graphc_compiler.spec.located import VARIABLE, Located
from graphc_compiler.spec.naming import as_layer, name_nodes
from graphc_compiler.spec.reader import read_yaml, scalar
from graphc_compiler.spec.schema import Schema, child_schema, options_schema
from graphc_compiler.spec.sections import DATA, SPEC, TRAIN
from graphc_compiler.spec.spelling import Spelled, take_apart
from graphc_compiler.spec.validation import Checker
from graphc_compiler.spec.variables import Substituter
from graphc_runtime.wording import quoted


def override(document: Located, assignment: str, problems: list[Diagnostic]) -> Located:
    source = Source("--set", assignment)
    key, equals, text = assignment.partition("=")
    span, start = Span(source, 0, 0, len(key)), len(key) + 1
    try:
        if not equals or not all(key.strip().split(".")) or key.count(".") > limits.DEPTH:
            raise SpecError(error("invalid-override", "expected KEY=VALUE, as in `train.epochs=3`", Span(source, 0)))
        is_yaml = re.match(r"""\s*([\[{"']|\w+: )""", text)
        value = read_yaml(source, problems, start) if is_yaml else scalar(text.strip() or text, Span(source, 0, start))
        return assign(document, tuple(key.strip().split(".")), value, span)
    except SpecError as failure:
        problems += failure.diagnostics
        return document


def assign(document: Located, path: Path, value: Located, span: Span) -> Located:
    """A copy of `document` with `value` at `path`. Nodes go by name or position, and shorthands are seen through."""
    return _Assignment(document, value, span).into(document, path, SPEC, ())


class _Assignment:
    def __init__(self, document: Located, value: Located, span: Span) -> None:
        self.document, self.value, self.span = document, value, span
        self.blocks = blocks.entries if (blocks := document.get("blocks")) else {}

    def refuse(self, message: str, help: str | None = None) -> SpecError:
        return SpecError(error("invalid-override", message, self.span, help=help))

    def into(self, old: Located | None, path: Path, schema: Schema, trail: Path) -> Located:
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
            return self.into_spelling(old or Located(schema.get("default"), self.span), path, schema["registry"], trail)
        if old and isinstance(old.value, list):
            return self.into_list(old, path, schema, trail)
        if old and "shorthand" in schema and not any(map(old.get, schema["properties"])):
            old = Located({schema["shorthand"]: old}, old.span)
        return self.into_map(old if old and old.entries else Located({}, self.span), path, schema, trail)

    def into_list(self, old: Located, path: Path, schema: Schema, trail: Path) -> Located:
        if str(path[0]) not in map(str, range(len(old.items))):
            raise self.refuse(f"{quoted(trail[-1])} has no item {quoted(path[0])}", "items count from 0")
        index = int(path[0])
        return _with_item(old, index, self.into(old.items[index], path[1:], child_schema(schema, 0), (*trail, index)))

    def into_map(self, old: Located, path: Path, schema: Schema, trail: Path) -> Located:
        key = str(path[0])
        if not trail and key not in schema["properties"] and (section := self.section_of(key)):
            raise self.refuse(f"a spec has no {quoted(key)}", f"set {quoted('.'.join(map(str, (section, *path))))}")
        if trail == ("vars",) and key not in old.entries:
            raise self.refuse(f"there is no variable {quoted(key)}", name_hint(key, old.entries, "variables"))
        child = self.into(old.get(key), path[1:], child_schema(schema, key), (*trail, key))
        return Located({**old.entries, key: child}, old.span, keys={key: self.span, **old.keys})

    def section_of(self, key: str) -> str | None:
        """Where a key that was given alone would be found."""
        variables = self.document.get("vars")
        keys = {
            "vars": variables.entries if variables else (),
            "train": TRAIN["properties"],
            "data": DATA["properties"],
        }
        is_node = re.fullmatch(r"\w+_\d+", key)
        return next((section for section, known in keys.items() if key in known), "nodes" if is_node else None)

    def into_spelling(self, old: Located, path: Path, registry: Registry[Any], trail: Path) -> Located:
        """Both `optimizer.adam.learning_rate` and `optimizer.learning_rate` reach the option."""
        spelled = take_apart(old)
        if path[0] in registry.kinds or not spelled:
            kind, path = str(path[0]), path[1:]
            if not spelled or spelled.kind != kind:
                spelled = Spelled(kind, self.span, Located(None, self.span))
        return self.into_options(spelled, path, registry.kinds.get(spelled.kind), trail)

    def into_options(self, old: Spelled, path: Path, definition: type | None, trail: Path) -> Located:
        variables = iter(declared_variables(self.blocks.get(old.kind)))
        options = old.in_full(first_option(definition) if definition else next(variables, None))
        if path and not options:
            raise self.refuse(f"{quoted(old.kind)} must be mended in the spec before an option of it can be set")
        options = self.into(options, path, options_schema(definition) if definition else {}, (*trail, old.kind))
        return Located({old.kind: options}, old.span, keys={old.kind: old.span})

    def into_nodes(self, nodes: Located, path: Path, trail: Path) -> Located:
        checker = Checker([])  # what it finds is found again when the document is read
        substitute = Substituter(checker)
        variables = substitute.define(self.document.get("vars"), {}, {})
        if trail != ("nodes",):
            variables = substitute.define(self.document.at(trail[:-1]).get("vars"), variables, {})
        if isinstance(path[0], int):
            index, path = path[0], path[1:]
        else:
            index, path = self.find([substitute(item, variables) for item in nodes.items], path)
        if not path:
            raise self.refuse("name the option to set, as in `nodes.dense_0.units=64`")
        item = nodes.items[index]
        if not (node := take_apart(substitute(item, variables) if item.is_scalar else item)):
            return nodes
        if node.kind == "activation" and not node.options.get("function"):
            node = node._replace(options=Located({"function": node.options}, node.span))
        definition = None if node.kind in (*self.blocks, "activation") else checker.definition(node, layer)
        return _with_item(nodes, index, self.into_options(node, path, definition, (*trail, index)))

    def find(self, items: Sequence[Located], path: Path) -> tuple[int, Path]:
        """The position of the node that `path` starts with, whose name may hold dots, and the rest of the path."""
        names = name_nodes([as_layer(take_apart(item) or Spelled("", item.span, item)) for item in items], self.blocks)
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


def _with_item(items: Located, index: int, item: Located) -> Located:
    return Located([*items.value[:index], item, *items.value[index + 1 :]], items.span)
