"""Initializers, which draw the first values of a weight."""

import math
from typing import Annotated, Literal, Protocol

import numpy as np

from graphc_compiler.definition import Config, Definition, Registry, option
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Shape


class Draw(Protocol):
    def __call__(self, rng: np.random.Generator, shape: Shape, /) -> Array: ...


initializer = Registry[Draw]("initializer")

type Initializer = Annotated[Config | Draw, initializer]

_TRUNCATED_STD = 0.87962566103423978
"""The standard deviation of a unit normal that is cut at two."""


@initializer("zeros")
class Zeros(Definition):
    """Zero everywhere."""

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.zeros(shape)


@initializer("ones")
class Ones(Definition):
    """One everywhere."""

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.ones(shape)


@initializer("full")
class Full(Definition):
    """One value everywhere."""

    value: float = option("The value.")

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.full(shape, self.value)


@initializer("identity")
class IdentityMatrix(Definition):
    """Passes each input to the output of the same index; in a convolution, from the centre of the window."""

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        if len(shape) < 2:
            return np.ones(shape)
        weight = np.zeros(shape)
        weight[tuple(size // 2 for size in shape[:-2])] = np.eye(shape[-2], shape[-1])
        return weight


@initializer("uniform")
class Uniform(Definition):
    """Uniform between two bounds."""

    scale: float = option("Stands for bounds of `-scale` and `scale`.", default=0.01, minimum=0)
    low: float | None = option("The lower bound.", default=None)
    high: float | None = option("The upper bound.", default=None)

    def __post_init__(self) -> None:
        if self.bounds[0] > self.bounds[1]:
            raise GraphcError("`low` is {}, which is above `high`, {}".format(*self.bounds))

    @property
    def bounds(self) -> tuple[float, float]:
        return -self.scale if self.low is None else self.low, self.scale if self.high is None else self.high

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.uniform(*self.bounds, shape)


@initializer("normal")
class Normal(Definition):
    """Normally distributed."""

    std: float = option("The standard deviation.", default=0.01, minimum=0)
    mean: float = option("The mean.", default=0.0)

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.normal(self.mean, self.std, shape)


@initializer("variance_scaling")
class VarianceScaling(Definition):
    """Random values of variance `scale / fan`, where the fan counts the inputs or outputs of one unit."""

    scale: float = option("The variance times the fan.", default=1.0, exclusiveMinimum=0)
    mode: Literal["fan_in", "fan_out", "fan_avg"] = option("Which fan.", default="fan_in")
    distribution: Literal["normal", "truncated_normal", "uniform"] = option(
        "A truncated normal is cut at two standard deviations, then widened to keep the variance.", default="normal"
    )

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        *window, inputs, outputs = shape if len(shape) > 1 else (math.prod(shape),) * 2
        fan = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}[self.mode] * math.prod(window)
        std = math.sqrt(self.scale / fan)
        if self.distribution == "uniform":
            return rng.uniform(-math.sqrt(3) * std, math.sqrt(3) * std, shape)
        values = rng.standard_normal(shape)
        if self.distribution == "normal":
            return values * std
        while (outside := abs(values) > 2).any():
            values[outside] = rng.standard_normal(outside.sum())
        return values * (std / _TRUNCATED_STD)


class _Preset(Definition):
    scaling = VarianceScaling()

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.scaling(rng, shape)


@initializer("glorot_uniform")
class GlorotUniform(_Preset):
    """Uniform, with variance `2 / (fan_in + fan_out)`."""

    scaling = VarianceScaling(1, "fan_avg", "uniform")


@initializer("glorot_normal")
class GlorotNormal(_Preset):
    """Truncated normal, with variance `2 / (fan_in + fan_out)`."""

    scaling = VarianceScaling(1, "fan_avg", "truncated_normal")


@initializer("he_uniform")
class HeUniform(_Preset):
    """Uniform, with variance `2 / fan_in`."""

    scaling = VarianceScaling(2, "fan_in", "uniform")


@initializer("he_normal")
class HeNormal(_Preset):
    """Truncated normal, with variance `2 / fan_in`."""

    scaling = VarianceScaling(2, "fan_in", "truncated_normal")


@initializer("lecun_uniform")
class LecunUniform(_Preset):
    """Uniform, with variance `1 / fan_in`."""

    scaling = VarianceScaling(1, "fan_in", "uniform")


@initializer("lecun_normal")
class LecunNormal(_Preset):
    """Truncated normal, with variance `1 / fan_in`."""

    scaling = VarianceScaling(1, "fan_in", "truncated_normal")


@initializer("orthogonal")
class Orthogonal(Definition):
    """A random matrix with orthonormal columns, or rows if it is wide. All axes but the last count as rows."""

    gain: float = option("A factor on every value.", default=1.0)

    def __call__(self, rng: np.random.Generator, shape: Shape) -> Array:
        rows, columns = math.prod(shape[:-1]), math.prod(shape[-1:])
        q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
        q *= np.sign(np.diag(r))  # QR's own choice of signs would favour some matrices
        return np.reshape(self.gain * (q if rows >= columns else q.T), shape)
