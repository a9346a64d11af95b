"""The base of layers, losses, optimizers and all else that a spec names by kind.

A Definition is a frozen dataclass whose fields are its options. A Registry finds such classes by kind.
"""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, dataclass_transform

from graphc_compiler.hints import key_hint
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import joined, quoted

type Config = str | Mapping[str, Any]
"""A definition as plain data: `kind`, `{kind: first_option}` or `{kind: {option: value}}`."""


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


_collect_fields = dataclasses.dataclass(init=False, repr=False, eq=False)
"""Generating methods for each class would take 30 ms of every command's start, so Definition has them once for all."""


class _Signature:
    """What `help` and notebooks show as the arguments of a definition."""

    def __get__(self, instance: object, definition: type) -> inspect.Signature:
        if instance is not None:
            raise AttributeError("__signature__")
        parameter = inspect.Parameter
        return inspect.Signature(
            [
                parameter(
                    name,
                    parameter.KEYWORD_ONLY if field.kw_only else parameter.POSITIONAL_OR_KEYWORD,
                    default=parameter.empty if field.default is dataclasses.MISSING else field.default,
                )
                for name, field in options_of(definition).items()
            ]
        )


@dataclass_transform(frozen_default=True, field_specifiers=(option,))
class Definition:
    """Makes each subclass a frozen dataclass, in a way that type checkers and editors follow."""

    kind: ClassVar[str]
    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    __signature__ = _Signature()

    def __init_subclass__(cls) -> None:
        description = cls.__doc__
        cls.__doc__ = cls.__name__  # or else `dataclass` would take the time to write one
        _collect_fields(cls).__doc__ = description

    def __init__(self, *values: Any, **options: Any) -> None:
        vars(self).update(_bound(type(self), values, options))
        self.__post_init__()

    def __post_init__(self) -> None:
        """The place to refuse options that do not go together."""

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot assign to {name!r}; make another {type(self).__name__}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in given_options(self).items())})"

    def __eq__(self, other: object) -> bool:
        keys = self.__dataclass_fields__
        return type(other) is type(self) and all(getattr(self, key) == getattr(other, key) for key in keys)

    def __hash__(self) -> int:
        return hash(type(self))


def options_of(definition: type) -> Mapping[str, dataclasses.Field[Any]]:
    """A class's options: the positional ones, then its own keyword-only ones, then those that it inherits."""
    return _options_of(definition)


@cache
def _options_of(definition: Any) -> Mapping[str, dataclasses.Field[Any]]:
    own_first = [name for base in definition.__mro__ for name in inspect.get_annotations(base)]
    named = {field.name: field for field in dataclasses.fields(definition) if field.kw_only}
    positional = {field.name: field for field in dataclasses.fields(definition) if not field.kw_only}
    return positional | {name: named[name] for name in own_first if name in named}


def _bound(definition: type, values: tuple[Any, ...], given: dict[str, Any]) -> dict[str, Any]:
    """The value of each option, from a call's arguments."""
    name, known = quoted(definition.__name__), options_of(definition)
    first = [key for key, field in known.items() if not field.kw_only]
    if len(values) > len(first):
        raise GraphcError(
            f"{name} takes {f'only {joined(map(quoted, first))}' if first else 'no option'} by position\n"
            "help: name any other option; the size of a layer's input is inferred, so leave that out"
        )
    for key in given:
        if key not in known:
            raise GraphcError(f"{name} has no {quoted(key)}\nhelp: {key_hint(key, known)}")
        if key in first[: len(values)]:
            raise GraphcError(f"{name} is given {quoted(key)} twice")
    bound = {key: field.default for key, field in known.items()} | dict(zip(first, values, strict=False)) | given
    if missing := [quoted(key) for key, value in bound.items() if value is dataclasses.MISSING]:
        raise GraphcError(f"{name} needs {joined(missing)}")
    return bound


def first_option(definition: Any) -> str | None:
    """The option that `kind: value` sets."""
    return next((name for name, field in options_of(definition).items() if not field.kw_only), None)


def given_options(instance: Any) -> dict[str, Any]:
    """The options that differ from their defaults."""
    values = {name: (getattr(instance, name), field.default) for name, field in options_of(type(instance)).items()}
    return {name: value for name, (value, default) in values.items() if repr(value) != repr(default)}


def with_options[D: Definition](instance: D, options: Mapping[str, Any]) -> D:
    return dataclasses.replace(instance, **options)


def config_of(instance: Any) -> Config:
    """How a spec writes `instance`: the inverse of `Registry.build`."""
    options = given_options(instance)
    return {instance.kind: options} if options else instance.kind


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


NEWER_KINDS = frozenset(
    {"quantile", "gaussian", "tweedie", "average_precision", "quantile_error", "coverage"}
    | {"numeric_embedding", "feature_selection"}
)
"""Built in since 0.1.0. A user's own definition may have had the name first, and keeps it."""


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("graphc_compiler.")


class Registry[T]:
    """The classes of one sort, such as layers, by kind. As a decorator, `@registry(kind)`, it adds a class.

    A class that does not inherit from `base` is replaced by a subclass that does.
    """

    def __init__(self, noun: str, base: type[Definition] = Definition) -> None:
        self.noun, self.base = noun, base
        self.kinds: dict[str, type] = {}

    def __call__[C: type](self, kind: str) -> Callable[[C], C]:
        def define(cls: Any) -> Any:
            if not issubclass(cls, self.base):
                names = {key: getattr(cls, key) for key in ("__doc__", "__module__", "__qualname__")}
                with_fields = cls if issubclass(cls, Definition) else _collect_fields(cls)
                cls = type(cls.__name__, (with_fields, self.base), names)
            known = self.kinds.get(kind, cls)
            if known.__module__ != cls.__module__ and is_built_in(known) and kind not in NEWER_KINDS:
                raise ValueError(f"`{kind}` is a built-in {self.noun}; give yours another name")
            cls.kind = kind
            self.kinds[kind] = cls
            return cls

        return define

    @property
    def built_in(self) -> dict[str, type]:
        """graphc's own classes, by their names in Python."""
        return {cls.__name__: cls for cls in self.kinds.values() if is_built_in(cls)}

    def build(self, config: Config | T) -> T:
        """The instance that a valid config describes. Anything that is built already is returned as it is."""
        if not isinstance(config, str | Mapping):
            return config
        ((kind, options),) = ({config: None} if isinstance(config, str) else config).items()
        if not isinstance(options, Mapping):
            options = {} if options is None else {first_option(self.kinds[kind]): options}
        built: T = self.kinds[kind](**{name: _frozen(value) for name, value in options.items()})
        return built
