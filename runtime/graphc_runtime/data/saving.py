"""Turns dataclasses into JSON and back. A file can be edited, so each value is checked against its field's type."""

import math
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

from graphc_runtime.wording import shown

_types_of = cache(get_type_hints)


def _saved(dataclass: Any) -> list[str]:
    """A field that is left out of comparisons is no part of the value."""
    return [field.name for field in fields(dataclass) if field.compare]


def to_json(value: Any) -> Any:
    """Classes that can stand in one field are told apart by their `kind`."""
    if is_dataclass(value):
        kind = {"kind": value.kind} if hasattr(value, "kind") else {}
        return kind | {name: to_json(getattr(value, name)) for name in _saved(value)}
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    return list(map(to_json, value)) if isinstance(value, tuple) else value


def from_json(expected: Any, value: Any) -> Any:
    """Raises ValueError if the value is not of the expected type."""
    if isinstance(expected, TypeAliasType):
        return from_json(expected.__value__, value)
    if type(value) is expected or (expected is float and type(value) is int):
        if expected not in (int, float) or abs(value) < (2**63 if type(value) is int else math.inf):
            return value
    elif (origin := get_origin(expected)) is Union:
        for option in get_args(expected):
            with suppress(ValueError):
                return from_json(option, value)
    elif origin is Literal and value in get_args(expected):
        return value
    elif origin is tuple and isinstance(value, list):
        item_type = get_args(expected)[0]
        return tuple(from_json(item_type, item) for item in value)
    elif origin is dict and isinstance(value, dict):
        return {key: from_json(get_args(expected)[1], item) for key, item in value.items()}
    elif is_dataclass(expected) and isinstance(expected, type) and isinstance(value, dict):
        names, types = _saved(expected), _types_of(expected)
        if value.get("kind") == getattr(expected, "kind", None) and value.keys() - {"kind"} == set(names):
            return expected(**{name: from_json(types[name], value[name]) for name in names})
    raise ValueError(f"unexpected {shown(value)}")
