"""Warns of a table that may hold several series, where its times alone do not prove that it does."""

import re
import warnings
from collections.abc import Sequence

import numpy as np

from graphc_runtime.data.columns.time_words import TIME_NAME, unit_named
from graphc_runtime.data.columns.types import is_numeric, names_a_subject
from graphc_runtime.data.containers import Table
from graphc_runtime.data.containers.table import combined_codes
from graphc_runtime.data.series.clock import changes_within
from graphc_runtime.data.series.timeline import Timeline
from graphc_runtime.errors import GraphcWarning
from graphc_runtime.typing import Array
from graphc_runtime.wording import quoted

_CALENDAR_NAME = re.compile(r"day|dow|week|month|quarter|year|hour|season")
"""Such columns take turns, and set the level, within a single series."""
_SAMPLE = 2**14
_FEWEST_STEPS = 10


def warn_of_panel(
    table: Table, timeline: Timeline, candidates: Sequence[str], categories: Sequence[str], target: str | None
) -> None:
    """`candidates` are the columns that could tell the series apart. The user has said that `categories` do not."""
    rows = timeline.rows[timeline.series == timeline.series[0]][:_SAMPLE]
    sample = table.take(rows)
    times = len(rows)
    if timeline.instants:
        times = combined_codes([timeline.instants.values[: len(rows)], *map(sample.codes, categories)]).max() + 1
    if key := next((name for name in candidates if _tells_series_apart(sample, name, candidates, target)), None):
        message = (
            f"{table.source} may hold a series for each {quoted(key)}, which windows would mix\n"
            f"help: list {quoted(key)} under `data.series` or, if the rows do follow one another, `data.categorical`"
        )
    elif times <= len(rows) / 1.5:
        message = (
            f"{table.source} has about {len(rows) / times:.2g} rows for each time, so it may hold several series, "
            "which windows would mix\nhelp: list a column that tells them apart under `data.series`, or add them up"
        )
    else:
        return
    warnings.warn(message, GraphcWarning, stacklevel=2)


def _tells_series_apart(table: Table, name: str, others: Sequence[str], target: str | None) -> bool:
    """For a table in order of time."""
    codes, unit = table.codes(name), unit_named(name)
    if not 0 < codes.max() < len(table) // _FEWEST_STEPS or TIME_NAME.fullmatch(unit) or _CALENDAR_NAME.search(unit):
        return False
    is_switch = np.diff(codes) != 0
    if names_a_subject(name):
        return True
    if np.count_nonzero(is_switch) == codes.max():  # one after another, perhaps each with a clock of its own
        return any(_restarts(table.parsed(other), is_switch) for other in others if is_numeric(table, other))
    if is_switch.mean() < 0.4 or not (target and is_numeric(table, target)):
        return False
    values = table.parsed(target)
    own_steps, mixed_steps = (np.nansum(np.abs(each)) for each in (changes_within(values, codes), np.diff(values)))
    return bool(4 * own_steps < mixed_steps)


def _restarts(values: Array, is_switch: Array) -> bool:
    return bool((np.sign(np.diff(values)) == np.where(is_switch, -1, 1)).all())
