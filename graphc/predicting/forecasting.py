"""Forecasts as arrays, for Python."""

from functools import partial
from numbers import Integral
from typing import Any

from graphc.state import ModelState
from graphc_runtime.data import open_new
from graphc_runtime.data.containers import TextColumn
from graphc_runtime.data.forecasts import forecast
from graphc_runtime.data.readers.frames import records_as_columns
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array


def forecast_arrays(
    state: ModelState, x: Any, horizon: int | None, interval: float | None, device: str
) -> dict[str, Array]:
    programs = state.programs.on(device)
    fitted = programs.preprocessing
    if horizon is None:
        horizon = fitted.forecaster.horizon if fitted.forecaster else 1
    if not isinstance(horizon, Integral) or horizon < 1:
        raise GraphcError(f"`horizon` is a number of steps, of 1 or more, not {horizon!r}")
    source = open_new(records_as_columns(x, fitted.columns))
    columns = forecast(fitted, source, horizon, partial(programs.predict, decoded=False), interval)
    return {title: values.cells() if isinstance(values, TextColumn) else values for title, values in columns}
