"""Splits a table, and learns its preprocessing from the training rows."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphc_runtime.data import targets
from graphc_runtime.data.encoders import Surprises
from graphc_runtime.data.features import Features
from graphc_runtime.data.fitting import Earlier, Fitted, strata, with_positive
from graphc_runtime.data.preprocessing import Preprocessing, attach_targets, warn
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.series import in_time_order, require_one_series, time_columns
from graphc_runtime.data.settings import Settings
from graphc_runtime.data.signature import OutputSignature, Signature
from graphc_runtime.data.spelling import name_key
from graphc_runtime.data.splits import hold_out
from graphc_runtime.data.table import Table
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import counted, listed, quoted


def fit_table(
    table: Table, y: Any, settings: Settings, signature: Signature, reading: ReadOptions, earlier: Earlier | None
) -> Fitted:
    if not len(table):
        raise GraphcError(f"{table.source} has no rows")
    settings = replace(settings, categorical=settings.categorical + table.categorical)
    table, goals = _goals(table, y, settings, signature, earlier)
    columns = {goal.output.name: goal.columns for goal in goals}
    all_targets = list(dict.fromkeys(name for goal in goals for name in goal.columns))

    settings = replace(settings, window=earlier.preprocessing.window) if earlier else settings
    table, times = _as_series(table, settings.window, settings, all_targets) if settings.window else (table, ())
    window = settings.window or 0

    # The split depends on the classes, and all the rest on the split.
    unscaled = {goal.output.name: goal.unscaled(table, settings) for goal in goals if goal.columns}
    labels, present = {}, np.arange(len(table)) >= window
    for name, target in unscaled.items():
        labels[name], has_target = target.encode_table(table, target.columns)
        present &= has_target
    if not present.any():
        raise GraphcError(f"{table.source} has no row with a value for {listed(all_targets)}")
    usable, classes = np.flatnonzero(present), strata(labels, unscaled, settings)
    parts = hold_out(usable, settings, None if classes is None else classes[usable])
    train = parts["train"]
    seen = slice(train[-1] + 1) if window or len(train) == len(table) else train

    features = Features(table, settings, seen, all_targets, times)
    inputs = earlier.inputs(signature) if earlier else features.fit(signature)
    encodings = {
        goal.output.name: targets.reproducing(goal.output, inputs[goal.input])
        if goal.input
        else goal.scaled(unscaled[goal.output.name], table, train, settings, earlier)
        for goal in goals
    }
    dialect = ReadOptions(table.delimiter, table.spelling.decimal, reading.quote, reading.missing, reading.column_names)
    fitted = Preprocessing(
        inputs, with_positive(encodings, settings), dialect, settings.window, times, signature.real_steps
    )

    surprises = Surprises()
    whole = fitted.encode_table(table, surprises, columns)
    if earlier:  # Otherwise they are only the held-out rows' rare categories.
        warn(table.source, Counter(), surprises)
    splits = {name: replace(whole, rows=part - np.int32(window)) for name, part in parts.items()}
    skipped = table.skipped + Counter({"row with no target": len(table) - window - len(usable)})
    return Fitted(table.source, fitted, splits, classes is not None, skipped, features.left_out)


@dataclass(frozen=True)
class _Goal:
    """What an output is to predict: some columns or, for an autoencoder, an input."""

    output: OutputSignature
    columns: tuple[str, ...] = ()
    input: str | None = None
    known: TargetEncoding | None = None
    """From an earlier fit to the same columns."""

    def unscaled(self, table: Table, settings: Settings) -> TargetEncoding:
        if self.known:
            return replace(self.known, columns=self.columns)
        is_listed = self.columns[0] in map(table.own_name, settings.categorical)
        task = settings.task or self.output.task or ("classification" if is_listed else None)
        return targets.fit_columns(self.output, table, self.columns, task)

    def scaled(
        self, target: TargetEncoding, table: Table, rows: Array, settings: Settings, earlier: Earlier | None
    ) -> TargetEncoding:
        if target.task != "regression" or self.known or self.output.keeps_units:
            return target
        if earlier and (alike := earlier.scaled_alike(target)):
            return alike
        values = np.stack([table.numbers(name)[rows] for name in self.columns], axis=1)
        return target.normalized(values, settings.normalize or "standard")


def _goals(
    table: Table, y: Any, settings: Settings, signature: Signature, earlier: Earlier | None
) -> tuple[Table, list[_Goal]]:
    """The table also gains any targets that came apart from it."""
    known = {out.name: target for out in signature.outputs if earlier and (target := earlier.target(out, settings))}
    named = settings.targets(signature)
    named |= {name: (old.input,) if old.input else old.columns for name, old in known.items() if not named[name]}
    table, named = attach_targets(table, y, named)
    goals = []
    for output in signature.outputs:
        names, old = named[output.name], known.get(output.name)
        if len(names) == 1 and names[0] not in table and any(node.name == names[0] for node in signature.inputs):
            goals.append(_Goal(output, input=names[0]))
        elif names or output.name in table:
            columns = tuple(map(table.own_name, names or [output.name]))
            is_same = old and list(map(name_key, old.columns)) == list(map(name_key, columns))
            goals.append(_Goal(output, columns, known=old if is_same else None))
        else:
            raise GraphcError(
                f"output {quoted(output.name)} has no target\n"
                f"help: name a column in `data.target`; {table.source} has {listed(table.names, 20)}"
            )
    return table, goals


def _as_series(
    table: Table, window: int, settings: Settings, target_columns: list[str]
) -> tuple[Table, tuple[str, ...]]:
    """The rows in order of time, and the columns that tell it."""
    if len(table) <= window:
        raise GraphcError(f"{table.source} has {counted(len(table), 'row')}, too few for a window of {window}")
    others = [name for name in table.names if name not in target_columns]
    times, stated = time_columns(table, others), set(map(name_key, settings.categorical + settings.features))
    require_one_series(table, times, (name for name in others if name_key(name) not in stated))
    return table.take(in_time_order(table, times)), times
