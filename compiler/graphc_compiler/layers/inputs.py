"""Where data enters a network."""

from collections.abc import Sequence
from typing import Literal

from graphc_compiler.definition import option
from graphc_compiler.ir import Tensor
from graphc_compiler.layers.base import Connectable, Symbol
from graphc_compiler.layers.scope import Layer, LayerError, Scope, layer


@layer("input")
class Input(Layer, Symbol):
    """A batch of examples."""

    name: str | None = option("What the data and other nodes call it.", default=None, minLength=1)
    shape: Sequence[int] | None = option(
        "The shape of one example, channels last. Left out, it comes from the data.",
        default=None,
        minimum=1,
        minItems=1,
    )
    dtype: Literal["float32", "int32"] | None = option(
        "Left out, it is `int32` for text or before an embedding, and otherwise `float32`.", default=None
    )
    columns: Sequence[str] | None = option(
        "The table's columns that feed it. Categories arrive one-hot in `float32`, and as indices in `int32`.",
        default=None,
        minItems=1,
        uniqueItems=True,
    )
    padded: bool = option("Whether index 0 is padding, which later layers ignore. Text sets it.", default=False)

    def __post_init__(self) -> None:
        Symbol.__init__(self, self, ())

    def __rshift__(self, other: Connectable) -> Symbol:  # type: ignore[override]  # an input is a node already
        return Symbol.__rshift__(self, other)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        if self.padded:
            if x.dtype != "int32" or x.rank != 2:
                raise LayerError("only a sequence of int32 indices can be `padded`", option="padded")
            scope.set_mask(x > 0)
        return x
