"""Chooses the rows for training, validation, testing and a fold of cross-validation.

Rows go by their positions among the examples. They are put in one order, shuffled or by time, and each held-out part
is cut from the end of it.
"""

import math
from numbers import Integral
from typing import Any

import numpy as np
from msgspec import Struct

from graphc_runtime.data.containers.table import combined_codes
from graphc_runtime.data.settings import DataSettings, Fold, is_size
from graphc_runtime.data.splits.seen import Past
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import counted

FEWEST_TO_SPARE = 3
"""A class with fewer training rows than this keeps them all."""
_FEWEST_TO_CHOOSE = 10
_FEWEST_FOLDS = 10
"""So that a member of a small ensemble still trains on nine tenths of the rows."""


class Splitter(Struct, frozen=True):
    """Each array has a value for each example."""

    count: int
    settings: DataSettings
    classes: Array | None = None
    groups: Array | None = None
    """Rows with the same number stay on one side."""
    times: Array | None = None
    past: Array | None = None
    """What the model has done with each row before, which is the same throughout a group."""
    covers_classes: bool = True
    """Whether the validation rows get a row of each class that they lack."""

    def parts(self) -> Arrays:
        """The rows of each part that has any, in their order in the source."""
        settings, count = self.settings, self.count
        if not settings.holds_out:
            return {"train": np.arange(count, dtype=np.int32)}
        validation, test = size_of("validation", settings.validation, count), size_of("test", settings.test, count)
        if validation + test >= count:
            raise GraphcError(f"holding out {validation + test:,} of {counted(count, 'row')} leaves none to train on")
        rest, tested = self._hold_out(self._order(), test, Past.TESTED)
        parts = {"test": tested}
        if settings.fold:
            rest, parts["fold"] = self._fold(rest, settings.fold)
            validation = size_of("validation", settings.validation, len(rest))
        parts["train"], parts["validation"] = self._covering_classes(*self._hold_out(rest, validation, Past.VALIDATED))
        if not len(parts["train"]):
            raise self._too_few("to hold some out and train on the rest", len(rest))
        return {
            name: np.sort(parts[name]) for name in ("train", "validation", "test", "fold") if len(parts.get(name, ()))
        }

    def member_folds(self, train: Array) -> list[Array]:
        """Some of the training rows for each member, none for two. There are none if the rows are too few."""
        wanted, order = self.settings.member_folds, self._order()
        order = order[np.isin(order, train, kind="table")]
        order = order if self.past is None else order[self.past[order] < Past.TRAINED]
        count = max(wanted, _FEWEST_FOLDS)
        if len(self._group_starts(order)) < 2 * count:
            return []
        # From the end, since the first rows of the order are the only ones of the rarest classes.
        return [np.sort(part) for part in self._cut(order, count)[::-1][:wanted]]

    def _order(self) -> Array:
        """The rows of a group come together."""
        settings, groups = self.settings, self.groups
        if settings.shuffles and groups is None:
            return _shuffled(self.count, settings.seed, self.classes)
        rows = np.arange(self.count, dtype=np.int32)
        order = rows if self.times is None or settings.shuffles else rows[np.argsort(self.times, kind="stable")]
        if groups is None:
            return order
        ranks = np.empty(groups.max() + 1, np.int64)
        if not settings.shuffles:
            ranks[groups[order]] = rows  # the last assignment holds, so a group stands at its latest row
            return order[np.argsort(ranks[groups[order]], kind="stable")]
        classes = None
        if self.classes is not None:  # a group counts as its rarest class
            commonest_first = np.argsort(-np.bincount(self.classes)[self.classes], kind="stable")
            classes = np.empty(len(ranks), self.classes.dtype)
            classes[groups[commonest_first]] = self.classes[commonest_first]
        ranks[_shuffled(len(ranks), settings.seed, classes)] = np.arange(len(ranks))
        return rows[np.argsort(ranks[groups], kind="stable")]

    def _hold_out(self, order: Array, size: int, worst: Past) -> tuple[Array, Array]:
        """The other rows, and about `size` from the end whose past is no worse than `worst`."""
        pool = order
        if self.past is not None and size:
            pool = order[self.past[order] <= worst]
            if self.settings.shuffles:  # rows that were held out before stay so, and new ones give their share
                pool = pool[np.argsort(self.past[pool], kind="stable")]
                new = np.count_nonzero(self.past[pool] == Past.NOTHING)
                size = min(size, int(len(pool) - new) + math.ceil(new * size / len(order)))
        size = min(size, len(pool))
        if self.groups is not None and size:
            if self.settings.shuffles:  # a group much larger than the part would swamp it
                sizes = np.bincount(self.groups)[self.groups[pool]]
                pool = pool[sizes <= max(1.5 * size, int(sizes.min()))]
            starts = self._group_starts(pool)
            size = len(pool) - starts[np.abs(len(pool) - starts - size).argmin()]
        held = pool[len(pool) - size :]
        return order[: len(order) - size] if pool is order else _without(order, held, self.count), held

    def _fold(self, order: Array, fold: Fold) -> tuple[Array, Array]:
        """An ordered fold trains only on the rows before it, so there is one more part, which is never held out."""
        ordered = self.settings.is_ordered
        pool, count = order if self.past is None else order[self.past[order] < Past.TRAINED], fold.count + ordered
        if len(self._group_starts(pool)) < count:
            raise self._too_few(f"for {fold.count:,} folds", len(pool))
        parts = self._cut(pool, count)
        held = parts[fold.number + ordered]
        return _without(order, np.concatenate(parts[fold.number + 1 :]) if ordered else held, self.count), held

    def _cut(self, pool: Array, count: int) -> list[Array]:
        """Into parts of about equal size, between groups."""
        starts = self._group_starts(pool)
        even = np.cumsum([len(part) for part in np.array_split(pool, count)])[:-1]
        nearest = np.searchsorted((starts[1:] + starts[:-1]) / 2, even)
        # However uneven the groups, each part gets at least one.
        cuts = np.maximum.accumulate((nearest - np.arange(1, count)).clip(0, len(starts) - count)) + np.arange(1, count)
        return np.split(pool, starts[cuts])

    def _covering_classes(self, train: Array, validation: Array) -> tuple[Array, Array]:
        """Moves a row of each class that validation lacks into it, and as many as it can of common classes out."""
        classes, groups = self.classes, self.groups
        if classes is None or not (self.covers_classes and self.settings.shuffles and len(validation)):
            return train, validation
        if not len(lacking := lacking_classes(classes, train, validation)):
            return train, validation
        pool = train if self.past is None else train[self.past[train] < Past.TRAINED]
        last = np.full(classes.max() + 1, -1, np.int32)
        last[classes[pool]] = pool
        moved = last[lacking][last[lacking] >= 0]
        if groups is not None:
            moved = moved[np.bincount(groups)[groups[moved]] <= max(len(validation), self.count // 20)]
            moved = train[np.isin(groups[train], groups[moved])]
        kept = _without(train, moved, self.count)
        if not np.isin(classes[moved], classes[kept]).all():
            return train, validation
        is_first_of_class = np.isin(np.arange(len(validation)), np.unique(classes[validation], return_index=True)[1])
        spare = validation[~is_first_of_class][: len(moved) if groups is None and self.past is None else 0]
        return np.append(kept, spare), np.append(_without(validation, spare, self.count), moved)

    def _group_starts(self, order: Array) -> Array:
        return np.arange(len(order)) if self.groups is None else np.flatnonzero(np.diff(self.groups[order], prepend=-1))

    def _too_few(self, purpose: str, rows: int) -> GraphcError:
        if self.past is not None:
            return GraphcError(
                f"the rows that the model has not already trained on are too few {purpose}\nhelp: add new rows"
            )
        if self.groups is None:
            return GraphcError(f"{counted(rows, 'row')} outside the test set are too few {purpose}")
        noun = "group" if self.settings.group or self.settings.shuffles else "different time"
        return GraphcError(f"the rows have only {counted(int(self.groups.max()) + 1, noun)}, too few {purpose}")


def merged_groups(one: Array | None, other: Array | None) -> Array | None:
    """Rows that either puts together are together. Groups are numbered by their first rows, whatever their names."""
    partitions = [combined_codes([each]) for each in (one, other) if each is not None]
    if not partitions:
        return None
    leaders, before = np.arange(len(partitions[0])), None
    while before is None or (len(partitions) > 1 and (leaders != before).any()):
        before = leaders
        for codes in partitions:
            least = np.full(codes.max() + 1, len(leaders))
            np.minimum.at(least, codes, leaders)
            leaders = least[codes]
        leaders = leaders[leaders]
    return combined_codes([leaders])


def lacking_classes(classes: Array, train: Array, validation: Array) -> Array:
    """The classes that validation has no row of, although training could spare one."""
    in_train, in_validation = (np.bincount(classes[rows], minlength=classes.max() + 1) for rows in (train, validation))
    return np.flatnonzero((in_validation == 0) & (in_train >= FEWEST_TO_SPARE))


def are_too_lopsided(classes: Array) -> bool:
    """Whether nearly all rows are of one class, and the rest so few that a model could ignore them and score best."""
    others = len(classes) - int(np.bincount(classes).max())
    return others < min(_FEWEST_TO_CHOOSE, len(classes) / 8)


def size_of(key: str, size: Any, rows: int) -> int:
    """How many rows the value of `validation` or `test` asks for."""
    if not is_size(size) or not size:
        return 0
    if isinstance(size, bool) or not (0 < size < 1 or (isinstance(size, Integral) and int(size) > 0)):
        raise GraphcError(f"`{key}` must be a share between 0 and 1, a number of rows or data, not {size}")
    return int(size) if size >= 1 else max(1, round(float(size) * rows))


def _without(rows: Array, others: Array, count: int) -> Array:
    is_kept = np.ones(count, bool)
    is_kept[others] = False
    return np.asarray(rows[is_kept[rows]])


def _shuffled(rows: int, seed: int, classes: Array | None) -> Array:
    """A random order in which every run of rows holds each class in proportion. One row of each class comes first."""
    order = np.arange(rows, dtype=np.int32)
    np.random.default_rng(seed).shuffle(order)
    if classes is None:
        return order
    narrow = classes.astype(np.min_scalar_type(classes.max()))  # NumPy sorts these by radix
    order = order[np.argsort(narrow[order], kind="stable")]
    places = np.concatenate([np.append(0, np.arange(1.5, count) / count) for count in np.bincount(classes) if count])
    return order[np.argsort(places, kind="stable")]
