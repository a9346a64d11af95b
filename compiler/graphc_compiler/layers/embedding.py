"""Layers that give indices and positions a vector each."""

import numpy as np

from graphc_compiler.definition import option
from graphc_compiler.ir import Tensor, gather, table, to_int
from graphc_compiler.layers.ragged import positions
from graphc_compiler.layers.scope import Initializer, Layer, LayerError, Scope, layer
from graphc_compiler.layers.sequences import sequence_shape

_LARGEST_TABLE = 2**24


@layer("embedding")
class Embedding(Layer):
    """Looks up each index in a kernel of shape [vocab_size, size], which adds a last axis."""

    size: int = option("The width of each vector.", minimum=1)
    vocab_size: int | None = option(
        "The number of indices. Left out, it comes from the data.",
        default=None,
        kw_only=True,
        minimum=1,
        from_data="vocabulary",
    )
    kernel_initializer: Initializer = option("How the vectors start.", default="uniform", kw_only=True)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        if x.dtype != "int32":
            raise LayerError(
                f"`embedding` needs int32 indices, but is given {x.dtype} values",
                help="let it read an input that has `dtype: int32`",
            )
        assert self.vocab_size is not None
        return gather(scope.param("kernel", (self.vocab_size, self.size), self.kernel_initializer), x)


@layer("positional_embedding")
class PositionalEmbedding(Layer):
    """Adds a vector for each position to (batch, steps, features), so that attention can tell their order."""

    learned: bool = option("Whether the vectors are a kernel, or fixed sines and cosines.", default=True)
    kernel_initializer: Initializer = option("How learned vectors start.", default="uniform", kw_only=True)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        vectors = self._vectors(scope, *sequence_shape(x))
        return x + (vectors if scope.mask is None else gather(vectors, to_int(positions(scope.mask))))

    def _vectors(self, scope: Scope, steps: int, width: int) -> Tensor:
        if self.learned:
            return scope.param("kernel", (steps, width), self.kernel_initializer)
        if steps * width > _LARGEST_TABLE:
            raise LayerError(f"{steps:,} fixed vectors of {width:,} are past the limit of {_LARGEST_TABLE:,} values")
        features = np.arange(width)
        angles = np.arange(steps)[:, None] / 10_000 ** (features // 2 * 2 / width)
        return table(np.where(features % 2, np.cos(angles), np.sin(angles)))
