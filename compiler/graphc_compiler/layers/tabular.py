"""Layers that let a perceptron treat a table's columns as trees do: by thresholds, and ignoring some."""

import numpy as np

from graphc_compiler.definition import option
from graphc_compiler.ir import (
    BATCH,
    Tensor,
    clip,
    concat,
    contract,
    expand_dims,
    format_shape,
    maximum,
    sqrt,
    to_float,
    to_int,
    where,
)
from graphc_compiler.layers.initializers import Normal, Uniform
from graphc_compiler.layers.scope import Layer, LayerError, Scope, layer
from graphc_runtime.typing import Array, Arrays

_SOFT_LIMIT = 2.0
"""In standard deviations. No feature goes beyond it, so a row far from all others gets no wild prediction."""
_MOST_TURNS = 256


def _softly_clipped(x: Tensor) -> Tensor:
    return x / sqrt(1 + x * x * _SOFT_LIMIT**-2)


def _wave(turns: Tensor) -> Tensor:
    """Two parabolas a turn, which are within 0.06 of a sine and far cheaper."""
    turns = clip(turns, -_MOST_TURNS, _MOST_TURNS)
    rest = turns - to_float(to_int(turns + (_MOST_TURNS + 0.5)) - _MOST_TURNS)
    return rest * (8 - 16 * abs(rest))


@layer("numeric_embedding")
class NumericEmbedding(Layer):
    """Gives each number of (batch, features) a vector: a line, a curve that bends at its quantiles, and waves.

    The result is flat: the vectors, after a relu, and then any other features. The first fit finds the quantiles.
    Curves and waves follow Gorishniy et al. (2022). The curves start flat, and the waves learn their frequencies.
    """

    size: int = option("The width of each vector.", default=8, minimum=1)
    bins: int = option("How many straight pieces a curve has.", default=32, minimum=1)
    waves: int = option("How many waves each number gets.", default=8, minimum=0)
    numbers: int | None = option(
        "How many features are numbers: those with the most distinct values. By default, all.", default=None, minimum=1
    )
    dropout: float = option(
        "The mean chance that training hides a number. It varies by row, so that many rows stay whole.",
        default=0.0,
        kw_only=True,
        minimum=0,
        maximum=1 / 3,
    )
    decay: float = option(
        "How many times the optimizer's weight decay the curves get, to keep them straight.",
        default=1.0,
        kw_only=True,
        minimum=0,
    )
    l1: float = option(
        "Adds `l1` times the curves' total rise and fall to the loss.", default=0.0, kw_only=True, minimum=0
    )

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        if x.rank != 2 or x.dtype != "float32":
            raise LayerError(
                f"`numeric_embedding` needs a row of float32 features, not {x.dtype} of {format_shape(x.shape)}",
                help="`flatten` the input first, or for indices use `embedding`",
            )
        width, count = x.shape[1], self._count(x.shape[1])
        if count == width:
            return self._embedded(scope, x)
        picks = scope.state("picks", (width, count), "zeros")
        others = _softly_clipped(x) * scope.state("others", (width,), "zeros")
        return concat([self._embedded(scope, contract("bf,fn->bn", x, picks)), others], 1)

    def adapt(self, x: Array) -> Arrays:
        ordered = np.sort(x, 0)
        distinct = np.count_nonzero(np.diff(ordered, axis=0), 0)
        picked = np.sort(np.argsort(-distinct, kind="stable")[: self._count(x.shape[1])])
        starts, slopes, means = np.zeros((3, len(picked), self.bins), np.float32)
        for number, values in enumerate(ordered.T[picked]):
            edges = np.unique(values[np.linspace(0, len(values) - 1, self.bins + 1).round().astype(int)])
            used = slice(len(edges) - 1)
            starts[number, used], slopes[number, used] = edges[:-1], 1 / np.maximum(np.diff(edges), 1e-12)
            means[number] = ((values[:, None] - starts[number]) * slopes[number]).clip(0, 1).mean(0)
        picks = np.arange(x.shape[1])[:, None] == picked
        return {"starts": starts, "slopes": slopes, "means": means, "picks": picks, "others": ~picks.any(1)}

    def _count(self, width: int) -> int:
        return min(self.numbers or width, width)

    def _embedded(self, scope: Scope, x: Tensor) -> Tensor:
        count, numbers = x.shape[1], expand_dims(x, 2)
        starts, slopes, means = (
            scope.state(name, (count, self.bins), "zeros") for name in ("starts", "slopes", "means")
        )
        kernel, bias = (
            scope.param(name, (count, self.size), Uniform(self.size**-0.5), decay=0) for name in ("kernel", "bias")
        )
        rises = scope.param("rises", (count, self.bins, self.size), "zeros", decay=self.decay)
        if self.l1:
            scope.penalize(self.l1 * abs(rises).sum())
        curves = contract("bnk,nkc->bnc", clip((numbers - starts) * slopes, 0, 1) - means, rises)
        vectors = _softly_clipped(numbers) * kernel + bias + curves
        vectors = maximum(vectors + self._waves(scope, numbers) if self.waves else vectors, 0)
        if scope.training and self.dropout:
            level = scope.uniform((BATCH, 1, 1))  # its square averages a third
            vectors = where(scope.uniform(numbers.shape) < level * level * (3 * self.dropout), 0, vectors)
        return vectors.reshape((BATCH, count * self.size))

    def _waves(self, scope: Scope, numbers: Tensor) -> Tensor:
        shape = numbers.shape[1], self.waves
        frequencies = scope.param("frequencies", shape, Normal(0.5), decay=0)
        phases = scope.param("phases", shape, Uniform(0.5), decay=0)
        heights = scope.param("heights", (*shape, self.size), Uniform(0.5 * self.waves**-0.5), decay=self.decay)
        return contract("bnk,nkc->bnc", _wave(numbers * frequencies + phases), heights)


@layer("feature_selection")
class FeatureSelection(Layer):
    """Multiplies each channel by a factor that starts at 1. With `l1`, it learns which to ignore."""

    l1: float = option("Adds `l1 * sum(abs(factors))` to the loss.", default=0.0, minimum=0)
    rate: float = option(
        "How many times the learning rate the factors get.", default=4.0, kw_only=True, exclusiveMinimum=0
    )

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        factors = scope.param("factors", x.shape[-1:], "ones", rate=self.rate, decay=0)
        if self.l1:
            scope.penalize(self.l1 * abs(factors).sum())
        return x * factors
