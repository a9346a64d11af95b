"""Looks a table over for `graphc init`: what each column holds, and the encoding that suits it."""

import re
from collections.abc import Mapping, Sequence
from copy import replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns import Category, Number, Words, outliers, types
from graphc_runtime.data.columns.conversions import Dates
from graphc_runtime.data.containers import Table
from graphc_runtime.data.pipeline import settings_of
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.readers import DataSource, ReadOptions, TableSource, open_source
from graphc_runtime.data.series.examples import backtest_steps
from graphc_runtime.data.settings import TextOptions
from graphc_runtime.data.signature import InputSignature, OutputSignature, Signature
from graphc_runtime.data.stages.describe_table import describe_table
from graphc_runtime.data.stages.description import Description
from graphc_runtime.data.stages.fit import fit
from graphc_runtime.data.stages.read import read
from graphc_runtime.data.stages.requirements import Requirements
from graphc_runtime.data.summary import column_notes, data_notes, lines
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array

MOST_ONE_HOT = 24
"""A column of more categories than this gets an embedding."""
_ROOM_FOR_FLAGS = 2**26
"""How many values of the whole encoded table may go to one-hot categories, and how many to words."""
_CLASS_NAMES = re.compile(r"(?i)(.*[\W_])?(target|label|class|category|type|species|digit)([\W_]id)?")
_MOST_CLASSES = 30
_FEWEST_GROUPS = 20
_USUAL_MARKERS = (-99, -200, -999, -9999, -99999)


class Forecast(Struct, frozen=True):
    """What was chosen for a forecaster."""

    horizon: int
    window: int
    season: int
    backtest: int
    known: tuple[str, ...]


class Survey(Struct, frozen=True):
    rows: int
    target: TargetEncoding
    is_task_in_doubt: bool
    """Whether the target is a few whole numbers, which could be classes or a quantity."""
    types: dict[str, Any]
    """The keys of a `data` section that say what each column was taken for."""
    embedded: list[str]
    has_floats: bool
    """Whether any column is not `embedded`."""
    markers: dict[int, list[str]]
    """Numbers such as -999 that stand far below all the rest of a column, and the columns where they do."""
    subject: str | None
    """A column such as `patient_id` whose values repeat, and which may be wanted as `data.group`."""
    summary: list[str]
    is_amount: bool
    forecast: Forecast | None = None


def survey(section: Mapping[str, Any], x: Path | None) -> Survey:
    """`section` holds what the user has said of the data. The rows are not split, and not encoded."""
    opened: dict[str, DataSource] = {}
    description, fitted = _study(section, x, opened)
    table, [target] = description.data, fitted.targets.values()
    assert isinstance(table, Table)
    in_doubt = "task" not in section and not fitted.forecaster and _may_be_classes(table, target)
    if in_doubt and _CLASS_NAMES.fullmatch(target.columns[0]):
        description, fitted = _study({**section, "task": "classification"}, x, opened)
        [target] = fitted.targets.values()

    rows = len(description.examples) * (fitted.window or 1)
    features = [each for each in fitted.encoders if each.column not in target.columns]
    categories = [each for each in features if isinstance(each, Category)]
    few = [each for each in categories if len(each.values) <= MOST_ONE_HOT]
    has_room = rows * sum(each.width for each in few) <= 2 * _ROOM_FOR_FLAGS
    embedded = [each.column for each in categories if len(each.values) > (MOST_ONE_HOT if has_room else 2)]
    kinds = {
        "numeric": [each.column for each in features if isinstance(each, Number) and not each.is_date],
        "categorical": [each.column for each in categories],
        "dates": [each.column for each in features if isinstance(each, Number) and each.is_date],
        "text": _text_options([each for each in features if isinstance(each, Words)], rows, len(features)),
        "date_order": _date_order(fitted),
        "time": list(fitted.times),
    }
    quantities = [*target.columns] * (target.task == "regression")
    quantities += [each.column for each in fitted.encoders if isinstance(each, Number)]
    source = section.get("dataset") or table.source
    notes = [
        *data_notes(source, description, fitted),
        *column_notes(description, _embedding(fitted, embedded, table), 100),
    ]
    return Survey(
        len(description.examples),
        target,
        in_doubt,
        {key: value for key, value in kinds.items() if value},
        embedded,
        len(embedded) < len(fitted.encoders),
        _suspected_markers(table, [*dict.fromkeys(quantities)]),
        None if fitted.group or fitted.window else _repeated_subject(table, [each.column for each in features]),
        lines(notes),
        target.task == "regression" and all(is_amount(table.parsed(name)) for name in target.columns),
        _forecast(description, fitted),
    )


def _forecast(description: Description, fitted: Preprocessing) -> Forecast | None:
    if not (fitted.window and (forecaster := fitted.forecaster) and description.timeline):
        return None
    backtest = backtest_steps(forecaster.horizon, description.timeline)
    return Forecast(forecaster.horizon, fitted.window, forecaster.season, backtest, forecaster.known)


def is_amount(values: Array) -> bool:
    """Whether they are never negative and have a long tail, as prices and counts do."""
    sample = outliers.sorted_sample(values)
    return bool(
        len(sample) and np.nanmin(values) >= 0 and sample[int(0.99 * (len(sample) - 1))] > 2.5 * np.median(sample)
    )


def date_columns(frame: Any) -> list[str]:
    """Those that `init` would take for dates."""
    table, kinds = _kinds(frame)
    return [name for name, kind in kinds.items() if types.is_dated(table, name, kind)]


def number_columns(frame: Any) -> list[str]:
    """Those that give a number, as a date does too."""
    table, kinds = _kinds(frame)
    return [name for name, kind in kinds.items() if kind == "number" or types.is_dated(table, name, kind)]


def _kinds(frame: Any) -> tuple[Table, dict[str, types.ColumnType]]:
    source = open_source(frame)
    assert isinstance(source, TableSource)
    table = source.whole(ReadOptions())
    return table, {name: types.infer_type(table, name) for name in table.names if name not in table.index}


def _study(
    section: Mapping[str, Any], x: Path | None, opened: dict[str, DataSource]
) -> tuple[Description, Preprocessing]:
    settings = replace(settings_of(section, x), validation=None, test=None, uses_unique_columns=True)
    output = OutputSignature("output", prefers_classes=True)
    inputs = [InputSignature("features", dtype="float32")]
    inputs += [InputSignature("future", dtype="float32", columns=settings.known)] * bool(settings.known)
    required = Requirements(settings, Signature(tuple(inputs), (output,)), None, True)
    raw = read(required, Path(), x, None, None, None, opened)
    if not isinstance(raw.train, Table):
        raise GraphcError(f"{raw.train.source} holds arrays, and `init` writes a spec only for a table")
    description = describe_table(raw.train, raw, required)
    return description, fit(description, description.examples, required)


def _embedding(fitted: Preprocessing, embedded: list[str], table: Table) -> Preprocessing:
    """With those columns as indices, as the spec will have them."""
    name, features = next(iter(fitted.inputs.items()))
    encoders = (Category.fit(table, e.column, slice(None), 0) if e.column in embedded else e for e in features.encoders)
    return replace(fitted, inputs={name: replace(features, encoders=tuple(encoders))})


def _text_options(texts: list[Words], rows: int, columns: int) -> list[str] | dict[str, dict[str, int]]:
    """Beside other columns, a large vocabulary would let the model learn its rows by heart."""
    size = min(
        TextOptions().vocab_size if columns == len(texts) else 1_000, _ROOM_FOR_FLAGS * 4 // (rows * len(texts) or 1)
    )
    if all(each.index_count <= size for each in texts):
        return [each.column for each in texts]
    return {each.column: {"vocab_size": max(size, 100)} for each in texts}


def _date_order(fitted: Preprocessing) -> str | None:
    orders = {fitted.date_order, *(each.order for each in fitted.conversions.values() if isinstance(each, Dates))}
    return None if len(orders := orders - {None}) != 1 else orders.pop()


def _may_be_classes(table: Table, target: TargetEncoding) -> bool:
    """Whether a target that was taken for a quantity is a few whole numbers, each used many times."""
    if target.task != "regression" or len(target.columns) != 1:
        return False
    values = np.unique(table.parsed(target.columns[0]))
    values = values[~np.isnan(values)]
    return len(values) <= min(_MOST_CLASSES, len(table) // 10) and bool((values == values.round()).all())


def _repeated_subject(table: Table, names: Sequence[str]) -> str | None:
    counts = {name: table.codes(name).max() + 1 for name in names if types.names_a_subject(name)}
    return next((name for name, count in counts.items() if _FEWEST_GROUPS <= count <= 0.9 * len(table)), None)


def _suspected_markers(table: Table, names: Sequence[str]) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    for name in names:
        values = np.unique(outliers.sorted_sample(table.parsed(name)))
        if len(values) > 2 and values[0] in _USUAL_MARKERS and values[1] > values[0] / 2:
            found.setdefault(int(values[0]), []).append(name)
    return found
