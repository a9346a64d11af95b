"""Checks values against schemas with jsonschema, and words what it finds."""

import json
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from graphc_compiler import limits
from graphc_compiler.definition import Registry, first_option
from graphc_compiler.diagnostics import Diagnostic, Span, SpanLabel, SpecError, error
from graphc_compiler.hints import key_hint, kind_hint, lone_value_hint, nearest, value_hint
from graphc_compiler.layers.activations import activations
from graphc_compiler.network import Reference
from graphc_compiler.spec.document.located import Located
from graphc_compiler.spec.document.parsed_config import ParsedConfig, parse_config
from graphc_compiler.spec.schema.generation import Schema, child_schema, describe, options_schema
from graphc_compiler.spec.schema.missing import MAY_BE_MISSING, ModelFile
from graphc_compiler.spec.schema.plugins import how_to_register, load_plugins
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import counted, joined, quoted

_MOST_GATHERED = 100
_LARGEST_FLOAT32 = 3.4028234e38


def _is_number(checker: object, value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= _LARGEST_FLOAT32


def _registry(validator: object, registry: object, value: object, schema: object) -> Iterator[ValidationError]:
    yield ValidationError("not a mistake: this hands the config to `Checker.check`, which knows its place")


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {"registry": _registry},
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine("number", _is_number),
)


def _show(value: Located) -> str:
    """A value as a message names it."""
    if not value.is_scalar:
        noun = "list" if isinstance(value.value, list) else "map"
        return f"a {noun}" if value.value else f"an empty {noun}"
    if value.text == "":
        return "empty"
    return quoted(value.text or json.dumps(value.value, ensure_ascii=False))


class Checker:
    """Gathers the mistakes in a document. Each method gives the plain value, or None where there was a mistake."""

    def __init__(self, problems: list[Diagnostic]) -> None:
        self.problems = problems
        self.reported: set[Located] = set()
        """Values whose mistake has been reported already."""
        self.failures = 0
        """A count of mistakes, which includes those that were met again and not reported again."""
        self.valid: dict[tuple[int, str], tuple[Schema, Any]] = {}
        """A cache of values that passed, since networks repeat layers. Holding a schema keeps its id from reuse."""
        self.built: dict[int, Any] = {}
        """The instance built from each of those values, by the value's id."""

    def report(self, code: str, message: str, *places: Span | SpanLabel, help: str | None = None) -> None:
        self.problems.append(error(code, message, *places, help=help))
        self.failures += 1
        if len(self.problems) >= _MOST_GATHERED:
            self.finish()

    def check(self, value: Located, schema: Schema, name: str, span: Span | None = None) -> Any:
        """`name` is what messages call the value, and `span` where they point if it lacks a key."""
        before, value = self.failures, _coerced(value, schema)
        holder = {name: value.plain()}
        if known := self.valid.get(cache_key := (id(schema), repr(holder[name]))):
            return known[1]
        wrong: set[tuple[str | int, ...]] = set()
        for found in _Validator(schema).iter_errors(holder[name]):
            path = tuple(found.absolute_path)
            place, own, parent, key = value, schema, holder, name
            for step in path:
                place, own, parent, key = place.value[step], child_schema(own, step), parent[key], step
            subject = next((step for step in reversed(path) if isinstance(step, str)), name)
            if place in self.reported:
                self.failures += 1
            elif found.validator == "registry":
                parent[key] = self.check_config(place, own["registry"])
            elif found.validator == "additionalProperties":
                self.unknown_keys(place, list(own["properties"]), subject)
            elif found.validator == "required":
                self.missing_keys(place, own, subject, place.span if path or not span else span)
            elif path not in wrong:
                wrong.add(path)
                help = value_hint(subject, place.value, own)
                if not help and place.span == value.span and len(path) == 1 and "properties" in schema:
                    help = lone_value_hint(name, list(schema["properties"]), place.value)
                message = _requirement(place, own, found)
                subject = f"each item of {quoted(subject)}" if isinstance(key, int) else _subject(subject)
                self.report("invalid-value", f"{subject} {message}", place.span, help=help)
        if self.failures > before:
            return None
        self.valid[cache_key] = schema, holder[name]
        return holder[name]

    def unknown_keys(self, value: Located, known: list[str], owner: str) -> None:
        for key in [key for key in value.value if key not in known]:
            help = key_hint(key, known)
            if _is_bare_number(key) and known:
                help = f"name it, as in {quoted(f'{known[0]}: {key}')}"
            self.report("unknown-key", f"{_subject(owner)} has no {quoted(key)}", value.key_span(key), help=help)

    def missing_keys(self, value: Located, schema: Schema, owner: str, span: Span) -> None:
        known = schema["properties"]
        meant = {nearest(key.partition(":")[0], known) for key in value.value if key not in known}
        meant.update(schema["required"][: any(map(_is_bare_number, value.value))])
        self.failures += 1
        for key in schema["required"]:
            if key not in value.value and key not in meant:
                help = f"{quoted(key)} is {describe(known[key])}"
                self.report("missing-key", f"{_subject(owner)} needs {quoted(key)}", span, help=help)

    def parse(self, value: Located, noun: str, kinds: list[str]) -> ParsedConfig | None:
        """`value` as a config, whether or not its kind exists."""
        if value in self.reported:
            self.failures += 1
        elif found := parse_config(value):
            return found
        elif value.entries:
            message, key, help = _misplaced(value, noun, kinds)
            self.report("misplaced-option", message, value.key_span(key), help=help)
        else:
            help = f"write its name, as in {quoted(kinds[0])}, or `NAME: {{option: value}}`"
            self.report("invalid-value", f"the {noun} cannot be {_show(value)}", value.span, help=help)
        return None

    def definition(self, config: ParsedConfig, registry: Registry[Any], also: tuple[str, ...] = ()) -> type | None:
        """The class of a kind. `also` lists other names that may stand in its place."""
        if not _is_defined(config.kind, registry):
            known = [*registry.kinds, *also]
            listed = [kind for kind in known if registry is activations or kind not in activations.kinds]
            is_saved = isinstance(config.span.source, ModelFile)
            help = how_to_register(registry.noun, config.kind) if is_saved else kind_hint(config.kind, known, listed)
            self.report("unknown-kind", f"there is no {registry.noun} {quoted(config.kind)}", config.span, help=help)
        return registry.kinds.get(config.kind)

    def options(self, config: ParsedConfig, first: str | None) -> Located | None:
        options = config.option_map(first)
        if options is None:
            help = lone_value_hint(config.kind, [], config.options.value)
            self.report("invalid-value", f"{quoted(config.kind)} takes no value", config.options.span, help=help)
        return options

    def instance(self, registry: Registry[Any], config: ParsedConfig, schema: Schema) -> tuple[Any, Any]:
        """The instance that a config with a map of options describes, and those options as plain values."""
        options = self.check(config.options, schema, config.kind, config.span)
        if id(options) in self.built:
            return self.built[id(options)], options
        if options is not None:
            try:
                fields = options_schema(registry.kinds[config.kind])["properties"]
                self.built[id(options)] = registry.build({config.kind: {k: options[k] for k in options if k in fields}})
                return self.built[id(options)], options
            except GraphcError as failure:
                place = config.options.get(getattr(failure, "option", None) or "") or config
                self.report("invalid-value", str(failure), place.span, help=getattr(failure, "help", None))
        return None, None

    def check_config(self, value: Located, registry: Registry[Any]) -> Any:
        config = self.parse(value, registry.noun, list(registry.kinds))
        if config and registry in MAY_BE_MISSING and isinstance(source := config.span.source, ModelFile):
            if config.kind in source.own_kinds:
                load_plugins()
            if not _is_defined(config.kind, registry) or source.lacks(registry, config.kind):
                return value.plain()
        if not config or not (definition := self.definition(config, registry)):
            return None
        if not (written := self.options(config, first_option(definition))):
            return None
        _, options = self.instance(registry, config._replace(options=written), options_schema(definition))
        return {config.kind: options} if options else config.kind

    def names(self, value: Located | None) -> list[Reference]:
        """The items of a list of names, less those that are mistakes."""
        items = value.items if value else []
        return [Reference(item.span, item.as_text()) for item in items if item.is_scalar and item not in self.reported]

    def finish(self) -> None:
        """Raises the mistakes, if there are any."""
        if self.problems:
            raise SpecError(*self.problems)


def _is_defined(kind: str, registry: Registry[Any]) -> bool:
    if kind not in registry.kinds:
        load_plugins()
    return kind in registry.kinds


def _is_bare_number(key: str) -> bool:
    """As in `{128, activation: relu}`, which YAML reads as a key with no value."""
    return key.replace(".", "", 1).isdigit()


def _requirement(value: Located, schema: Schema, found: ValidationError) -> str:
    bound: Any = found.validator_value
    if found.validator in ("minItems", "maxItems"):
        return f"needs at {'least' if found.validator == 'minItems' else 'most'} {counted(bound, 'item')}"
    if found.validator == "uniqueItems":
        return "lists something twice"
    if found.validator == "minLength":
        return "cannot be empty"
    if bound in (limits.SIZE, -limits.SIZE):
        return f"is past the limit of {bound:,}"
    return f"must be {describe(schema)}, but is {_show(value)}"


def _misplaced(value: Located, noun: str, kinds: list[str]) -> tuple[str, str, str]:
    """For a map of several keys in place of a config: the message, the key to point at, and help."""
    kind = next((key for key in value.entries if key in kinds), None)
    others = [key for key in value.entries if key != kind]
    if kind is None or ("type" in others and kind == "activation"):
        # As in `{type: dense, units: 3}` or `{name: adam, lr: 0.1}`.
        first, second = list(value.entries)[:2]
        if noun == "loss" and all(child.value in kinds for child in value.entries.values()):
            return "`loss` is one loss for all outputs", first, "for a loss by output, write `losses`"
        kind = nearest(str(value.entries[first].value), kinds) if value.entries[first].is_scalar else None
        help = f"write it as {quoted(f'{kind}: {{{second}: ...}}' if kind else 'KIND: {option: value}')}"
        return f"this {noun} does not start with its kind", first, help
    if noun == "node" and all(key in kinds and key != "activation" for key in others):
        return f"this item holds {len(value.entries)} nodes", others[0], "start each with a `-` of its own"
    help = f"indent the options further than {quoted(kind)}, or write {quoted(f'{kind}: {{{others[0]}: ...}}')}"
    return f"{joined(map(quoted, others[:5]))} must be inside {quoted(kind)}, not beside it", others[0], help


def _subject(name: str) -> str:
    return quoted(name) if name else "a spec"


def _coerced(value: Located, schema: Schema) -> Located:
    """`value`, converted to the types that the schema asks for wherever YAML's own reading is ambiguous.

    A name keeps its written text, `1e3` is a whole number, one item is a list, and a null option is one left out.
    """
    types, content = schema.get("type", ()), value.value
    if "shorthand" in schema and not (isinstance(content, dict) and content.keys() & schema["properties"].keys()):
        return _coerced(Located({schema["shorthand"]: value}, value.span), schema)
    if isinstance(content, dict) and "object" in types:
        optional = schema.get("properties", {}).keys() - schema.get("required", ())
        kept = {key: child for key, child in content.items() if child.value is not None or key not in optional}
        return value.with_entries({key: _coerced(child, child_schema(schema, key)) for key, child in kept.items()})
    if isinstance(content, list) and "array" in types:
        return Located([_coerced(child, schema.get("items", {})) for child in content], value.span)
    if content is None and ("null" in types or not value.text):
        return value
    if isinstance(content, float) and content.is_integer() and "integer" in types and "number" not in types:
        return Located(int(content), value.span, value.text)
    is_text = "string" in types and not {"enum", "then"} & schema.keys()
    if value.is_scalar and is_text and not {"number", "integer", "boolean"} & set(types):
        return value if isinstance(content, str) else Located(value.as_text(), value.span)
    if set(types) - {"null"} <= {"array", "object"} and "array" in types and not isinstance(content, list):
        return _coerced(Located([value], value.span), schema)
    return value
