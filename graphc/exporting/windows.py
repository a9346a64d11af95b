"""A forecaster's scaling of each window, traced into an ONNX file. It mirrors `Forecaster.scaled`."""

import warnings
from dataclasses import dataclass

import numpy as np

from graphc.exporting.scaling import carried_forward, gathered, given_encoders, in_rows, is_nan
from graphc_compiler.ir import (
    BATCH,
    Origin,
    Tensor,
    contract,
    exp,
    log,
    maximum,
    minimum,
    table,
    to_float,
    tracing,
    where,
)
from graphc_compiler.onnx import operator
from graphc_runtime.data import InputEncoding, MissingFlag, Number, Preprocessing
from graphc_runtime.data.containers.baselines import FINEST_NOISE, MOST_CURVED
from graphc_runtime.data.series.forecaster import UNIT, Forecaster
from graphc_runtime.data.series.seasons import DOUBT, FEWEST_SEASONS
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.wording import listed


@dataclass(frozen=True)
class ScaledWindows:
    """As in `Baselines`, each tensor is by window, step and target column."""

    fitted: Preprocessing
    forecaster: Forecaster
    raw: dict[str, Tensor]
    values: Tensor
    """What the network reads of the target columns."""
    size: Tensor
    start: Tensor
    scale: Tensor
    is_positive: Tensor

    @staticmethod
    def of(fitted: Preprocessing, forecaster: Forecaster, raw: dict[str, Tensor]) -> ScaledWindows:
        name = next((name for name, each in fitted.inputs.items() if _reads_targets(each, fitted)), None)
        if name is None:
            raise GraphcError(f"a forecaster can be exported only if one input reads {listed(fitted.target_columns)}")
        if min(forecaster.usual_noise) < FINEST_NOISE:
            message = "this series moves too little beside its level for float32, in which ONNX takes it"
            warnings.warn(f"{message}, so its results can differ from `predict`'s", GraphcWarning, stacklevel=2)
        columns, season = _given_columns(fitted.inputs[name]), forecaster.season
        with tracing(Origin(name)):
            past = gathered(in_rows(raw[name], len(columns)), list(map(columns.index, fitted.target_columns)), 2)
            total, count = _sum_and_count(abs(past))
            size = total / maximum(count, 1)
            relative = past * where(size > 0, 1 / size, 0)
            bends = table(forecaster.bends)
            curved = where(bends > 0, operator("Asinh", past.shape, relative / bends), relative)
            pattern = _seasonal_pattern(curved, season)
            adjusted = curved - gathered(pattern, np.arange(-past.shape[1], 0) % season, 1)
            usual, (total, count) = table(forecaster.usual_noise), _sum_and_count(abs(_changes(adjusted)))
            noise = (total + usual) / (count + 1)
            scale = UNIT * usual * exp(forecaster.adaptation * log(noise / usual))
            adjusted = carried_forward(adjusted)
            level = gathered(adjusted, [-1], 1)
            start = level + gathered(pattern, np.arange(forecaster.horizon) % season, 1)
            is_positive = to_float(past < 0).sum(1, keepdims=True) < to_float(bends > 0)
            values = _or_zero((adjusted - level) / scale)
            return ScaledWindows(fitted, forecaster, raw, values, size, start, scale, is_positive)

    def input(self, encoded: Tensor, encoding: InputEncoding) -> Tensor:
        """With the scaled targets in their places. Leading rows that are all NaN are padding."""
        if encoding.dtype == "int32" or encoding.name in self.forecaster.future_inputs:
            return encoded
        targets = self.fitted.target_columns
        features = [each for each in encoding.encoders for _ in range(each.width)]
        is_flag = [isinstance(each, MissingFlag) and each.column in targets for each in features]
        is_value = [isinstance(each, Number) and each.column in targets for each in features]
        width = len(_given_columns(encoding))
        with tracing(Origin(encoding.name)):
            y = in_rows(encoded, len(features))
            seen = carried_forward(in_rows(self.raw[encoding.name], width))
            y = where(to_float(is_nan(seen)).sum(2, keepdims=True) < width, y, table(is_flag))
            places = [targets.index(each.column) if each.column in targets else 0 for each in features]
            return where(table(is_value) > 0, gathered(self.values, places, 2), y).reshape((BATCH, *encoding.shape))

    def output(self, y: Tensor, name: str) -> Tensor:
        with tracing(Origin(name)):
            values = self.start + self.scale * y.reshape(self.start.shape)
            bends = table(self.forecaster.bends)
            straight = bends * operator("Sinh", values.shape, minimum(maximum(values, -MOST_CURVED), MOST_CURVED))
            values = where(bends > 0, straight, values) * self.size
            return where(self.is_positive, maximum(values, 0), values).reshape(y.shape)


def _given_columns(encoding: InputEncoding) -> list[str]:
    return [each.column for each in given_encoders(encoding) for _ in range(each.width)]


def _reads_targets(encoding: InputEncoding, fitted: Preprocessing) -> bool:
    return set(fitted.target_columns) <= set(_given_columns(encoding))


def _seasonal_pattern(windows: Tensor, season: int) -> Tensor:
    length = windows.shape[1]
    if season == 1 or length <= FEWEST_SEASONS * season:
        return 0 * _or_zero(gathered(windows, [0] * season, 1))
    changes, phases = _changes(windows), table(np.eye(season)[np.arange(1 - length, 0) % season])
    counts, sums = (contract("bwt,ws->bst", x, phases) for x in (1 - to_float(is_nan(changes)), _or_zero(changes)))
    total = counts.sum(1, keepdims=True)
    drift = sums.sum(1, keepdims=True) / maximum(total, 1)
    means = (sums - counts * drift) / maximum(counts, 1)
    between = (counts * means * means).sum(1, keepdims=True)
    within = _sum_and_count((changes - drift) * (changes - drift))[0] - between
    chance = within / maximum(total - season, 1) * (season - 1) / maximum(between, 1e-30)
    trust = where(total < FEWEST_SEASONS * season, 0, minimum(maximum(1 - DOUBT * chance, 0), 1))
    centring = np.eye(season) - 1 / season
    return contract("bst,su->but", means, table(centring @ np.triu(np.ones((season, season))) @ centring)) * trust


def _changes(windows: Tensor) -> Tensor:
    length = windows.shape[1]
    if length == 1:
        return windows * np.nan
    return gathered(windows, range(1, length), 1) - gathered(windows, range(length - 1), 1)


def _sum_and_count(x: Tensor) -> tuple[Tensor, Tensor]:
    """Over the steps that are not NaN."""
    return _or_zero(x).sum(1, keepdims=True), (1 - to_float(is_nan(x))).sum(1, keepdims=True)


def _or_zero(x: Tensor) -> Tensor:
    return where(is_nan(x), 0, x)
