"""Dropout."""

from __future__ import annotations

from graphc_compiler.ir import Tensor, where
from graphc_compiler.layers.definition import option
from graphc_compiler.layers.scope import Layer, Scope, layer


@layer("dropout")
class Dropout(Layer):
    """In training, zeroes values at random and scales up the rest to keep their mean. Otherwise it does nothing."""

    rate: float = option("The chance that a value is dropped.", default=0.5, minimum=0, exclusiveMaximum=1)

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        if not scope.training or not self.rate:
            return x
        return where(scope.uniform(x.shape) < self.rate, 0, x * (1 / (1 - self.rate)))
