"""What every layer has: the options that place it in a graph, and the operators that connect it in Python."""

import itertools
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from graphc_compiler.definition import Definition, Registry, option
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import joined

_OWN_PACKAGES = ("graphc", "graphc_compiler")
_serial_numbers = itertools.count()


class CallSite(NamedTuple):
    """The expression in a user's code that called into graphc."""

    file: str
    line: int
    start: int
    stop: int | None
    """Like `start`, an offset in the line's UTF-8 bytes. None if the expression continues on the next line."""

    @staticmethod
    def here() -> CallSite:
        frame = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _OWN_PACKAGES:
            frame = frame.f_back
        line, last, start, stop = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
        return CallSite(frame.f_code.co_filename, line or 1, start or 0, stop if last == line else None)


class Connectable:
    """A layer, a block or a chain of them: what Python code applies to nodes, as `layer(a, b)` or `a >> layer`."""

    def __call__(self, *inputs: Symbol) -> Symbol:
        if not inputs or not all(isinstance(source, Symbol) for source in inputs):
            given = joined(f"`{type(source).__name__}`" for source in inputs) if inputs else "none"
            raise GraphcError(
                f"a layer is applied to nodes, as in `gc.Add()(a, b)` or `a >> gc.Dense(10)`, but was given {given}"
            )
        return Symbol(self, inputs)

    def __rshift__(self, other: Connectable) -> Chain:
        return Chain((self, _checked(other)))


def _checked(other: Connectable) -> Connectable:
    if not isinstance(other, Connectable):
        meant = f"gc.{other.__name__}()" if isinstance(other, type) else "gc.Dense(10)"
        raise GraphcError(f"`>>` leads to a layer, such as `{meant}`, but was given a {type(other).__name__}")
    return other


class Symbol:
    """A node of a network that is being built in Python. `a + b`, `a - b` and `a * b` are nodes too."""

    producer: Connectable
    inputs: tuple[Symbol, ...]
    site: CallSite
    serial: int

    def __init__(self, producer: Connectable, inputs: tuple[Symbol, ...]) -> None:
        vars(self).update(producer=producer, inputs=inputs, site=CallSite.here(), serial=next(_serial_numbers))

    def __rshift__(self, other: Connectable) -> Symbol:
        return _checked(other)(self)

    def __add__(self, other: Symbol) -> Symbol:
        return layer.build("add")(self, other)

    def __sub__(self, other: Symbol) -> Symbol:
        return layer.build("subtract")(self, other)

    def __mul__(self, other: Symbol) -> Symbol:
        return layer.build("multiply")(self, other)

    def __repr__(self) -> str:
        return f"<graphc node: {self.producer!r}>"


@dataclass(frozen=True)
class Chain(Connectable):
    """Layers joined by `>>` that have no input yet."""

    parts: tuple[Connectable, ...]

    def __call__(self, *inputs: Symbol) -> Symbol:
        for part in self.parts:
            inputs = (part(*inputs),)
        return inputs[0]


class Layer(Definition, Connectable):
    """The base of layers. A subclass declares its options, and a `forward(self, scope, *inputs)` over tensors."""

    name: str | None = option(
        "What other nodes, messages and parameters call the node.", default=None, kw_only=True, minLength=1
    )
    share: str | None = option("A node whose weights this one uses.", default=None, kw_only=True)
    frozen: bool = option("Whether training leaves the weights as they are.", default=False, kw_only=True)

    linear = False
    """Whether the result is an affine function of the input."""
    keeps_range = False
    """Whether the result only moves, picks or averages the input's values, so that probabilities stay in [0, 1]."""
    reads_neighbors = False
    """Whether the layer reads neighbouring steps of its one input, so that padding between them must first go."""
    subtracts_mean = False
    """Whether the layer subtracts each channel's mean, which cancels the bias of the layer before."""

    if TYPE_CHECKING:

        @property
        def forward(self) -> Any: ...

    def adapt(self, x: Array) -> Arrays:
        """Values for the layer's states, by name, from its input for a sample of the first training rows."""
        return {}

    def __new__(cls, *values: Any, **options: Any) -> Self:
        instance = super().__new__(cls)
        vars(instance)["site"] = CallSite.here()
        return instance


layer = Registry[Layer]("layer", Layer)
