"""All that was learned from the training data. It is saved with the model, and encodes whatever comes later."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from graphc_runtime.data import arrays, saving
from graphc_runtime.data.encoders import Encoder, Number, Surprises
from graphc_runtime.data.inputs import InputEncoding
from graphc_runtime.data.padding import RealSteps, without_padding
from graphc_runtime.data.readers.frames import by_column, is_frame, read_columns, read_frame
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.series import in_time_order, windows
from graphc_runtime.data.signature import DataSplit, Signature
from graphc_runtime.data.sources import Bundle, Source, Tables, as_array, by_output, open_new, with_targets
from graphc_runtime.data.table import Table
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.typing import Array
from graphc_runtime.wording import counted, listed, quoted, suggestion


@dataclass(frozen=True)
class Preprocessing:
    inputs: dict[str, InputEncoding]
    targets: dict[str, TargetEncoding]
    reading: ReadOptions | None = None
    """How the table was read, if it was one."""
    window: int | None = None
    times: tuple[str, ...] = ()
    """The columns that put a series in order."""
    real_steps: RealSteps | None = field(default=None, compare=False)
    """The network knows this, so it is not saved here."""

    @staticmethod
    def plain(signature: Signature) -> Preprocessing:
        """For a model that has seen no data: arrays go in and come out as they are."""
        for node in signature.inputs:
            if node.shape is None:
                raise GraphcError(f"input {quoted(node.name)} has no shape yet; give it one, or fit the model first")
        inputs = {
            node.name: InputEncoding(node.name, node.shape or (), node.dtype or "float32", index_count=node.index_count)
            for node in signature.inputs
        }
        targets = {}
        for output in signature.outputs:
            target = TargetEncoding(output.name, "regression", output.shape or (1,))
            if output.task == "classification":
                classes = tuple(range(max(2, target.width)))
                target = TargetEncoding(output.name, output.task, target.shape[:-1], "int32", classes)
            targets[output.name] = target.with_positive(None)
        return Preprocessing(inputs, targets)

    def encode(self, x: Any, y: Any = None, *, targets: bool = False) -> DataSplit:
        """New data, as the model takes it. With targets, rows that have none are left out."""
        x = by_column(x, self.columns) if self.reading else x
        return self.encode_source(open_new(x), y, targets=targets or y is not None)

    def encode_source(self, source: Source, y: Any = None, *, targets: bool) -> DataSplit:
        if self.reading is None:
            return self.encode_bundle(with_targets(self.as_bundle(source), y, self.targets), targets=targets)
        table, surprises = self.as_table(source), Surprises()
        table, columns = attach_targets(table, y, {name: target.columns for name, target in self.targets.items()})
        table = table.take(in_time_order(table, self.times)) if self.window else table
        split = self.encode_table(table, surprises, columns if targets else None)
        if targets and not len(split):
            raise GraphcError(f"{table.source} has no row with a target")
        skipped = table.skipped + Counter({"row with no target": len(table) - (self.window or 0) - len(split)})
        warn(table.source, skipped, surprises)
        return split

    def encode_bundle(self, bundle: Bundle, *, targets: bool) -> DataSplit:
        keys = [key for target in self.targets.values() for key in target.columns]
        inputs = {
            name: encoding.encode_array(bundle.input(name, len(self.inputs) == 1, keys))
            for name, encoding in self.inputs.items()
        }
        encoded, masks = {}, self.masks(inputs) if targets else {}
        for name, target in self.targets.items() if targets else ():
            if target.input and name not in bundle.y:
                encoded[name] = inputs[target.input].reshape(-1, *target.shape)
            else:
                key = target.columns[0] if target.columns else None
                given = bundle.target(name, key, len(self.targets) == 1)
                encoded[name] = target.encode_array(without_padding(given, masks.get(name)))
        if len({len(array) for array in (*inputs.values(), *encoded.values())}) > 1:
            counts = [f"input {quoted(name)} has {len(array):,}" for name, array in inputs.items()]
            counts += [f"the target of {quoted(name)} has {len(array):,}" for name, array in encoded.items()]
            raise GraphcError(f"the arrays must have the same number of rows, but {' and '.join(counts)}")
        if targets and not len(next(iter(inputs.values()))):
            raise GraphcError(f"{bundle.source} has no rows")
        return DataSplit(inputs, encoded)

    def masks(self, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        """Which steps are real, for each output that is a padded sequence."""
        is_even = len(set(map(len, inputs.values()))) == 1
        return self.real_steps(self.inputs, inputs) if self.real_steps and is_even else {}

    def encode_table(
        self, table: Table, surprises: Surprises, target_columns: Mapping[str, tuple[str, ...]] | None = None
    ) -> DataSplit:
        """An example for each row or, in a series, for each row that has a whole window before it."""
        self._require_columns(table)
        window = self.window or 0
        if len(table) <= window and window:
            raise GraphcError(
                f"{table.source} has {counted(len(table), 'row')}, but needs more than {window}, its window"
            )
        inputs, targets, present = {}, {}, np.ones(len(table) - window, bool)
        features = self.carried_forward(table, surprises) if window else table
        for name, encoding in self.inputs.items():
            rows = encoding.encode_table(features, surprises)
            if window:
                rows = arrays.contiguous(windows(rows[:-1], window), rows.dtype, f"input {quoted(name)}, in windows")
            inputs[name] = rows.reshape(-1, *encoding.shape)
        for name, columns in (target_columns or {}).items():
            target = self.targets[name]
            if target.input:
                targets[name] = inputs[target.input].reshape(-1, *target.shape)
            else:
                values, has_target = target.encode_table(table, columns)
                targets[name], present = values[window:], present & has_target[window:]
        return DataSplit(inputs, targets, None if present.all() else np.flatnonzero(present).astype(np.int32))

    def carried_forward(self, table: Table, surprises: Surprises) -> Table:
        """In a series, a missing number is the last one before it. Under a trend, the median would be far off."""
        self._require_columns(table)
        changes = {}
        for number in (encoder for encoder in self.encoders if isinstance(encoder, Number)):
            values = table.numbers(number.column)
            if (missing := np.isnan(values)).any():
                changes[number.column] = values[np.maximum.accumulate(np.where(missing, 0, np.arange(len(values))))]
                if not number.filled and (carried := int((missing & ~np.isnan(changes[number.column])).sum())):
                    surprises[number.column, "filled with the value before", "a missing value"] += carried
        return table.with_columns(changes)

    @cached_property
    def encoders(self) -> list[Encoder]:
        """One for each column that the inputs read."""
        return list({e.column: e for encoding in self.inputs.values() for e in encoding.encoders}.values())

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(encoder.column for encoder in self.encoders)

    def read_options(self, keep: tuple[str, ...] = ()) -> ReadOptions:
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
            targets=tuple(name for target in self.targets.values() for name in target.columns),
            verbatim=(*(encoder.column for encoder in encoders if not isinstance(encoder, Number)), *labelled),
        )

    def as_table(self, source: Source, keep: tuple[str, ...] = ()) -> Table:
        """For a model of a table, a matrix holds its columns in order, and a dict holds them by name."""
        if isinstance(source, Tables):
            return source.whole(self.read_options(keep))
        if list(source.arrays) != ["x"] or (self.columns == ("x",) and np.ndim(source.arrays["x"]) == 1):
            return read_columns(
                source.source, list(source.arrays), list(source.arrays.values()), self.read_options(keep)
            )
        matrix = arrays.reshaped(as_array(source.arrays["x"], "x"), (len(self.columns),), f"x ({listed(self.columns)})")
        return read_columns(source.source, self.columns, list(matrix.T), self.read_options(keep))

    def as_bundle(self, source: Source) -> Bundle:
        """For a model of arrays, a table's columns are the values of its only input, in order."""
        if isinstance(source, Bundle):
            return source
        table = source.whole(ReadOptions())
        return Bundle(table.source, {"x": np.stack([table.numbers(name) for name in table.names], axis=1)})

    def _require_columns(self, table: Table) -> None:
        if absent := [name for name in self.columns if name not in table]:
            unused = sorted(set(table.names) - set(self.columns)) if len(absent) == 1 else table.names
            hint = suggestion(absent[0], unused) if unused else ""
            raise GraphcError(
                f"{table.source} lacks {counted(len(absent), 'column')} that the model reads: {listed(absent)}"
                + (f"; {hint}" if hint.endswith("?") or len(absent) > 1 else "")
            )

    def to_json(self) -> dict[str, Any]:
        return dict(saving.to_json(self))

    @staticmethod
    def from_json(saved: Mapping[str, Any]) -> Preprocessing:
        try:
            fitted: Preprocessing = saving.from_json(Preprocessing, saved)
            if not fitted._is_consistent():
                raise ValueError("its parts do not agree")
        except ValueError as error:
            raise GraphcError(f"the model's preprocessing is damaged: {error}") from error
        return fitted

    def _is_consistent(self) -> bool:
        """Kernels trust the sizes and the indices that encoders give."""
        if self.window is not None and (self.window < 1 or not self.reading):
            return False
        if self.reading and self.reading.decimal not in (".", ","):
            return False
        for target in self.targets.values():
            found = (
                target.input in self.inputs if target.input is not None else bool(target.columns or not self.reading)
            )
            if not (found and target.is_consistent()):
                return False
        return all(
            one.is_consistent(self.window or 1) and bool(one.encoders) == bool(self.reading)
            for one in self.inputs.values()
        )


def attach_targets(
    table: Table, y: Any, columns: Mapping[str, tuple[str, ...]]
) -> tuple[Table, dict[str, tuple[str, ...]]]:
    """Each output's target columns. Where `y` holds values rather than names, they become columns of the table."""
    found = dict(columns)
    for output, given in by_output(y, columns).items():
        names = [given] if isinstance(given, str) else given
        is_text = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
        if isinstance(given, str) or (is_text and len(names) != len(table) and all(name in table for name in names)):
            found[output] = tuple(names)
            continue
        fallback = output if len(columns) > 1 else "target"
        while any(name.casefold().startswith(fallback.casefold()) for name in table.names):
            fallback = f"_{fallback}"  # values with no name must not take the place of a feature
        extra = _target_table(given, fallback, columns[output])
        if len(extra) != len(table):
            raise GraphcError(f"{table.source} has {counted(len(table), 'row')}, but `y` has {len(extra):,}")
        found[output] = extra.names
        table = table.with_columns(dict(zip(extra.names, extra.columns, strict=True)))
    return table, found


def _target_table(y: Any, fallback: str, known: tuple[str, ...]) -> Table:
    if is_frame(y):
        table = read_frame(y, ReadOptions())
        return replace(table, names=known, columns=tuple(map(table.__getitem__, known))) if known else table
    if hasattr(y, "name") or (array := as_array(y, "y")).ndim == 1:
        name = known[0] if known else getattr(y, "name", None)
        return read_columns("y", [name if name and isinstance(name, str) else fallback], [y], ReadOptions())
    width = math.prod(arrays.row_shape(array, "y"))
    names = known if len(known) == width else [f"{fallback}_{i}" for i in range(width)] if width > 1 else [fallback]
    return read_columns("y", names, list(array.reshape(-1, width).T), ReadOptions())


def describe_skipped(skipped: Counter[str]) -> str:
    """Such as "2 title lines, 1 row with no target"."""
    plurals = {kind: kind.replace("row", "rows").replace("line", "lines") for kind in +skipped}
    return ", ".join(counted(skipped[kind], kind, plural) for kind, plural in plurals.items())


def warn(source: str, skipped: Counter[str], surprises: Surprises) -> None:
    notes = [f"skipped {describe_skipped(skipped)}"] if +skipped else []
    for (column, outcome), group in groupby(sorted(surprises), key=lambda key: key[:2]):
        keys = list(group)
        rows = counted(sum(surprises[key] for key in keys), "row")
        notes.append(f"column {quoted(column)} has {rows} with {keys[0][2]}; {outcome}")
    for note in notes:
        warnings.warn(f"{source}: {note}", GraphcWarning, stacklevel=4)
