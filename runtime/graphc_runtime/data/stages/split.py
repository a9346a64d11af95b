"""The third stage: chooses the rows for training, validation, testing and a fold of cross-validation."""

from numbers import Integral
from typing import Any

import numpy as np

from graphc_runtime.data.settings import DataSettings, Fold, is_size
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import counted


def split(examples: Array, classes: Array | None, settings: DataSettings) -> Arrays:
    """The rows of each split that has any, in their order in the source. `classes` has a label for every row."""
    if settings.window and settings.split == "shuffled":
        raise GraphcError("`data.window` needs `split: ordered`: shuffled windows would show the model its test rows")
    examples, count = examples.astype(np.int32), len(examples)
    if not settings.holds_out:
        return {"train": examples}
    validation, test = _size("validation", settings.validation, count), _size("test", settings.test, count)
    if validation + test >= count:
        raise GraphcError(f"holding out {validation + test:,} of {counted(count, 'row')} leaves none to train on")
    if settings.shuffles:
        examples = examples[_shuffled(count, settings.seed, None if classes is None else classes[examples])]
    parts = np.split(examples, [count - validation - test, count - test])
    splits = dict(zip(("train", "validation", "test"), parts, strict=True))
    if settings.fold:
        splits |= _folded(examples[: count - test], settings.fold, settings)
    return {name: np.sort(rows) for name, rows in splits.items() if len(rows)}


def _folded(rows: Array, fold: Fold, settings: DataSettings) -> dict[str, Array]:
    """An ordered fold trains only on the rows before it, so there is one more part, which is never held out."""
    ordered = settings.is_ordered
    parts = np.array_split(rows, fold.count + ordered)
    held = parts.pop(fold.number + ordered)
    rest = np.concatenate(parts[: fold.number + 1] if ordered else parts)
    train = len(rest) - _size("validation", settings.validation, len(rest))
    if len(rows) < fold.count + ordered or train < 1:
        raise GraphcError(f"{counted(len(rows), 'row')} outside the test set are too few for {fold.count:,} folds")
    return {"train": rest[:train], "validation": rest[train:], "fold": held}


def _size(key: str, size: Any, rows: int) -> int:
    if not is_size(size) or not size:
        return 0
    if isinstance(size, bool) or not (0 < size < 1 or (isinstance(size, Integral) and int(size) > 0)):
        raise GraphcError(f"`{key}` must be a share between 0 and 1, a number of rows or data, not {size}")
    return int(size) if size >= 1 else max(1, round(float(size) * rows))


def _shuffled(rows: int, seed: int, classes: Array | None) -> Array:
    """A random order in which every run of rows holds each class in proportion. One row of each class comes first."""
    order = np.random.default_rng(seed).permutation(rows)
    if classes is None:
        return order
    order = order[np.argsort(classes[order], kind="stable")]
    counts = np.unique(classes, return_counts=True)[1]
    rank = np.arange(rows) - np.repeat(np.cumsum(counts) - counts, counts)
    return order[np.argsort(np.where(rank, rank + 0.5, 0) / np.repeat(counts, counts), kind="stable")]
