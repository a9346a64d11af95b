"""Puts each series of a table in order of time, with a row for every step, and says where its windows may lie."""

from collections.abc import Iterable, Sequence
from copy import replace

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns.notices import Unexpected
from graphc_runtime.data.columns.numeric import Number
from graphc_runtime.data.containers import Column, Table, TextColumn
from graphc_runtime.data.series.clock import Instants
from graphc_runtime.data.series.spacing import Spacing
from graphc_runtime.typing import Array
from graphc_runtime.wording import counted, listed


class Timeline(Struct, frozen=True):
    """Each array has a value for each step. The series come one after another, each from its oldest step."""

    rows: Array
    """The table's row. A step that the table lacks has the row before it."""
    is_filler: Array
    """Whether the table lacks this step."""
    series: Array
    depth: Array
    """How many steps come before this one, back to the start of its series or to a long gap."""
    instants: Instants | None

    @staticmethod
    def of(series: Array, instants: Instants | None) -> Timeline:
        """With no regard for gaps. Rows with the same time, or with none, keep their order."""
        rows = np.lexsort([series] if instants is None else [instants.values, series])
        ordered = instants and replace(instants, values=instants.values[rows])
        return Timeline(rows, np.zeros(len(rows), bool), series[rows], _depth(np.diff(series[rows]) != 0), ordered)

    def fit_spacing(self) -> Spacing | None:
        return Spacing.fit(self.instants, self.depth[1:] > 0) if self.instants else None

    def with_gaps(self, spacing: Spacing | None, window: int) -> Timeline:
        """Adds the absent steps of each short gap. A gap of over half a window starts the count of `depth` again."""
        if not (spacing and self.instants and spacing.suits(self.instants)):
            return self
        missing = np.where(self.depth[1:] > 0, spacing.missing_steps(self.instants.values), 0)
        is_break = (self.depth[1:] == 0) | (missing > (window + 1) // 2)
        source = np.repeat(np.arange(len(self.rows)), np.append(np.where(is_break, 0, missing), 0) + 1)
        is_filler = np.append(False, np.diff(source) == 0)
        depth = _depth((np.append(False, is_break)[source] & ~is_filler)[1:])
        instants = replace(self.instants, values=self.instants.values[source])
        return Timeline(self.rows[source], is_filler, self.series[source], depth, instants)

    def has_window(self, window: int) -> Array:
        """Whether each step is a row of the table that has a whole window before it."""
        return (self.depth >= window) & ~self.is_filler

    def before(self, rows: Array, steps: Array, count: int, padding: Array | float) -> Array:
        """The `count` rows before each of `steps`, padded where the run of the step before has fewer."""
        lags = np.arange(-count, 0)
        taken = rows.take(steps[:, None] + lags, axis=0, mode="clip")
        taken[-lags > self.depth[steps - 1, None] + 1] = padding
        return taken

    def after(self, rows: Array, steps: Array, count: int, padding: Array | float) -> Array:
        """The `count` rows from each of `steps` on, padded past the end of the run that the step before is in."""
        ahead = steps[:, None] + np.arange(count)
        taken = rows.take(ahead, axis=0, mode="clip")
        taken[(self.depth.take(ahead, mode="clip") <= np.arange(count)) | (ahead >= len(rows))] = padding
        return taken

    def last_steps(self) -> Array:
        return np.flatnonzero(np.append(np.diff(self.series) != 0, True))

    def recency(self) -> Array:
        """What an ordered split sorts by: the time or, with none, the nearness to the end of the row's own series."""
        if self.instants:
            return self.instants.values
        ends = self.last_steps()
        return np.asarray(np.arange(len(self.rows)) - np.repeat(ends, np.diff(ends, prepend=-1)))

    def arranged(self, table: Table, kept: Sequence[str]) -> Table:
        """A row for each step. A filler's cells are missing, but for those of the `kept` columns."""
        table = table.take(self.rows)
        if not self.is_filler.any():
            return table
        whole = {table.position(name) for name in kept if name in table}
        columns = (each if at in whole else _blanked(each, self.is_filler) for at, each in enumerate(table.columns))
        return replace(table, columns=tuple(columns))

    def carry_forward(self, table: Table, numbers: Iterable[Number], unexpected: Unexpected) -> Table:
        """Fills each missing number with the last one before it. Under a trend, the median would be far off."""
        filled = {}
        for number in numbers:
            values = table.numbers(number.column)
            if (missing := np.isnan(values)).any():
                known = np.where(missing & (self.depth > 0), 0, np.arange(len(values)))
                filled[number.column] = values[np.maximum.accumulate(known)]
                count = np.count_nonzero(missing & ~self.is_filler & ~np.isnan(filled[number.column]))
                if count and not number.filled:
                    unexpected[number.column, "filled with the value before", "a missing value"] += int(count)
        return table.with_columns(filled)

    def describe_gaps(self) -> str:
        """Empty if there are none."""
        steps, gaps = (
            int(np.count_nonzero(each)) for each in (self.is_filler, np.diff(self.is_filler.view(np.int8)) > 0)
        )
        breaks = int(np.count_nonzero((self.depth[1:] == 0) & (np.diff(self.series) == 0)))
        filled = f"{counted(steps, 'missing step')} in {counted(gaps, 'gap')}, filled from the row before"
        return listed([filled] * bool(steps) + [f"{counted(breaks, 'long gap')}, which no window spans"] * bool(breaks))


def windows(rows: Array, length: int) -> Array:
    """Every run of `length` rows, as a view."""
    return np.moveaxis(np.lib.stride_tricks.sliding_window_view(rows, length, axis=0), -1, 1)


def _depth(is_break: Array) -> Array:
    """`is_break` says of each step but the first whether it starts a new run."""
    steps = np.arange(len(is_break) + 1)
    return np.asarray(steps - np.maximum.accumulate(np.where(np.append(True, is_break), steps, 0)))


def _blanked(column: Column, rows: Array) -> Column:
    if isinstance(column, TextColumn):
        return TextColumn.of_codes(np.where(rows, len(column.values), column.codes), [*column.values, ""])
    return np.where(rows, np.nan, column)
