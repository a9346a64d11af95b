"""The third stage: chooses the rows for training, validation, testing and a fold of cross-validation."""

import math
import warnings
from bisect import bisect_left

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns import Number, outliers
from graphc_runtime.data.containers import Table
from graphc_runtime.data.settings import DataSettings, is_size
from graphc_runtime.data.splits.assign import Splitter, lacking_classes, merged_groups, size_of
from graphc_runtime.data.splits.copies import Repeats
from graphc_runtime.data.splits.identity import ArrayRows, glance, numbered
from graphc_runtime.data.splits.seen import Past, SeenRows, UnrecordedRows
from graphc_runtime.data.stages.description import Description
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import counted

_HELD_OUT = {"validation": Past.VALIDATED, "test": Past.TESTED}


class Split(Struct, frozen=True):
    rows: Arrays
    """The rows of each part that has any, in their order in the data."""
    seen: SeenRows | None = None
    """What the model will have seen once it has trained on these."""
    can_choose: bool = True
    """Whether the validation rows hold the classes that they need to choose an epoch."""
    notes: list[tuple[str, str]] = []
    """A topic and its text, for the summary."""


def split(description: Description, settings: DataSettings, seen: SeenRows | UnrecordedRows | None) -> Split:
    if settings.window and settings.split == "shuffled":
        raise GraphcError("`data.window` needs `split: ordered`: shuffled windows would show the model its test rows")
    examples, identity = description.examples, description.identity
    is_whole = isinstance(identity, ArrayRows) and not settings.holds_out and description.weights is None
    glanced = glance(identity.given) if isinstance(identity, ArrayRows) and is_whole else None
    if isinstance(seen, SeenRows) and glanced is not None and glanced == seen.glance:
        return Split({"train": examples}, seen)

    keys, repeats = _keys(description)
    if isinstance(seen, UnrecordedRows):
        seen = _recovered(description, keys, seen)
        if seen is None and settings.holds_out:
            message = "this model is from graphc 0.1.0, which kept no record of its rows, so these are taken to be new"
            warnings.warn(message, GraphcWarning, stacklevel=2)
    copies = repeats.originals(identity, examples) if repeats and settings.shuffles else None
    splitter = _splitter(description, settings, copies, seen.past(keys) if seen and settings.holds_out else None)
    parts = splitter.parts()

    notes = []
    if copies is not None:
        count = int(np.count_nonzero(copies != np.arange(len(copies))))
        notes.append(("copies", f"{counted(count, 'row')} that repeat another, kept on its side"))
    if splitter.past is not None:
        notes += _notes_on_past(splitter.past, parts, settings)
    rows = {name: examples[part] for name, part in parts.items()}
    can_choose = "validation" not in parts or splitter.classes is None or _can_choose(splitter.classes, parts)
    if settings.normalize == "robust":
        rows, wild = _without_wild_targets(description, rows)
        notes += wild
    return Split(rows, (seen or SeenRows()).after(keys, parts, glanced), can_choose, notes)


def recorded_split(description: Description, seen: SeenRows | UnrecordedRows) -> Split:
    """The rows that were in each part of the last fit, wherever they are in the data now."""
    keys, _ = _keys(description)
    recorded = _recovered(description, keys, seen) if isinstance(seen, UnrecordedRows) else seen
    if recorded is None or not recorded.limit:
        raise GraphcError(
            "the data is not that which the model was split from, and graphc 0.1.0 kept no record of its rows\n"
            "help: give `evaluate` rows that you know to be new"
        )
    past, rows = recorded.past(keys), {}
    for name, state in {"train": Past.TRAINED, **_HELD_OUT}.items():
        if name == "train" or len(getattr(recorded, name)):
            rows[name] = description.examples[past == state]
    return Split(rows, recorded)


def split_as_version_1(description: Description, settings: DataSettings, count: int | None = None) -> Split:
    """As graphc 0.1.0 split the first `count` examples, with no regard for copies or rare classes."""
    examples = description.examples[:count]
    is_stratified = description.classes is not None and any(each.classes for each in description.draft.targets.values())
    classes = description.classes[examples] if description.classes is not None and is_stratified else None
    parts = Splitter(len(examples), settings, classes, covers_classes=False).parts()
    return Split({name: examples[part] for name, part in parts.items()})


def _keys(description: Description) -> tuple[Array, Repeats | None]:
    """A different key for each example."""
    hashes = description.identity.hashes()
    hashes = hashes if len(hashes) == len(description.examples) else hashes[description.examples]
    repeats = Repeats.among(hashes)
    return hashes if repeats is None else numbered(hashes, repeats.occurrences), repeats


def _splitter(description: Description, settings: DataSettings, copies: Array | None, past: Array | None) -> Splitter:
    examples = description.examples
    if not settings.holds_out:
        return Splitter(len(examples), settings)
    given = description.classes, description.groups, description.times
    classes, groups, times = (None if each is None else each[examples] for each in given)
    # Rows of one instant stay together, so that no series shows the model a day on which another is tested.
    is_panel = groups is None and times is not None and settings.is_ordered and len(np.unique(times)) < len(times)
    groups = merged_groups(times if is_panel else groups, copies)
    if past is not None and groups is not None:
        worst = np.zeros(groups.max() + 1, past.dtype)
        np.maximum.at(worst, groups, past)
        past = worst[groups]
    return Splitter(len(examples), settings, classes, groups, times, past if past is not None and past.any() else None)


def _can_choose(classes: Array, parts: Arrays) -> bool:
    is_one_class = np.ptp(classes[parts["validation"]]) == 0 < np.ptp(classes[parts["train"]])
    return not is_one_class and not len(lacking_classes(classes, parts["train"], parts["validation"]))


def _notes_on_past(past: Array, parts: Arrays, settings: DataSettings) -> list[tuple[str, str]]:
    for name in _HELD_OUT:
        if is_size(size := getattr(settings, name)) and size and name not in parts:
            message = f"there are no {name} rows: the model has already trained on those that could be held out"
            warnings.warn(
                f"{message}\nhelp: add new rows, or give `{name}` data of its own", GraphcWarning, stacklevel=3
            )
    trained = int(np.count_nonzero(past == Past.TRAINED))
    return [("seen", f"{counted(trained, 'row')} that the model has trained on, none of them held out")] * bool(trained)


def _without_wild_targets(
    description: Description, rows: dict[str, Array]
) -> tuple[dict[str, Array], list[tuple[str, str]]]:
    """One target a thousand times too large would decide the whole loss. Test rows keep theirs, to be scored."""
    table, notes = description.data, []
    assert isinstance(table, Table)
    for name in (
        name for each in description.draft.targets.values() if each.task == "regression" for name in each.columns
    ):
        values = table.parsed(name)
        sample = outliers.sorted_sample(values[rows["train"]])
        least, most = outliers.fences(sample)
        tame = sample[(sample >= least) & (sample <= most)]
        margin = 10 * (tame[-1] - tame[0])
        is_wild = (values < min(least, tame[0] - margin)) | (values > max(most, tame[-1] + margin))
        learned = {part: rows[part] for part in ("train", "validation") if part in rows}
        wild = np.concatenate([part[is_wild[part]] for part in learned.values()])
        if 0 < len(wild) <= 1 + len(rows["train"]) // 100:
            rows = rows | {part: kept for part, each in learned.items() if len(kept := each[~is_wild[each]])}
            example = f"{values[wild[0]]:.7g} in {table.line_word} {table.lines[wild[0]]}"
            notes.append(("skipped", f"{counted(len(wild), 'row')} with a wild target, such as {example}"))
    return rows, notes


def _recovered(description: Description, keys: Array, seen: UnrecordedRows) -> SeenRows | None:
    """The record that an old model would have made, if the data, or the start of it, is what it was trained on."""
    settings, count = DataSettings.of(seen.section), len(keys)

    def trained_on(total: int) -> int:
        return total - size_of("validation", settings.validation, total) - size_of("test", settings.test, total)

    first = bisect_left(range(count + 1), seen.rows, key=trained_on)
    for total in (total for total in (count, *range(first - 2, first + 4)) if 0 < total <= count):
        if trained_on(total) == seen.rows:
            rows = split_as_version_1(description, settings, total).rows
            if _gives_stored_means(description, rows["train"], settings, is_whole=total == count):
                parts = {name: np.searchsorted(description.examples, part) for name, part in rows.items()}
                return SeenRows().after(keys, parts, None)
    # As many rows, but in another order: any of them may have been trained on.
    return SeenRows(limit=0) if trained_on(count) == seen.rows else None


def _gives_stored_means(description: Description, train: Array, settings: DataSettings, is_whole: bool) -> bool:
    """Where the model stores no mean to compare with, only the number of rows can tell."""
    table = description.data
    numbers = [each for each in description.draft.encoders if isinstance(each, Number) and each.scale != 1]
    if not (isinstance(table, Table) and numbers) or settings.normalize == "minmax":
        return is_whole
    rows = slice(train[-1] + 1) if settings.window else train
    means = (np.nan_to_num(table.parsed(each.column)[rows], nan=each.fill).mean() for each in numbers[:3])
    return all(
        math.isclose(mean, each.offset, abs_tol=1e-6 * each.scale)
        for mean, each in zip(means, numbers[:3], strict=True)
    )
