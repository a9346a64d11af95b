"""How anything that a spec names by kind is defined: a frozen dataclass whose fields are its options."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Self, TypeAlias, TypeVar, dataclass_transform

from graphc_compiler.hints import key_hint
from graphc_compiler.text import listing, quote
from graphc_runtime.errors import GraphcError

T = TypeVar("T")
C = TypeVar("C", bound=type)

Spelling: TypeAlias = str | Mapping[str, Any]
"""`kind`, `{kind: first_option}` or `{kind: {option: value}}`."""


def option(
    description: str,
    *,
    default: Any = dataclasses.MISSING,
    kw_only: bool = False,
    from_data: Literal["width", "vocabulary"] | None = None,
    **constraints: Any,
) -> Any:
    """A field that a spec can set. `constraints` are JSON Schema keywords; the type comes from the annotation.

    With `from_data`, a value of None or `auto` is replaced by the target's width or the size of the input's vocabulary.
    """
    metadata = {"description": description, "from_data": from_data, "constraints": constraints}
    return dataclasses.field(default=default, kw_only=kw_only, metadata=metadata)


@dataclass_transform(frozen_default=True, field_specifiers=(option,))
class Definition:
    """Makes each subclass a frozen dataclass, in a way that type checkers and editors follow."""

    kind: ClassVar[str]
    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        # Each generated method adds to every command's start, so those that can be shared are written here instead.
        differs = inspect.get_annotations(cls) or "__post_init__" in vars(cls) or len(cls.__bases__) > 1
        if differs or not dataclasses.is_dataclass(cls):
            dataclasses.dataclass(frozen=True, repr=False, eq=False)(cls)

    def __new__(cls, *values: Any, **options: Any) -> Self:
        known = options_of(cls)
        if unknown := next((key for key in options if key not in known), None):
            raise GraphcError(f"`{cls.__name__}` has no {quote(unknown)}\nhelp: {key_hint(unknown, known)}")
        if values and len(values) > len(first := [quote(key) for key, field in known.items() if not field.kw_only]):
            raise GraphcError(
                f"`{cls.__name__}` takes {f'only {listing(first)}' if first else 'no option'} by position\n"
                "help: name any other option; the size of a layer's input is inferred, so leave that out"
            )
        return super().__new__(cls)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in given_options(self).items())})"

    def __eq__(self, other: object) -> bool:
        keys = self.__dataclass_fields__
        return type(other) is type(self) and all(getattr(self, key) == getattr(other, key) for key in keys)

    def __hash__(self) -> int:
        return hash(type(self))


def options_of(definition: type) -> Mapping[str, dataclasses.Field[Any]]:
    """A class's options: those that can be given by position, then the rest, from its own to those that all have."""
    return _options_of(definition)


@cache
def _options_of(definition: Any) -> Mapping[str, dataclasses.Field[Any]]:
    own_first = [name for base in definition.__mro__ for name in inspect.get_annotations(base)]
    named = {field.name: field for field in dataclasses.fields(definition) if field.kw_only}
    positional = {field.name: field for field in dataclasses.fields(definition) if not field.kw_only}
    return positional | {name: named[name] for name in own_first if name in named}


def first_option(definition: Any) -> str | None:
    """The option that `kind: value` sets."""
    return next((name for name, field in options_of(definition).items() if not field.kw_only), None)


def given_options(instance: Any) -> dict[str, Any]:
    """The options that differ from their defaults."""
    values = {name: (getattr(instance, name), field.default) for name, field in options_of(type(instance)).items()}
    return {name: value for name, (value, default) in values.items() if repr(value) != repr(default)}


def spell(instance: Any) -> Spelling:
    """How a spec writes `instance`: the inverse of `Family.build`."""
    options = given_options(instance)
    return {instance.kind: options} if options else instance.kind


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("graphc_compiler.")


class Family(Generic[T]):
    """The kinds that can stand in one place of a spec, such as layers or optimizers. Call it to define one.

    A class that does not inherit `base` is given it.
    """

    def __init__(self, noun: str, base: type[Definition] = Definition) -> None:
        self.noun, self.base = noun, base
        self.kinds: dict[str, type] = {}

    def __call__(self, kind: str) -> Callable[[C], C]:
        def define(cls: Any) -> Any:
            if not issubclass(cls, Definition):
                cls = dataclasses.dataclass(frozen=True)(cls)
            if self.base is not Definition and not issubclass(cls, self.base):
                names = {key: getattr(cls, key) for key in ("__doc__", "__module__", "__qualname__")}
                cls = type(cls.__name__, (cls, self.base), names)
            known = self.kinds.get(kind, cls)
            if known.__module__ != cls.__module__ and _is_built_in(known):
                raise ValueError(f"`{kind}` is a built-in {self.noun}; give yours another name")
            cls.kind = kind
            self.kinds[kind] = cls
            return cls

        return define

    @property
    def built_in(self) -> dict[str, type]:
        """graphc's own classes, by their names in Python."""
        return {cls.__name__: cls for cls in self.kinds.values() if _is_built_in(cls)}

    def build(self, spelling: Spelling | T) -> T:
        """From a valid spelling. An instance stands for itself."""
        if not isinstance(spelling, str | Mapping):
            return spelling
        ((kind, options),) = ({spelling: None} if isinstance(spelling, str) else spelling).items()
        if not isinstance(options, Mapping):
            options = {} if options is None else {first_option(self.kinds[kind]): options}
        built: T = self.kinds[kind](**{name: _frozen(value) for name, value in options.items()})
        return built
