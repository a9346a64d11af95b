"""The rows that a model gets most wrong, told in the data's own terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from graphc.state import ModelState
from graphc.visual.images import as_images, png
from graphc_runtime.data import DataSplit, Table, TargetEncoding, as_text
from graphc_runtime.typing import Array

MOST_ROWS, MOST_PICTURES, MOST_VALUES = 12, 24, 4


@dataclass
class Row:
    place: str
    """A table's line, or an array's index."""
    loss: float
    outcomes: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By output: what was actual, and what was predicted."""
    cells: dict[str, str] = field(default_factory=dict)
    pictures: dict[str, bytes] = field(default_factory=dict)


def worst_rows(state: ModelState, split: DataSplit, table: Table | None, columns: Sequence[str]) -> list[Row]:
    """The rows with the highest loss, highest first. `table` is what the split was encoded from."""
    programs, preprocessing = state.programs, state.programs.preprocessing
    losses = programs.row_losses(split)
    order = np.argpartition(-losses, min(MOST_PICTURES, len(losses)) - 1)[:MOST_PICTURES]
    order = order[np.lexsort((order, -losses[order]))]
    numbers = split.row_numbers()[order]
    worst = split.take(numbers)
    rows = [Row(f"index {number}", float(loss)) for number, loss in zip(numbers, losses[order], strict=True)]

    images = {name: as_images(encoding, worst.inputs[name]) for name, encoding in preprocessing.inputs.items()}
    for name, shown in images.items():
        _add_pictures(rows, name, shown, shown)
    outputs = programs.predict(worst, decoded=False)
    for name, target in preprocessing.targets.items():
        if target.input and (originals := images[target.input]) is not None:
            _add_pictures(rows, f"{target.input}, rebuilt", target.decode(target.point(outputs[name])), originals)
            continue
        if baselines := worst.baselines:
            pairs = zip(_listed(baselines.actual), _listed(baselines.decode(outputs[name])), strict=True)
        else:
            pairs = zip(_actual(target, worst.targets[name]), _predicted(target, outputs[name]), strict=True)
        for row, pair in zip(rows, pairs, strict=True):
            row.outcomes[name] = pair

    if table is not None:
        source = table.take(preprocessing.table_rows(split)[order])
        cells = {column: as_text(source[column]).cells() for column in columns}
        for index, row in enumerate(rows):
            row.place = f"{source.line_word} {source.lines[index]}"
            row.cells = {column: values[index] for column, values in cells.items()}
    return rows if rows[0].pictures else rows[:MOST_ROWS]


def actual_values(target: TargetEncoding, encoded: Array) -> Array:
    """A regression's targets, back in their own units."""
    return target.decode(encoded * np.float32(target.factor))


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def _add_pictures(rows: list[Row], title: str, values: Array | None, like: Array | None) -> None:
    if values is not None and like is not None:
        for row, image in zip(rows, values.reshape(like.shape), strict=True):
            row.pictures[title] = png(image, like.min(), like.max())


def _actual(target: TargetEncoding, encoded: Array) -> list[str]:
    if target.task == "regression":
        return _listed(actual_values(target, encoded))
    return _listed(np.array(target.classes)[encoded] if encoded.dtype == np.int32 else target.labels(encoded))


def _predicted(target: TargetEncoding, outputs: Array) -> list[str]:
    if target.task == "regression":
        return _listed(target.decode(target.point(outputs)))
    labels = _listed(target.labels(outputs))
    if target.classes is None or outputs.ndim > 2:
        return labels
    return [f"{label} ({p:.0%})" for label, p in zip(labels, target.class_probabilities(outputs).max(-1), strict=True)]


def _listed(values: Array) -> list[str]:
    """The first few values of each row."""
    flat, show = values.reshape(len(values), -1), number if values.dtype.kind == "f" else str
    return [", ".join(map(show, row[:MOST_VALUES])) + ", …" * (len(row) > MOST_VALUES) for row in flat]
