"""Measures batch norm's statistics afresh where their running averages have fallen behind the weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.execution.program import pack
from graphc_runtime.execution.store import Store
from graphc_runtime.trainer.divergence import Snapshot
from graphc_runtime.trainer.loop import Handler, Run, Scores

ROWS_MEASURED = 1024
FEWEST_ROWS = 128
"""Statistics that were learned elsewhere are not replaced by those of fewer rows, unless they are clearly wrong."""
FAR_BEHIND, CAUGHT_UP = 1.0, 0.5
"""The lags, in standard deviations of a channel, at which measuring starts again and stops."""

_EPOCH_START, _LAGGING, _AVERAGES = "statistics at the epoch's start", "statistics lag", "running averages"

type Values = NDArray[np.float32]
"""Every channel's mean, above every channel's variance."""


class Norm(NamedTuple):
    mean: str
    variance: str
    """The names of its weights."""
    gain: float
    """How far a step moves them towards its batch's."""
    epsilon: float


class Statistics:
    """The channels of some batch norms, side by side."""

    def __init__(self, norms: Sequence[Norm], weights: Store) -> None:
        starts, sizes = pack(weights.shapes, itemsize=4)[0], [weights[norm.mean].size for norm in norms]
        places = [
            [starts[name] // 4 + np.arange(size) for name in (norm.mean, norm.variance)]
            for norm, size in zip(norms, sizes, strict=True)
        ]
        self.places = np.concatenate(places, axis=1)
        """In the flat weights."""
        self.gains, self._epsilons = np.repeat([(norm.gain, norm.epsilon) for norm in norms], sizes, axis=0).T
        self._starts, self._sizes = np.cumsum([0, *sizes[:-1]]), np.array(sizes)

    def differ(self, values: Values, change: NDArray[np.floating], rows: int, tolerance: float) -> bool:
        """Whether a change moves any norm's results by more than the tolerance and the chance of so few rows."""
        variance = values[1] + self._epsilons
        squares = (change[0] ** 2 + change[1] ** 2 / (4 * variance)) / variance
        return bool((np.add.reduceat(squares, self._starts) / self._sizes).max() > tolerance**2 + 9 / rows)


class Settler(Handler):
    """Acts when the run ends or, if scores of fixed weights are taken, after every epoch.

    Every choice rests on steps and values and none on the clock, so a resumed run makes the same ones.
    """

    def __init__(self, statistics: Statistics, *, every_epoch: bool) -> None:
        self.statistics, self.every_epoch = statistics, every_epoch

    def start(self, run: Run) -> None:
        learner, places = run.learner, self.statistics.places
        if _AVERAGES in run.memory and not run.finished:  # an unbroken run would not have settled here
            learner.weights.flat[places] = run.memory.pop(_AVERAGES)
        if _LAGGING not in run.memory:
            run.memory[_EPOCH_START] = mean, variance = learner.weights.flat[places]
            if not learner.step:
                is_new = bool(((mean == 0) & (variance == 1)).any())
                learner.statistics_lag = is_new or len(run.batches.rows) >= FEWEST_ROWS
            run.memory[_LAGGING] = np.array(float(learner.statistics_lag))

    def after_epoch(self, run: Run, scores: Scores) -> None:
        self._before, run.memory[_EPOCH_START] = run.memory[_EPOCH_START], self._values(run)
        if self.every_epoch and self._is_due(run):
            self._settle(run)
            run.memory[_EPOCH_START] = self._values(run)
            run.memory[_LAGGING] = np.array(float(run.learner.statistics_lag))

    def between_steps(self, run: Run) -> None:
        if run.finished and not self.every_epoch and self._is_due(run):
            run.memory[_AVERAGES] = self._values(run)
            self._settle(run)

    def _values(self, run: Run) -> Values:
        return run.learner.weights.flat[self.statistics.places]

    def _is_due(self, run: Run) -> bool:
        if run.memory[_LAGGING]:
            return True
        # Each step moves an average by a share of its lag, so the epoch's whole move gives the mean lag.
        values, steps = run.memory[_EPOCH_START], run.steps_per_epoch
        lag = (values - self._before) / (self.statistics.gains * steps)
        return self.statistics.differ(values, lag, min(steps * run.batches.size, len(run.batches.rows)), FAR_BEHIND)

    def _settle(self, run: Run) -> None:
        """By training steps at a rate of zero, which need no program of their own. All else that they do is undone."""
        learner, statistics, per_pass = run.learner, self.statistics, run.batches.per_pass
        averages, snapshot = self._values(run), Snapshot(learner, {})
        count = min(-(-ROWS_MEASURED // run.batches.size), per_pass)
        first, sums, rows = (learner.step - 1) // per_pass * per_pass, np.zeros(averages.shape), 0
        try:
            for step in (first + number * per_pass // count for number in range(count)):
                learner.weights.flat[statistics.places] = 0
                result = run.program.train(run.data, run.batches, step, np.zeros(1, np.float32))
                if not (result.finite and np.isfinite(moved := self._values(run)).all()):
                    return
                sums, rows = sums + result.rows * moved.astype(np.float64) / statistics.gains, rows + result.rows
        finally:
            snapshot.restore()
        learner.weights.flat[statistics.places] = measured = (sums / rows).astype(np.float32)
        learner.statistics_lag = statistics.differ(measured, averages.astype(np.float64) - measured, rows, CAUGHT_UP)
