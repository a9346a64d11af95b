"""From a choice of settings to its trials, with the data that they train on."""

import os
import pickle
from dataclasses import dataclass, replace
from typing import Any

import graphc
from graphc.core.binding import signature_of
from graphc.core.state import State, new_state
from graphc.fitting.fitting import Material, Training
from graphc.fitting.identity import digests
from graphc.sweeping.trial import Trial, bench, materials
from graphc_compiler.spec import Spec
from graphc_runtime.data import Fold
from graphc_runtime.storage import model_file


def fingerprint(*parts: object) -> str:
    return model_file.fingerprint(repr(parts), {})[:32]


@dataclass(frozen=True)
class Job:
    trial: Trial
    material: Material
    key: str
    """Stands for everything that decides the outcome."""
    structure: str
    """Jobs that agree in it run the same machine code."""
    seed: int
    fold: int | None

    def rehearsal(self) -> Job:
        """A single step, for the sake of compiling it."""
        return replace(self, trial=replace(self.trial, train={**self.trial.train, "epochs": 1, "steps_per_epoch": 1}))


class Stockroom:
    """Reads each source once, and fits each fold's preprocessing once."""

    def __init__(self, **source: Any) -> None:
        self.source, self.sweep = source, os.urandom(16).hex()
        self._opened: dict[str, Any] = {}
        self._kept: dict[str, tuple[str, Material]] = {}

    def material(self, state: State, fold: Fold | None) -> tuple[str, Material]:
        """With a fingerprint of its contents."""
        settings = state.settings
        wanted = repr((state.spec.data, signature_of(state.spec, settings), settings.init_from, fold))
        if wanted not in self._kept:
            material = Material.read(state, settings, fold=fold, opened=self._opened, **self.source)
            dataset, donor = material.dataset, material.donor
            arrays = {
                **(donor.weights if donor else {}),
                **({"fold": dataset.fold.row_numbers()} if dataset.fold else {}),
            }
            contents = [dataset.preprocessing.to_json(), digests(dataset)]
            for_trials = Material(replace(dataset, test=None), donor)
            name = model_file.fingerprint(contents, arrays)
            self._kept[wanted] = name, materials.setdefault(name, for_trials)
        return self._kept[wanted]

    def training(self, spec: Spec) -> Training:
        """As `fit` would plan it, with the test rows."""
        state = new_state(spec)
        material = Material.read(state, state.settings, opened=self._opened, **self.source)
        return Training(state, state.settings, material=material, **self.source)


class Plan:
    """One choice of settings, checked against its data and traced. GraphcError if it cannot be trained."""

    def __init__(self, spec: Spec, stock: Stockroom) -> None:
        self.spec, self._stock, self._state = spec, stock, new_state(spec)
        network, self._train = spec.network, self._state.settings.section
        nodes = [(name, node.layer, node.inputs, node.owner, node.frozen) for name, node in network.nodes.items()]
        name, material = stock.material(self._state, None)
        shape = fingerprint(nodes, network.outputs, self._state.settings.goals_key)  # a loss can decide `units: auto`
        self._trial = Trial(stock.sweep, pickle.dumps(spec), shape, name, self._train)
        training = bench.training(self._trial, material)
        self.higher_is_better, self.has_validation = training.higher_is_better, bool(material.dataset.validation)
        # The traced step tells apart two versions of a user's own layer, which the spec does not.
        self._step = fingerprint(graphc.__version__, str(training.step.function), self._train["batch_size"])

    def jobs(self, seeds: int, folds: int | None) -> list[Job]:
        settings, jobs = self._state.settings, []
        # A run that watches scores keeps its own validation rows: the fold that scores it would flatter it.
        for fold in [Fold(number, folds, settings.watches_scores) for number in range(folds)] if folds else [None]:
            name, material = self._stock.material(self._state, fold)
            shapes = [(each.shape, each.index_count) for each in material.dataset.preprocessing.inputs.values()]
            structure = fingerprint(self._step, shapes)
            for seed in range(settings.seed, settings.seed + seeds):
                trial = replace(self._trial, material=name, train={**self._train, "seed": seed})
                train = sorted(item for item in trial.train.items() if item[0] != "threads")
                key = fingerprint(self._step, trial.network, name, train)
                jobs.append(Job(trial, material, key, structure, seed, fold.number if fold else None))
        return jobs
