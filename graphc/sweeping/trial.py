"""One model of a sweep, trained in whichever process it lands in. It reads no file, so that can be on any machine."""

import pickle
import threading
import time
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from graphc.core.settings import Settings
from graphc.core.state import State, store_of
from graphc.fitting.fitting import Material, Training
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.store import Store
from graphc_runtime.trainer.divergence import Diverged
from graphc_runtime.trainer.history import History
from graphc_runtime.trainer.loop import Scores

MOST_KEPT = 32
"""Networks that a thread keeps ready, each with its data and its programs."""

materials: WeakValueDictionary[str, Material] = WeakValueDictionary()
"""The data in this process, by fingerprint. Threads and forks of the driver find its own here."""


@dataclass(frozen=True)
class Trial:
    sweep: str
    spec: bytes
    """Pickled, since reading it takes longer than a small trial does, and most trials never need to."""
    network: str
    material: str
    """Fingerprints: trials in which both agree can use the same programs."""
    train: dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    scores: Scores = field(default_factory=dict)
    epochs: int = 0
    seconds: float = 0.0
    error: str | None = None
    model: tuple[Store, History] | None = None
    """Unless it was trained on a fold, for its score alone."""


class _Bench(threading.local):
    """What a thread has traced and loaded for the latest sweep, the most recently used last."""

    def __init__(self) -> None:
        self.clear()

    def clear(self, sweep: str = "") -> None:
        self.sweep, self.kept = sweep, dict[tuple[str, str], tuple[State, Material]]()

    def training(self, trial: Trial, material: Material) -> Training:
        if trial.sweep != self.sweep:
            self.clear(trial.sweep)
        key = trial.network, trial.material
        state, _ = self.kept.pop(key, (None, None))
        if state is None or material.donor:
            spec = pickle.loads(trial.spec)
            state = State(spec, Settings(spec, trial.train))
        settings = Settings(state.spec, {**trial.train, "threads": 1})
        if state.weights and state.learner:
            state.learner.step = 0
            for name, initial in state.spec.network.initial_weights(settings.seed).items():
                state.weights[name][...] = initial
        training = Training(state, settings, material=material)
        self.kept[key] = training.state, material
        if len(self.kept) > MOST_KEPT:
            del self.kept[next(iter(self.kept))]
        return training


bench = _Bench()


def attempt(trial: Trial, material: Material | None = None) -> Outcome | None:
    """None if this process lacks the trial's data, which the driver then sends: so it travels about once a worker."""
    material = materials.setdefault(trial.material, material) if material else materials.get(trial.material)
    if material is None:
        return None
    started, dataset = time.perf_counter(), material.dataset
    try:
        training = bench.training(trial, material)
        history = training.train(progress=False)
        scores = training.score(dataset.fold or dataset.validation or dataset.train)
    except Diverged as error:
        return Outcome(seconds=time.perf_counter() - started, error=str(error))
    except GraphcError as error:  # such as a plugin that this worker lacks: only the message needs to travel
        raise GraphcError(str(error)) from None
    model = None if dataset.fold else (store_of(training.run.learner.weights), history)
    return Outcome(scores, history.epochs, time.perf_counter() - started, model=model)
