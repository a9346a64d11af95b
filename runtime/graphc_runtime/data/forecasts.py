"""Forecasts the steps after the last row of each series, each from the forecasts before it."""

import warnings
from collections.abc import Callable
from copy import replace

import numpy as np

from graphc_runtime.data.columns import Unexpected, dates, warn
from graphc_runtime.data.containers import Column, DataSplit, RowError, Table, TextColumn, as_text
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.readers import DataSource
from graphc_runtime.data.series import Timeline
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.data.targets.decoding import TitledColumns
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import counted, listed, quoted


def forecast(
    fitted: Preprocessing, source: DataSource, horizon: int, predict: Callable[[DataSplit], Arrays]
) -> tuple[Arrays, TitledColumns]:
    """The outputs, series by series, and the columns that say what each row is: its step, its series and its time.

    Features that the model does not forecast keep their last values.
    """
    window, unexpected = fitted.window, Unexpected()
    if not window or any(target.input for target in fitted.targets.values()):
        raise GraphcError("`--horizon` is for a model that forecasts a series, trained with `data.window`")
    table, timeline = fitted.arranged(fitted.as_table(source), {})
    assert timeline
    last, keys = timeline.last_steps(), [name for name in fitted.series or () if name in table]
    _require_windows(table, timeline, keys, window)
    recent = last[:, None] + np.arange(1 - window, 1)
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

    if horizon > 1 and (held := [name for name in fitted.columns if name not in (*fitted.target_columns, *keys)]):
        message = f"features that the model does not forecast were held at the last value: {listed(held)}"
        warnings.warn(f"{table.source}: {message}", GraphcWarning, stacklevel=2)
    warn(table.source, table.skipped, unexpected)
    labels: TitledColumns = [("step", np.tile(np.arange(1, horizon + 1), len(last)))]
    labels += [(table.own_name(name), as_text(table[name])[last.repeat(horizon)]) for name in keys]
    by_series = {name: np.stack([each[name] for each in steps], axis=1) for name in steps[0]}
    return {name: x.reshape(-1, *x.shape[2:]) for name, x in by_series.items()}, labels + _times(
        fitted, timeline, horizon
    )


def _require_windows(table: Table, timeline: Timeline, keys: list[str], window: int) -> None:
    last = timeline.last_steps()
    for step in last[timeline.depth[last] + 1 < window]:
        start = step - timeline.depth[step]
        which = "".join(f" for {quoted(as_text(table[name])[step : step + 1].cells()[0])}" for name in keys)
        since = " since its last long gap" if start and timeline.series[start - 1] == timeline.series[step] else ""
        rows = counted(int(timeline.depth[step]) + 1, "row")
        raise GraphcError(f"{table.source} has {rows}{which}{since}, but a forecast needs the last {window}")


def _as_cells(target: TargetEncoding, outputs: Array) -> dict[str, Column]:
    if target.dtype == "int32" or target.flag_labels:
        labels = (replace(target, classes=None) if target.flag_labels else target).labels(outputs)
        columns = labels.reshape(len(labels), -1).T.tolist()
        return {name: TextColumn.of(list(map(str, cells))) for name, cells in zip(target.columns, columns, strict=True)}
    values = target.point(target.decode(outputs)).reshape(len(outputs), -1).astype(np.float64)
    return dict(zip(target.columns, values.T, strict=True))


def _times(fitted: Preprocessing, timeline: Timeline, horizon: int) -> TitledColumns:
    """Empty unless the series is evenly spaced. A time that takes several columns gets one, named `date`."""
    spacing, instants = fitted.spacing, timeline.instants
    if not (spacing and instants and spacing.suits(instants)):
        return []
    times = [instants.values[timeline.last_steps()]]
    for _ in range(horizon):
        times.append(spacing.following(times[-1]))
    ahead, is_named = np.stack(times[1:], axis=1).ravel(), len(fitted.times) == 1 and "__index" not in fitted.times[0]
    return [
        (
            fitted.times[0] if is_named else "date",
            TextColumn.of(dates.spelled(ahead)) if instants.kind == "dates" else ahead,
        )
    ]
