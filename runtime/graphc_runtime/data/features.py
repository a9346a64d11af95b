"""Decides which of a table's columns feed which input, and fits an encoder to each."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import filterfalse

from graphc_runtime.data.encoders import Category, Encoder, Number, Words
from graphc_runtime.data.inputs import InputEncoding
from graphc_runtime.data.settings import Settings
from graphc_runtime.data.signature import InputSignature, Signature
from graphc_runtime.data.survey import is_numeric, reason_to_leave_out
from graphc_runtime.data.table import Table
from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array
from graphc_runtime.wording import listed, quoted


class Features:
    """The columns of a table, as a spec assigns them. `targets` and `times` are those that have another use."""

    def __init__(
        self, table: Table, settings: Settings, rows: Array | slice, targets: Collection[str], times: Collection[str]
    ) -> None:
        self.table, self.settings, self.rows, self.targets, self.times = table, settings, rows, targets, times
        self.text = {table.own_name(name): options for name, options in settings.text.items()}
        self.categorical = set(self._own(settings.categorical))
        self.left_out: dict[str, str] = {}
        """Why each column that was not asked for is not used."""

    def fit(self, signature: Signature) -> dict[str, InputEncoding]:
        columns = {node.name: self._own(node.columns) for node in signature.inputs if node.columns}
        if open_inputs := [node for node in signature.inputs if not node.columns]:
            taken = {name for names in columns.values() for name in names}
            columns |= self._share_out(open_inputs, self._free(taken))
        return {node.name: self._fit_input(node, columns[node.name]) for node in signature.inputs}

    def _own(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(map(self.table.own_name, names)))

    def _free(self, taken: Collection[str]) -> list[str]:
        """The features that no input has named. A series' past targets are among them."""
        settings = self.settings
        past = list(self.targets) if settings.window else []
        ignored = {*taken, *self.times, *self._own(settings.ignore)}
        if settings.features:
            return [name for name in self._own([*settings.features, *self.text, *past]) if name not in ignored]
        names = [
            name for name in self.table.names if name not in ignored and (name in past or name not in self.targets)
        ]
        for name in names:
            is_listed = name in self.text or name in self.categorical or name in past
            if not is_listed and (reason := reason_to_leave_out(self.table, name, self.rows)):
                self.left_out[name] = reason
        return [name for name in names if name not in self.left_out]

    def _share_out(self, nodes: list[InputSignature], names: list[str]) -> dict[str, list[str]]:
        """Among several inputs, one that is named after a column takes it; an int32 one takes text or categories."""
        if len(nodes) == 1:
            return {nodes[0].name: names}
        own = {node.name: self.table.own_name(node.name) for node in nodes if node.name in self.table}
        shares = {node: [name] for node, name in own.items() if name in names}
        names = [name for name in names if [name] not in shares.values()]
        indexed = [node.name for node in nodes if node.name not in shares and node.dtype == "int32"]
        valued = [node.name for node in nodes if node.name not in shares and node.dtype != "int32"]
        if len(indexed) > 1 or len(valued) > 1:
            rivals = indexed if len(indexed) > 1 else valued
            raise GraphcError(f"inputs {listed(rivals)} need `columns`, to say which feed each")
        words = [name for name in names if name in self.text]
        discrete = (words or [name for name in names if not self._is_number(name)]) if indexed else []
        rest = list(filterfalse(set(discrete).__contains__, names))
        if not valued:
            self.left_out |= dict.fromkeys(rest, "no input takes it")
        return shares | dict.fromkeys(indexed, discrete) | dict.fromkeys(valued, rest)

    def _is_number(self, name: str) -> bool:
        return name not in self.text and name not in self.categorical and is_numeric(self.table, name)

    def _fit_input(self, node: InputSignature, names: list[str]) -> InputEncoding:
        where = f"{self.table.source}: input {quoted(node.name)}"
        if not names:
            reasons = listed(f"{name} ({reason})" for name, reason in self.left_out.items())
            advice = "list free text under `data.text`, or set `data.window` to predict a series from its own past"
            raise GraphcError(f"{where} has no column to read{reasons and '; left out: '}{reasons}\nhelp: {advice}")
        if not self.settings.window and (leaked := [name for name in names if name in self.targets]):
            raise GraphcError(f"{where} reads {quoted(leaked[0])}, which is the target")
        dtype = node.dtype or ("int32" if len(names) == 1 and names[0] in self.text else "float32")
        if dtype == "int32" and len(names) > 1 and (words := [name for name in names if name in self.text]):
            raise GraphcError(
                f"{where} reads the words of {quoted(words[0])}, so it cannot read other columns too: {listed(names)}\n"
                "help: give it `columns`, and the others an input of their own"
            )
        encoders, start = self._fit_columns(names, as_indices=dtype == "int32"), 0
        for position, encoder in enumerate(encoders):
            if isinstance(encoder, Category) and dtype == "int32":
                encoders[position], start = replace(encoder, start=start), start + encoder.index_count
        return InputEncoding.for_columns(node, tuple(encoders), dtype, self.settings.window)

    def _fit_columns(self, names: list[str], as_indices: bool) -> list[Encoder]:
        table, rows = self.table, self.rows
        numeric = [] if as_indices else list(filter(self._is_number, names))
        numbers = {
            each.column: each for each in Number.fit(table, numeric, rows, self.settings.normalize or "standard")
        }
        words = {name: Words.fit(table, name, rows, self.text[name], as_indices) for name in names if name in self.text}
        return [numbers.get(name) or words.get(name) or Category.fit(table, name, rows, as_indices) for name in names]
