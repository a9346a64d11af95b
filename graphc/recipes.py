"""The spec that `graphc init` writes for a table. It trains well as it is, and its comments say what to try next."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from graphc_compiler.spec.document.located import VARIABLE
from graphc_runtime.data.survey import Survey

SCHEMA = Path(__file__).resolve().parent / "spec.schema.json"
"""What `graphc schema` prints, for editors to read."""

_PLAIN = re.compile(r"(\.\./|/|[A-Za-z_])[\w./-]*", re.ASCII)
_KEYWORDS = ("true", "false", "null", "yes", "no", "on", "off")
_EMBEDDING_SIZE = 16
_MOST_LISTED = 200
"""Columns of numbers need no listing, so a wider table's are left out of the spec."""
_COMMENT_COLUMN = 44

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


def recipe_spec(name: str, section: Mapping[str, Any], found: Survey) -> str:
    """`section` holds what the user has said of the data, and `found` what the table itself says."""
    recipe, markers = Recipe.for_rows(found.rows), [] if "missing" in section else list(found.markers)
    held_out = {
        "validation": _with_comment(f"  validation: {recipe.validation}", "to choose the best epoch"),
        "test": _with_comment("  # test: 0.2", "for a fair score of the final model"),
    }
    types = _column_types(section, found)
    lines = [
        f"# yaml-language-server: $schema={SCHEMA.as_uri()}",
        f"name: {_inline_yaml(name)}",
        "",
        "nodes:",
        *_inputs(found, is_series="window" in section),
        *_layers(recipe, found, is_series="window" in section),
        "",
        "data:",
        *(_entry(key, value) for key, value in section.items() if key != "task" and key not in types),
        f"  task: {found.target.task}",
        *(
            _with_comment(_entry(key, value), _NOTES[key])
            for key, value in DEFAULT_ENCODING.items()
            if key not in section
        ),
        *(line for key, line in held_out.items() if key not in section),
        *([_with_comment(f"  # missing: {markers}", "if that marks a missing value here")] if markers else []),
        "",
        "  # To correct a column, list it under `numeric`, `categorical`, `dates`, `text` or `ignore`.",
        *(_entry(key, value) for key, value in types.items()),
        "  #",
        "  # As found:",
        *(f"  #   {line}" for line in found.summary if not line.startswith("data:")),
        "",
        "train:",
        f"  optimizer: {{adamw: {{learning_rate: {recipe.learning_rate}, weight_decay: {recipe.weight_decay}}}}}",
        _with_comment("  schedule: cosine", "the rate falls to zero by the last epoch"),
        f"  batch_size: {recipe.batch_size}",
        _with_comment(f"  epochs: {recipe.epochs}", "raise it if the best epoch is among the last"),
        _with_comment(f"  early_stopping: {{patience: {recipe.epochs // 2}}}", "keeps the best epoch's weights"),
    ]
    return "\n".join(lines) + "\n"


def _column_types(section: Mapping[str, Any], found: Survey) -> dict[str, Any]:
    """What was found, after what the user stated under the same key."""
    types = {}
    for key, value in found.types.items():
        stated = section.get(key)
        if isinstance(value, list) and isinstance(stated or [], list):
            names = list(dict.fromkeys([*(stated or []), *value]))
            types[key] = stated if key == "numeric" and len(names) > _MOST_LISTED else names
        elif key == "text":
            each = (part if isinstance(part, dict) else dict.fromkeys(part or ()) for part in (value, stated))
            ours, theirs = each
            types[key] = {name: theirs.get(name) or ours.get(name) for name in theirs | ours}
        else:
            types[key] = stated or value
    return {key: value for key, value in types.items() if value}


def _inputs(found: Survey, is_series: bool) -> Iterator[str]:
    """They end in one flat node."""
    if found.embedded:
        yield f"  - input: {{name: categories, dtype: int32, columns: {_inline_yaml(found.embedded)}}}"
        yield _with_comment(f"  - embedding: {_EMBEDDING_SIZE}", "a learned vector for each category")
        yield "  - flatten: {name: embedded}"
    if found.has_floats:
        yield _with_comment("  - input: {name: features, dtype: float32}", "its shape comes from the data")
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
        yield _with_comment("  - add: {from: [nonlinear, linear]}", "the linear path follows trends")
    elif target.is_multilabel:
        yield from (_with_comment("  - dense: auto", "a unit for each label"), "  - sigmoid")
    elif target.classes:
        yield from (_with_comment("  - dense: auto", "a unit for each class"), "  - softmax")
    else:
        yield _with_comment("  - dense: auto", "a unit for each target")


def _entry(key: str, value: Any) -> str:
    return f"  {key}: {_inline_yaml(value)}"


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
