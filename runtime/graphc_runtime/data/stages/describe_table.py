"""The second stage, for a table: works out what each column is, and puts a series in order."""

from collections import Counter
from copy import replace

import numpy as np

from graphc_runtime.data.columns.conversions import Amounts, Conversion, converted, settled
from graphc_runtime.data.columns.features import Features, choose_features
from graphc_runtime.data.columns.units import unit_of
from graphc_runtime.data.containers import Table
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.row_weights import SAMPLE_WEIGHT, row_weights
from graphc_runtime.data.series import instants_of
from graphc_runtime.data.series.examples import forecastable
from graphc_runtime.data.settings import DataSettings, TextOptions
from graphc_runtime.data.splits.identity import TableRows
from graphc_runtime.data.stages.describe_series import as_series, forecast_target, refuse_stray_keys
from graphc_runtime.data.stages.description import Description, row_classes
from graphc_runtime.data.stages.read import RawData
from graphc_runtime.data.stages.requirements import Requirements, same_columns
from graphc_runtime.data.targets import TargetEncoding, inference
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array, Arrays
from graphc_runtime.wording import counted, listed, quoted


def describe_table(table: Table, raw: RawData, required: Requirements) -> Description:
    if not len(table):
        raise GraphcError(f"{table.source} has no rows")
    settings, earlier, inputs = required.settings, required.earlier, required.earlier_inputs()
    categorical = [
        name for name in table.categorical if name not in (*table.index, *settings.numeric, *settings.series)
    ]
    ignored = [SAMPLE_WEIGHT] * (SAMPLE_WEIGHT in table)
    settings = replace(settings, categorical=(*settings.categorical, *categorical), ignore=(*settings.ignore, *ignored))
    reproduced, columns = _target_columns(table, raw, required)
    target_columns = list(dict.fromkeys(name for names in columns.values() for name in names))
    weight, group = (name and table.own_name(name) for name in (settings.weight, settings.group))
    draft = Preprocessing(
        inputs or {}, {}, raw.reading, weight=weight, group=group, real_steps=required.signature.real_steps
    )

    refuse_stray_keys(settings)
    timeline = None
    if settings.is_series:
        draft, timeline = as_series(table, draft, settings, required, target_columns)
        settings = replace(settings, window=draft.window)
    times = timeline.recency() if timeline else None
    if settings.time and not timeline:
        times = instants_of(table, settings.time, settings.date_order).values
    groups = _groups(table, group) if group else None

    conversions = _target_units(table, columns, settings, required) | (earlier.conversions if earlier else {})
    table = converted(table, conversions)
    features = None if inputs else choose_features(table, settings, required.signature, target_columns, draft.times)
    if features:
        table = converted(table, features.conversions)
        conversions |= settled(table, features.conversions)
    if timeline:
        table, groups = timeline.arranged(table, draft.series or ()), None if groups is None else groups[timeline.rows]

    least = draft.forecaster.least_rows if draft.forecaster else draft.window or 0
    candidates = timeline.has_window(least) if timeline else np.ones(len(table), bool)
    if not candidates.any():
        raise GraphcError(f"{table.source} has no unbroken series of more than {counted(least, 'row')}, its window")
    labels: Arrays = {}
    if timeline and draft.forecaster:
        target = forecast_target(table, columns, draft.forecaster.horizon, required)
        targets, values = {target.name: target}, table.matrix(target.columns, slice(None)).T
        is_example = ~np.isnan(values).any(1) & forecastable(values, timeline, draft.window or 0, least)
    else:
        targets, labels, is_example = _table_targets(table, columns, settings, required)
    if not (is_example := is_example & candidates).any():
        raise GraphcError(f"{table.source} has no row with a value for {listed(target_columns)}")
    skipped = Counter({"row with no target": int(np.count_nonzero(candidates & ~is_example))})
    weights = row_weights(table, weight, is_example)
    examples = np.flatnonzero(is_example if weights is None else weights).astype(np.int32)
    skipped["row with no weight"] = int(np.count_nonzero(is_example)) - len(examples)

    draft = replace(draft, targets=targets, conversions=conversions)
    identity = _identity(table, draft, features, target_columns)
    classes = row_classes(labels, targets) if settings.holds_out else None
    return Description(
        table, draft, reproduced, examples, identity, classes, weights, groups, times, timeline, features,
        skipped=table.skipped + skipped,
    )  # fmt: skip


def _target_columns(
    table: Table, raw: RawData, required: Requirements
) -> tuple[dict[str, str], dict[str, tuple[str, ...]]]:
    """The input that each output of an autoencoder reproduces, and the columns of each other output."""
    input_names, reproduced, columns = [node.name for node in required.signature.inputs], {}, {}
    for output, names in raw.target_names.items():
        if len(names) == 1 and names[0] not in table and names[0] in input_names:
            reproduced[output] = names[0]
        elif names or output in table:
            columns[output] = tuple(map(table.own_name, names or [output]))
        else:
            raise GraphcError(
                f"output {quoted(output)} has no target\n"
                f"help: name a column in `data.target`; {table.source} has {listed(table.names, 20)}"
            )
    return reproduced, columns


def _groups(table: Table, name: str) -> Array:
    """A row whose cell is missing is a group of its own."""
    labels = table.labels(name, ["NA"])
    return np.where(labels.is_empty(), len(labels.values) + np.arange(len(table)), labels.codes)


def _target_units(
    table: Table, columns: dict[str, tuple[str, ...]], settings: DataSettings, required: Requirements
) -> dict[str, Conversion]:
    """A target such as `74 bhp` is a quantity, unless the spec wants classes or it has only a few values."""
    found: dict[str, Conversion] = {}
    for output in required.signature.outputs:
        task = required.task(output) or getattr(required.earlier_target(output), "task", None)
        for name in columns.get(output.name, ()):
            may_be_quantity = task != "classification" and name not in map(table.own_name, settings.categorical)
            if may_be_quantity and (unit := unit_of(table, name)):
                has_few_values = task is None and output.width != 1 and len(table.labels(name).values) <= 10
                found |= {} if has_few_values else {name: Amounts(unit)}
    return found


def _table_targets(
    table: Table, columns: dict[str, tuple[str, ...]], settings: DataSettings, required: Requirements
) -> tuple[dict[str, TargetEncoding], Arrays, Array]:
    """Each output's encoding, its encoded values, and a mask of the rows that have every target."""
    targets, labels, present = {}, {}, np.ones(len(table), bool)
    for node in (node for node in required.signature.outputs if node.name in columns):
        names, old = columns[node.name], required.earlier_target(node)
        if old and same_columns(old, names):
            targets[node.name] = replace(old, columns=names)
        else:
            is_category = names[0] in map(table.own_name, settings.categorical)
            is_quantity = names[0] in map(table.own_name, settings.numeric)
            task = required.task(node) or ("classification" if is_category else "regression" if is_quantity else None)
            targets[node.name] = inference.infer_from_columns(node, table, names, task)
        labels[node.name], has_target = targets[node.name].encode_table(table, names)
        present &= has_target
    return targets, labels, present


def _identity(table: Table, draft: Preprocessing, features: Features | None, targets: list[str]) -> TableRows:
    if not features:
        draft.require_columns(table)
        return draft.identity(table, targets)
    texts = [name for name, kind in features.types.items() if isinstance(kind, TextOptions)]
    return draft.identity(table, targets, features.columns, texts)
