"""The recipe for a series: a forecaster of a quantity, or a classifier of the next row."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from graphc.recipes.writing import inline_yaml, spec_text, unstated, with_comment
from graphc_runtime.data.survey import Forecast, Survey, survey

_PASSES, _FEWEST_STEPS, _MOST_STEPS = 8, 200, 3_000
_EMBEDDING_SIZE = 8
_WINDOW_SCALING: dict[str, Any] = {"normalize": "window", "flag_missing": True}
_WHOLE_SCALING: dict[str, Any] = {"normalize": "robust", "flag_missing": True}
_NOTES = {
    "window": "how many rows a forecast reads",
    "season": "steps in a season; 1 for none",
    "backtest": "the last rows of each series, for scores and intervals",
    "normalize": "each window by its own level",
    "flag_missing": "a missing number also sets a flag",
}


def is_series(section: Mapping[str, Any]) -> bool:
    return "window" in section or "horizon" in section


def series_survey(section: Mapping[str, Any], path: Path | None) -> Survey:
    """Windows are scaled by their own level unless the target is classes, or the user has chosen another scaling."""
    if "horizon" not in section:
        found = survey({**_WHOLE_SCALING, **section}, path)
        if found.target.task != "regression" or "normalize" in section:
            return found
    return survey({**_WINDOW_SCALING, **section}, path)


def series_spec(name: str, section: Mapping[str, Any], found: Survey) -> str:
    notes = _NOTES
    if forecast := found.forecast:
        keys = {"window": forecast.window, "season": forecast.season, "backtest": forecast.backtest, **_WINDOW_SCALING}
        layers, train = _forecaster(found, forecast), _forecaster_training(found.rows)
    else:
        keys = {**_WHOLE_SCALING, "validation": 0.15 if found.rows < 500 else 0.05}
        notes = _NOTES | {"normalize": "so that no wild cell dominates", "validation": "to choose the best epoch"}
        layers, train = _next_row(found), _next_row_training(found.rows)
    return spec_text(name, section, found, [*_inputs(found), *layers], unstated(section, keys, notes), train)


def _inputs(found: Survey) -> Iterator[str]:
    """They end in one flat node."""
    known = found.forecast.known if found.forecast else ()
    if embedded := [name for name in found.embedded if name not in known]:
        yield f"  - input: {{name: categories, dtype: int32, columns: {inline_yaml(embedded)}}}"
        yield with_comment(f"  - embedding: {_EMBEDDING_SIZE}", "a learned vector for each category")
        yield "  - flatten: {name: embedded}"
    if found.has_floats:
        yield with_comment("  - input: {name: features, dtype: float32}", "its shape comes from the data")
        yield "  - flatten: {name: past}"
    if embedded and found.has_floats:
        yield "  - concatenate: {from: [embedded, past]}"


def _forecaster(found: Survey, forecast: Forecast) -> Iterator[str]:
    """Every path starts at zero, so training starts from the plain forecast of each window's level and season."""
    for _ in range(2):
        yield "  - dense: {units: 128, activation: relu}"
        if forecast.horizon > 1:  # a single step is less noisy, and dropout would blur it
            yield "  - dropout: 0.1"
    yield from _two_paths(found.target.width)
    if forecast.known:
        yield f"  - input: {{name: future, dtype: float32, columns: {inline_yaml(list(forecast.known))}}}"
        yield with_comment("  - dense: {units: 32, activation: relu}", "the same at every step ahead")
        yield f"  - dense: {{units: {len(found.target.columns)}, kernel_initializer: zeros}}"
        yield "  - flatten: {name: planned}"
    paths = "nonlinear, linear" + ", planned" * bool(forecast.known)
    yield with_comment(f"  - add: {{from: [{paths}]}}", "corrects each window's level and season")


def _two_paths(units: int) -> list[str]:
    return [
        f"  - dense: {{name: nonlinear, units: {units}, kernel_initializer: zeros}}",
        f"  - dense: {{name: linear, units: {units}, kernel_initializer: zeros, from: past}}",
    ]


def _forecaster_training(rows: int) -> list[str]:
    """A few passes, since neighbouring windows are nearly the same. Many windows need not all be seen."""
    batch_size = min(max(2 ** int(math.log2(max(rows // 32, 1))), 8), 256)
    steps = min(_PASSES * math.ceil(rows / batch_size), _MOST_STEPS)
    return [
        with_comment("  loss: mean_absolute_error", "as a share of each window's level"),
        with_comment("  metrics: []", "sMAPE, MAE and RMSE come at the end"),
        "  optimizer: {adamw: {learning_rate: 0.002, weight_decay: 0.2}}",
        with_comment("  schedule: cosine", "the rate falls to zero by the last epoch"),
        f"  batch_size: {batch_size}",
        f"  steps_per_epoch: {max(steps, _FEWEST_STEPS) // 10}",
        with_comment("  epochs: 10", "try more, and compare the backtests"),
    ]


def _next_row(found: Survey) -> Iterator[str]:
    """For classes, and for a quantity that the user has chosen to scale as a whole."""
    target = found.target
    for _ in range(2):
        yield "  - dense: {units: 128, activation: relu}"
        if found.rows < 3_000 and target.task != "regression":
            yield "  - dropout: 0.3"
    if target.task == "regression":
        yield from _two_paths(target.width)
        yield with_comment("  - add: {from: [nonlinear, linear]}", "the linear path follows trends")
    elif target.is_multilabel:
        yield from (with_comment("  - dense: auto", "a unit for each label"), "  - sigmoid")
    else:
        yield from (with_comment("  - dense: auto", "a unit for each class"), "  - softmax")


def _next_row_training(rows: int) -> list[str]:
    batch_size, epochs = (32, 100 if rows < 500 else 50) if rows < 3_000 else (128, 40) if rows < 200_000 else (512, 10)
    return [
        f"  optimizer: {{adamw: {{learning_rate: 0.003, weight_decay: {1.0 if rows < 1_000 else 0.1}}}}}",
        with_comment("  schedule: cosine", "the rate falls to zero by the last epoch"),
        f"  batch_size: {batch_size}",
        with_comment(f"  epochs: {epochs}", "raise it if the best epoch is among the last"),
        with_comment(f"  early_stopping: {{patience: {epochs // 2}}}", "keeps the best epoch's weights"),
    ]
