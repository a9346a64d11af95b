"""The recipe for a table: a small ensemble of perceptrons, whose numbers are embedded along their quantiles."""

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

_CATEGORY_SIZE, _WIDTH = 16, 128
_MOST_EMBEDDED = 1024
"""A wider table's numbers get shorter vectors, so that all of them together are about this wide."""
_ROWS_PER_MEMBER = 600_000
"""How many rows a member trains on in all, counting each pass, unless that would be too few or too many passes."""


@dataclass(frozen=True)
class Recipe:
    """It depends only on the table's size, and on whether the target is classes, which need more regularizing."""

    rows: int
    numbers: int
    """How many columns are numbers."""
    has_classes: bool

    def layers(self) -> Iterator[str]:
        """From a flat row of features to the last hidden layer."""
        for _ in range(2):
            yield f"  - dense: {{units: {_WIDTH}, activation: relu, kernel_initializer: lecun_uniform}}"
            if self.has_classes:
                yield "  - dropout: 0.1"

    def embedding(self) -> Iterator[str]:
        size, few = min(8, _MOST_EMBEDDED // max(self.numbers, 1)), self.rows < 3_000
        if self.numbers and size > 1:
            options = f"size: {size}, numbers: {self.numbers}, decay: {(5 if few else 2) if self.has_classes else 1}"
            options += ", dropout: 0.15" * self.has_classes + f", l1: {self._penalty}"
            yield with_comment(f"  - numeric_embedding: {{{options}}}", "a curve for each number")

    def selection(self) -> str:
        return with_comment(f"  - scale: {{l1: {self._penalty}}}", "learns what to ignore")

    def train(self) -> list[str]:
        rows = self.rows
        batch_size = min(
            max(2 ** int(math.log2(max(rows / 10, 1))), 8), 64 if rows < 3_000 else 128 if rows < 10**5 else 512
        )
        members = 10 if rows < 3_000 else 6 if rows < 10**5 else 2
        epochs = 60 if rows < 3_000 else 30 if rows < 10**6 else 10
        passes = min(max(_ROWS_PER_MEMBER / rows, 5), 30 if rows > 10**6 else math.inf)
        steps = passes * rows / batch_size if rows >= 3_000 else 1_200 if self.has_classes else 2_400
        decay = 0.2 if self.has_classes and rows < 3_000 else 0.1
        return [
            with_comment(f"  members: {members}", "their predictions are averaged"),
            f"  optimizer: {{adamw: {{learning_rate: 0.004, beta_2: 0.99, weight_decay: {decay}}}}}",
            f"  schedule: {{linear: {{warmup: {round(steps / 20)}, end: 0.3}}}}",
            with_comment("  average: true", "a member is the mean of its latest weights"),
            f"  batch_size: {batch_size}",
            f"  steps_per_epoch: {math.ceil(steps / epochs)}",
            with_comment(f"  epochs: {epochs}", "raise it if the best epoch is among the last"),
            with_comment(f"  early_stopping: {epochs // 3}", "by rows that each member leaves out"),
            *[with_comment("  calibrate: true", "so that 80% means right 80% of the time")] * self.has_classes,
        ]

    @property
    def _penalty(self) -> str:
        """A fixed amount for the whole table, so that it matters less as rows add evidence."""
        return f"{(1 if self.has_classes else 0.3) / (self.rows + 2_000):.1e}"


def table_spec(name: str, section: Mapping[str, Any], found: Survey) -> str:
    target = found.target
    numbers = sum(len(found.types.get(kind, ())) for kind in ("numeric", "dates"))
    recipe = Recipe(found.rows, numbers, target.task == "classification")
    unit = "label" if target.is_multilabel else "class" if target.classes else "target"
    nodes = [
        *_inputs(found, recipe),
        recipe.selection(),
        *recipe.layers(),
        with_comment("  - dense: {units: auto, kernel_initializer: zeros}", f"a unit for each {unit}"),
        *{"label": ["  - sigmoid"], "class": ["  - softmax"], "target": []}[unit],
    ]
    data = [*unstated(section, DEFAULT_ENCODING, _NOTES)]
    data += [with_comment("  # test: 0.2", "for a fair score of the final model")] * ("test" not in section)
    return spec_text(name, section, found, nodes, data, recipe.train())


def _inputs(found: Survey, recipe: Recipe) -> Iterator[str]:
    """They end in one flat node."""
    if found.embedded:
        yield f"  - input: {{name: categories, dtype: int32, columns: {inline_yaml(found.embedded)}}}"
        yield with_comment(f"  - embedding: {_CATEGORY_SIZE}", "a learned vector for each category")
        yield "  - flatten: {name: embedded}"
    if found.has_floats:
        yield with_comment("  - input: {name: features, dtype: float32}", "its shape comes from the data")
        yield from (embedding := list(recipe.embedding()))
    if found.embedded and found.has_floats:
        yield f"  - concatenate: {{from: [embedded, {'numeric_embedding_0' if embedding else 'features'}]}}"
