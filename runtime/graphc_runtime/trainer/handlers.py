"""Validation, early stopping and the like, each a handler on the loop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from graphc_runtime.trainer.loop import Handler, Run, Scores

BEST_WEIGHTS = "best weights"


@dataclass
class Validation(Handler):
    evaluate: Callable[[], Scores]

    def after_epoch(self, run: Run, scores: Scores) -> None:
        scores.update({f"val_{name}": value for name, value in self.evaluate().items()})


@dataclass(frozen=True)
class Watch:
    """Follows one score, and counts the epochs since it last improved by more than `min_delta`."""

    score: str
    maximize: bool = False
    min_delta: float = 0.0

    def cost(self, scores: Scores) -> float:
        return -scores[self.score] if self.maximize else scores[self.score]

    def epochs_without_gain(self, run: Run, scores: Scores, key: str) -> int:
        best, waited = run.memory.get(key, (math.inf, 0))
        cost = self.cost(scores)
        best, waited = (cost, 0) if cost < best - self.min_delta else (best, waited + 1)
        run.memory[key] = np.array([best, waited], np.float64)
        return int(waited)


@dataclass
class EarlyStopping(Handler):
    """Stops after `patience` epochs with no gain. Whether or not it does, the run ends on its best weights."""

    watch: Watch
    patience: int

    def after_epoch(self, run: Run, scores: Scores) -> None:
        if self.watch.cost(scores) < run.memory.get("best cost", math.inf):
            run.memory["best cost"] = np.array(self.watch.cost(scores))
            run.memory[BEST_WEIGHTS] = run.learner.weights.flat.copy()
            run.history.best_epoch = run.epoch
        if self.watch.epochs_without_gain(run, scores, "early stopping") >= max(self.patience, 1):
            run.stopped = True

    def finish(self, run: Run) -> None:
        if BEST_WEIGHTS in run.memory:
            run.learner.weights.flat[:] = run.memory[BEST_WEIGHTS]


@dataclass
class Plateau(Handler):
    """Multiplies the learning rate by `factor` after more than `patience` epochs with no gain, as PyTorch does."""

    watch: Watch
    factor: float
    patience: int
    least_factor: float

    def after_epoch(self, run: Run, scores: Scores) -> None:
        if self.watch.epochs_without_gain(run, scores, "plateau") > self.patience:
            run.rate_factor = max(run.rate_factor * self.factor, self.least_factor)
            run.memory["plateau"][1] = 0


@dataclass
class Recorder(Handler):
    """Keeps some weights in the history: initially, and after each epoch."""

    names: Sequence[str]

    def start(self, run: Run) -> None:
        if not run.steps:
            self.after_epoch(run, {})

    def after_epoch(self, run: Run, scores: Scores) -> None:
        run.history.add({name: run.learner.weights[name].copy() for name in self.names})


@dataclass
class Callback(Handler):
    """Calls a user's function with the epoch, counted from 1, and its scores. It stops the run by returning True."""

    function: Callable[[int, Scores], object]

    def after_epoch(self, run: Run, scores: Scores) -> None:
        answer = self.function(run.epoch, dict(scores))
        if isinstance(answer, bool | np.bool_) and answer:
            run.stopped = True
