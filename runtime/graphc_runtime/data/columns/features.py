"""Decides which of a table's columns feed which input, and later fits an encoder to each."""

from collections.abc import Collection, Iterable, Mapping
from copy import replace
from itertools import filterfalse

from msgspec import Struct

from graphc_runtime.data.columns import dates, types
from graphc_runtime.data.columns.calendar import Calendar
from graphc_runtime.data.columns.categorical import Category
from graphc_runtime.data.columns.conversions import Amounts, Conversion, Dates
from graphc_runtime.data.columns.inputs import Encoder, InputEncoding
from graphc_runtime.data.columns.numeric import MissingFlag, Number
from graphc_runtime.data.columns.text import Words
from graphc_runtime.data.columns.types import ColumnType
from graphc_runtime.data.columns.units import unit_of
from graphc_runtime.data.containers import Table
from graphc_runtime.data.settings import DataSettings, TextOptions
from graphc_runtime.data.signature import InputSignature, Signature
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import listed, quoted


class Features(Struct, frozen=True):
    """The columns that feed a model, under the names that the table gives them."""

    by_input: Mapping[str, list[str]]
    types: Mapping[str, ColumnType]
    conversions: dict[str, Conversion]
    optional: Collection[str]
    """Columns that the spec does not ask for. Those with no value in the training rows are dropped."""
    left_out: Mapping[str, str]
    """Why each column that graphc passed over is not used."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.by_input.values() for name in names))


def choose_features(
    table: Table, settings: DataSettings, signature: Signature, targets: Collection[str], times: Collection[str]
) -> Features:
    """`targets` are the columns to predict, and `times` those that put a series in order."""

    def own(names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(map(table.own_name, names)))

    # Where a column is under several keys, the later one here holds.
    stated: dict[str, ColumnType] = dict.fromkeys(own(settings.numeric), "number")
    stated |= dict.fromkeys(own(settings.dates), "date")
    stated |= dict.fromkeys(own(settings.categorical), "category")
    stated |= {table.own_name(name): options for name, options in settings.text.items()}

    by_input = {node.name: own(node.columns) for node in signature.inputs if node.columns}
    named = [name for names in by_input.values() for name in names]
    open_inputs = [node for node in signature.inputs if not node.columns]
    past = list(targets) if settings.window else []  # a series' earlier targets are features
    if settings.features:
        offered = own([*settings.features, *settings.text, *settings.known, *past])
    else:
        unlisted = {*targets, *set(table.index).union(own(settings.series)).difference(stated)}.difference(past)
        offered = [name for name in table.names if name not in unlisted]
    future = own(settings.known)  # their past is a feature too
    taken = {*set(named).difference(future), *times, *own(settings.ignore), *own(settings.weight_and_group)}
    free = [name for name in offered if name not in taken] if open_inputs else []

    kinds = {name: stated.get(name) or _inferred(table, name, settings, name in past) for name in named + free}
    units = _units(table, [name for name in kinds if stated.get(name, "number") == "number" and name not in past])
    kinds |= dict.fromkeys(units, "number")
    optional = (
        [] if settings.features else [name for name in free if name not in stated and name not in (*past, *future)]
    )
    left_out = {n: why for n in optional if n not in units and (why := types.reason_to_leave_out(table, n, kinds[n]))}
    if settings.uses_unique_columns and not settings.window:
        for name in [name for name in free if name not in stated and name not in units]:
            if kind := types.type_if_unique(table, name, kinds[name], name in left_out, len(left_out) == len(free)):
                kinds[name] = kind
                left_out.pop(name, None)

    by_input |= _share_out(table, open_inputs, [name for name in free if name not in left_out], kinds)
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

    # An input of indices takes each cell as it is spelled, whatever the column holds.
    indexed = {name for node in signature.inputs if node.dtype == "int32" for name in by_input[node.name]}
    kinds |= {name: "category" for name in indexed if not isinstance(kinds[name], TextOptions)}
    # A shape that was written for one-hot dates would not fit their trend and calendar.
    sized = (name for node in signature.inputs if node.shape for name in by_input[node.name])
    kinds |= {name: "category" for name in sized if kinds[name] == "date" and name not in stated}
    conversions: dict[str, Conversion] = {}
    for name, kind in kinds.items():
        if name in used and kind == "date":
            conversions[name] = Dates(dates.date_order(table, name, settings.date_order), None)
        elif name in used and kind == "number" and name in units:
            conversions[name] = Amounts(units[name])
    return Features(by_input, kinds, conversions, set(optional), left_out)


def _inferred(table: Table, name: str, settings: DataSettings, is_target: bool) -> ColumnType:
    if is_target:
        is_quantity = settings.task == "regression" or settings.scales_windows
        return "number" if is_quantity or types.is_numeric(table, name) else "category"
    return types.infer_type(table, name)


def _units(table: Table, names: Iterable[str]) -> dict[str, str]:
    return {name: unit for name in names if (unit := unit_of(table, name))}


def _share_out(
    table: Table, nodes: list[InputSignature], names: list[str], kinds: Mapping[str, ColumnType]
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
    texts = [name for name in names if isinstance(kinds[name], TextOptions)]
    discrete = (texts or [name for name in names if kinds[name] == "category"]) if of_indices else []
    rest = list(filterfalse(set(discrete).__contains__, names))
    return shares | dict.fromkeys(of_indices, discrete) | dict.fromkeys(of_floats, rest)


def fit_input(
    node: InputSignature,
    table: Table,
    features: Features,
    rows: Array | slice,
    settings: DataSettings,
    method: str,
    windowed: Collection[str] = (),
) -> InputEncoding:
    """Fits an encoder to each of the input's columns, on those rows. Calendars and flags come after all of those.

    The `windowed` columns are scaled later, window by window. Each gets a flag, which also marks padding.
    """
    kinds, names = features.types, features.by_input[node.name]
    droppable = (name for name in names if name in features.optional and kinds[name] in ("number", "date"))
    empty = {name for name in droppable if types.is_empty(table, name, rows)}
    names = [name for name in names if name not in empty] or names
    texts = {name: options for name in names if isinstance(options := kinds[name], TextOptions)}
    dtype = node.dtype or ("int32" if len(names) == 1 and texts else "float32")
    as_indices = dtype == "int32"
    if as_indices and texts and len(names) > 1:
        raise GraphcError(
            f"{table.source}: input {quoted(node.name)} reads the words of {quoted(next(iter(texts)))}, so it cannot "
            f"read other columns too: {listed(names)}\nhelp: give it `columns`, and the others an input of their own"
        )
    plain, dated = ([name for name in names if kinds[name] == kind] for kind in ("number", "date"))
    trends = [replace(trend, is_date=True) for trend in Number.fit(table, dated, rows, "trend")]
    numbers = Number.fit(table, [name for name in plain if name not in windowed], rows, method) + trends
    if unscaled := [name for name in names if name in windowed]:
        if as_indices:
            raise GraphcError(f"input {quoted(node.name)} takes indices, so it cannot read {quoted(unscaled[0])}")
        numbers += [replace(each, trained=None) for each in Number.fit(table, unscaled, rows, "none")]
    encoders: dict[str, Encoder] = {number.column: number for number in numbers}
    encoders |= {name: Words.fit(table, name, rows, options, as_indices) for name, options in texts.items()}
    start = 0
    for name in (name for name in names if name not in encoders):
        encoders[name] = category = Category.fit(table, name, rows, start if as_indices else None)
        start = category.index_count
    calendars = [calendar for name in dated if (calendar := Calendar.fit(table, name, rows)).cycles]
    gappy = (number.column for number in numbers if number.filled and settings.flag_missing)
    flags = [MissingFlag(name) for name in gappy if name not in unscaled and types.has_gaps(table, name, rows)]
    flags += map(MissingFlag, unscaled)
    return InputEncoding.for_columns(
        node, (*map(encoders.__getitem__, names), *calendars, *flags), dtype, settings.window
    )


def widened(encoding: InputEncoding, table: Table, rows: Array | slice, is_series: bool) -> InputEncoding:
    """For further training: with room for these rows' numbers, so that later years, say, are not clipped."""

    def covering(old: Encoder) -> Encoder:
        if not isinstance(old, Number) or not old.trained:
            return old
        values = table.numbers(old.column)[rows]
        if not ((values < old.usual[0]) | (values > old.usual[1])).any():
            return old
        method = "none" if not old.limits else "trend" if is_series or old.is_date else "robust"
        return old.covering(*Number.fit(table, [old.column], rows, method))

    return replace(encoding, encoders=tuple(map(covering, encoding.encoders)))
