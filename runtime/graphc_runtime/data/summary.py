"""Tells the user, in a few lines, all that was decided about the data."""

from collections.abc import Iterable, Iterator, Mapping
from copy import replace

import numpy as np

from graphc_runtime.data.columns import Calendar, Category, MissingFlag, Number, Words
from graphc_runtime.data.columns.categorical import MOST_ONE_HOT
from graphc_runtime.data.columns.conversions import Amounts
from graphc_runtime.data.columns.notices import describe_skipped
from graphc_runtime.data.containers import DataSplit, Table
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.settings import DataSettings
from graphc_runtime.data.stages.description import Description
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.wording import counted, listed, shown

type Notes = Iterable[tuple[str, str]]
"""Each a topic and its text. One with no text is left out."""


def summarize(
    source: str,
    description: Description,
    fitted: Preprocessing,
    splits: Mapping[str, DataSplit],
    settings: DataSettings,
    on_split: Notes,
    why_no_choice: str,
) -> list[str]:
    sizes = ", ".join(f"{len(splits[name]):,} {name}" for name in ("train", "validation", "test") if name in splits)
    if settings.shuffles:
        method = f"shuffled{'' if description.classes is None else ', stratified'}, seed {settings.seed}"
    else:
        method = f"ordered by {listed(settings.time)}" if settings.time else "ordered"
    method += f", grouped by {shown(settings.group)}" * bool(settings.group)
    sizes += f" ({method})" * settings.holds_out
    unfit = why_no_choice and f"{why_no_choice}, so it chooses no epoch"
    on_rows = [("split", sizes), *on_split, ("validation", unfit)]
    return lines([*data_notes(source, description, fitted), *on_rows, *column_notes(description, fitted)])


def lines(notes: Notes) -> list[str]:
    return [f"{topic + ':':<12}{text}" for topic, text in notes if text]


def data_notes(source: str, description: Description, fitted: Preprocessing) -> Notes:
    tasks = [("task", _task(target)) for target in fitted.targets.values()]
    table, targets = description.data, fitted.targets.values()
    merged = listed(note for each in targets if isinstance(table, Table) for note in _merged_spellings(table, each))
    return [("data", source), ("skipped", describe_skipped(description.skipped)), *tasks, ("merged", merged)]


def _merged_spellings(table: Table, target: TargetEncoding) -> Iterator[str]:
    if not (target.classes and target.dtype == "int32" and target.columns) or not isinstance(target.classes[0], str):
        return
    for label in table.labels(target.columns[0]).values:
        if label and (index := target.class_index(label)) is not None and target.classes[index] != label:
            yield f"{label} as {target.classes[index]}"


def column_notes(description: Description, fitted: Preprocessing, most: int = 12) -> Iterator[tuple[str, str]]:
    """`most` is how many columns of each kind to name."""
    if description.weights is not None:
        yield "weights", shown(fitted.weight or "sample_weight")
    if timeline := description.timeline:
        order = (
            f"in the order of {listed(fitted.times)}"
            if fitted.times
            else "in the data's own order: no column tells the time"
        )
        uneven = "; the times are uneven, so each row is a step" * (bool(fitted.times) and not fitted.spacing)
        yield "window", f"{counted(fitted.window or 0, 'row')}, {order}{uneven}"
        if forecaster := fitted.forecaster:
            season = f" and a season of {forecaster.season:,}" * (forecaster.season > 1)
            yield "forecast", f"{counted(forecaster.horizon, 'step')} at once, from each window's own level{season}"
            yield "known", listed(forecaster.known)
        yield "series", f"{int(timeline.series.max()) + 1:,}, by {listed(fitted.series)}" if fitted.series else ""
        yield "gaps", timeline.describe_gaps()
    for node in fitted.inputs.values():
        if not node.encoders:
            scaling = ", divided by 255" if node.factor != 1 else ", normalized" if node.scale else ""
            yield "input", f"{shown(node.name)} {node.shape}{scaling}"
    if not isinstance(table := description.data, Table):
        return
    parts = [part for encoding in fitted.inputs.values() for part in encoding.encoders]
    numbers = [encoder for encoder in fitted.encoders if isinstance(encoder, Number)]
    cycles = {part.column: part.cycles for part in parts if isinstance(part, Calendar)}
    flagged = {part.column for part in parts if isinstance(part, MissingFlag)}
    yield "numbers", listed((_number(each, fitted) for each in numbers if not each.is_date), most)
    yield (
        "dates",
        listed((f"{n.column} ({listed(['trend', *cycles.get(n.column, ())])})" for n in numbers if n.is_date), most),
    )
    yield "categories", listed((_category(each) for each in fitted.encoders if isinstance(each, Category)), most)
    yield "text", listed(f"{e.column} ({len(e.vocabulary):,} words)" for e in fitted.encoders if isinstance(e, Words))
    # The steps of a gap are counted under `gaps`.
    absent = int(np.count_nonzero(timeline.is_filler)) if timeline else 0
    gappy = [replace(each, filled=each.filled - absent) for each in numbers if each.filled > absent]
    yield "filled", listed((_filled(each, bool(fitted.window), each.column in flagged) for each in gappy), 6)
    if features := description.features:
        yield "clipped", listed(filter(None, (_clipped(each, table) for each in numbers)), 6)
        dropped = sorted(set(features.optional).difference(features.left_out, fitted.columns))
        reasons = {**features.left_out, **dict.fromkeys(dropped, "empty")}
        yield "left out", listed((f"{name} ({reason})" for name, reason in reasons.items()), most=100)


def _task(target: TargetEncoding) -> str:
    if target.input:
        return f"reproducing {shown(target.input)}"
    task = f"{target.task} of {listed(target.columns)}" if target.columns else target.task
    if target.classes:
        return f"{task} into {counted(len(target.classes), 'class', 'classes')}: {listed(target.classes)}"
    return task + ", each a yes or a no" * target.is_multilabel


def _number(number: Number, fitted: Preprocessing) -> str:
    conversion = fitted.conversions.get(number.column)
    facts = [f"in {conversion.unit}"] if isinstance(conversion, Amounts) else []
    facts += ["long-tailed"] * bool(number.curve)
    return number.column + f" ({listed(facts)})" * bool(facts)


def _filled(number: Number, is_series: bool, is_flagged: bool) -> str:
    fill = "the value before" if is_series else number.spelled(number.fill)
    return f"{number.column} ({counted(number.filled, 'cell')} with {fill}{', and flagged' * is_flagged})"


def _clipped(number: Number, table: Table) -> str | None:
    if not number.limits:
        return None
    values, (low, high) = table.parsed(number.column), number.limits
    if not len(rows := np.flatnonzero((values < low) | (values > high))):
        return None
    row = rows[np.abs(values[rows] - number.fill).argmax()]
    others = f" and {len(rows) - 1:,} more" * (len(rows) > 1)
    return f"{number.column} ({number.spelled(values[row])} in {table.line_word} {table.lines[row]}{others})"


def _category(encoder: Category) -> str:
    commonest = "the commonest " * (encoder.width == MOST_ONE_HOT)
    return f"{encoder.column} ({commonest}{len(encoder.values):,}{', embedded' * (encoder.start is not None)})"
