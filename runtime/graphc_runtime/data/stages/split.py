"""The third stage: chooses the rows for training, validation, testing and a fold of cross-validation."""

import math
import warnings
from bisect import bisect_left

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns import Number
from graphc_runtime.data.containers import Table
from graphc_runtime.data.settings import DataSettings, is_size
from graphc_runtime.data.splits.assign import Splitter, are_too_lopsided, lacking_classes, merged_groups, size_of
from graphc_runtime.data.splits.copies import Repeats, near_copies
from graphc_runtime.data.splits.identity import ArrayRows, TableRows, glance, numbered
from graphc_runtime.data.splits.seen import Past, SeenRows, UnrecordedRows
from graphc_runtime.data.stages.description import Description
from graphc_runtime.data.targets.wild import are_slips, far_rows
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import counted, listed, shown

TOO_FEW_OF_A_CLASS = "it has too few rows of the rarer classes"
_HELD_OUT = {"validation": Past.VALIDATED, "test": Past.TESTED}


class Split(Struct, frozen=True):
    rows: Arrays
    """The rows of each part that has any, in their order in the data."""
    seen: SeenRows | None = None
    """What the model will have seen once it has trained on these."""
    why_no_choice: str = ""
    """Why the validation rows cannot tell a good epoch from a bad one, if they cannot."""
    notes: list[tuple[str, str]] = []
    """A topic and its text, for the summary."""
    member_folds: list[Array] = []


def split(description: Description, settings: DataSettings, seen: SeenRows | UnrecordedRows | None) -> Split:
    if settings.is_series and settings.split == "shuffled":
        raise GraphcError("a series needs `split: ordered`: shuffled windows would show the model its test rows")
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
    copies, notes = _copies(description, repeats) if settings.shuffles else (None, [])
    splitter = _splitter(description, settings, copies, seen.past(keys) if seen and settings.holds_out else None)
    parts = splitter.parts()

    if splitter.past is not None:
        notes += _notes_on_past(splitter.past, parts, settings)
    if settings.time and settings.shuffles and settings.split is None:
        advice = "to hold out the latest rows, set `data.split: ordered`"
        notes.append(("time", f"{listed(settings.time)} does not decide the split, which is shuffled; {advice}"))
    rows = {name: examples[part] for name, part in parts.items()}
    folds = splitter.member_folds(parts["train"]) if settings.member_folds else []
    if settings.member_folds and not folds and splitter.past is not None:
        message = "the members have no rows to be validated on, since the model has already trained on these"
        advice = "help: add new rows, give `validation` data of its own, or train a new model"
        warnings.warn(f"{message}; nothing will stop or calibrate them\n{advice}", GraphcWarning, stacklevel=2)
    scored = {**parts, "validation": np.concatenate(folds)} if folds else parts
    can_choose = "validation" not in scored or splitter.classes is None or _can_choose(splitter.classes, scored)
    seen = (seen or SeenRows()).after(keys, parts, glanced)
    chosen = Split(rows, seen, "" if can_choose else TOO_FEW_OF_A_CLASS, notes, [examples[fold] for fold in folds])
    return _without_slips(description, chosen) if settings.normalize == "robust" and not settings.horizon else chosen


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


def _copies(description: Description, repeats: Repeats | None) -> tuple[Array | None, list[tuple[str, str]]]:
    """A number for each example that is the same for its copies, and a note of them."""
    examples, identity, but = description.examples, description.identity, ""
    copies = repeats.originals(identity, examples) if repeats else None
    if near := near_copies(identity, examples) if isinstance(identity, TableRows) else None:
        copies, but = merged_groups(copies, near[1]), f" but for {shown(near[0])}"
    if copies is None:
        return None, []
    count = len(copies) - int(np.count_nonzero(np.bincount(copies)))
    return copies, [
        ("copies", f"{counted(count, 'row that repeats', 'rows that repeat')} another{but}, kept on its side")
    ]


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
    is_lopsided = np.ptp(classes[parts["train"]]) > 0 and are_too_lopsided(classes[parts["validation"]])
    return not is_lopsided and not len(lacking_classes(classes, parts["train"], parts["validation"]))


def _notes_on_past(past: Array, parts: Arrays, settings: DataSettings) -> list[tuple[str, str]]:
    for name in _HELD_OUT:
        if is_size(size := getattr(settings, name)) and size and name not in parts:
            message = f"there are no {name} rows: the model has already trained on those that could be held out"
            warnings.warn(
                f"{message}\nhelp: add new rows, or give `{name}` data of its own", GraphcWarning, stacklevel=3
            )
    trained = int(np.count_nonzero(past == Past.TRAINED))
    return [("seen", f"{counted(trained, 'row')} that the model has trained on, none of them held out")] * bool(trained)


def _without_slips(description: Description, chosen: Split) -> Split:
    """One target a thousand times too large would decide the whole loss. Held-out rows keep theirs, to be scored."""
    table, rows, notes, why = description.data, dict(chosen.rows), list(chosen.notes), chosen.why_no_choice
    assert isinstance(table, Table)
    for name in (
        name for each in description.draft.targets.values() if each.task == "regression" for name in each.columns
    ):
        values = table.parsed(name)
        if not len(far := far_rows(values, description.examples)):
            continue
        skipped = far[np.isin(far, rows["train"])] if are_slips(values[far]) else far[:0]
        row = (skipped if len(skipped) else far)[0]
        example = f"such as {values[row]:.7g} in {table.line_word} {table.lines[row]}"
        if len(skipped):
            rows["train"] = rows["train"][~np.isin(rows["train"], skipped)]
            advice = "if it is real, set `data.normalize: standard` to keep it"
            notes.append(
                ("skipped", f"{counted(len(skipped), 'training row')} with a wild target, {example}; {advice}")
            )
        else:
            advice = "if that marks a missing value, list it under `data.missing`"
            notes.append(("kept", f"{counted(len(far), 'row')} with a target far from the rest, {example}; {advice}"))
        if are_slips(values[far]) and np.isin(far, rows.get("validation", ())).any():
            why = "one wild target decides its loss"
    folds = [fold[np.isin(fold, rows["train"])] for fold in chosen.member_folds]
    return Split(rows, chosen.seen, why, notes, folds)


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
