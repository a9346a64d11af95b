"""Decides which of a table's columns feed which input, and later fits an encoder to each."""

from collections.abc import Collection, Iterable, Mapping
from itertools import filterfalse
from typing import Literal

from msgspec import Struct

from graphc_runtime.data.columns.categorical import Category
from graphc_runtime.data.columns.inputs import Encoder, InputEncoding
from graphc_runtime.data.columns.numeric import Number
from graphc_runtime.data.columns.text import Words
from graphc_runtime.data.columns.types import is_empty, is_numeric, reason_to_leave_out
from graphc_runtime.data.containers import Table
from graphc_runtime.data.settings import DataSettings, TextOptions
from graphc_runtime.data.signature import InputSignature, Signature
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import listed, quoted

type ColumnType = Literal["number", "category"] | TextOptions


class Features(Struct, frozen=True):
    """The columns that feed a model, under the names that the table gives them."""

    by_input: Mapping[str, list[str]]
    types: Mapping[str, ColumnType]
    optional: Collection[str]
    """Columns that the spec does not ask for. Those with no value in the training rows are dropped."""
    left_out: Mapping[str, str]
    """Why each column that graphc passed over is not used."""


def choose_features(
    table: Table, settings: DataSettings, signature: Signature, targets: Collection[str], times: Collection[str]
) -> Features:
    """`targets` and `times` are the columns that have those other uses."""

    def own(names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(map(table.own_name, names)))

    by_input = {node.name: own(node.columns) for node in signature.inputs if node.columns}
    named = [name for names in by_input.values() for name in names]
    open_inputs = [node for node in signature.inputs if not node.columns]
    past = list(targets) if settings.window else []  # a series' earlier targets are features
    if settings.features:
        offered = own([*settings.features, *settings.text, *past])
    else:
        offered = [name for name in table.names if name in past or name not in (*targets, *table.index)]
    taken = {*named, *times, *own(settings.ignore)}
    free = [name for name in offered if name not in taken] if open_inputs else []

    types: dict[str, ColumnType] = dict.fromkeys(own(settings.categorical), "category")
    types |= {table.own_name(name): options for name, options in settings.text.items()}
    optional = [] if settings.features else [name for name in free if name not in types and name not in past]
    types |= {name: "number" if is_numeric(table, name) else "category" for name in named + free if name not in types}

    left_out = {name: why for name in optional if (why := reason_to_leave_out(table, name, types[name] == "number"))}
    by_input |= _share_out(table, open_inputs, [name for name in free if name not in left_out], types)
    used = {name for names in by_input.values() for name in names}
    left_out |= {name: "no input takes it" for name in free if name not in used and name not in left_out}

    for name, columns in by_input.items():
        where = f"{table.source}: input {quoted(name)}"
        if not columns:
            reasons = listed(f"{column} ({reason})" for column, reason in left_out.items())
            advice = "list free text under `data.text`, or set `data.window` to predict a series from its own past"
            raise GraphcError(f"{where} has no column to read{reasons and '; left out: '}{reasons}\nhelp: {advice}")
        if not settings.window and (leaked := [column for column in columns if column in targets]):
            raise GraphcError(f"{where} reads {quoted(leaked[0])}, which is the target")
    return Features(by_input, types, set(optional), left_out)


def _share_out(
    table: Table, nodes: list[InputSignature], names: list[str], types: Mapping[str, ColumnType]
) -> dict[str, list[str]]:
    """An input takes the column of its own name; an int32 input takes text or categories; another takes the rest."""
    if len(nodes) <= 1:
        return {node.name: names for node in nodes}
    namesakes = {node.name: table.own_name(node.name) for node in nodes if node.name in table}
    shares = {node: [name] for node, name in namesakes.items() if name in names}
    names = [name for name in names if [name] not in shares.values()]
    of_indices = [node.name for node in nodes if node.name not in shares and node.dtype == "int32"]
    of_floats = [node.name for node in nodes if node.name not in shares and node.dtype != "int32"]
    for rivals in (of_indices, of_floats):
        if len(rivals) > 1:
            raise GraphcError(f"inputs {listed(rivals)} need `columns`, to say which feed each")
    texts = [name for name in names if isinstance(types[name], TextOptions)]
    discrete = (texts or [name for name in names if types[name] == "category"]) if of_indices else []
    rest = list(filterfalse(set(discrete).__contains__, names))
    return shares | dict.fromkeys(of_indices, discrete) | dict.fromkeys(of_floats, rest)


def fit_input(
    node: InputSignature, table: Table, features: Features, rows: Array | slice, settings: DataSettings
) -> InputEncoding:
    """Fits an encoder to each of the input's columns, on those rows."""
    types, names = features.types, features.by_input[node.name]
    droppable = (name for name in names if name in features.optional and types[name] == "number")
    empty = {name for name in droppable if is_empty(table, name, rows)}
    names = [name for name in names if name not in empty] or names
    texts = {name: options for name in names if isinstance(options := types[name], TextOptions)}
    dtype = node.dtype or ("int32" if len(names) == 1 and texts else "float32")
    as_indices = dtype == "int32"
    if as_indices and texts and len(names) > 1:
        raise GraphcError(
            f"{table.source}: input {quoted(node.name)} reads the words of {quoted(next(iter(texts)))}, so it cannot "
            f"read other columns too: {listed(names)}\nhelp: give it `columns`, and the others an input of their own"
        )
    numeric = [] if as_indices else [name for name in names if types[name] == "number"]
    numbers = Number.fit(table, numeric, rows, settings.normalize or "standard")
    encoders: dict[str, Encoder] = {number.column: number for number in numbers}
    encoders |= {name: Words.fit(table, name, rows, options, as_indices) for name, options in texts.items()}
    start = 0
    for name in (name for name in names if name not in encoders):
        encoders[name] = category = Category.fit(table, name, rows, start if as_indices else None)
        start = category.index_count
    return InputEncoding.for_columns(node, tuple(encoders[name] for name in names), dtype, settings.window)
