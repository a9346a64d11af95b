"""The whole format as one standard JSON Schema, for editors and other tools."""

from typing import Any

from graphc_compiler.definition import Registry, first_option
from graphc_compiler.layers.activations import activations
from graphc_compiler.layers.scope import Layer, layer
from graphc_compiler.spec.schema.generation import Schema, options_schema, record
from graphc_compiler.spec.schema.plugins import load_plugins
from graphc_compiler.spec.schema.sections import BLOCK, SPEC, activation_schema, node_schema

_VARIABLE = {"$ref": "#/$defs/variable"}
_NODES = {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/node"}}


def editor_schema() -> Schema:
    load_plugins()
    converter = _Converter()
    block = BLOCK | {"properties": BLOCK["properties"] | {"nodes": _NODES}}
    sections = {key: converter.lenient(schema) for key, schema in SPEC["properties"].items()}
    sections["nodes"] = SPEC["properties"]["nodes"] | _NODES
    sections["blocks"] = SPEC["properties"]["blocks"] | {"additionalProperties": {"anyOf": [block, _NODES]}}
    spec = record(sections, SPEC["required"])
    # Any other name may be a block's, so only a spec with no blocks can be held to the known kinds.
    known = [*layer.kinds, "activation"]
    kinds = {"items": {"anyOf": [{"enum": known}, {"type": "object", "propertyNames": {"enum": known}}, _VARIABLE]}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A graphc spec",
        **spec,
        "if": {"required": ["blocks"]},
        "else": {"properties": {"nodes": kinds}},
        "$defs": {"node": converter.node(), **converter.definitions},
    }


class _Converter:
    """Rewrites graphc's schemas as standard ones, and collects the `$defs` that they refer to."""

    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {"variable": {"type": "string", "pattern": r"^\$[^$]"}}

    def lenient(self, schema: Schema) -> Schema:
        """`schema` without graphc's own keywords, and allowing a variable and every short form of the value."""
        notes: Schema = {key: schema[key] for key in ("description", "default") if key in schema}
        if "registry" in schema:
            return notes | self.registry(schema["registry"])
        own, types = self.strict(schema), schema.get("type", ())
        others: list[Schema] = [_VARIABLE]
        if "shorthand" in schema:
            others.append(own["properties"][schema["shorthand"]])
        elif "string" in types and not {"enum", "then"} & schema.keys():
            others.append({"type": ["number", "boolean"]})
        elif "items" in own and set(types) <= {"array", "object", "null"}:
            others.append(own["items"])
        return notes | {"anyOf": [own, *others]} if own else notes

    def strict(self, schema: Schema) -> Schema:
        own = {key: value for key, value in schema.items() if key not in ("description", "default", "shorthand")}
        for key in ("items", "additionalProperties"):
            if own.get(key):
                own[key] = self.lenient(own[key])
        if "properties" in own:
            own["properties"] = {key: self.option(key, child) for key, child in own["properties"].items()}
        return own

    def option(self, name: str, schema: Schema) -> Schema:
        """An option that every node has is written once."""
        if schema != node_schema(Layer)["properties"].get(name):
            return self.lenient(schema)
        self.definitions[name] = self.lenient(schema)
        return {"$ref": f"#/$defs/{name}"}

    def options(self, schema: Schema, first: str | None) -> Schema:
        """What may follow a kind: its options, the first of them, or nothing."""
        option_map = self.strict(schema)
        if "required" in option_map and "share" in option_map["properties"]:
            option_map["anyOf"] = [{"required": option_map.pop("required")}, {"required": ["share"]}]
        short = [option_map["properties"][first]] if first else []
        short += [] if "required" in schema else [{"type": "null"}]
        return {
            "description": schema.get("description", ""),
            "if": {"type": "object"},
            "then": option_map,
            "else": {"anyOf": short},
        }

    def registry(self, registry: Registry[Any]) -> Schema:
        if registry.noun not in self.definitions:
            kinds = {kind: self.options(options_schema(cls), first_option(cls)) for kind, cls in registry.kinds.items()}
            self.definitions[registry.noun] = {
                "if": {"type": "object"},
                "then": record(kinds) | {"minProperties": 1, "maxProperties": 1},
                "else": {"anyOf": [{"enum": [*kinds, None]}, _VARIABLE]},
            }
        return {"$ref": f"#/$defs/{registry.noun}"}

    def node(self) -> Schema:
        kinds = {kind: self.options(node_schema(cls), first_option(cls)) for kind, cls in layer.kinds.items()}
        option_map = self.strict(activation_schema())
        kinds["activation"] = {"description": "An activation.", "anyOf": [self.registry(activations), option_map]}
        return {
            "type": ["string", "object"],
            "examples": list(kinds),
            "properties": kinds,
            "minProperties": 1,
            "maxProperties": 1,
        }
