"""What every layer has: the options that place it in a graph, and the operators that connect it in Python."""

import itertools
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from graphc_compiler.definition import Definition, Family, option
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import joined

_OWN_PACKAGES = ("graphc", "graphc_compiler")
_serial_numbers = itertools.count()


class CallSite(NamedTuple):
    """The expression in a user's code that called into graphc."""

    file: str
    line: int
    start: int
    stop: int | None
    """Offsets in the line's UTF-8 bytes. None where the expression runs on."""

    @staticmethod
    def here() -> CallSite:
        frame = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OWN_PACKAGES:
            frame = frame.f_back
        line, last, start, stop = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
        return CallSite(frame.f_code.co_filename, line or 1, start or 0, stop if last == line else None)


class Step:
    """Anything that can be applied to nodes, as `step(a, b)` or `a >> step`."""

    def __call__(self, *inputs: Symbol) -> Symbol:
        if not inputs or not all(isinstance(source, Symbol) for source in inputs):
            given = joined(f"`{type(source).__name__}`" for source in inputs) if inputs else "none"
            raise GraphcError(
                f"a layer is applied to nodes, as in `gc.Add()(a, b)` or `a >> gc.Dense(10)`, but was given {given}"
            )
        return Symbol(self, inputs)

    def __rshift__(self, step: Step) -> Chain:
        return Chain((self, _checked(step)))


def _checked(step: Step) -> Step:
    if not isinstance(step, Step):
        meant = f"gc.{step.__name__}()" if isinstance(step, type) else "gc.Dense(10)"
        raise GraphcError(f"`>>` leads to a layer, such as `{meant}`, but was given a {type(step).__name__}")
    return step


class Symbol:
    """A node of a network that is being built in Python. `a + b`, `a - b` and `a * b` are nodes too."""

    step: Step
    inputs: tuple[Symbol, ...]
    site: CallSite
    serial: int

    def __init__(self, step: Step, inputs: tuple[Symbol, ...]) -> None:
        vars(self).update(step=step, inputs=inputs, site=CallSite.here(), serial=next(_serial_numbers))

    def __rshift__(self, step: Step) -> Symbol:
        return _checked(step)(self)

    def __add__(self, other: Symbol) -> Symbol:
        return layer.build("add")(self, other)

    def __sub__(self, other: Symbol) -> Symbol:
        return layer.build("subtract")(self, other)

    def __mul__(self, other: Symbol) -> Symbol:
        return layer.build("multiply")(self, other)

    def __repr__(self) -> str:
        return f"<graphc node: {self.step!r}>"


@dataclass(frozen=True)
class Chain(Step):
    """Steps joined by `>>` that have no input yet."""

    steps: tuple[Step, ...]

    def __call__(self, *inputs: Symbol) -> Symbol:
        for step in self.steps:
            inputs = (step(*inputs),)
        return inputs[0]


class Layer(Definition, Step):
    """The base of layers. A subclass declares its options, and a `forward(self, scope, *inputs)` over tensors."""

    name: str | None = option(
        "What other nodes, messages and parameters call the node.", default=None, kw_only=True, minLength=1
    )
    share: str | None = option("A node whose weights this one uses.", default=None, kw_only=True)
    frozen: bool = option("Whether training leaves the weights as they are.", default=False, kw_only=True)

    linear = False
    """Whether the result is an affine function of the input."""
    selects = False
    """Whether the result only moves, picks or averages the input's values, so that probabilities stay such."""
    slides = False
    """Whether it reads neighbouring steps of its one input, so that a sequence's gaps must be closed first."""
    centers = False
    """Whether it subtracts each channel's mean, which cancels a bias before it."""

    if TYPE_CHECKING:

        @property
        def forward(self) -> Any: ...

    def __new__(cls, *values: Any, **options: Any) -> Self:
        instance = super().__new__(cls)
        vars(instance)["site"] = CallSite.here()
        return instance


layer = Family[Layer]("layer", Layer)
