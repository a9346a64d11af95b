"""From a choice of settings to its trials, and the data that they train on."""

import os
import pickle
from dataclasses import replace
from typing import Any

from graphc.config import as_overrides
from graphc.fitting.fingerprints import data_fingerprints
from graphc.fitting.training_data import TrainingData, read_training_data
from graphc.state import ModelState
from graphc.sweeping.choices import Choice
from graphc.sweeping.trial import Trial, data_by_key, planner
from graphc.version import __version__
from graphc_compiler.spec import Spec
from graphc_runtime.data import Fold
from graphc_runtime.storage.model_file import fingerprint


class SweepData:
    """The data of one sweep. It reads each source once, and encodes each fold once."""

    def __init__(self, **source: Any) -> None:
        """`source` holds `x`, `y`, `sample_weight` and `validation`, as `fit` takes them."""
        self.sweep_id = os.urandom(16).hex()
        self._source = {**source, "opened": {}}
        self._prepared: dict[str, tuple[str, TrainingData]] = {}

    def with_test_rows(self, state: ModelState, fold: Fold | None = None) -> TrainingData:
        return read_training_data(state, state.config, fold=fold, **self._source)

    def for_trials(self, state: ModelState, fold: Fold | None) -> tuple[str, TrainingData]:
        """The data without its test rows, and its key in `data_by_key`."""
        members = state.config.section.get("members") if state.config.wants_held_out_rows else None
        request = repr((state.spec.data, state.signature(state.config), state.config.init_from, fold, members))
        if request not in self._prepared:
            data = self.with_test_rows(state, fold)
            dataset, arrays = data.dataset, {**(data.pretrained.weights if data.pretrained else {})}
            folded = {"fold": dataset.fold.row_numbers()} if dataset.fold else {}
            folded |= {f"member {number}": rows for number, rows in enumerate(dataset.member_folds)}
            key = fingerprint([dataset.preprocessing.to_json(), data_fingerprints(dataset)], {**arrays, **folded})
            data = replace(data, dataset=replace(dataset, test=None, seen=None))
            self._prepared[request] = key, data_by_key.setdefault(key, data)
        return self._prepared[request]


class Candidate:
    """One choice of settings, checked against its data and traced. Making one raises GraphcError if it cannot train."""

    def __init__(self, base: Spec, choice: Choice, sweep_data: SweepData) -> None:
        spec = base.overridden(as_overrides(choice))
        self.state, self._sweep_data = ModelState.untrained(spec), sweep_data
        config, network = self.state.config, spec.network
        nodes = [(name, node.layer, node.inputs, node.owner, node.frozen) for name, node in network.nodes.items()]
        network_key = _key(nodes, network.outputs, config.outputs_key)  # a loss can decide `units: auto`
        data_key, data = sweep_data.for_trials(self.state, None)
        self._trial = Trial(sweep_data.sweep_id, choice, pickle.dumps(spec), {**config.section}, network_key, data_key)
        training = planner.plan(self._trial, data)
        self.higher_is_better = training.objective.higher_is_better
        self.has_validation = bool(data.dataset.held_out) and data.dataset.validation_can_choose
        # The traced step tells apart two versions of a user's own layer, which the spec does not.
        self._step_key = _key(__version__, str(training.step_function), config.section["batch_size"])

    def trials(self, seeds: int, folds: int | None) -> list[Trial]:
        config, trials = self.state.config, []
        # A run that monitors a score keeps its own validation rows: monitoring the fold would flatter its score there.
        for fold in [Fold(number, folds, config.monitors_scores) for number in range(folds)] if folds else [None]:
            data_key, data = self._sweep_data.for_trials(self.state, fold)
            shapes = [(each.shape, each.index_count) for each in data.dataset.preprocessing.inputs.values()]
            code_key = _key(self._step_key, shapes)
            trial = replace(self._trial, data_key=data_key, fold=fold.number if fold else None, code_key=code_key)
            for seed in range(config.seed, config.seed + seeds):
                train = {**config.section, "seed": seed}
                deciding = sorted(item for item in train.items() if item[0] != "threads")
                key = _key(self._step_key, trial.network_key, data_key, deciding)
                trials.append(replace(trial, train=train, key=key))
        return trials


def _key(*parts: object) -> str:
    return fingerprint(repr(parts), {})[:32]
