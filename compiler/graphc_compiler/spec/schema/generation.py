"""JSON Schema, generated from the annotations of definitions."""

import dataclasses
import inspect
import typing
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, Any, Literal

from graphc_compiler import limits
from graphc_compiler.definition import Registry, options_of
from graphc_runtime.wording import joined, quoted

type Schema = dict[str, Any]
"""JSON Schema with two more keywords.

`registry` asks for a config of one of that Registry's kinds, which is checked against the kind's own schema.
`shorthand` names the key of a map whose value may stand for the whole map.
"""

_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}
_LIST_KEYWORDS = ("minItems", "maxItems", "uniqueItems")


def schema_of(annotation: Any, **constraints: Any) -> Schema:
    """The schema of a Python type. `constraints` other than a list's own apply to its items."""
    if isinstance(annotation, typing.TypeAliasType):
        return schema_of(annotation.__value__, **constraints)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return {"registry": arguments[1]} if isinstance(arguments[1], Registry) else dict(arguments[1])
    if origin is typing.Union:
        return either(*(schema_of(member, **constraints) for member in arguments))
    if origin is Literal:
        return {"type": sorted({_TYPES[type(word)] for word in arguments}), "enum": list(arguments)}
    if origin in (tuple, list, Sequence):
        own = {key: constraints.pop(key) for key in _LIST_KEYWORDS if key in constraints}
        if origin is tuple and arguments[-1] is not ...:
            own |= {"minItems": len(arguments), "maxItems": len(arguments)}
        return {"type": ["array"], "items": schema_of(arguments[0], **constraints), **own}
    if origin in (dict, Mapping):
        return {"type": ["object"], "additionalProperties": schema_of(arguments[1], **constraints)}
    if annotation not in _TYPES:
        raise TypeError(f"an option cannot have the type {annotation}")
    bounds = {"minimum": -limits.SIZE, "maximum": limits.SIZE} if annotation is int else {}
    own = {key: value for key, value in constraints.items() if key not in _LIST_KEYWORDS}
    return {"type": [_TYPES[annotation]], **bounds, **({} if annotation in (bool, type(None)) else own)}


def either(*choices: Schema) -> Schema:
    """A value that fits one of `choices`, which differ in type. Unlike `anyOf`, it fails for one clear reason."""
    merged: Schema = {key: value for choice in choices for key, value in choice.items()}
    if "registry" in merged:
        return {"registry": merged["registry"]}
    merged["type"] = [name for choice in choices for name in choice["type"]]
    if words := next((choice for choice in choices if "enum" in choice), None):
        merged |= {"if": {"type": words["type"]}, "then": {"enum": merged.pop("enum")}}
    return merged


def record(properties: dict[str, Schema], required: Sequence[str] = ()) -> Schema:
    """A map that has these keys and no others."""
    needed = {"required": list(required)} if required else {}
    return {"type": ["object"], "properties": properties, "additionalProperties": False, **needed}


@cache
def options_schema(definition: type) -> Schema:
    """The schema of a definition's options."""
    annotations = typing.get_type_hints(definition, include_extras=True)
    properties, required = {}, []
    for name, field in options_of(definition).items():
        properties[name] = schema_of(annotations[name], **field.metadata.get("constraints", {}))
        properties[name]["description"] = field.metadata.get("description", "")
        if field.default is dataclasses.MISSING:
            required.append(name)
        elif isinstance(field.default, str | int | float | tuple):
            properties[name]["default"] = list(field.default) if isinstance(field.default, tuple) else field.default
    return {"description": inspect.cleandoc(definition.__doc__ or ""), **record(properties, required)}


def child_schema(schema: Schema, step: str | int) -> Schema:
    """The schema of a list's item or a map's value, or an empty one where there is none."""
    child = schema.get("items") if isinstance(step, int) else schema.get("properties", {}).get(step)
    return child or (isinstance(step, str) and schema.get("additionalProperties")) or {}


def describe(schema: Schema) -> str:
    """What fits `schema`, in words."""
    if "registry" in schema:
        noun = schema["registry"].noun
        return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"
    words = [quoted(word) for word in schema.get("enum") or schema.get("then", {}).get("enum", [])]
    worded = schema.get("if", schema)["type"] if words else []
    names = [_describe_type(name, schema) for name in schema["type"] if name != "null" and name not in worded]
    if len(names) == 2 and names[1] == f"a list, each {names[0]}":
        names = [f"{names[0]} (or a list of them)"]
    return joined([*names, *words], "or")


def _describe_type(name: str, schema: Schema) -> str:
    if name == "array":
        item = describe(schema["items"]) if schema.get("items") else None
        return f"a list, each {item}" if item and item != "text" else "a list"
    if name not in ("integer", "number"):
        return {"boolean": "`true` or `false`", "string": "text", "object": "a map"}[name]
    noun = "a whole number" if name == "integer" else "a number"
    low, high = (schema.get(f"exclusiveM{end}", schema.get(f"m{end}")) for end in ("inimum", "aximum"))
    low, high = (None if bound in (limits.SIZE, -limits.SIZE) else bound for bound in (low, high))
    above, below = "exclusiveMinimum" in schema, "exclusiveMaximum" in schema
    if low is not None and high is not None:
        return f"{noun} in {'(' if above else '['}{low}, {high}{')' if below else ']'}"
    if low is not None:
        return f"{noun} {'above' if above else 'of at least'} {low}"
    return noun if high is None else f"{noun} {'below' if below else 'of at most'} {high}"
