"""Intervals for a quantity, from the model's errors on held-out rows: split conformal prediction."""

import math
from typing import Any, ClassVar

import msgspec
import numpy as np
from msgspec import Struct

from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array

_LEVELS = np.linspace(0, 1, 201)
_ROWS_PER_BAND, _MOST_BANDS = 250, 8


class _Bands(Struct, frozen=True):
    """Errors often grow with the prediction, so each band of predictions has its own."""

    edges: list[float]
    quantiles: list[list[float]]
    """For each band, of the target less the prediction, at evenly spaced levels."""
    rows: int
    """In the band that had fewest."""

    @staticmethod
    def fit(predicted: Array, actual: Array) -> _Bands:
        count = min(max(len(predicted) // _ROWS_PER_BAND, 1), _MOST_BANDS)
        edges = np.unique(np.quantile(predicted, np.arange(1, count) / count, method="lower"))
        edges = edges[edges < predicted.max()]
        bands = np.searchsorted(edges, predicted)
        errors = [(actual - predicted)[bands == band] for band in range(len(edges) + 1)]
        # Weibull's positions, i / (n + 1), give a new row exactly the stated chance.
        quantiles = np.array([np.quantile(each, _LEVELS, method="weibull") for each in errors])
        return _Bands(edges.tolist(), quantiles.astype(np.float64).round(6).tolist(), min(map(len, errors)))

    def at(self, level: float, predicted: Array) -> Array:
        by_band = np.array([np.interp(level, _LEVELS, each) for each in self.quantiles], np.float32)
        return np.asarray(predicted + by_band[np.searchsorted(self.edges, predicted)])


class Residuals(Struct, frozen=True):
    """For each value of one output, in the network's units."""

    units: list[_Bands]

    MOST_UNITS: ClassVar[int] = 32

    @staticmethod
    def fit(predicted: Array, actual: Array) -> Residuals:
        columns = (each.reshape(len(each), -1).T for each in (predicted, actual))
        return Residuals(list(map(_Bands.fit, *columns, strict=True)))

    def to_json(self) -> Any:
        return msgspec.to_builtins(self)

    @staticmethod
    def from_json(saved: Any, units: int) -> Residuals:
        try:
            found = msgspec.convert(saved, Residuals)
        except msgspec.ValidationError as error:
            raise GraphcError(f"the model's record of its errors is damaged: {error}") from None
        shapes = [[len(_LEVELS)] * (len(each.edges) + 1) == list(map(len, each.quantiles)) for each in found.units]
        if shapes != [True] * units:
            raise GraphcError("the model's record of its errors is damaged: it does not fit the output")
        return found

    def bounds(self, predicted: Array, coverage: float) -> tuple[Array, Array]:
        """As many new rows fall below the first as above the second."""
        if not 0 < coverage < 1:
            raise GraphcError(f"an interval covers a share of the rows, such as 0.9, and not {coverage:g}")
        rows, needed = min(each.rows for each in self.units), math.ceil(round(2 / (1 - coverage), 6)) - 1
        if rows < needed:
            raise GraphcError(
                f"an interval of {coverage:g} needs the errors of {needed:,} held-out rows, and this has {rows:,}\n"
                "help: ask for less, or train with more validation rows"
            )
        columns = predicted.reshape(len(predicted), len(self.units)).T
        lower, upper = (
            np.stack([unit.at(level, own) for unit, own in zip(self.units, columns, strict=True)], 1)
            for level in ((1 - coverage) / 2, (1 + coverage) / 2)
        )
        return lower.reshape(predicted.shape), upper.reshape(predicted.shape)
