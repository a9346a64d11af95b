"""Holds out rows for validation and testing."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.data.settings import Fold, Settings
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import counted


def is_size(value: Any) -> bool:
    return value is not None and isinstance(value, Real)


def holds_out(settings: Settings) -> bool:
    return bool(settings.fold) or any(is_size(size) and size for size in (settings.validation, settings.test))


def is_ordered(settings: Settings) -> bool:
    if settings.window and settings.split == "shuffled":
        raise GraphcError("`data.window` needs `split: ordered`: shuffled windows would show the model its test rows")
    return bool(settings.window) or settings.split == "ordered"


def hold_out(rows: Array, settings: Settings, classes: Array | None = None) -> dict[str, NDArray[np.int32]]:
    """The rows of each split that has any, in their order in the source. `classes` has a label for each of `rows`."""
    validation, test = (_size(key, getattr(settings, key), len(rows)) for key in ("validation", "test"))
    if validation + test >= len(rows):
        raise GraphcError(f"holding out {validation + test:,} of {counted(len(rows), 'row')} leaves none to train on")
    in_order = is_ordered(settings) or not holds_out(settings)
    order = np.arange(len(rows)) if in_order else _shuffled(len(rows), settings.seed, classes)
    parts = np.split(order, [len(rows) - validation - test, len(rows) - test])
    splits = dict(zip(("train", "validation", "test"), parts, strict=True))
    if settings.fold:
        splits |= _folded(order[: len(rows) - test], settings.fold, settings)
    return {name: rows[np.sort(part.astype(np.int32))].astype(np.int32) for name, part in splits.items() if len(part)}


def _folded(order: Array, fold: Fold, settings: Settings) -> dict[str, Array]:
    """Where order matters, a fold trains only on the rows before it, so a first stretch is never held out."""
    ordered = is_ordered(settings)
    parts = np.array_split(order, fold.count + ordered)
    held = parts.pop(fold.number + ordered)
    rest = np.concatenate(parts[: fold.number + 1] if ordered else parts)
    train = len(rest) - _size("validation", settings.validation, len(rest))
    if len(order) < fold.count + ordered or train < 1:
        raise GraphcError(f"{counted(len(order), 'row')} outside the test set are too few for {fold.count:,} folds")
    return {"train": rest[:train], "validation": rest[train:], "fold": held}


def _size(key: str, size: Any, rows: int) -> int:
    if not is_size(size) or not size:
        return 0
    if isinstance(size, bool) or not (0 < size < 1 or (isinstance(size, Integral) and int(size) > 0)):
        raise GraphcError(f"`{key}` must be a share between 0 and 1, a number of rows or data, not {size}")
    return int(size) if size >= 1 else max(1, round(float(size) * rows))


def _shuffled(rows: int, seed: int, classes: Array | None) -> Array:
    """A random order. Every stretch of it holds each class in proportion, and one row of each comes first."""
    order = np.random.default_rng(seed).permutation(rows)
    if classes is None:
        return order
    order = order[np.argsort(classes[order], kind="stable")]
    counts = np.unique(classes, return_counts=True)[1]
    rank = np.arange(rows) - np.repeat(np.cumsum(counts) - counts, counts)
    return order[np.argsort(np.where(rank, rank + 0.5, 0) / np.repeat(counts, counts), kind="stable")]
