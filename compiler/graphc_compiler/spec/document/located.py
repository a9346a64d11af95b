"""JSON values that remember where they were written."""

import dataclasses
import json
import linecache
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphc_compiler import limits
from graphc_compiler.definition import config_of
from graphc_compiler.diagnostics import SourceFile, Span, SpecError, error, past_limit
from graphc_compiler.layers.base import CallSite

VARIABLE = re.compile(r"(\$+)[^\W\d][\w-]*")
"""With one dollar, a use of a variable. With more, text that has one fewer."""

type KeyPath = tuple[str | int, ...]
"""The map keys and list positions that lead to a value."""

_COLLECTIONS = (list, dict)


@dataclass(slots=True, eq=False)
class Located:
    value: Any
    """A scalar, a list of Located, or a dict of them."""
    span: Span
    text: str | None = None
    """How an unquoted scalar was written, such as `010` for the number 10."""
    keys: Mapping[str, Span] = dataclasses.field(default_factory=dict)
    size: int = 1
    depth: int = 0
    read_as_text: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.value, _COLLECTIONS):
            self.depth = 1
            for child in self.value if isinstance(self.value, list) else self.value.values():
                self.size, self.depth = self.size + child.size, max(self.depth, child.depth + 1)
            if self.size > limits.VALUES:
                raise past_limit("values, with aliases and variables written out", limits.VALUES, self.span)
            if self.depth > limits.DEPTH:
                raise past_limit("levels of nesting", limits.DEPTH, self.span)

    @property
    def is_scalar(self) -> bool:
        return not isinstance(self.value, _COLLECTIONS)

    @property
    def items(self) -> list[Located]:
        """A list's items. Anything else is the one item of a list."""
        return self.value if isinstance(self.value, list) else [self]

    @property
    def entries(self) -> dict[str, Located]:
        """A map's values by key. Anything else has none."""
        return self.value if isinstance(self.value, dict) else {}

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        if self.read_as_text and self.text and (self.value is None or self.text != json.dumps(self.value)):
            return self.text
        return self.value

    def as_text(self) -> str:
        """The scalar, where a name is wanted: `010` stays `010`. From now on, `plain` gives that text too."""
        if isinstance(self.value, str):
            return self.value
        self.read_as_text = True
        return json.dumps(self.value) if self.text is None else self.text

    def get(self, key: str) -> Located | None:
        """A map's value for `key`. A null is the same as no value."""
        child = self.entries.get(key)
        return None if child is None or child.value is None else child

    def at(self, path: Iterable[str | int]) -> Located:
        """The value at `path` or, if there is none, the last value on the way there."""
        found = self
        for step in path:
            children = dict(enumerate(found.value)) if isinstance(found.value, list) else found.entries
            if step not in children:
                break
            found = found.value[step]
        return found

    def key_span(self, key: str) -> Span:
        return self.keys.get(key, self.value[key].span)

    def with_entries(self, items: Mapping[str, Located]) -> Located:
        """This map with other entries. It is not changed in place, since an alias may stand for it elsewhere."""
        keys = {key: span for key, span in self.keys.items() if items.get(key) is not None}
        return Located(dict(items), self.span, keys=keys)

    def with_value(self, path: KeyPath, value: Located) -> Located:
        """A copy with `value` in place of what is at `path`."""
        match path:
            case (int(index), *rest):
                item = self.items[index].with_value(tuple(rest), value)
                return Located([*self.items[:index], item, *self.items[index + 1 :]], self.span)
            case (str(key), *rest):
                return self.with_entries(self.entries | {key: self.entries[key].with_value(tuple(rest), value)})
        return value

    def without(self, *keys: str) -> Located:
        return self.with_entries({key: child for key, child in self.value.items() if key not in keys})


def locate(value: Any, span: Span, *, literal: bool = False, depth: int = 0) -> Located:
    """A Python value as a spec would hold it. With `literal`, no string in it stands for a variable."""
    if depth > limits.DEPTH:
        raise past_limit("levels of nesting", limits.DEPTH, span)
    if isinstance(value, Located):
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif dataclasses.is_dataclass(value) and hasattr(value, "kind"):
        value = config_of(value() if isinstance(value, type) else value)

    def inner(child: Any) -> Located:
        return locate(child, span, literal=literal, depth=depth + 1)

    if isinstance(value, Mapping):
        keys = (json.dumps(key) if isinstance(key, bool) else str(key) for key in value)
        return Located(dict(zip(keys, map(inner, value.values()), strict=True)), span)
    if isinstance(value, list | tuple | range):
        return Located([inner(child) for child in value], span)
    if isinstance(value, str):
        return Located(f"${value}" if literal and VARIABLE.fullmatch(value) else str(value), span)
    if value is None or isinstance(value, int | float):
        return Located(value, span)
    message = f"a spec cannot hold a value of type `{type(value).__name__}`"
    raise SpecError(error("invalid-value", message, span, help="use numbers, text, lists and dicts"))


def span_of(site: CallSite) -> Span:
    text = linecache.getline(site.file, site.line).rstrip()
    start, stop = (len(text.encode()[:offset].decode(errors="ignore")) for offset in (site.start, site.stop))
    return Span(SourceFile(site.file, text, site.line - 1), site.line - 1, start, stop)
