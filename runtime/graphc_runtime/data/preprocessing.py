"""Everything that was learned from the training data. It is saved with the model, and encodes all later data."""

import json
import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NotRequired, TypedDict

import msgspec
import numpy as np

from graphc_runtime.data.columns import Category, Encoder, InputEncoding, Number, Unexpected, Words, warn
from graphc_runtime.data.columns.centuries import POSIX_LAST_YEAR
from graphc_runtime.data.columns.conversions import Conversion, converted
from graphc_runtime.data.containers import DataSplit, NamedArrays, Table, arrays
from graphc_runtime.data.datasets import open_new
from graphc_runtime.data.migration import migrated
from graphc_runtime.data.readers import DataSource, ReadOptions, sources
from graphc_runtime.data.readers.frames import records_as_columns
from graphc_runtime.data.row_weights import SAMPLE_WEIGHT, row_weights, weighted, with_sample_weight
from graphc_runtime.data.series import (
    Forecaster,
    History,
    Spacing,
    Timeline,
    instants_of,
    refuse_mixed_series,
    time_columns,
    windows,
)
from graphc_runtime.data.series.examples import forecastable
from graphc_runtime.data.settings import DateOrder
from graphc_runtime.data.signature import RealSteps, Signature
from graphc_runtime.data.splits.identity import ArrayRows, Rows, TableRows
from graphc_runtime.data.targets import TargetEncoding, without_padding
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import counted, listed, quoted, shown, suggestion


class _Stored(TypedDict):
    """The fields of a `Preprocessing` that a model file holds."""

    inputs: dict[str, InputEncoding]
    targets: dict[str, TargetEncoding]
    reading: ReadOptions | None
    window: int | None
    times: tuple[str, ...]
    series: tuple[str, ...] | None
    date_order: DateOrder | None
    last_year: NotRequired[int]
    spacing: Spacing | None
    conversions: dict[str, Conversion]
    weight: str | None
    group: str | None
    forecaster: NotRequired[Forecaster | None]


@dataclass(frozen=True)
class Preprocessing:
    inputs: dict[str, InputEncoding]
    targets: dict[str, TargetEncoding]
    reading: ReadOptions | None = None
    """How the training table was read. None for a model that was trained on arrays."""
    window: int | None = None
    times: tuple[str, ...] = ()
    """The columns that put a series in order, or the arrays that `data.time` names."""
    series: tuple[str, ...] | None = None
    """The columns that tell several series apart. None in format version 1, which took any table for one series."""
    date_order: DateOrder | None = None
    last_year: int = POSIX_LAST_YEAR
    """The latest that two digits can mean in the `times`."""
    spacing: Spacing | None = None
    """None where every row of a series is a step, whatever the time between them."""
    conversions: dict[str, Conversion] = field(default_factory=dict)
    weight: str | None = None
    group: str | None = None
    forecaster: Forecaster | None = None
    """For a series whose windows are each scaled by their own level."""
    real_steps: RealSteps | None = field(default=None, compare=False)
    """This comes from the network, so it is not saved."""

    @staticmethod
    def plain(signature: Signature) -> Preprocessing:
        """For a model that has seen no data: arrays go in and come out as they are."""
        inputs, targets = {}, {}
        for node in signature.inputs:
            if node.shape is None:
                raise GraphcError(f"input {quoted(node.name)} has no shape yet; give it one, or fit the model first")
            inputs[node.name] = InputEncoding(node.name, node.shape, node.dtype or "float32", 1.0, node.index_count)
        for output in signature.outputs:
            target = TargetEncoding(output.name, "regression", output.shape or (1,), estimates=output.estimates)
            if output.task == "classification":
                classes = tuple(range(max(2, target.width)))
                target = TargetEncoding(output.name, output.task, target.shape[:-1], "int32", classes)
            targets[output.name] = target.with_positive(None)
        return Preprocessing(inputs, targets)

    @cached_property
    def encoders(self) -> list[Encoder]:
        """One for each column that the inputs read, without its calendar or its flag."""
        encoders = (each for encoding in self.inputs.values() for each in encoding.encoders)
        return list({each.column: each for each in encoders if isinstance(each, Number | Category | Words)}.values())

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(encoder.column for encoder in self.encoders)

    @cached_property
    def target_names(self) -> sources.TargetNames:
        return {name: target.columns for name, target in self.targets.items()}

    @cached_property
    def target_columns(self) -> tuple[str, ...]:
        return tuple(name for names in self.target_names.values() for name in names)

    def encode(self, x: Any, y: Any = None, *, targets: bool = False, sample_weight: Any = None) -> DataSplit:
        """New data, as the model takes it. With targets, rows that have no target, or no weight, are left out."""
        x = records_as_columns(x, self.columns) if self.reading else x
        return self.encode_source(open_new(x), y, sample_weight, targets=targets or y is not None)

    def encode_source(
        self, source: DataSource, y: Any = None, sample_weight: Any = None, *, targets: bool
    ) -> DataSplit:
        return self.encode_and_identify(source, y, sample_weight, targets=targets)[0]

    def encode_and_identify(
        self, source: DataSource, y: Any = None, sample_weight: Any = None, *, targets: bool
    ) -> tuple[DataSplit, Rows | None]:
        """With targets, also what the rows are known by."""
        if self.reading is None:
            data = with_sample_weight(sources.as_arrays(source, y, self.targets), sample_weight)
            self.warn_of_unusual_arrays(data)
            split = self.encode_arrays(data, targets=targets)
            if not targets:
                return split, None
            weights = row_weights(data, self.weight, np.ones(len(split), bool))
            given = [self.input_array(data, name) for name in self.inputs]
            identity = ArrayRows([*given, *self._target_arrays(data, split.inputs).values()])
            return weighted(split, weights), identity
        table, names = sources.attach_targets(self.as_table(source), y, self.target_names)
        names, window, unexpected = names if targets else {}, self.window or 0, Unexpected()
        table, timeline = self.arranged(with_sample_weight(table, sample_weight), names)
        if timeline and self.forecaster:
            split = self.encode_windows(table, timeline, targets=targets)
            return split, self.identity(table, self.target_columns) if targets else None
        split = self.encode_table(table, timeline, unexpected, names)
        if targets and not len(split):
            raise GraphcError(f"{table.source} has no row with a target")
        candidates = int(np.count_nonzero(timeline.has_window(window))) if timeline else len(table)
        warn(table.source, table.skipped + Counter({"row with no target": candidates - len(split)}), unexpected)
        if not targets:
            return split, None
        counts = np.zeros(len(table), bool)
        counts[split.row_numbers() + window] = True
        weights = row_weights(table, self.weight, counts)
        columns = list(dict.fromkeys(column for each in names.values() for column in each))
        return weighted(split, None if weights is None else weights[window:]), self.identity(table, columns)

    def identity(
        self, table: Table, targets: Sequence[str], columns: Sequence[str] = (), texts: Sequence[str] = ()
    ) -> TableRows:
        """`columns` and `texts` are for a draft, which has no encoders to tell them."""
        places = [name for name in (*(self.series or ()), *self.times) if name in table]
        texts = texts or [each.column for each in self.encoders if isinstance(each, Words)]
        return TableRows(table, [*(columns or self.columns), *places], targets, texts)

    def encode_arrays(self, data: NamedArrays, *, targets: bool) -> DataSplit:
        inputs = {name: encoding.encode_array(self.input_array(data, name)) for name, encoding in self.inputs.items()}
        encoded, given = {}, self._target_arrays(data, inputs) if targets else {}
        for name, target in self.targets.items() if targets else ():
            if target.input and name not in given:
                encoded[name] = inputs[target.input].reshape(-1, *target.shape)
            else:
                encoded[name] = target.encode_array(given[name])
        if not arrays.count_rows(inputs, encoded) and targets:
            raise GraphcError(f"{data.source} has no rows")
        return DataSplit(inputs, encoded)

    def _target_arrays(self, data: NamedArrays, inputs: Arrays) -> Arrays:
        """As they were given, but for padding. An autoencoder needs none."""
        masks = self.masks(inputs)
        return {
            name: without_padding(data.target(name, target.columns, len(self.targets) == 1), masks.get(name))
            for name, target in self.targets.items()
            if not target.input or name in data.y
        }

    def warn_of_unusual_arrays(self, data: NamedArrays) -> None:
        for name, encoding in self.inputs.items():
            if message := encoding.unusual_values(self.input_array(data, name)):
                warnings.warn(message, GraphcWarning, stacklevel=4)

    def input_array(self, data: NamedArrays, name: str) -> Array:
        taken = (*self.target_columns, *filter(None, (SAMPLE_WEIGHT, self.weight, self.group)), *self.times)
        return data.input(name, len(self.inputs) == 1, taken)

    def masks(self, inputs: Arrays) -> Arrays:
        """Which steps are not padding, for each output that is a padded sequence."""
        are_equally_long = len(set(map(len, inputs.values()))) == 1
        return self.real_steps(self.inputs, inputs) if self.real_steps and are_equally_long else {}

    def arranged(self, table: Table, target_names: sources.TargetNames) -> tuple[Table, Timeline | None]:
        """New data as the encoders read it: with their columns, converted, and for a series in order of time."""
        self.require_columns(table)
        timeline = self.timeline(table) if self.window else None
        needed = {*self.columns, *(self.target_columns if target_names or self.forecaster else ())}
        table = converted(table, {name: each for name, each in self.conversions.items() if name in needed})
        if timeline and (gaps := timeline.describe_gaps()):
            warnings.warn(f"{table.source}: {gaps}", GraphcWarning, stacklevel=4)
        return timeline.arranged(table, self.series or ()) if timeline else table, timeline

    def require_columns(self, table: Table) -> None:
        if absent := [name for name in self.columns if name not in table]:
            unused = sorted(set(table.names) - set(self.columns)) if len(absent) == 1 else table.names
            hint = suggestion(absent[0], unused) if unused else ""
            raise GraphcError(
                f"{table.source} lacks {counted(len(absent), 'column')} that the model reads: {listed(absent)}"
                + (f"; {hint}" if hint.endswith("?") or len(absent) > 1 else "")
            )

    def timeline(self, table: Table) -> Timeline:
        """New data may keep its time elsewhere than the training data did, as in a frame's index."""
        if not len(table):
            raise GraphcError(f"{table.source} has no rows")
        series, times = table.series_codes([name for name in self.series or () if name in table]), self.times
        others = [
            name for name in table.names if name not in (*self.columns, *self.target_columns, *(self.series or ()))
        ]
        if not times or not all(name in table for name in times):
            times = time_columns(table, others if times and self.series is not None else table.index, series)
        instants = instants_of(table, times, self.date_order, self.last_year) if times else None
        if instants and self.series is not None:
            refuse_mixed_series(table, instants, series, set(others) - set(times))
        return Timeline.of(series, instants).with_gaps(self.spacing, self.window or 0)

    def encode_table(
        self, table: Table, timeline: Timeline | None, unexpected: Unexpected, target_names: sources.TargetNames
    ) -> DataSplit:
        """An example for each row or, in a series, for each row that has a whole window before it."""
        window = self.window or 0
        present = timeline.has_window(window)[window:] if timeline else np.ones(len(table), bool)
        if timeline and not present.any():
            rows = counted(int(timeline.depth.max()) + 1, "row")
            where = "" if timeline.depth[1:].all() else " in its longest unbroken series"
            raise GraphcError(f"{table.source} has {rows}{where}, but needs more than {window}, its window")
        inputs, targets = {}, {}
        for name, array in self.encode_rows(table, timeline, unexpected).items():
            if window:
                array = arrays.contiguous(windows(array[:-1], window), array.dtype, f"input {quoted(name)}, in windows")
            inputs[name] = array.reshape(-1, *self.inputs[name].shape)
        for name, columns in target_names.items():
            target = self.targets[name]
            if target.input:
                targets[name] = inputs[target.input].reshape(-1, *target.shape)
            else:
                values, has_target = target.encode_table(table, columns)
                targets[name], present = values[window:], present & has_target[window:]
        return DataSplit(inputs, targets, None if present.all() else np.flatnonzero(present).astype(np.int32))

    def encode_windows(self, table: Table, timeline: Timeline, *, targets: bool) -> DataSplit:
        """A forecaster's example for each row that has enough rows before it and, with `targets`, has its own."""
        assert self.forecaster and self.window
        unexpected, least = Unexpected(), self.forecaster.least_rows
        history = self.history(table, timeline, unexpected)
        is_example = forecastable(history.values, timeline, self.window, least)
        if not is_example.any():
            raise GraphcError(f"{table.source} has no row that follows {counted(least, 'row')} of its own series")
        lacks_target = is_example & np.isnan(history.values).any(1) & targets
        warn(table.source, table.skipped + Counter({"row with no target": int(lacks_target.sum())}), unexpected)
        if not targets:
            return history.examples(np.flatnonzero(is_example))
        if not (is_example := is_example & ~lacks_target).any():
            raise GraphcError(f"{table.source} has no row with a target")
        weights = row_weights(table, self.weight, is_example)
        return history.with_targets(np.flatnonzero(is_example if weights is None else weights), weights)

    def history(self, table: Table, timeline: Timeline, unexpected: Unexpected) -> History:
        assert self.forecaster and self.window
        rows, (target,) = self.encode_rows(table, timeline, unexpected), self.targets.values()
        return History(self.forecaster, self.window, self.inputs, target, timeline, rows, self.target_values(table))

    def target_values(self, table: Table) -> Array:
        """By row and column, with NaN for a missing cell."""
        return np.ascontiguousarray(table.matrix(self.target_columns, slice(None)).T)

    def table_rows(self, split: DataSplit) -> Array:
        """The row of the arranged table that each of a split's examples predicts, or predicts first."""
        rows = split.row_numbers()
        return split.baselines.steps[rows] if split.baselines else rows + (self.window or 0)

    def steps_of(self, name: str) -> int:
        """How many rows of a table an input reads for each example."""
        is_future = self.forecaster and name in self.forecaster.future_inputs
        return self.forecaster.horizon if self.forecaster and is_future else self.window or 1

    def encode_rows(self, table: Table, timeline: Timeline | None, unexpected: Unexpected) -> Arrays:
        """For each input, a flat row for each of the table's."""
        filled = self.filled(table, timeline, unexpected) if timeline else table
        return {name: encoding.encode_table(filled, unexpected, table) for name, encoding in self.inputs.items()}

    def filled(self, table: Table, timeline: Timeline, unexpected: Unexpected) -> Table:
        return timeline.carry_forward(table, (each for each in self.encoders if isinstance(each, Number)), unexpected)

    def as_table(self, source: DataSource, keep: tuple[str, ...] = ()) -> Table:
        return sources.as_table(source, self.columns, self.read_options(keep))

    def read_options(self, keep: tuple[str, ...] = ()) -> ReadOptions:
        """How to read a new table. The columns in `keep` are expected too, and stay as they are written."""
        options = self._read_options
        return replace(options, features=options.features + keep, verbatim=options.verbatim + keep) if keep else options

    @cached_property
    def _read_options(self) -> ReadOptions:
        encoders = [encoder for encoding in self.inputs.values() for encoder in encoding.encoders]
        spelled = [encoder.column for encoder in encoders if isinstance(encoder, Category | Words)]
        labelled = [name for target in self.targets.values() if target.dtype == "int32" for name in target.columns]
        return replace(
            self.reading or ReadOptions(),
            stated=False,
            needs_targets=False,
            features=self.columns,
            targets=self.target_columns,
            verbatim=(*spelled, *labelled, *(self.series or ())),
        )

    def to_json(self) -> dict[str, Any]:
        stored = msgspec.to_builtins({name: getattr(self, name) for name in _Stored.__annotations__})
        if self.last_year == POSIX_LAST_YEAR:  # as in files from before it could be another
            del stored["last_year"]
        if not self.forecaster:
            del stored["forecaster"]
        for target in stored["targets"].values():
            if not target["estimates"]:  # likewise
                del target["estimates"]
            if target["threshold"] is None:
                del target["threshold"]
        return dict(json.loads(json.dumps(stored, allow_nan=False), parse_int=_int64))

    @staticmethod
    def from_json(saved: Mapping[str, Any]) -> Preprocessing:
        """Checks every value, since a model file can be edited and kernels trust the sizes and indices in it."""
        try:
            loaded = Preprocessing(**msgspec.convert(saved := migrated(saved), _Stored))
            # msgspec accepts absent and unknown fields, NaN and huge integers. None of those survives a round trip.
            if loaded.to_json() != saved:
                raise ValueError("a field is missing or unknown")
            if not loaded._is_consistent():
                raise ValueError("its parts do not agree")
        except ValueError as error:
            raise GraphcError(f"the model's preprocessing is damaged: {shown(error, 200)}") from error
        return loaded

    def _is_consistent(self) -> bool:
        if self.window is not None and (self.window < 1 or not self.reading):
            return False
        if self.spacing and not self.spacing.is_consistent():
            return False
        if self.reading and self.reading.decimal not in (".", ","):
            return False
        for target in self.targets.values():
            has_columns = bool(target.columns or not self.reading)
            if not (has_columns if target.input is None else target.input in self.inputs) or not target.is_consistent():
                return False
        if forecaster := self.forecaster:
            columns, sizes = len(self.target_columns), [math.prod(each.shape) for each in self.targets.values()]
            if sizes != [forecaster.horizon * columns] or not forecaster.is_consistent(self.window or 0, columns):
                return False
        return all(
            encoding.is_consistent(self.steps_of(name)) and bool(encoding.encoders) == bool(self.reading)
            for name, encoding in self.inputs.items()
        )


def _int64(digits: str) -> int:
    if abs(number := int(digits)) >= 2**63:
        raise ValueError(f"{digits} is too large")
    return number
