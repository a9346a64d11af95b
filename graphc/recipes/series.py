"""The recipe for a series."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from graphc.recipes.writing import inline_yaml, spec_text, unstated, with_comment
from graphc_runtime.data.survey import Survey

_EMBEDDING_SIZE = 16

DEFAULT_ENCODING = {"normalize": "robust", "flag_missing": True}
_NOTES = {
    "normalize": "so that no wild cell or long tail dominates",
    "flag_missing": "a missing number also sets a flag",
}


@dataclass(frozen=True)
class Recipe:
    """Few rows need regularizing and many passes. Many rows need neither, and allow larger batches."""

    width: int
    dropout: float
    learning_rate: float
    weight_decay: float
    batch_size: int
    epochs: int
    validation: float

    @staticmethod
    def for_rows(rows: int) -> Recipe:
        if rows < 500:
            return Recipe(128, 0.3, 0.003, 1.0, 32, 100, 0.15)
        if rows < 1_000:
            return Recipe(128, 0.3, 0.003, 1.0, 32, 50, 0.05)
        if rows < 3_000:
            return Recipe(128, 0.3, 0.003, 0.1, 32, 50, 0.05)
        if rows < 200_000:
            return Recipe(64, 0, 0.01, 0.1, 128, 40, 0.05)
        return Recipe(64, 0, 0.005, 0.1, 512, 10, 0.01)


def series_spec(name: str, section: Mapping[str, Any], found: Survey) -> str:
    recipe = Recipe.for_rows(found.rows)
    held_out = {
        "validation": with_comment(f"  validation: {recipe.validation}", "to choose the best epoch"),
        "test": with_comment("  # test: 0.2", "for a fair score of the final model"),
    }
    data = [
        *unstated(section, DEFAULT_ENCODING, _NOTES),
        *(line for key, line in held_out.items() if key not in section),
    ]
    train = [
        f"  optimizer: {{adamw: {{learning_rate: {recipe.learning_rate}, weight_decay: {recipe.weight_decay}}}}}",
        with_comment("  schedule: cosine", "the rate falls to zero by the last epoch"),
        f"  batch_size: {recipe.batch_size}",
        with_comment(f"  epochs: {recipe.epochs}", "raise it if the best epoch is among the last"),
        with_comment(f"  early_stopping: {{patience: {recipe.epochs // 2}}}", "keeps the best epoch's weights"),
    ]
    return spec_text(name, section, found, [*_inputs(found, True), *_layers(recipe, found, True)], data, train)


def _inputs(found: Survey, is_series: bool) -> Iterator[str]:
    """They end in one flat node."""
    if found.embedded:
        yield f"  - input: {{name: categories, dtype: int32, columns: {inline_yaml(found.embedded)}}}"
        yield with_comment(f"  - embedding: {_EMBEDDING_SIZE}", "a learned vector for each category")
        yield "  - flatten: {name: embedded}"
    if found.has_floats:
        yield with_comment("  - input: {name: features, dtype: float32}", "its shape comes from the data")
        yield from ["  - flatten: {name: past}"] * is_series
    if found.embedded and found.has_floats:
        yield f"  - concatenate: {{from: [embedded, {'past' if is_series else 'features'}]}}"


def _layers(recipe: Recipe, found: Survey, is_series: bool) -> Iterator[str]:
    """A forecast of a quantity has a linear path, which follows a trend beyond the range that training saw."""
    target = found.target
    forecasts = is_series and target.task == "regression"
    for _ in range(2):
        yield f"  - dense: {{units: {recipe.width}, activation: relu}}"
        if recipe.dropout and not forecasts:
            yield f"  - dropout: {recipe.dropout}"
    if forecasts:
        yield f"  - dense: {{name: nonlinear, units: {target.width}, kernel_initializer: zeros}}"
        yield f"  - dense: {{name: linear, units: {target.width}, kernel_initializer: zeros, from: past}}"
        yield with_comment("  - add: {from: [nonlinear, linear]}", "the linear path follows trends")
    elif target.is_multilabel:
        yield from (with_comment("  - dense: auto", "a unit for each label"), "  - sigmoid")
    elif target.classes:
        yield from (with_comment("  - dense: auto", "a unit for each class"), "  - softmax")
    else:
        yield with_comment("  - dense: auto", "a unit for each target")
