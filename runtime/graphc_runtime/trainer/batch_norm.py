"""Recalibrates batch norm, whose running averages lag behind the true statistics while the weights change quickly.

When the lag is large, the means and variances are measured on a sample of batches with the weights held still.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.execution.program import pack
from graphc_runtime.execution.store import Store
from graphc_runtime.trainer.divergence import Snapshot
from graphc_runtime.trainer.loop import Handler, Scores, TrainingRun

ROWS_MEASURED = 1024
FEWEST_ROWS = 128
"""On less training data than this, pretrained statistics are kept unless they are clearly wrong."""
FAR_BEHIND, CAUGHT_UP = 1.0, 0.5
"""The lags, in standard deviations of a channel, at which recalibration starts and stops."""

_EPOCH_START, _LAGGING, _AVERAGES = "statistics at the epoch's start", "statistics lag", "running averages"

type Values = NDArray[np.float32]
"""Two rows: each channel's mean, and each channel's variance."""


class NormWeights(NamedTuple):
    """One batch norm layer: the names of its two running averages, and its options."""

    mean: str
    variance: str
    gain: float
    """The share of the way that one step moves an average towards the batch's own statistic."""
    epsilon: float


class RunningStatistics:
    """Locates the running averages of all a network's batch norms, so that they can be handled as one array."""

    def __init__(self, norms: Sequence[NormWeights], weights: Store) -> None:
        starts, sizes = pack(weights.shapes, itemsize=4)[0], [weights[norm.mean].size for norm in norms]
        places = [
            [starts[name] // 4 + np.arange(size) for name in (norm.mean, norm.variance)]
            for norm, size in zip(norms, sizes, strict=True)
        ]
        self.places = np.concatenate(places, axis=1)
        """Their indices in `weights.flat`, in the layout of Values."""
        self.gains, self._epsilons = np.repeat([(norm.gain, norm.epsilon) for norm in norms], sizes, axis=0).T
        self._starts, self._sizes = np.cumsum([0, *sizes[:-1]]), np.array(sizes)

    def differ(self, values: Values, change: NDArray[np.floating], rows: int, tolerance: float) -> bool:
        """Whether `change` shifts any layer's output by more than `tolerance` plus the sampling noise of `rows`."""
        variance = values[1] + self._epsilons
        squares = (change[0] ** 2 + change[1] ** 2 / (4 * variance)) / variance
        return bool((np.add.reduceat(squares, self._starts) / self._sizes).max() > tolerance**2 + 9 / rows)


class Recalibration(Handler):
    """Recalibrates when the run ends or, with `every_epoch`, before each epoch is scored.

    No decision depends on the clock, so a resumed run makes the same ones.
    """

    def __init__(self, statistics: RunningStatistics, *, every_epoch: bool) -> None:
        self.statistics, self.every_epoch = statistics, every_epoch

    def start(self, run: TrainingRun) -> None:
        optimizer, places = run.optimizer, self.statistics.places
        if _AVERAGES in run.handler_state and not run.finished:  # an unbroken run would not have recalibrated here
            run.weights.flat[places] = run.handler_state.pop(_AVERAGES)
        if _LAGGING not in run.handler_state:
            run.handler_state[_EPOCH_START] = mean, variance = run.weights.flat[places]
            if not optimizer.step:
                is_new = bool(((mean == 0) & (variance == 1)).any())
                optimizer.statistics_lag = is_new or len(run.batches.rows) >= FEWEST_ROWS
            run.handler_state[_LAGGING] = np.array(float(optimizer.statistics_lag))

    def after_epoch(self, run: TrainingRun, scores: Scores) -> None:
        self._before, run.handler_state[_EPOCH_START] = run.handler_state[_EPOCH_START], self._values(run)
        if self.every_epoch and self._is_due(run):
            self._recalibrate(run)
            run.handler_state[_EPOCH_START] = self._values(run)
            run.handler_state[_LAGGING] = np.array(float(run.optimizer.statistics_lag))

    def between_steps(self, run: TrainingRun) -> None:
        if run.finished and not self.every_epoch and self._is_due(run):
            run.handler_state[_AVERAGES] = self._values(run)
            self._recalibrate(run)

    def _values(self, run: TrainingRun) -> Values:
        return run.weights.flat[self.statistics.places]

    def _is_due(self, run: TrainingRun) -> bool:
        if run.handler_state[_LAGGING]:
            return True
        # Each step moves an average by a share of its lag, so the epoch's whole move gives the mean lag.
        values, steps = run.handler_state[_EPOCH_START], run.steps_per_epoch
        lag = (values - self._before) / (self.statistics.gains * steps)
        return self.statistics.differ(values, lag, min(steps * run.batches.size, len(run.batches.rows)), FAR_BEHIND)

    def _recalibrate(self, run: TrainingRun) -> None:
        """Measures with training steps at a rate of zero, to need no other program, and undoes their other effects."""
        optimizer, statistics, per_pass = run.optimizer, self.statistics, run.batches.per_pass
        averages, snapshot = self._values(run), Snapshot(run, {})
        count = min(-(-ROWS_MEASURED // run.batches.size), per_pass)
        first, sums, rows = (optimizer.step - 1) // per_pass * per_pass, np.zeros(averages.shape), 0
        try:
            for step in (first + number * per_pass // count for number in range(count)):
                run.weights.flat[statistics.places] = 0
                result = run.program.train(run.data, run.batches, step, np.zeros(1, np.float32))
                if not (result.finite and np.isfinite(moved := self._values(run)).all()):
                    return
                sums, rows = sums + result.rows * moved.astype(np.float64) / statistics.gains, rows + result.rows
        finally:
            snapshot.restore()
        run.weights.flat[statistics.places] = measured = (sums / rows).astype(np.float32)
        optimizer.statistics_lag = statistics.differ(measured, averages.astype(np.float64) - measured, rows, CAUGHT_UP)
