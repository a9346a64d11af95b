"""Streams data through a model, and writes a row of CSV for each of its rows."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TextIO

import numpy as np

from graphc_runtime.data.arrays import RowError, row_shape
from graphc_runtime.data.csv_writer import write_header, write_rows
from graphc_runtime.data.encoders import Surprises
from graphc_runtime.data.preprocessing import Preprocessing, warn
from graphc_runtime.data.series import in_time_order
from graphc_runtime.data.signature import DataSplit
from graphc_runtime.data.sources import Bundle, Source, Tables, as_array, open_new
from graphc_runtime.data.table import Table, Text, as_text, concatenate
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.typing import Array
from graphc_runtime.wording import listed, quoted

type Columns = list[tuple[str, Text | Array]]

_VALUES_AT_ONCE = 2**22


def spread_key(output: str) -> str:
    return f"spread of {output}"


def write_predictions(
    file: TextIO,
    preprocessing: Preprocessing,
    source: Any,
    predict: Callable[[DataSplit], Mapping[str, Array]],
    *,
    keep: Sequence[str] = (),
    losses: Callable[[DataSplit], Array] | None = None,
    horizon: int | None = None,
) -> int:
    """`predict` gives each output in the network's units, and probabilities for classes. Returns the rows written.

    An ensemble's also gives, under `spread_key` of each output, its members' standard deviation.
    """
    job, rows = _Job(preprocessing, predict, losses, tuple(keep)), 0
    for number, columns in enumerate(job.forecast(open_new(source), horizon) if horizon else job.run(open_new(source))):
        if number == 0:
            write_header(file, [name for name, _ in columns])
        write_rows(file, [values for _, values in columns])
        rows += len(columns[0][1])
    return rows


@dataclass(frozen=True)
class _Job:
    preprocessing: Preprocessing
    predict: Callable[[DataSplit], Mapping[str, Array]]
    losses: Callable[[DataSplit], Array] | None
    keep: tuple[str, ...]

    def run(self, source: Source) -> Iterator[Columns]:
        fitted = self.preprocessing
        if fitted.reading is None:
            yield from self._run_bundle(fitted.as_bundle(source))
            return
        if isinstance(source, Tables) and not fitted.window:
            tables = source.blocks(fitted.read_options(self.keep))
        else:
            tables = iter([fitted.as_table(source, self.keep)])
        surprises, skipped, rows, name = Surprises(), Counter[str](), 0, ""
        for table in tables:
            skipped, rows, name = skipped + table.skipped, rows + len(table), table.source
            step = len(table) if fitted.window else self._step
            for start in range(0, len(table), step or 1):
                yield self._run_table(table.take(slice(start, start + step)) if step < len(table) else table, surprises)
        if not rows:
            raise GraphcError(f"{name} has no rows")
        warn(name, skipped, surprises)

    def forecast(self, source: Source, horizon: int) -> Iterator[Columns]:
        """The rows after the last, each predicted from those before it. Other features stay as they last were."""
        fitted, window = self.preprocessing, self.preprocessing.window
        if not window or any(target.input for target in fitted.targets.values()):
            raise GraphcError("`--horizon` is for a model that forecasts a series, trained with `data.window`")
        if self.keep or self.losses:
            raise GraphcError("`--horizon` predicts rows that are not in the data, so it cannot `--keep` or `--loss`")
        table, surprises = fitted.as_table(source), Surprises()
        if len(table) < window:
            raise GraphcError(f"{table.source} has {len(table):,} rows, but a forecast needs the last {window}")
        table = table.take(in_time_order(table, fitted.times))
        table = fitted.carried_forward(table, surprises).take(slice(-window, None))
        foreseen = {name for target in fitted.targets.values() for name in target.columns}
        for step in range(1, horizon + 1):
            following = table.take(slice(-1, None))
            with _placed(partial(_forecast_step, step)):
                outputs = self.predict(fitted.encode_table(concatenate([table, following]), surprises))
                for name, target in fitted.targets.items():
                    following = _with_prediction(following, target, outputs[name])
            table = concatenate([table.take(slice(1, None)), following])
            yield [("step", np.array([step])), *self._columns(outputs)]
        if horizon > 1 and (held := [name for name in fitted.columns if name not in foreseen]):
            message = f"features that the model does not forecast were held at the last value: {listed(held)}"
            warnings.warn(f"{table.source}: {message}", GraphcWarning, stacklevel=2)
        warn(table.source, table.skipped, surprises)

    @property
    def _step(self) -> int:
        """Rows to encode at a time, so that memory stays bounded however wide they become."""
        labelled = [target for target in self.preprocessing.targets.values() if target.dtype == "int32"]
        sizes = [int(np.prod(encoding.shape)) for encoding in self.preprocessing.inputs.values()]
        sizes += [int(np.prod(target.shape)) * target.width for target in labelled]
        return max(1, _VALUES_AT_ONCE // sum(sizes))

    def _run_bundle(self, bundle: Bundle) -> Iterator[Columns]:
        fitted = self.preprocessing
        arrays = {key: as_array(value, quoted(key)) for key, value in bundle.arrays.items()}
        keys = [key for target in fitted.targets.values() for key in target.columns]
        first = bundle.input(next(iter(fitted.inputs)), len(fitted.inputs) == 1, keys)
        row_shape(first, bundle.source)
        if not len(first):
            raise GraphcError(f"{bundle.source} has no rows")
        if first.ndim == 1 or any(array.shape[:1] != first.shape[:1] for array in arrays.values()):
            step = len(first)  # Unequal arrays are judged whole.
        else:
            step = self._step
        for start in range(0, len(first), step):
            part = {key: array[start : start + step] for key, array in arrays.items()} if step < len(first) else arrays
            split = fitted.encode_bundle(replace(bundle, arrays=part), targets=self.losses is not None)
            yield [
                *((key, _kept_array(bundle.source, part, key, len(split))) for key in self.keep),
                *self._results(split, partial(_row, bundle, start)),
            ]

    def _run_table(self, table: Table, surprises: Surprises) -> Columns:
        fitted = self.preprocessing
        kept: Columns = [(table.own_name(name), as_text(table[name])) for name in self.keep]
        targets = {name: target.columns for name, target in fitted.targets.items()} if self.losses else None
        if not fitted.window:
            return kept + self._results(fitted.encode_table(table, surprises, targets), partial(_line, table, 0))
        order = in_time_order(table, fitted.times)
        ordered = table.take(order)
        results = self._results(
            fitted.encode_table(ordered, surprises, targets), partial(_line, ordered, fitted.window)
        )
        return kept + [(name, _scattered(values, order[fitted.window :], len(table))) for name, values in results]

    def _results(self, split: DataSplit, place: Callable[[int], str]) -> Columns:
        everything = DataSplit(split.inputs, {})
        with _placed(place):
            columns = self._columns(self.predict(everything))
            if self.losses:
                losses = np.ravel(self.losses(split)) if len(split) else np.empty(0, np.float32)
                columns.append(("loss", _scattered(losses, split.row_numbers(), len(everything))))
        return columns

    def _columns(self, outputs: Mapping[str, Array]) -> Columns:
        targets = self.preprocessing.targets
        columns: Columns = []
        for name, target in targets.items():
            prefix = f"{name}_" if len(targets) > 1 else ""
            own = self._output_columns(target, outputs[name])
            if spread_key(name) in outputs:
                own += self._deviation_columns(target, outputs[spread_key(name)])
            columns += [(prefix + title, values) for title, values in own]
        return columns

    def _names(self, target: TargetEncoding) -> Sequence[str] | None:
        return self.preprocessing.inputs[target.input].names if target.input else target.columns

    def _deviation_columns(self, target: TargetEncoding, deviations: Array) -> Columns:
        if target.classes is None:
            scale = np.array(target.scale or [1], np.float32)
            in_own_units = (deviations.reshape(-1, len(scale)) * scale).reshape(deviations.shape)
            return _numbered("spread", in_own_units, self._names(target))
        by_class = np.broadcast_to(deviations, (*deviations.shape[:-1], len(target.classes)))
        return _numbered("spread", by_class, list(map(str, target.classes))) if by_class.ndim == 2 else []

    def _output_columns(self, target: TargetEncoding, outputs: Array) -> Columns:
        names = self._names(target)
        if target.task == "regression":
            return _numbered("prediction", target.decode(outputs), names)
        if target.classes is None:
            return _numbered("prediction", target.labels(outputs), names) + _numbered("probability", outputs, names)
        probabilities = target.class_probabilities(outputs)
        labels = list(map(str, target.classes))
        best = _numbered("prediction", probabilities.argmax(-1), None)
        columns: Columns = [(title, Text(np.asarray(codes, np.int32), labels)) for title, codes in best]
        return columns + (_numbered("probability", probabilities, labels) if probabilities.ndim == 2 else [])


@contextmanager
def _placed(place: Callable[[int], str]) -> Iterator[None]:
    """The model sees the data a part at a time, so its row numbers mean nothing to the user."""
    try:
        yield
    except RowError as error:
        raise GraphcError(error.at(place(error.row))) from None


def _row(bundle: Bundle, first: int, row: int) -> str:
    return f"{bundle.source}, row {first + row}"


def _line(table: Table, first: int, row: int) -> str:
    return f"{table.source}, {table.line_word} {table.lines[first + row]}"


def _forecast_step(step: int, row: int) -> str:
    return f"step {step} of the forecast"


def _numbered(title: str, values: Array, names: Sequence[str] | None) -> Columns:
    flat = values.reshape(len(values), -1)
    if flat.shape[1] == 1:
        return [(title, flat[:, 0])]
    suffixes = names if names and len(names) == flat.shape[1] else range(flat.shape[1])
    return [(f"{title}_{suffix}", column) for suffix, column in zip(suffixes, flat.T, strict=True)]


def _scattered(values: Text | Array, rows: Array, length: int) -> Text | Array:
    """A longer column that is empty but for `rows`."""
    if isinstance(values, Text):
        codes = np.full(length, len(values.values), np.int32)
        codes[rows] = values.codes
        return Text(codes, [*values.values, ""])
    column = np.full(length, np.nan, np.result_type(values, np.float32))
    column[rows] = values
    return column


def _kept_array(source: str, arrays: Mapping[str, Array], key: str, rows: int) -> Text:
    if key not in arrays or arrays[key].shape not in ((rows,), (rows, 1)):
        raise GraphcError(f"{source} has no array {quoted(key)} with one value a row, to keep")
    return Text.of(list(map(str, arrays[key].ravel().tolist())))


def _with_prediction(row: Table, target: TargetEncoding, outputs: Array) -> Table:
    if target.dtype == "int32":
        return row.with_columns({target.columns[0]: Text.of([str(target.labels(outputs)[0])])})
    return row.with_columns(dict(zip(target.columns, target.decode(outputs).reshape(-1, 1).astype(float), strict=True)))
