"""Everything that was learned from the training data. It is saved with the model, and encodes all later data."""

import json
from collections import Counter
from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypedDict

import msgspec
import numpy as np

from graphc_runtime.data.columns import Encoder, InputEncoding, Number, Unexpected, series, warn
from graphc_runtime.data.containers import DataSplit, NamedArrays, Table, arrays
from graphc_runtime.data.datasets import open_new
from graphc_runtime.data.readers import DataSource, ReadOptions, sources
from graphc_runtime.data.readers.frames import records_as_columns
from graphc_runtime.data.signature import RealSteps, Signature
from graphc_runtime.data.targets import TargetEncoding, without_padding
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import counted, listed, quoted, shown, suggestion


class _Stored(TypedDict):
    """The fields of a `Preprocessing` that a model file holds."""

    inputs: dict[str, InputEncoding]
    targets: dict[str, TargetEncoding]
    reading: ReadOptions | None
    window: int | None
    times: tuple[str, ...]


@dataclass(frozen=True)
class Preprocessing:
    inputs: dict[str, InputEncoding]
    targets: dict[str, TargetEncoding]
    reading: ReadOptions | None = None
    """How the training table was read. None for a model that was trained on arrays."""
    window: int | None = None
    times: tuple[str, ...] = ()
    """The columns that put a series in order."""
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
            target = TargetEncoding(output.name, "regression", output.shape or (1,))
            if output.task == "classification":
                classes = tuple(range(max(2, target.width)))
                target = TargetEncoding(output.name, output.task, target.shape[:-1], "int32", classes)
            targets[output.name] = target.with_positive(None)
        return Preprocessing(inputs, targets)

    @cached_property
    def encoders(self) -> list[Encoder]:
        """One for each column that the inputs read."""
        return list({e.column: e for encoding in self.inputs.values() for e in encoding.encoders}.values())

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(encoder.column for encoder in self.encoders)

    @cached_property
    def target_names(self) -> sources.TargetNames:
        return {name: target.columns for name, target in self.targets.items()}

    @cached_property
    def target_columns(self) -> tuple[str, ...]:
        return tuple(name for names in self.target_names.values() for name in names)

    def encode(self, x: Any, y: Any = None, *, targets: bool = False) -> DataSplit:
        """New data, as the model takes it. With targets, rows that have no target are left out."""
        x = records_as_columns(x, self.columns) if self.reading else x
        return self.encode_source(open_new(x), y, targets=targets or y is not None)

    def encode_source(self, source: DataSource, y: Any = None, *, targets: bool) -> DataSplit:
        if self.reading is None:
            return self.encode_arrays(sources.as_arrays(source, y, self.targets), targets=targets)
        table, names = sources.attach_targets(self.as_table(source), y, self.target_names)
        table, unexpected = table.take(series.in_time_order(table, self.times)) if self.window else table, Unexpected()
        split = self.encode_table(table, unexpected, names if targets else {})
        if targets and not len(split):
            raise GraphcError(f"{table.source} has no row with a target")
        skipped = table.skipped + Counter({"row with no target": len(table) - (self.window or 0) - len(split)})
        warn(table.source, skipped, unexpected)
        return split

    def encode_arrays(self, data: NamedArrays, *, targets: bool) -> DataSplit:
        inputs = {name: encoding.encode_array(self.input_array(data, name)) for name, encoding in self.inputs.items()}
        encoded, masks = {}, self.masks(inputs) if targets else {}
        for name, target in self.targets.items() if targets else ():
            if target.input and name not in data.y:
                encoded[name] = inputs[target.input].reshape(-1, *target.shape)
            else:
                given = data.target(name, target.columns, len(self.targets) == 1)
                encoded[name] = target.encode_array(without_padding(given, masks.get(name)))
        if not arrays.count_rows(inputs, encoded) and targets:
            raise GraphcError(f"{data.source} has no rows")
        return DataSplit(inputs, encoded)

    def input_array(self, data: NamedArrays, name: str) -> Array:
        return data.input(name, len(self.inputs) == 1, self.target_columns)

    def masks(self, inputs: Arrays) -> Arrays:
        """Which steps are not padding, for each output that is a padded sequence."""
        are_equally_long = len(set(map(len, inputs.values()))) == 1
        return self.real_steps(self.inputs, inputs) if self.real_steps and are_equally_long else {}

    def encode_table(self, table: Table, unexpected: Unexpected, target_names: sources.TargetNames) -> DataSplit:
        """An example for each row or, in a series, for each row that has a whole window before it."""
        window, features = self.window or 0, self.features_of(table, unexpected)
        if window and len(table) <= window:
            rows = counted(len(table), "row")
            raise GraphcError(f"{table.source} has {rows}, but needs more than {window}, its window")
        inputs, targets, present = {}, {}, np.ones(len(table) - window, bool)
        for name, encoding in self.inputs.items():
            array = encoding.encode_table(features, unexpected)
            if window:
                windows = series.windows(array[:-1], window)
                array = arrays.contiguous(windows, array.dtype, f"input {quoted(name)}, in windows")
            inputs[name] = array.reshape(-1, *encoding.shape)
        for name, columns in target_names.items():
            target = self.targets[name]
            if target.input:
                targets[name] = inputs[target.input].reshape(-1, *target.shape)
            else:
                values, has_target = target.encode_table(table, columns)
                targets[name], present = values[window:], present & has_target[window:]
        return DataSplit(inputs, targets, None if present.all() else np.flatnonzero(present).astype(np.int32))

    def features_of(self, table: Table, unexpected: Unexpected) -> Table:
        """The table as the inputs read it: sure to have their columns and, in a series, with its gaps filled."""
        if absent := [name for name in self.columns if name not in table]:
            unused = sorted(set(table.names) - set(self.columns)) if len(absent) == 1 else table.names
            hint = suggestion(absent[0], unused) if unused else ""
            raise GraphcError(
                f"{table.source} lacks {counted(len(absent), 'column')} that the model reads: {listed(absent)}"
                + (f"; {hint}" if hint.endswith("?") or len(absent) > 1 else "")
            )
        numbers = (encoder for encoder in self.encoders if isinstance(encoder, Number))
        return series.carry_forward(table, numbers, unexpected) if self.window else table

    def as_table(self, source: DataSource, keep: tuple[str, ...] = ()) -> Table:
        return sources.as_table(source, self.columns, self.read_options(keep))

    def read_options(self, keep: tuple[str, ...] = ()) -> ReadOptions:
        """How to read a new table. The columns in `keep` are expected too, and stay as they are written."""
        options = self._read_options
        return replace(options, features=options.features + keep, verbatim=options.verbatim + keep) if keep else options

    @cached_property
    def _read_options(self) -> ReadOptions:
        encoders = [encoder for encoding in self.inputs.values() for encoder in encoding.encoders]
        labelled = [name for target in self.targets.values() if target.dtype == "int32" for name in target.columns]
        return replace(
            self.reading or ReadOptions(),
            stated=False,
            needs_targets=False,
            features=self.columns,
            targets=self.target_columns,
            verbatim=(*(encoder.column for encoder in encoders if not isinstance(encoder, Number)), *labelled),
        )

    def to_json(self) -> dict[str, Any]:
        stored = msgspec.to_builtins({name: getattr(self, name) for name in _Stored.__annotations__})
        return dict(json.loads(json.dumps(stored, allow_nan=False), parse_int=_int64))

    @staticmethod
    def from_json(saved: Mapping[str, Any]) -> Preprocessing:
        """Checks every value, since a model file can be edited and kernels trust the sizes and indices in it."""
        try:
            loaded = Preprocessing(**msgspec.convert(saved, _Stored))
            loaded.to_json()  # refuses NaN and huge integers, which msgspec accepts
            if not loaded._is_consistent():
                raise ValueError("its parts do not agree")
        except ValueError as error:
            raise GraphcError(f"the model's preprocessing is damaged: {shown(error, 200)}") from error
        return loaded

    def _is_consistent(self) -> bool:
        if self.window is not None and (self.window < 1 or not self.reading):
            return False
        if self.reading and self.reading.decimal not in (".", ","):
            return False
        for target in self.targets.values():
            has_columns = bool(target.columns or not self.reading)
            if not (has_columns if target.input is None else target.input in self.inputs) or not target.is_consistent():
                return False
        return all(
            encoding.is_consistent(self.window or 1) and bool(encoding.encoders) == bool(self.reading)
            for encoding in self.inputs.values()
        )


def _int64(digits: str) -> int:
    if abs(number := int(digits)) >= 2**63:
        raise ValueError(f"{digits} is too large")
    return number
