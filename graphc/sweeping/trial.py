"""Trains one model of a sweep, on a worker. It reads no file, so the worker can be on any machine."""

import pickle
import threading
import time
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakValueDictionary

from graphc.config import TrainConfig
from graphc.fitting.planning import plan_training
from graphc.fitting.training import Training
from graphc.fitting.training_data import TrainingData
from graphc.state import ModelState
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.store import Store
from graphc_runtime.trainer.divergence import Diverged
from graphc_runtime.trainer.epoch_log import EpochLog
from graphc_runtime.trainer.loop import Scores

MOST_CACHED = 32
"""How many networks a thread keeps ready, each with its data and its compiled programs."""

data_by_key: WeakValueDictionary[str, TrainingData] = WeakValueDictionary()
"""The data that this process holds. Workers that are threads or forks of the tuner find it here without a copy."""


@dataclass(frozen=True)
class Trial:
    """One choice of settings, with one seed, on one fold or on all the rows. Each key is a hash."""

    sweep_id: str
    choice: dict[str, Any]
    spec: bytes
    """Pickled, since parsing it takes longer than a small trial does, and most trials find their network cached."""
    train: dict[str, Any]
    network_key: str
    data_key: str
    fold: int | None = None
    code_key: str = ""
    """Equal for trials that run the same machine code."""
    key: str = ""
    """Covers everything that decides the outcome."""

    def to_json(self) -> dict[str, Any]:
        return {"settings": self.choice, "seed": self.train["seed"], "fold": self.fold}

    def single_step(self) -> Trial:
        """A trial that does little more than compile this one's code."""
        return replace(self, train={**self.train, "epochs": 1, "steps_per_epoch": 1})


@dataclass(frozen=True)
class Outcome:
    scores: Scores = field(default_factory=dict)
    epochs: int = 0
    seconds: float = 0.0
    error: str | None = None
    model: tuple[Store, EpochLog] | None = None
    """None for a trial on a fold, of which only the scores are wanted."""

    def to_json(self) -> dict[str, Any]:
        return {"scores": self.scores, "epochs": self.epochs, "seconds": self.seconds, "error": self.error}


class _TrialPlanner(threading.local):
    """Plans trials on the states of a thread's recent ones, which spares tracing and loading their programs again."""

    def __init__(self) -> None:
        self.clear()

    def clear(self, sweep_id: str = "") -> None:
        self._sweep_id = sweep_id
        self._recent: dict[tuple[str, str], tuple[ModelState, TrainingData]] = {}
        """By network and data, the most recently used last. Holding the data keeps it in `data_by_key`."""

    def plan(self, trial: Trial, data: TrainingData) -> Training:
        if trial.sweep_id != self._sweep_id:
            self.clear(trial.sweep_id)
        key = trial.network_key, trial.data_key
        state, _ = self._recent.pop(key, (None, None))
        if state is None or data.pretrained:
            state = ModelState.untrained(pickle.loads(trial.spec))
        else:
            state = state.restarted(trial.train["seed"])
        training = plan_training(state, TrainConfig.of(state.spec, {**trial.train, "threads": 1}), data)
        self._recent[key] = training.state, data
        if len(self._recent) > MOST_CACHED:
            del self._recent[next(iter(self._recent))]
        return training


planner = _TrialPlanner()


def run_trial(trial: Trial, data: TrainingData | None = None) -> Outcome | None:
    """None if this process lacks the trial's data. The caller then sends it, so it travels about once per worker."""
    data = data_by_key.setdefault(trial.data_key, data) if data else data_by_key.get(trial.data_key)
    if data is None:
        return None
    started, dataset = time.perf_counter(), data.dataset
    try:
        training = planner.plan(trial, data)
        state = training.train(progress=False)
        scores = training.score(dataset.fold or dataset.held_out or dataset.train)
    except Diverged as error:
        return Outcome(seconds=time.perf_counter() - started, error=str(error))
    except GraphcError as error:  # such as a plugin that this worker lacks: only the message needs to travel
        raise GraphcError(str(error)) from None
    model = None if dataset.fold else (Store.of(training.run.weights), state.history)
    return Outcome(scores, state.history.epochs, time.perf_counter() - started, model=model)
