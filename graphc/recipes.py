"""The spec that `graphc init` writes for a table. It trains well as it is, and its comments say what to try next."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from graphc_compiler.spec.document.located import VARIABLE
from graphc_runtime.data import Dataset, Number, TargetEncoding

SCHEMA = Path(__file__).resolve().parent / "spec.schema.json"
"""What `graphc schema` prints, for editors to read."""

CLASS_NAMES = re.compile(r"(?i)(.*[\W_])?(target|label|class|category|type|species|digit)([\W_]id)?")
"""A target column with such a name, and only a few whole numbers, is taken for classes."""

_USUAL_MARKERS = (-99, -200, -999, -9999, -99999)
_PLAIN = re.compile(r"(\.\./|/|[A-Za-z_])[\w./-]*", re.ASCII)
_KEYWORDS = ("true", "false", "null", "yes", "no", "on", "off")
_SAMPLE = 10_000
_MOST_CLASSES = 30
_COMMENT_COLUMN = 44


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


def recipe_spec(name: str, section: Mapping[str, Any], dataset: Dataset) -> str:
    """`dataset` was prepared by `section`, which holds what the user has said of the data."""
    recipe, preprocessing = Recipe.for_rows(len(dataset.train)), dataset.preprocessing
    [target] = preprocessing.targets.values()
    markers = [] if "missing" in section else list(suspected_markers(dataset))
    held_out = {
        "validation": _with_comment(f"  validation: {recipe.validation}", "to choose the best epoch"),
        "test": _with_comment("  # test: 0.2", "for a fair score of the final model"),
    }
    lines = [
        f"# yaml-language-server: $schema={SCHEMA.as_uri()}",
        f"name: {_inline_yaml(name)}",
        "",
        "nodes:",
        *_nodes(recipe, target, is_series=bool(preprocessing.window)),
        "",
        "data:",
        *(f"  {key}: {_inline_yaml(value)}" for key, value in section.items() if key != "task"),
        f"  task: {target.task}",
        *(line for key, line in held_out.items() if key not in section),
        *([_with_comment(f"  # missing: {markers}", "if that marks a missing value here")] if markers else []),
        "  #",
        "  # As found; `features`, `ignore`, `categorical` and `text` change it:",
        *(f"  #   {line}" for line in dataset.summary if not line.startswith(("data:", "split:"))),
        "",
        "train:",
        f"  optimizer: {{adamw: {{learning_rate: {recipe.learning_rate}, weight_decay: {recipe.weight_decay}}}}}",
        _with_comment("  schedule: cosine", "the rate falls to zero by the last epoch"),
        f"  batch_size: {recipe.batch_size}",
        _with_comment(f"  epochs: {recipe.epochs}", "raise it if the best epoch is among the last"),
        _with_comment(f"  early_stopping: {{patience: {recipe.epochs // 2}}}", "keeps the best epoch's weights"),
    ]
    return "\n".join(lines) + "\n"


def _nodes(recipe: Recipe, target: TargetEncoding, is_series: bool) -> Iterator[str]:
    """A forecast of a quantity has a linear path, which follows a trend beyond the range that training saw."""
    forecasts = is_series and not target.classes
    yield _with_comment("  - input: {name: features, dtype: float32}", "its shape comes from the data")
    if is_series:
        yield "  - flatten: {name: past}"
    for _ in range(2):
        yield f"  - dense: {{units: {recipe.width}, activation: relu}}"
        if recipe.dropout and not forecasts:
            yield f"  - dropout: {recipe.dropout}"
    if forecasts:
        yield f"  - dense: {{name: nonlinear, units: {target.width}, kernel_initializer: zeros}}"
        yield f"  - dense: {{name: linear, units: {target.width}, kernel_initializer: zeros, from: past}}"
        yield _with_comment("  - add: {from: [nonlinear, linear]}", "the linear path follows trends")
    elif target.classes:
        yield from (_with_comment("  - dense: auto", "a unit for each class"), "  - softmax")
    else:
        yield _with_comment("  - dense: auto", "a unit for each target")


def may_be_classes(dataset: Dataset) -> bool:
    """Whether a target that was taken for a quantity is a few whole numbers, each used many times."""
    [target] = dataset.preprocessing.targets.values()
    if target.classes or len(target.columns) != 1:
        return False
    values = np.unique(
        target.decode(np.unique(dataset.train.targets[target.name][dataset.train.row_numbers()])).round(3)
    )
    return len(values) <= min(_MOST_CLASSES, len(dataset.train) // 10) and bool((values == values.round()).all())


def suspected_markers(dataset: Dataset) -> dict[int, list[str]]:
    """Numbers such as -999 that stand far below all the rest of a column, and the columns where they do."""
    [features] = dataset.preprocessing.inputs.values()
    if features.scale is None:
        return {}
    encoded = dataset.train.inputs[features.name]
    sample = features.unscale(encoded[:: 1 + len(encoded) // _SAMPLE].reshape(-1, len(features.scale)))
    numbers = {encoder.column for encoder in features.encoders if isinstance(encoder, Number)}
    found: dict[int, list[str]] = {}
    for position, name in enumerate(features.names or ()):
        if name in numbers:
            values = np.unique(sample[:, position])
            if len(values) > 2 and (lowest := round(values[0])) in _USUAL_MARKERS and values[1] > lowest / 2:
                found.setdefault(lowest, []).append(name)
    return found


def _with_comment(line: str, comment: str) -> str:
    return f"{line:<{_COMMENT_COLUMN}}  # {comment}"


def _inline_yaml(value: Any) -> str:
    """YAML on one line, with quotes round any text that could be read as something else."""
    if isinstance(value, list):
        return f"[{', '.join(map(_inline_yaml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline_yaml(key)}: {_inline_yaml(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    text = "$" + value if VARIABLE.fullmatch(value) else value
    if _PLAIN.fullmatch(text) and text.lower() not in _KEYWORDS:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()
