"""Forecasts the steps after the last row of each series, and lays them out as columns."""

import warnings
from collections.abc import Callable, Iterator
from copy import replace

import numpy as np

from graphc_runtime.data.columns import Category, Number, Unexpected, dates, warn
from graphc_runtime.data.containers import Baselines, Column, DataSplit, RowError, Table, TextColumn, as_text
from graphc_runtime.data.outputs import output_columns
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.readers import DataSource
from graphc_runtime.data.series import Forecaster, Timeline
from graphc_runtime.data.series.outlook import horizons_after
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.data.targets.decoding import TitledColumns, titled
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import counted, listed, quoted

type Predict = Callable[[DataSplit], Arrays]
"""Gives each output in the network's units."""


def forecast(
    fitted: Preprocessing,
    source: DataSource,
    horizon: int,
    predict: Predict,
    interval: float | None = None,
) -> TitledColumns:
    """A row for each series and step: the step, the forecast, the bounds of any `interval`, the series and the time."""
    forecaster, unexpected = fitted.forecaster, Unexpected()
    if not fitted.window or any(target.input for target in fitted.targets.values()):
        raise GraphcError(
            "`--horizon` is for a model that forecasts a series, trained with `data.horizon` or `data.window`"
        )
    margins = _margins(forecaster, horizon, interval)
    table, timeline = fitted.arranged(fitted.as_table(source), {})
    assert timeline
    keys = [name for name in fitted.series or () if name in table]
    last = _last_known(fitted, table, timeline, keys) if forecaster else timeline.last_steps()
    _require_windows(table, timeline, keys, last, forecaster.least_rows if forecaster else fitted.window)
    if forecaster:
        _require_future(fitted, table, timeline, keys, last, horizon)
        columns = _at_once(fitted, table, timeline, last, horizon, predict, margins, unexpected)
    else:
        columns = output_columns(fitted, _step_by_step(fitted, table, timeline, horizon, predict, unexpected))

    at_once, known = (forecaster.horizon, forecaster.known) if forecaster else (1, ())
    held = [name for name in fitted.columns if name not in (*fitted.target_columns, *keys, *known)]
    if horizon > at_once and held:
        message = f"features that the model does not forecast were held at the last value: {listed(held)}"
        warnings.warn(f"{table.source}: {message}", GraphcWarning, stacklevel=2)
    warn(table.source, table.skipped, unexpected)
    return [
        ("step", np.tile(np.arange(1, horizon + 1), len(last))),
        *columns,
        *((table.own_name(name), as_text(table[name])[last.repeat(horizon)]) for name in keys),
        *_times(fitted, timeline, last, horizon),
    ]


def next_step_columns(
    fitted: Preprocessing, split: DataSplit, predict: Predict, interval: float | None = None
) -> TitledColumns:
    """A forecaster's first step, for each example."""
    margins, (name,) = _margins(fitted.forecaster, 1, interval), fitted.targets
    return list(_columns(fitted, [(split.own_baselines(), predict(split)[name])], 1, margins))


def _margins(forecaster: Forecaster | None, horizon: int, interval: float | None) -> Array | None:
    """By step and target column."""
    if interval is None:
        return None
    if not 0 < interval < 1:
        raise GraphcError(f"an interval is a share between 0 and 1, such as 0.9, not {interval:g}")
    if not forecaster:
        raise GraphcError("a forecast has intervals only if its model was trained with `data.horizon`")
    if not forecaster.errors:
        raise GraphcError(
            "this forecaster had no backtest, so it has no intervals\n"
            "help: `graphc train` makes one, unless `data.backtest` is 0 or every series is very short"
        )
    if horizon > forecaster.horizon:
        raise GraphcError(
            f"this model's errors were measured up to {counted(forecaster.horizon, 'step')} ahead, so it has no "
            f"interval for {horizon:,}\nhelp: train it with `data.horizon: {horizon}`"
        )
    return np.stack([each.margins(interval) for each in forecaster.errors], axis=1)


def _at_once(
    fitted: Preprocessing,
    table: Table,
    timeline: Timeline,
    last: Array,
    horizon: int,
    predict: Predict,
    margins: Array | None,
    unexpected: Unexpected,
) -> TitledColumns:
    history = fitted.history(table, timeline, unexpected)
    if (last < timeline.last_steps()).any():  # the rows of the future are meant to have empty cells
        for key in [key for key in unexpected if key[2] == "a missing value"]:
            del unexpected[key]
    try:
        return list(_columns(fitted, list(horizons_after(history, last, horizon, predict)), horizon, margins))
    except RowError as error:
        raise GraphcError(error.at(f"the forecast after {table.place(last[error.row])}")) from None


def _columns(
    fitted: Preprocessing, horizons: list[tuple[Baselines, Array]], steps: int, margins: Array | None
) -> Iterator[tuple[str, TextColumn | Array]]:
    """The first `steps` of each window's forecast."""
    shifts = {"prediction": np.zeros(())} | ({} if margins is None else {"lower": -margins, "upper": margins})
    for title, shift in shifts.items():
        values = np.concatenate([each.decode(outputs, shift) for each, outputs in horizons], axis=1)[:, :steps]
        yield from titled(title, horizons[0][0].narrowed(values).reshape(-1, values.shape[-1]), fitted.target_columns)


def _step_by_step(
    fitted: Preprocessing, table: Table, timeline: Timeline, horizon: int, predict: Predict, unexpected: Unexpected
) -> Arrays:
    """The outputs, series by series, each from the forecasts before it. Other features keep their last values."""
    last = timeline.last_steps()
    recent = last[:, None] + np.arange(1 - (fitted.window or 0), 1)
    inputs = {name: rows[recent] for name, rows in fitted.encode_rows(table, timeline, unexpected).items()}
    following, steps = fitted.filled(table, timeline, Unexpected()).take(last), []
    for step in range(1, horizon + 1):
        try:
            outputs = predict(
                DataSplit({name: x.reshape(-1, *fitted.inputs[name].shape) for name, x in inputs.items()}, {})
            )
            for name, target in fitted.targets.items():
                following = following.with_columns(_as_cells(target, outputs[name]))
        except RowError as error:
            raise GraphcError(error.at(f"step {step} of the forecast")) from None
        steps.append(outputs)
        latest = fitted.encode_rows(following, None, Unexpected())
        inputs = {name: np.concatenate([x[:, 1:], latest[name][:, None]], axis=1) for name, x in inputs.items()}
    by_series = {name: np.stack([each[name] for each in steps], axis=1) for name in steps[0]}
    return {name: x.reshape(-1, *x.shape[2:]) for name, x in by_series.items()}


def _last_known(fitted: Preprocessing, table: Table, timeline: Timeline, keys: list[str]) -> Array:
    """The last step of each series that has its target. Any rows after it are the future."""
    ends, has_target = timeline.last_steps(), ~np.isnan(fitted.target_values(table)).any(1)
    last = np.maximum.accumulate(np.where(has_target, np.arange(len(table)), -1))[ends]
    for end in ends[last <= np.append(-1, ends[:-1])]:
        raise GraphcError(
            f"{table.source} has no value of {listed(map(quoted, fitted.target_columns))}{_which(table, keys, end)}, "
            "so there is nothing to forecast from"
        )
    return np.asarray(last)


def _require_windows(table: Table, timeline: Timeline, keys: list[str], last: Array, window: int) -> None:
    for step in last[timeline.depth[last] + 1 < window]:
        start, which = step - timeline.depth[step], _which(table, keys, step)
        since = " since its last long gap" if start and timeline.series[start - 1] == timeline.series[step] else ""
        rows = counted(int(timeline.depth[step]) + 1, "row")
        raise GraphcError(f"{table.source} has {rows}{which}{since}, but a forecast needs the last {window}")


def _require_future(
    fitted: Preprocessing, table: Table, timeline: Timeline, keys: list[str], last: Array, horizon: int
) -> None:
    known = fitted.forecaster.known if fitted.forecaster else ()
    for encoder in (each for each in fitted.encoders if each.column in known):
        is_given = ~timeline.is_filler
        if isinstance(encoder, Number):
            is_given &= ~np.isnan(table.parsed(encoder.column))
        elif isinstance(encoder, Category) and "" not in encoder.values:
            is_given &= ~table.labels(encoder.column, encoder.values).is_empty()
        for series, step in np.argwhere(~timeline.after(is_given, last + 1, horizon, False))[:1]:
            raise GraphcError(
                f"{table.source} lacks the known column {quoted(encoder.column)} at step {step + 1} of the forecast"
                f"{_which(table, keys, last[series])}, after {table.line_word} {table.lines[last[series]]}\n"
                f"help: follow each series with {counted(horizon, 'row')} that have {listed(known)}, and no target"
            )


def _which(table: Table, keys: list[str], step: int) -> str:
    return "".join(f" for {quoted(as_text(table[name])[step : step + 1].cells()[0])}" for name in keys)


def _as_cells(target: TargetEncoding, outputs: Array) -> dict[str, Column]:
    if target.dtype == "int32" or target.flag_labels:
        labels = (replace(target, classes=None) if target.flag_labels else target).labels(outputs)
        columns = labels.reshape(len(labels), -1).T.tolist()
        return {name: TextColumn.of(list(map(str, cells))) for name, cells in zip(target.columns, columns, strict=True)}
    values = target.point(target.decode(outputs)).reshape(len(outputs), -1).astype(np.float64)
    return dict(zip(target.columns, values.T, strict=True))


def _times(fitted: Preprocessing, timeline: Timeline, last: Array, horizon: int) -> TitledColumns:
    """Empty unless the series is evenly spaced. A time that takes several columns gets one, named `date`."""
    spacing, instants = fitted.spacing, timeline.instants
    if not (spacing and instants and spacing.suits(instants)):
        return []
    times = [instants.values[last]]
    for _ in range(horizon):
        times.append(spacing.following(times[-1]))
    ahead, is_named = np.stack(times[1:], axis=1).ravel(), len(fitted.times) == 1 and "__index" not in fitted.times[0]
    return [
        (
            fitted.times[0] if is_named else "date",
            TextColumn.of(dates.spelled(ahead)) if instants.kind == "dates" else ahead,
        )
    ]
