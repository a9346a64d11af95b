"""Builds a forecaster's examples, each a scaled window and the steps after it, and divides them without leaks."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from msgspec import Struct, structs

from graphc_runtime.data.columns import InputEncoding, MissingFlag, Number
from graphc_runtime.data.containers import Baselines, DataSplit, ensure_room, is_large, mapped
from graphc_runtime.data.series.forecaster import Forecaster
from graphc_runtime.data.series.timeline import Timeline
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.typing import Array, Arrays

_IN_CACHE = 2**16
_ENOUGH_ORIGINS = 300


class History(Struct, frozen=True):
    """Series, encoded row by row. Each array has a row for each step of the timeline."""

    forecaster: Forecaster
    window: int
    inputs: Mapping[str, InputEncoding]
    target: TargetEncoding
    timeline: Timeline
    rows: Arrays
    """For each input."""
    values: Array
    """The target columns in their own units, with NaN for a missing cell."""

    @property
    def values_per_example(self) -> int:
        """Its memory, in float32 values. Most of what goes with the target is in its baselines."""
        return sum(math.prod(each.shape) for each in self.inputs.values()) + 12 * math.prod(self.target.shape)

    def examples(self, steps: Array) -> DataSplit:
        """One for each of `steps`, which is the first that it forecasts. They have no targets."""
        timeline, count = self.timeline, len(steps)
        ensure_room(4 * count * self.values_per_example, f"{count:,} windows of {self.window:,} rows")
        inputs = {name: np.empty((count, *each.shape), each.dtype) for name, each in self.inputs.items()}

        def fill(part: slice) -> Baselines:
            scaled, baselines = self.forecaster.scaled(self.values, timeline, steps[part], self.window)
            for name, encoding in self.inputs.items():
                if name in self.forecaster.future_inputs:
                    rows = timeline.after(self.rows[name], steps[part], self.forecaster.horizon, 0)
                else:
                    rows = timeline.before(self.rows[name], steps[part], self.window, self._padding(encoding))
                for position, column in self._places(encoding, Number):
                    rows[..., position] = scaled[..., column]
                inputs[name][part] = rows.reshape(-1, *encoding.shape)
            return baselines

        size = max(1, _IN_CACHE // self.window)
        parts = mapped(fill, (slice(start, start + size) for start in range(0, count, size)), is_large(count))
        baselines = Baselines(*map(np.concatenate, zip(*map(structs.astuple, parts), strict=True)))
        return DataSplit(inputs, {}, baselines=baselines)

    def with_targets(self, steps: Array, weights: Array | None) -> DataSplit:
        """`weights` has one for each step of the timeline."""
        split = self.examples(steps)
        baselines = split.baselines
        assert baselines
        if weights is not None:
            baselines = baselines.within(weights)
        encoded = baselines.encoded_actual().astype(np.float32).reshape(-1, *self.target.shape)
        return _weighted(replace(split, targets={self.target.name: encoded}), baselines, None)

    def _padding(self, encoding: InputEncoding) -> Array:
        padding = np.zeros(self.rows[encoding.name].shape[1], encoding.dtype)
        padding[[position for position, _ in self._places(encoding, MissingFlag)]] = 1
        return padding

    def _places(self, encoding: InputEncoding, kind: type) -> list[tuple[int, int]]:
        """Where each of an input's encoders of that kind stands, if it reads a target column, and which that is."""
        starts, columns = np.cumsum([0, *(each.width for each in encoding.encoders)]), self.target.columns
        return [
            (int(start), columns.index(each.column))
            for start, each in zip(starts, encoding.encoders, strict=False)
            if isinstance(each, kind) and each.column in columns
        ]


def forecastable(values: Array, timeline: Timeline, window: int, least_rows: int) -> Array:
    """Whether each step is a row of the table with enough rows before it, and a value of each column in its window."""
    steps = np.arange(len(values))
    latest = np.maximum.accumulate(np.where(np.isnan(values), -window - 1, steps[:, None])).min(1)
    has_value = steps - np.append(-window - 1, latest[:-1]) <= np.minimum(timeline.depth, window)
    return np.asarray(timeline.has_window(least_rows) & has_value)


def restricted(split: DataSplit, steps: Array, length: int) -> DataSplit:
    """The examples that start at these of a timeline's `length` steps. Their targets at any other step do not count."""
    assert split.baselines
    is_allowed = np.zeros(length, bool)
    is_allowed[steps] = True
    rows = np.flatnonzero(is_allowed[split.baselines.steps]).astype(np.int32)
    return _weighted(split, split.baselines.within(is_allowed), rows)


def favouring_recent(split: DataSplit, timeline: Timeline) -> DataSplit:
    """For training: a series' last window weighs nine times its first, being more like those to come."""
    assert split.baselines and split.weights is not None
    rows = split.row_numbers()
    _, starts, lengths = np.unique(timeline.series[split.baselines.steps[rows]], return_index=True, return_counts=True)
    age = (np.repeat(starts + lengths - 1, lengths) - np.arange(len(rows))) / np.repeat(lengths, lengths)
    weights = split.weights.copy()
    weights.reshape(len(weights), -1)[rows] /= (1 + 2 * age[:, None]) ** 2
    return replace(split, weights=weights)


def latest_steps(steps: Array, timeline: Timeline, count: int) -> Array:
    """Whether each of `steps` is among the last `count` of its series, and in its last third."""
    _, starts, lengths = np.unique(timeline.series[steps], return_index=True, return_counts=True)
    first_held = starts + lengths - np.minimum(count, lengths // 3)
    return np.asarray(np.arange(len(steps)) >= np.repeat(first_held, lengths))


def backtest_steps(horizon: int, timeline: Timeline) -> int:
    """A horizon or, where the series are few, enough more to tell the spread of the errors."""
    lengths = np.bincount(timeline.series)
    return max(horizon, min(_ENOUGH_ORIGINS // len(lengths), int(lengths.max()) // 4))


def _weighted(split: DataSplit, baselines: Baselines, rows: Array | None) -> DataSplit:
    """An error weighs as its share of the window's size, as in sMAPE."""
    (targets,) = split.targets.values()
    weights = (baselines.counts * baselines.scale.astype(np.float32)).reshape(targets.shape)
    return replace(split, rows=rows, weights=weights, baselines=baselines)
