"""Divides each prediction among the columns, by how it changes as they go from a typical row's values to their own."""

import math

import numpy as np

from graphc.predicting.shapley import plan_for
from graphc.state import ModelState
from graphc.state.typical import MOST_VALUES, recorded
from graphc_runtime.data import Category, DataSplit, InputEncoding, Number, Preprocessing, RowError, Table, Words
from graphc_runtime.data.columns import Unexpected
from graphc_runtime.data.containers import Column, TextColumn
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import listed

_VALUES_AT_ONCE = 2**21


class Explainer:
    def __init__(self, state: ModelState, device: str) -> None:
        self._programs = state.programs.on(device)
        fitted = self._programs.preprocessing
        if reason := _obstacle(fitted):
            raise GraphcError(f"this model's predictions cannot be explained: {reason}")
        (self._target,) = fitted.targets.values()
        self._names, self._owners = _players(fitted)
        self._typical = {name: _typical_row(state, encoding) for name, encoding in fitted.inputs.items()}
        self._plan, self._width = plan_for(len(self._names)), sum(map(len, self._owners.values()))

    def __call__(self, split: DataSplit) -> dict[str, Array]:
        """`base` and each `share_COLUMN`, with a value for each row."""
        rows, count = split.row_numbers(), len(self._plan.coalitions)
        step = max(1, _VALUES_AT_ONCE // (count * max(self._width, self._target.width)))
        own = self._programs.predict(split, decoded=False)[self._target.name]
        base, shares = np.empty(len(rows)), np.empty((len(rows), len(self._names)))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            values = self._explained(self._outputs(split, rows[part]), own[part])
            base[part], shares[part] = values[:, 0], self._plan.shares(values)
        return {"base": base} | {f"share_{name}": share for name, share in zip(self._names, shares.T, strict=True)}

    def _outputs(self, split: DataSplit, rows: Array) -> Array:
        """By row and coalition. A coalition's columns have the row's own values, and the others are typical."""
        step, found = max(1, _VALUES_AT_ONCE // self._width), []
        for start in range(0, len(self._plan.coalitions), step):
            coalitions, inputs = self._plan.coalitions[start : start + step], {}
            for name, owners in self._owners.items():
                x, typical = split.inputs[name][rows], self._typical[name]
                mixed = np.where(coalitions[:, owners], x.reshape(len(rows), 1, -1), typical)
                inputs[name] = mixed.astype(typical.dtype, copy=False).reshape(-1, *x.shape[1:])
            try:
                outputs = self._programs.predict(DataSplit(inputs, {}), decoded=False)[self._target.name]
            except RowError as error:
                raise RowError(error.args[0], int(rows[error.row // len(coalitions)]), error.args[2]) from None
            found.append(outputs.reshape(len(rows), len(coalitions), -1))
        return np.concatenate(found, 1)

    def _explained(self, outputs: Array, own: Array) -> Array:
        """The quantity in its own units, or the probability of the class that each row's `own` outputs give."""
        target, flat = self._target, outputs.reshape(-1, outputs.shape[-1]).astype(np.float64)
        if target.classes is None:
            return target.unscale(target.point(flat)).reshape(outputs.shape[:2])
        chosen = target.labels(own.reshape(len(own), -1))[:, None] == np.array(target.classes)
        probabilities = target.class_probabilities(flat).reshape(*outputs.shape[:2], -1)
        return np.asarray(probabilities[np.arange(len(own)), :, chosen.argmax(1)])


def _obstacle(fitted: Preprocessing) -> str | None:
    (target, *others), sizes = fitted.targets.values(), [math.prod(each.shape) for each in fitted.inputs.values()]
    if others:
        return f"it has several outputs ({listed(fitted.targets)}), and shares can add up to only one"
    if fitted.window:
        return "it reads a window of a series, so a prediction does not come from its own row's columns"
    are_one_hot = target.classes is not None and target.dtype != "int32"
    if target.is_multilabel or math.prod(target.shape[:-1] if are_one_hot else target.shape) > 1:
        return "it predicts several values for each row, and shares can add up to only one"
    if (count := len(fitted.columns) or sum(sizes)) > MOST_VALUES:
        return f"it reads {count:,} features, and the time grows with their square; the limit is {MOST_VALUES:,}"
    return None


def _players(fitted: Preprocessing) -> tuple[list[str], dict[str, Array]]:
    """The names that get shares and, for each input, which of them each of its features belongs to."""
    names, owners = list(fitted.columns), {}
    numbers = {column: number for number, column in enumerate(names)}
    for name, encoding in fitted.inputs.items():
        if encoders := encoding.encoders:
            owners[name] = np.repeat([numbers[each.column] for each in encoders], [each.width for each in encoders])
        else:
            prefix, size = f"{name}_" if len(fitted.inputs) > 1 else "", math.prod(encoding.shape)
            owners[name] = len(names) + np.arange(size)
            names += [f"{prefix}{number}" for number in range(size)]
    return names, owners


def _typical_row(state: ModelState, encoding: InputEncoding) -> Array:
    """Encoded and flat. Where the model has no record, a category is unknown, and an array's feature is zero."""
    stored = recorded(state.provenance, "typical row", encoding.name)
    if not encoding.encoders:
        return np.resize(np.array(stored or 0, encoding.dtype), math.prod(encoding.shape))
    cells: dict[str, Column] = {}
    for each in encoding.encoders:
        if isinstance(each, Number):
            cells[each.column] = np.array([each.fill])
        elif isinstance(each, Category | Words):
            cells[each.column] = TextColumn.of([(stored or {}).get(each.column, "")])
    table = Table("the typical row", tuple(cells), tuple(cells.values()), np.ones(1, int))
    return np.asarray(encoding.encode_table(table, Unexpected())[0])
