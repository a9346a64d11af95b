"""The recipe for a table: a small ensemble of perceptrons, whose numbers are embedded along their quantiles.

The figures here were chosen by `python -m benchmarks.accuracy main more`.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from graphc.recipes.writing import inline_yaml, spec_text, unstated, with_comment
from graphc_runtime.data.survey import Survey

DEFAULT_ENCODING = {"normalize": "robust", "flag_missing": True}
_NOTES = {
    "normalize": "so that no wild cell or long tail dominates",
    "flag_missing": "a missing number also sets a flag",
}

_FEW_ROWS, _MANY_ROWS = 3_000, 100_000
_CATEGORY_SIZE, _NUMBER_SIZE, _WIDTH = 16, 8, 128
_MOST_EMBEDDED = 1024
"""A wide table's numbers get shorter vectors, so that all of them together are no wider than this."""
_ROWS_PER_MEMBER, _FEWEST_PASSES = 600_000, 5
"""How much a member trains, unless the rows are few."""


@dataclass(frozen=True)
class Recipe:
    """Few rows, and classes, need more regularizing. Few rows also leave time for more members."""

    rows: int
    numbers: int
    """How many columns are numbers."""
    has_classes: bool
    is_amount: bool = False
    """Whether the target is never negative and has a long tail."""

    def embedding(self) -> Iterator[str]:
        size = min(_NUMBER_SIZE, _MOST_EMBEDDED // max(self.numbers, 1))
        if self.numbers and size > 1:
            few, many = (30, 3) if self.has_classes else (5, 1)
            options = f"size: {size}, bins: 48, numbers: {self.numbers}, l1: {self._penalty(1)}"
            options += f", decay: {few if self.rows < _FEW_ROWS else many}" + ", dropout: 0.3" * self.has_classes
            yield "  # Each number gets a vector, which can bend at any of its quantiles."
            yield f"  - numeric_embedding: {{{options}}}"

    def layers(self) -> list[str]:
        """From a flat row of features to the last hidden layer."""
        hidden = f"  - dense: {{units: {_WIDTH}, activation: relu, kernel_initializer: lecun_uniform}}"
        return [
            with_comment(f"  - feature_selection: {{l1: {self._penalty(6)}}}", "learns what to ignore"),
            hidden,
            hidden,
        ]

    def train(self) -> list[str]:
        rows = self.rows
        if rows < _FEW_ROWS:
            members, epochs, steps = 16, 60, 1_200 if self.has_classes else 2_400
            batch_size = min(2 ** int(math.log2(max(rows / 10, 8))), 64)
        else:
            members, epochs, batch_size = (6, 30, 128) if rows < _MANY_ROWS else (2, 30, 512)
            steps = max(_ROWS_PER_MEMBER, _FEWEST_PASSES * rows) // batch_size
        decay = 0.2 if self.has_classes and rows < _FEW_ROWS else 0.1
        return [
            with_comment(f"  members: {members}", "their predictions are averaged"),
            *[with_comment("  loss: {tweedie: 1.3}", "for amounts with a long tail")] * self.is_amount,
            f"  optimizer: {{adamw: {{learning_rate: 0.004, beta_2: 0.99, weight_decay: {decay}}}}}",
            f"  schedule: {{linear: {{warmup: {steps // 20}, end: 0.3}}}}",
            with_comment("  average: true", "a member is the mean of its latest weights"),
            f"  batch_size: {batch_size}",
            f"  steps_per_epoch: {math.ceil(steps / epochs)}",
            with_comment(f"  epochs: {epochs}", "raise it if the last epoch is kept"),
            "  # Each member leaves some rows out. An ensemble still gains a little after its members have peaked.",
            f"  early_stopping: {{patience: {epochs // 2}, tolerance: 0.02}}",
            *[with_comment("  calibrate: true", "so that 80% sure is right 80% of the time")] * self.has_classes,
        ]

    def _penalty(self, strength: float) -> str:
        """A fixed amount for the whole table, so that it matters less as rows add evidence."""
        return f"{strength * (1 if self.has_classes else 0.3) / (self.rows + 2_000):.1e}"


def table_spec(name: str, section: Mapping[str, Any], found: Survey) -> str:
    target = found.target
    numbers = sum(len(found.types.get(kind, ())) for kind in ("numeric", "dates"))
    recipe = Recipe(found.rows, numbers, target.task == "classification", found.is_amount)
    unit = "label" if target.is_multilabel else "class" if target.classes else "target"
    nodes = [
        *_inputs(found, recipe),
        *recipe.layers(),
        with_comment("  - dense: {units: auto, kernel_initializer: zeros}", f"a unit for each {unit}"),
        *{"label": ["  - sigmoid"], "class": ["  - softmax"], "target": []}[unit],
    ]
    data = [*unstated(section, DEFAULT_ENCODING, _NOTES)]
    data += [with_comment("  # test: 0.2", "for a fair score of the final model")] * ("test" not in section)
    return spec_text(name, section, found, nodes, data, recipe.train())


def _inputs(found: Survey, recipe: Recipe) -> Iterator[str]:
    """They end in one flat node."""
    embedding = list(recipe.embedding())
    if found.embedded:
        yield f"  - input: {{name: categories, dtype: int32, columns: {inline_yaml(found.embedded)}}}"
        yield with_comment(f"  - embedding: {_CATEGORY_SIZE}", "a learned vector for each category")
        yield "  - flatten: {name: embedded}"
    if found.has_floats:
        yield with_comment("  - input: {name: features, dtype: float32}", "its shape comes from the data")
        yield from embedding
    if found.embedded and found.has_floats:
        yield f"  - concatenate: {{from: [embedded, {'numeric_embedding_0' if embedding else 'features'}]}}"
