"""The step from one row of a series to the next. A regular gap, such as a weekend or a night, is a single step."""

from copy import replace

import numpy as np
from msgspec import Struct

from graphc_runtime.data.columns.dates import DAY
from graphc_runtime.data.series.clock import Instants
from graphc_runtime.typing import Array

_FEWEST_STEPS = 10
"""With fewer, an uneven series cannot be told from an even one with gaps."""
_SHORTEST_MONTH = 27 * DAY


class Spacing(Struct, frozen=True):
    step: float
    unit: str
    """`seconds`, `months`, or `numbers` for a time that is no date."""
    origin: float = 0
    """An instant of the series, in that unit."""
    cycle: int = 1
    slots: tuple[int, ...] = (0,)
    """Of every `cycle` steps from the origin, those that have a row: five of seven, say, for working days."""

    @staticmethod
    def fit(instants: Instants, is_same_series: Array) -> Spacing | None:
        """From instants in order, and whether each goes on from the one before. None if they are uneven."""
        times = instants.values
        counts = is_same_series & (np.diff(times) > 0)
        gaps = np.diff(times)[counts]
        if instants.kind == "ranks" or not len(gaps):
            return None
        typical = float(np.sort(gaps)[(len(gaps) - 1) // 2])
        if instants.kind == "numbers":
            candidates = [Spacing(typical, "numbers")]
        elif gaps.min() >= _SHORTEST_MONTH and np.ptp(times % DAY) < 7_200 and (gaps % (7 * DAY)).any():
            months = np.sort(np.diff(_months(times))[counts])
            candidates = [Spacing(max(1, int(months[(len(months) - 1) // 2])), "months")._with_slots(times)]
        else:
            steps = dict.fromkeys(
                [typical, *(step for step in (DAY, 3_600) if step < typical and not (gaps % step).any())]
            )
            candidates = [Spacing(step, "seconds")._with_slots(times) for step in steps]
        shares = [float(np.mean(each._steps_between(times)[counts] == 1)) for each in candidates]
        is_even = max(shares) >= (0.5 if len(gaps) >= _FEWEST_STEPS else 1)
        return candidates[shares.index(max(shares))] if is_even else None

    def suits(self, instants: Instants) -> bool:
        return instants.kind == ("numbers" if self.unit == "numbers" else "dates")

    def missing_steps(self, times: Array) -> Array:
        """How many rows are absent between each instant and the next."""
        return np.asarray(np.maximum(self._steps_between(times) - 1, 0))

    def following(self, times: Array) -> Array:
        """The instant one step after each."""
        place = self._positions(times) % self.cycle
        slots = np.array([*self.slots, self.slots[0] + self.cycle])
        ahead = (slots[np.searchsorted(slots, place, "right")] - place) * self.step
        if self.unit != "months":
            return np.asarray(times + ahead)
        this, later = _months(times), _months(times) + ahead.astype(np.int64)
        into_month, length, next_length = (
            times - _start(this),
            _start(this + 1) - _start(this),
            _start(later + 1) - _start(later),
        )
        is_last_day = (into_month >= length - DAY) | (into_month >= next_length)
        return np.asarray(_start(later) + np.where(is_last_day, next_length - DAY + into_month % DAY, into_month))

    def is_consistent(self) -> bool:
        in_cycle = bool(self.slots) and list(self.slots) == sorted(set(self.slots) & set(range(min(self.cycle, 2**20))))
        return self.step > 0 and self.unit in ("seconds", "months", "numbers") and in_cycle

    def _in_unit(self, times: Array) -> Array:
        return _months(times) if self.unit == "months" else times

    def _positions(self, times: Array) -> Array:
        return _rounded((self._in_unit(times) - self.origin) / self.step)

    def _steps_between(self, times: Array) -> Array:
        if self.cycle == 1:  # by differences, so that a clock may drift
            return _rounded(np.diff(self._in_unit(times)) / self.step)
        cycles, place = np.divmod(self._positions(times), self.cycle)
        return np.asarray(np.diff(cycles * len(self.slots) + np.searchsorted(self.slots, place)))

    def _with_slots(self, times: Array) -> Spacing:
        """Finds the places in the week, the day or the year that nearly never have a row."""
        values = self._in_unit(times)
        lengths = (12,) if self.unit == "months" else (7 * DAY, DAY)
        length = next((each for each in lengths if np.ptp(values) >= 1.5 * each), 0)
        if length % self.step or not 1 < length // self.step <= 7 * 24 * 60:
            return self
        whole = replace(self, origin=float(values[0]), cycle=int(length // self.step))
        counts = np.bincount(whole._positions(times) % whole.cycle, minlength=whole.cycle)
        slots = np.flatnonzero(10 * counts > np.median(counts[counts > 0]))
        return self if len(slots) == whole.cycle else replace(whole, slots=tuple(slots.tolist()))


def _rounded(steps: Array) -> Array:
    return np.asarray(np.rint(steps).clip(-(2**53), 2**53).astype(np.int64))


def _months(seconds: Array) -> Array:
    """Whole months since 1970."""
    return np.floor(seconds).astype(np.int64).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


def _start(months: Array) -> Array:
    return months.astype("datetime64[M]").astype("datetime64[s]").astype(np.float64)
