"""How anything that a spec names by kind is defined: a frozen dataclass whose fields are its options."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar, dataclass_transform

T = TypeVar("T")


def option(description: str, *, default: Any = dataclasses.MISSING, **constraints: Any) -> Any:
    """A field that a spec can set. `constraints` are JSON Schema keywords; the type comes from the annotation."""
    return dataclasses.field(default=default, metadata={"description": description, "constraints": constraints})


class Family(Generic[T]):
    """The kinds that can stand in one place of a spec, such as layers or optimizers. Call it to define one."""

    def __init__(self, noun: str) -> None:
        self.noun = noun
        self.kinds: dict[str, type[Any]] = {}

    @dataclass_transform(frozen_default=True, field_specifiers=(option,))
    def __call__(self, kind: str) -> Callable[[type[Any]], type[Any]]:
        def define(cls: type[Any]) -> type[Any]:
            cls.kind = kind
            self.kinds[kind] = dataclasses.dataclass(frozen=True)(cls)
            return self.kinds[kind]

        return define

    def build(self, spelling: str | Mapping[str, Any]) -> T:
        """From a valid `kind`, `{kind: first_option}` or `{kind: {option: value}}`."""
        ((kind, options),) = ({spelling: {}} if isinstance(spelling, str) else spelling).items()
        built: T = self.kinds[kind](**options) if isinstance(options, Mapping) else self.kinds[kind](options)
        return built
