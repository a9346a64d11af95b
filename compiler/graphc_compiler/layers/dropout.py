"""Dropout, of single values, of whole channels, and of the kind that suits `selu`."""

from graphc_compiler.definition import option
from graphc_compiler.ir import Tensor, where
from graphc_compiler.layers.scope import Layer, Scope, layer
from graphc_runtime.typing import Shape


@layer("dropout")
class Dropout(Layer):
    """In training, zeroes values at random and scales up the rest to keep their mean. Otherwise it does nothing."""

    rate: float = option("The chance that a value is dropped.", default=0.5, minimum=0, exclusiveMaximum=1)

    keeps_range = True

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        if not scope.training or not self.rate:
            return x
        return self.drop(x, scope.uniform(self.noise_shape(x)) < self.rate)

    def noise_shape(self, x: Tensor) -> Shape:
        return x.shape

    def drop(self, x: Tensor, dropped: Tensor) -> Tensor:
        return where(dropped, 0, x * (1 / (1 - self.rate)))


@layer("spatial_dropout")
class SpatialDropout(Dropout):
    """Dropout of whole channels: one choice for each example and channel, shared by all positions."""

    def noise_shape(self, x: Tensor) -> Shape:
        return (x.shape[0], *[1] * (x.rank - 2), x.shape[-1])


@layer("alpha_dropout")
class AlphaDropout(Dropout):
    """Dropout for `selu`, which keeps a mean of 0 and a variance of 1 (Klambauer et al., 2017)."""

    def drop(self, x: Tensor, dropped: Tensor) -> Tensor:
        floor = -1.7580993408473766  # where selu saturates
        factor: float = ((1 - self.rate) * (1 + self.rate * floor**2)) ** -0.5
        return where(dropped, floor, x) * factor - factor * floor * self.rate
