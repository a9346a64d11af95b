"""Streams data through a model, a block of rows at a time, and writes a row of CSV for each row of the data."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import replace
from typing import Any, TextIO

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns import Unexpected, warn
from graphc_runtime.data.columns.series import in_time_order
from graphc_runtime.data.containers import (
    DataSplit,
    NamedArrays,
    RowError,
    Table,
    TextColumn,
    arrays,
    as_text,
    concatenate,
)
from graphc_runtime.data.csv_writer import write_header, write_rows
from graphc_runtime.data.datasets import open_new
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.readers.sources import DataSource, TableSource, as_arrays
from graphc_runtime.data.targets.decoding import TitledColumns, prediction_columns, spread_columns
from graphc_runtime.data.targets.encoding import TargetEncoding
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import listed, quoted

_VALUES_AT_ONCE = 2**22


def spread_key(output: str) -> str:
    return f"spread of {output}"


def write_predictions(
    file: TextIO,
    preprocessing: Preprocessing,
    source: Any,
    predict: Callable[[DataSplit], Arrays],
    *,
    keep: Sequence[str] = (),
    losses: Callable[[DataSplit], Array] | None = None,
    horizon: int | None = None,
) -> int:
    """Returns the number of rows written. `keep` names columns of the data to copy.

    `predict` gives each output in the network's units, with probabilities for classes. For an ensemble it also gives
    the members' standard deviation, under `spread_key` of each output.
    """
    stream, data, rows = _Stream(preprocessing, predict, losses, tuple(keep)), open_new(source), 0
    if horizon:
        blocks = stream.forecast(data, horizon)
    else:
        blocks = stream.of_table(data) if preprocessing.reading else stream.of_arrays(as_arrays(data))
    for columns in blocks:
        if not rows:
            write_header(file, [title for title, _ in columns])
        write_rows(file, [values for _, values in columns])
        rows += len(columns[0][1])
    return rows


class _Stream(Struct, frozen=True):
    """Each public method yields the columns to write, for one block of rows after another."""

    fitted: Preprocessing
    predict: Callable[[DataSplit], Arrays]
    losses: Callable[[DataSplit], Array] | None
    keep: tuple[str, ...]

    def of_table(self, source: DataSource) -> Iterator[TitledColumns]:
        fitted = self.fitted
        if isinstance(source, TableSource) and not fitted.window:
            tables = source.blocks(fitted.read_options(self.keep))
        else:
            tables = iter([fitted.as_table(source, self.keep)])
        unexpected, skipped, rows, name = Unexpected(), Counter[str](), 0, ""
        for table in tables:
            skipped, rows, name = skipped + table.skipped, rows + len(table), table.source
            step = len(table) if fitted.window else self._rows_at_once()
            for start in range(0, len(table), step or 1):
                block = table.take(slice(start, start + step)) if step < len(table) else table
                kept: TitledColumns = [(block.own_name(column), as_text(block[column])) for column in self.keep]
                yield kept + self._table_results(block, unexpected)
        if not rows:
            raise GraphcError(f"{name} has no rows")
        warn(name, skipped, unexpected)

    def of_arrays(self, data: NamedArrays) -> Iterator[TitledColumns]:
        given = {key: arrays.as_array(value, quoted(key)) for key, value in data.arrays.items()}
        first = self.fitted.input_array(data, next(iter(self.fitted.inputs)))
        arrays.row_shape(first, data.source)  # refuses an array that has no rows' axis
        if not len(first):
            raise GraphcError(f"{data.source} has no rows")
        # Arrays that may be wrong are passed whole, so that the message gives their true shapes.
        can_slice = first.ndim > 1 and all(array.shape[:1] == first.shape[:1] for array in given.values())
        step = self._rows_at_once() if can_slice else len(first)
        for start in range(0, len(first), step):
            block = {key: array[start : start + step] for key, array in given.items()} if can_slice else given
            split = self.fitted.encode_arrays(replace(data, arrays=block), targets=self.losses is not None)
            kept: TitledColumns = [(key, _kept_array(data.source, block, key, len(split))) for key in self.keep]
            with _naming_rows(lambda row, start=start: f"{data.source}, row {start + row}"):
                results = self._results(split)
            yield kept + results

    def forecast(self, source: DataSource, horizon: int) -> Iterator[TitledColumns]:
        """The rows after the last, each predicted from those before it. Other features keep their last values."""
        fitted, window = self.fitted, self.fitted.window
        if not window or any(target.input for target in fitted.targets.values()):
            raise GraphcError("`--horizon` is for a model that forecasts a series, trained with `data.window`")
        if self.keep or self.losses:
            raise GraphcError("`--horizon` predicts rows that are not in the data, so it cannot `--keep` or `--loss`")
        table, unexpected = fitted.as_table(source), Unexpected()
        if len(table) < window:
            raise GraphcError(f"{table.source} has {len(table):,} rows, but a forecast needs the last {window}")
        table = table.take(in_time_order(table, fitted.times))
        table = fitted.features_of(table, unexpected).take(slice(-window, None))
        for step in range(1, horizon + 1):
            following = table.take(slice(-1, None))
            with _naming_rows(lambda _, step=step: f"step {step} of the forecast"):
                outputs = self.predict(fitted.encode_table(concatenate([table, following]), unexpected, {}))
                for name, target in fitted.targets.items():
                    following = _with_prediction(following, target, outputs[name])
            table = concatenate([table.take(slice(1, None)), following])
            yield [("step", np.array([step])), *self._output_columns(outputs)]
        if horizon > 1 and (held := [name for name in fitted.columns if name not in fitted.target_columns]):
            message = f"features that the model does not forecast were held at the last value: {listed(held)}"
            warnings.warn(f"{table.source}: {message}", GraphcWarning, stacklevel=2)
        warn(table.source, table.skipped, unexpected)

    def _rows_at_once(self) -> int:
        """Few enough that memory stays bounded, however wide the encoded rows are."""
        labelled = [target for target in self.fitted.targets.values() if target.dtype == "int32"]
        sizes = [math.prod(encoding.shape) for encoding in self.fitted.inputs.values()]
        sizes += [math.prod(target.shape) * target.width for target in labelled]
        return max(1, _VALUES_AT_ONCE // sum(sizes))

    def _table_results(self, table: Table, unexpected: Unexpected) -> TitledColumns:
        """A series is predicted in order of time, and the results are put back beside their rows."""
        fitted, window = self.fitted, self.fitted.window or 0
        order = in_time_order(table, fitted.times) if window else None
        ordered = table if order is None else table.take(order)
        split = fitted.encode_table(ordered, unexpected, fitted.target_names if self.losses else {})
        with _naming_rows(lambda row: ordered.place(window + row)):
            results = self._results(split)
        if order is None:
            return results
        return [(title, _scattered(values, order[window:], len(table))) for title, values in results]

    def _results(self, split: DataSplit) -> TitledColumns:
        every_row = DataSplit(split.inputs, {})
        columns = self._output_columns(self.predict(every_row))
        if self.losses:
            losses = np.ravel(self.losses(split)) if len(split) else np.empty(0, np.float32)
            columns.append(("loss", _scattered(losses, split.row_numbers(), len(every_row))))
        return columns

    def _output_columns(self, outputs: Arrays) -> TitledColumns:
        columns: TitledColumns = []
        for name, target in self.fitted.targets.items():
            names = self.fitted.inputs[target.input].names if target.input else target.columns
            own = prediction_columns(target, outputs[name], names)
            if spread_key(name) in outputs:
                own += spread_columns(target, outputs[spread_key(name)], names)
            prefix = f"{name}_" if len(self.fitted.targets) > 1 else ""
            columns += [(prefix + title, values) for title, values in own]
        return columns


@contextmanager
def _naming_rows(place: Callable[..., str]) -> Iterator[None]:
    """The model numbers the rows of one block, which means nothing to the user. `place` says where such a row is."""
    try:
        yield
    except RowError as error:
        raise GraphcError(error.at(place(error.row))) from None


def _scattered(values: TextColumn | Array, rows: Array, length: int) -> TextColumn | Array:
    """A column of that length, which has the values in `rows` and is empty elsewhere."""
    if isinstance(values, TextColumn):
        codes = np.full(length, len(values.values), np.int32)
        codes[rows] = values.codes
        return TextColumn(codes, [*values.values, ""])
    column = np.full(length, np.nan, np.result_type(values, np.float32))
    column[rows] = values
    return column


def _kept_array(source: str, given: Arrays, key: str, rows: int) -> TextColumn:
    if key not in given or given[key].shape not in ((rows,), (rows, 1)):
        raise GraphcError(f"{source} has no array {quoted(key)} with one value a row, to keep")
    return TextColumn.of(list(map(str, given[key].ravel().tolist())))


def _with_prediction(row: Table, target: TargetEncoding, outputs: Array) -> Table:
    if target.dtype == "int32":
        return row.with_columns({target.columns[0]: TextColumn.of([str(target.labels(outputs)[0])])})
    return row.with_columns(dict(zip(target.columns, target.decode(outputs).reshape(-1, 1).astype(float), strict=True)))
