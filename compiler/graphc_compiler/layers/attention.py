"""Multi-head scaled dot-product attention."""

import math

from graphc_compiler.definition import option
from graphc_compiler.ir import BATCH, Tensor, contract, exp, iota, maximum, permute, stop_gradient, where
from graphc_compiler.layers.dropout import Dropout
from graphc_compiler.layers.scope import Initializer, Layer, LayerError, Scope, layer
from graphc_compiler.layers.sequences import sequence_shape


@layer("attention")
class Attention(Layer):
    """Lets each step of (batch, steps, features) read the others, or those of a second input. It ignores padding.

    The parameters are a `kernel` of shape [in, out] and a `bias` for each of `query_`, `key_`, `value_` and `output_`.
    """

    heads: int = option("The number of heads, which share the features evenly.", default=1, minimum=1)
    causal: bool = option("Whether a step sees only itself and earlier steps.", default=False)
    dropout: float = option("The chance of dropping a weight in training.", default=0.0, minimum=0, exclusiveMaximum=1)
    use_bias: bool = option("Whether to learn offsets.", default=True, kw_only=True)
    kernel_initializer: Initializer = option("How the kernels start.", default="glorot_uniform", kw_only=True)

    def forward(self, scope: Scope, x: Tensor, memory: Tensor | None = None) -> Tensor:
        memory = x if memory is None else memory
        (_, width), (keys, _) = sequence_shape(x), sequence_shape(memory)
        if width % self.heads:
            raise LayerError(f"{self.heads} heads do not divide {width} features", option="heads")
        size = width // self.heads

        def project(name: str, source: Tensor) -> Tensor:
            kernel = scope.param(f"{name}_kernel", (source.shape[-1], width), self.kernel_initializer)
            y = contract("bti,io->bto", source, kernel)
            return y + scope.param(f"{name}_bias", (width,), "zeros") if self.use_bias else y

        projected = project("query", x) * size**-0.5, project("key", memory), project("value", memory)
        query, key, value = (y.reshape((*y.shape[:2], self.heads, size)) for y in projected)
        scores = contract("bqhd,bkhd->bhqk", query, key)
        if self.causal:
            scores = where(iota(scores.shape, 3) <= iota(scores.shape, 2), scores, -math.inf)
        if scope.masks and (real := scope.masks[-1]) is not None:
            scores = where(real.reshape((BATCH, 1, 1, keys)), scores, -math.inf)
        scope.set_mask(scope.mask)
        return project("output", self._mix(scope, scores, value).reshape(x.shape))

    def _mix(self, scope: Scope, scores: Tensor, value: Tensor) -> Tensor:
        """`softmax(scores) @ value`, dividing last, where there are fewer values. All keys masked gives zeros."""
        powers = exp(scores - maximum(stop_gradient(scores.max(-1, keepdims=True)), -1e38))
        total = powers.sum(-1, keepdims=True)
        mixed = contract("bhqk,bkhd->bqhd", Dropout(self.dropout).forward(scope, powers), value)
        return mixed * permute(1 / where(total > 0.5, total, 1), (0, 2, 1, 3))
