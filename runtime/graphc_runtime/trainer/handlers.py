"""The simple handlers of the training loop: validation, early stopping, rate reduction, recording and callbacks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from graphc_runtime.trainer.loop import Handler, Scores, TrainingRun

BEST_WEIGHTS = "best weights"


@dataclass
class Validation(Handler):
    evaluate: Callable[[], Scores]

    def after_epoch(self, run: TrainingRun, scores: Scores) -> None:
        scores.update(_as_validation(self.evaluate()))


def _as_validation(scores: Scores) -> Scores:
    return {f"val_{name}": value for name, value in scores.items()}


@dataclass(frozen=True)
class Monitor:
    """Follows one score, and counts the epochs since it last improved by more than `min_delta`."""

    score: str
    maximize: bool = False
    min_delta: float = 0.0

    def cost(self, scores: Scores) -> float:
        return -scores[self.score] if self.maximize else scores[self.score]

    def epochs_without_gain(self, run: TrainingRun, scores: Scores, key: str) -> int:
        best, waited = run.handler_state.get(key, (math.inf, 0))
        cost = self.cost(scores)
        best, waited = (cost, 0) if cost < best - self.min_delta else (best, waited + 1)
        run.handler_state[key] = np.array([best, waited], np.float64)
        return int(waited)


@dataclass
class EarlyStopping(Handler):
    """Stops after `patience` epochs with no gain. Stopped early or not, the run ends with its best weights."""

    monitor: Monitor
    patience: int
    tolerance: float = 0.0
    """A later epoch replaces the best if its score is within this share of it."""
    validate_start: Callable[[], Scores | None] | None = None
    """If set, the starting weights compete as epoch 0. Patience counts from epoch 1, as a run may first get worse."""

    def start(self, run: TrainingRun) -> None:
        if self.validate_start and run.epochs and not run.steps and (scores := self.validate_start()):
            self._keep_if_best(run, _as_validation(scores))

    def after_epoch(self, run: TrainingRun, scores: Scores) -> None:
        self._keep_if_best(run, scores)
        if self.monitor.epochs_without_gain(run, scores, "early stopping") >= max(self.patience, 1):
            run.stopped = True

    def finish(self, run: TrainingRun) -> None:
        if BEST_WEIGHTS in run.handler_state:
            run.weights.flat[:] = run.handler_state[BEST_WEIGHTS]

    def _keep_if_best(self, run: TrainingRun, scores: Scores) -> None:
        cost, best = self.monitor.cost(scores), float(run.handler_state.get("best cost", math.inf))
        if cost < best + self.tolerance * abs(cost):
            run.handler_state["best cost"] = np.array(min(cost, best))
            run.handler_state[BEST_WEIGHTS] = run.weights.flat.copy()
            run.history.best_epoch = run.epoch


@dataclass
class ReduceRateOnPlateau(Handler):
    """Multiplies the learning rate by `factor` after more than `patience` epochs with no gain, as PyTorch does."""

    monitor: Monitor
    factor: float
    patience: int
    least_factor: float

    def after_epoch(self, run: TrainingRun, scores: Scores) -> None:
        if self.monitor.epochs_without_gain(run, scores, "plateau") > self.patience:
            run.rate_factor = max(run.rate_factor * self.factor, self.least_factor)
            run.handler_state["plateau"][1] = 0


@dataclass
class Recorder(Handler):
    """Keeps some weights in the history: initially, and after each epoch."""

    names: Sequence[str]

    def start(self, run: TrainingRun) -> None:
        if not run.steps:
            self.after_epoch(run, {})

    def after_epoch(self, run: TrainingRun, scores: Scores) -> None:
        run.history.add({name: run.weights[name].copy() for name in self.names})


@dataclass
class Callback(Handler):
    """Calls a user's function with the epoch, counted from 1, and its scores. It stops the run by returning True."""

    function: Callable[[int, Scores], object]

    def after_epoch(self, run: TrainingRun, scores: Scores) -> None:
        run.weights.recall()  # the function may hold `model.params`
        answer = self.function(run.epoch, dict(scores))
        if isinstance(answer, bool | np.bool_) and answer:
            run.stopped = True
