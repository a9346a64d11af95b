"""Encodes where a date falls in the day, the week, the month and the year. Its trend is an ordinary `Number`."""

import math

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns.notices import Unexpected
from graphc_runtime.data.containers import Table
from graphc_runtime.typing import Array

_YEAR = 365.2425
_CYCLES = {"day": (1.0, 3, 0.0), "week": (7.0, 3, 10.0), "month": (_YEAR / 12, 2, 150.0), "year": (_YEAR, 3, 330.0)}
"""Each cycle's length in days, its number of harmonics, and the days that training must span to learn it.

Three harmonics can give each day of the week a value of its own.
"""


class Calendar(Struct, frozen=True, tag_field="kind", tag="calendar"):
    """A sine and a cosine for each harmonic of each cycle, all 0 for a missing date. It reads days since 1970."""

    column: str
    cycles: tuple[str, ...]

    @staticmethod
    def fit(table: Table, column: str, rows: Array | slice) -> Calendar:
        """Takes the cycles that the dates cover, and are fine enough to tell apart."""
        days = table.parsed(column)[rows]
        days = np.unique(days[~np.isnan(days)])
        if len(days) < 2:
            return Calendar(column, ())
        span, finest = days[-1] - days[0], np.diff(days).min()
        fine_enough = {"day": np.ptp(days % 1) > 0.1, "week": finest < 6, "month": finest < 20, "year": finest < 200}
        return Calendar(
            column, tuple(name for name, cycle in _CYCLES.items() if fine_enough[name] and span >= cycle[2])
        )

    @property
    def waves(self) -> list[tuple[str, float, float]]:
        """For each feature its name, and the frequency and phase of `sin(frequency * days + phase)`."""
        return [
            (f"{self.column}: {cycle} {function} {harmonic}", 2 * math.pi * harmonic / _CYCLES[cycle][0], phase)
            for cycle in self.cycles
            for harmonic in range(1, _CYCLES[cycle][1] + 1)
            for function, phase in (("sin", 0.0), ("cos", math.pi / 2))
        ]

    @property
    def width(self) -> int:
        return sum(2 * _CYCLES.get(cycle, (0, 0, 0))[1] for cycle in self.cycles)

    @property
    def names(self) -> list[str]:
        return [name for name, _, _ in self.waves]

    def fits(self, index_count: int | None) -> bool:
        return index_count is None and set(self.cycles) <= set(_CYCLES)

    def encode(self, table: Table, out: Array) -> Unexpected:
        days, codes = np.unique(table.parsed(self.column), return_inverse=True)
        frequencies, phases = np.array([wave[1:] for wave in self.waves]).reshape(-1, 2).T
        waves = np.nan_to_num(np.sin(days[:, None] * frequencies + phases).astype(np.float32))
        for start in range(0, len(out), 2**16):
            out[start : start + 2**16] = waves[codes[start : start + 2**16]]
        return Unexpected()
