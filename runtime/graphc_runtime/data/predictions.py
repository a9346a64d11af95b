"""Streams data through a model, a block of rows at a time, and writes a row of CSV for each row of the data."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import replace
from typing import Any, TextIO

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns import Unexpected, warn
from graphc_runtime.data.containers import (
    DataSplit,
    NamedArrays,
    RowError,
    Table,
    TextColumn,
    arrays,
    as_text,
)
from graphc_runtime.data.csv_writer import write_header, write_rows
from graphc_runtime.data.datasets import open_new
from graphc_runtime.data.forecasts import forecast, next_step_columns
from graphc_runtime.data.outputs import output_columns
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.readers.sources import DataSource, TableSource, as_arrays
from graphc_runtime.data.series import Timeline
from graphc_runtime.data.targets.decoding import TitledColumns
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import quoted

_VALUES_AT_ONCE = 2**22


def write_predictions(
    file: TextIO,
    preprocessing: Preprocessing,
    source: Any,
    predict: Callable[[DataSplit], Arrays],
    *,
    keep: Sequence[str] = (),
    losses: Callable[[DataSplit], Array] | None = None,
    explain: Callable[[DataSplit], Arrays] | None = None,
    horizon: int | None = None,
    interval: float | None = None,
) -> int:
    """Returns the number of rows written. `keep` names columns of the data to copy.

    `predict` gives each output in the network's units, with probabilities for classes. For an ensemble it also gives
    the members' standard deviation, under `spread_key` of each output, and any bounds under `bound_key`.
    `explain` gives further columns, by title.
    """
    stream, data, rows = _Stream(preprocessing, predict, losses, explain, tuple(keep), interval), open_new(source), 0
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
    explain: Callable[[DataSplit], Arrays] | None
    keep: tuple[str, ...]
    interval: float | None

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
        self.fitted.warn_of_unusual_arrays(data)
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
        if self.keep or self.losses:
            raise GraphcError("`--horizon` predicts rows that are not in the data, so it cannot `--keep` or `--loss`")
        yield forecast(self.fitted, source, horizon, self.predict, self.interval)

    def _rows_at_once(self) -> int:
        """Few enough that memory stays bounded, however wide the encoded rows are."""
        labelled = [target for target in self.fitted.targets.values() if target.dtype == "int32"]
        sizes = [math.prod(encoding.shape) for encoding in self.fitted.inputs.values()]
        sizes += [math.prod(target.shape) * target.width for target in labelled]
        return max(1, _VALUES_AT_ONCE // sum(sizes))

    def _table_results(self, table: Table, unexpected: Unexpected) -> TitledColumns:
        """A series is predicted in order of time, and the results are put back beside their rows."""
        fitted, window = self.fitted, self.fitted.window or 0
        names = fitted.target_names if self.losses else {}
        arranged, timeline = fitted.arranged(table, names)
        if timeline and fitted.forecaster:
            return self._next_steps(arranged, timeline, len(table))
        split = fitted.encode_table(arranged, timeline, unexpected, names)
        with _naming_rows(lambda row: arranged.place(window + row)):
            results = self._results(split)
        if timeline is None:
            return results
        steps = np.flatnonzero(timeline.has_window(window))
        return [
            (title, _scattered(values[steps - window], timeline.rows[steps], len(table))) for title, values in results
        ]

    def _next_steps(self, arranged: Table, timeline: Timeline, length: int) -> TitledColumns:
        """A forecaster predicts each row from the rows before it. Its loss is over the whole horizon from there."""
        split = self.fitted.encode_windows(arranged, timeline, targets=False)
        steps = self.fitted.table_rows(split)
        with _naming_rows(lambda row: arranged.place(int(steps[row]))):
            results = next_step_columns(self.fitted, split, self.predict, self.interval)
        columns = [(title, _scattered(values, timeline.rows[steps], length)) for title, values in results]
        if self.losses:
            scored = self.fitted.encode_windows(arranged, timeline, targets=True)
            rows = timeline.rows[self.fitted.table_rows(scored)]
            columns.append(("loss", _scattered(np.ravel(self.losses(scored)), rows, length)))
        return columns

    def _results(self, split: DataSplit) -> TitledColumns:
        every_row = DataSplit(split.inputs, {})
        columns = output_columns(self.fitted, self.predict(every_row))
        if self.losses:
            losses = np.ravel(self.losses(split)) if len(split) else np.empty(0, np.float32)
            columns.append(("loss", _scattered(losses, split.row_numbers(), len(every_row))))
        if self.explain:
            columns += self.explain(every_row).items()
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
