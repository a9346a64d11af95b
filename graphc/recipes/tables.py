"""The recipe for a table."""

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


def table_spec(name: str, section: Mapping[str, Any], found: Survey) -> str:
    recipe = Recipe.for_rows(found.rows)
    nodes = [*_inputs(found), *_layers(recipe, found)]
    return spec_text(name, section, found, nodes, data_lines(recipe, section), train_lines(recipe))


def data_lines(recipe: Recipe, section: Mapping[str, Any]) -> Iterator[str]:
    held_out = {
        "validation": with_comment(f"  validation: {recipe.validation}", "to choose the best epoch"),
        "test": with_comment("  # test: 0.2", "for a fair score of the final model"),
    }
    yield from unstated(section, DEFAULT_ENCODING, _NOTES)
    yield from (line for key, line in held_out.items() if key not in section)


def train_lines(recipe: Recipe) -> list[str]:
    return [
        f"  optimizer: {{adamw: {{learning_rate: {recipe.learning_rate}, weight_decay: {recipe.weight_decay}}}}}",
        with_comment("  schedule: cosine", "the rate falls to zero by the last epoch"),
        f"  batch_size: {recipe.batch_size}",
        with_comment(f"  epochs: {recipe.epochs}", "raise it if the best epoch is among the last"),
        with_comment(f"  early_stopping: {{patience: {recipe.epochs // 2}}}", "keeps the best epoch's weights"),
    ]


def _inputs(found: Survey) -> Iterator[str]:
    """They end in one flat node."""
    if found.embedded:
        yield f"  - input: {{name: categories, dtype: int32, columns: {inline_yaml(found.embedded)}}}"
        yield with_comment(f"  - embedding: {_EMBEDDING_SIZE}", "a learned vector for each category")
        yield "  - flatten: {name: embedded}"
    if found.has_floats:
        yield with_comment("  - input: {name: features, dtype: float32}", "its shape comes from the data")
    if found.embedded and found.has_floats:
        yield "  - concatenate: {from: [embedded, features]}"


def _layers(recipe: Recipe, found: Survey) -> Iterator[str]:
    target = found.target
    for _ in range(2):
        yield f"  - dense: {{units: {recipe.width}, activation: relu}}"
        if recipe.dropout:
            yield f"  - dropout: {recipe.dropout}"
    if target.is_multilabel:
        yield from (with_comment("  - dense: auto", "a unit for each label"), "  - sigmoid")
    elif target.classes:
        yield from (with_comment("  - dense: auto", "a unit for each class"), "  - softmax")
    else:
        yield with_comment("  - dense: auto", "a unit for each target")
