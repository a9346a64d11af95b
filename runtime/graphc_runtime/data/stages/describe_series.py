"""The second stage, for a series: puts it in order, and works out how a forecaster should read it."""

import math
from copy import replace

import numpy as np

from graphc_runtime.data.columns.centuries import last_year_around
from graphc_runtime.data.containers import Table, name_key
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.series import (
    Forecaster,
    Timeline,
    instants_of,
    refuse_mixed_series,
    time_columns,
    warn_of_panel,
)
from graphc_runtime.data.series.seasons import season_of, window_for
from graphc_runtime.data.settings import DataSettings
from graphc_runtime.data.stages.requirements import Requirements
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.errors import GraphcError
from graphc_runtime.wording import counted, listed, quoted

_KEPT = ("window", "times", "series", "date_order", "last_year", "spacing", "forecaster")


def refuse_stray_keys(settings: DataSettings) -> None:
    """Those that would do nothing without another."""
    if settings.series and not settings.is_series:
        raise GraphcError(
            "`data.series` needs `data.horizon` or `data.window`\n"
            "help: to keep rows together in splits, use `data.group`"
        )
    if settings.normalize == "window" and not settings.is_series:
        raise GraphcError("`data.normalize: window` needs `data.horizon` or `data.window`")
    for key in ("known", "season", "backtest"):
        if getattr(settings, key) and not settings.scales_windows:
            raise GraphcError(f"`data.{key}` needs `data.horizon`, the number of steps to forecast")


def as_series(
    table: Table, draft: Preprocessing, settings: DataSettings, required: Requirements, targets: list[str]
) -> tuple[Preprocessing, Timeline]:
    """The draft with all that it needs to put a series in order, and the table's own order."""
    window, earlier = settings.window or 0, required.earlier
    if len(table) <= window and not settings.horizon:
        raise GraphcError(f"{table.source} has {counted(len(table), 'row')}, too few for a window of {window}")
    if earlier and not (settings.series and settings.series != earlier.series):
        return replace(draft, **{name: getattr(earlier, name) for name in _KEPT}), earlier.timeline(table)
    keys = tuple(map(table.own_name, settings.series))
    series = table.series_codes(keys)
    stated = set(map(name_key, (*settings.categorical, *settings.numeric, *settings.text, *settings.weight_and_group)))
    others = [name for name in table.names if name not in (*targets, *keys) and name_key(name) not in stated]
    if not (times := tuple(map(table.own_name, settings.time))):
        times = time_columns(table, others, series, ignored=set(map(table.own_name, settings.ignore)))
    instants = instants_of(table, times, settings.date_order) if times else None
    listed_features = set(map(table.own_name, (*settings.features, *settings.known)))
    unlisted = [name for name in others if name not in times and name not in listed_features]
    if instants:
        refuse_mixed_series(table, instants, series, unlisted)
    if instants and instants.kind == "dates":
        draft = replace(draft, last_year=last_year_around(instants.values))
    timeline = Timeline.of(series, instants)
    warn_of_panel(table, timeline, unlisted, settings.categorical, next(iter(targets), None))
    spacing, order = timeline.fit_spacing(), instants.order if instants else None
    forecaster = earlier.forecaster if earlier else None
    if settings.scales_windows and not earlier:
        season, horizon = settings.season or season_of(spacing), settings.horizon or 1
        longest = int(np.bincount(series).max())
        if horizon >= longest:
            raise GraphcError(
                f"{table.source} has no series of more than {counted(longest, 'row')}, "
                f"too few to learn a horizon of {horizon:,}"
            )
        window = window or window_for(horizon, season, spacing, longest)
        known = tuple(dict.fromkeys(map(table.own_name, settings.known)))
        future = _future_inputs(table, known, targets, required)
        forecaster = Forecaster(horizon, season, 1 if settings.horizon else window, known, future)
    draft = replace(draft, window=window, times=times, series=keys, date_order=order, spacing=spacing)
    return replace(draft, forecaster=forecaster), timeline.with_gaps(spacing, window)


def forecast_target(
    table: Table, columns: dict[str, tuple[str, ...]], horizon: int, required: Requirements
) -> TargetEncoding:
    """It has a value for each step ahead and, within that, for each column."""
    output, *others = required.signature.outputs
    what = "`data.horizon`" if required.settings.horizon else "`data.normalize: window`"
    if others or output.name not in columns:
        raise GraphcError(f"{what} is for a model with one output, whose target is one or more columns")
    names = columns[output.name]
    has_labels = any(np.isinf(table.parsed(name)).mean() > 0.5 for name in names)
    if required.task(output) == "classification" or has_labels:
        raise GraphcError(
            f"{what} is for quantities, but {listed(map(quoted, names))} is taken for classes\n"
            "help: set only `data.window`; `predict --horizon` then forecasts one step after another"
        )
    if output.estimates:
        raise GraphcError(f"{what} needs a loss of plain values\nhelp: `predict --interval` gives a forecast's range")
    if output.keeps_units:
        raise GraphcError(
            f"with {what}, output {quoted(output.name)} gives changes from a window's level, which may be negative\n"
            "help: end it in no activation, and use a loss such as `mean_absolute_error`"
        )
    count = horizon * len(names)
    if output.shape and math.prod(output.shape) != count:
        raise GraphcError(
            f"output {quoted(output.name)} has shape {output.shape}, but {counted(horizon, 'step')} of "
            f"{counted(len(names), 'column')} need {counted(count, 'value')}"
        )
    return TargetEncoding(output.name, "regression", output.shape or (count,), columns=names)


def _future_inputs(table: Table, known: tuple[str, ...], targets: list[str], required: Requirements) -> tuple[str, ...]:
    for name in set(known).intersection(targets):
        raise GraphcError(f"`data.known` lists {quoted(name)}, which is the target")
    read = {node.name: set(map(table.own_name, node.columns or ())) for node in required.signature.inputs}
    future = tuple(name for name, columns in read.items() if columns and columns <= set(known))
    if unread := [name for name in known if not any(name in read[each] for each in future)]:
        raise GraphcError(
            f"no input reads the future of {quoted(unread[0])}, which `data.known` lists\n"
            f"help: add one with only known columns, as in `input: {{name: future, columns: [{listed(unread)}]}}`"
        )
    return future
