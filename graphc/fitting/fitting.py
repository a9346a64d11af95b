"""One run of training: a spec's `train` section turned into the loop's arguments and handlers."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc.core.binding import class_weights_of, parts_of, resolve, signature_of
from graphc.core.footprint import require_room_to_train
from graphc.core.programs import feed
from graphc.core.settings import DEFAULTS, Settings
from graphc.core.state import State, store_of
from graphc.fitting.identity import digests, identity
from graphc.fitting.progress import Progress
from graphc.fitting.transfer import Donor
from graphc_compiler.diagnostics import render
from graphc_compiler.objective import Objective
from graphc_compiler.objective.schedules import ReduceOnPlateau
from graphc_compiler.spec import Network, Spec
from graphc_compiler.spec.lints import lint
from graphc_runtime.data import Dataset, DataSplit, explain_non_finite, prepare
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.execution.batches import Batches, Executable
from graphc_runtime.execution.store import Store
from graphc_runtime.trainer.checkpoints import Checkpoints
from graphc_runtime.trainer.divergence import Diverged, DivergenceGuard
from graphc_runtime.trainer.handlers import EarlyStopping, Plateau, Recorder, Validation, Watch
from graphc_runtime.trainer.history import History
from graphc_runtime.trainer.loop import MOST_STEPS, Handler, Learner, Rates, Run, Scores
from graphc_runtime.trainer.statistics import Settler
from graphc_runtime.wording import listed


@dataclass(frozen=True)
class Material:
    """Everything that a run reads from files."""

    dataset: Dataset
    donor: Donor | None

    @staticmethod
    def read(state: State, settings: Settings, **source: Any) -> Material:
        """`source` holds arguments of `prepare`."""
        spec, donor = state.spec, Donor(settings.init_from) if settings.init_from else None
        fitted, signature = donor.preprocessing if donor else state.preprocessing, signature_of(spec, settings)
        dataset = prepare(spec.data, signature, folder=spec.folder, fitted=fitted, new_targets=bool(donor), **source)
        return Material(dataset, donor)


class Training:
    """Reads the data, checks the settings and plans a run. `state` succeeds `before`, and shares its weights."""

    def __init__(
        self,
        before: State,
        settings: Settings,
        epochs: int | None = None,
        x: Any = None,
        y: Any = None,
        validation: Any = None,
        material: Material | None = None,
    ) -> None:
        before.require_single("trained further")
        material = material or Material.read(before, settings, x=x, y=y, validation=validation)
        self.settings, self.dataset, self.notes = settings, material.dataset, list[str]()
        self._is_first = before.preprocessing is None
        self.state = self._next_state(before, material.donor)
        self.state.provenance = {"data": _source_name(x), "rows": len(self.dataset.train)}
        if validation is not None:  # as much of it as repeating the split needs
            self.state.provenance["validation"] = np.array(validation).item() if isinstance(validation, Real) else 0
        self.state.epochs = settings.section["epochs"] if epochs is None else epochs
        self.run = self._plan(self.state.epochs)
        self._guard = DivergenceGuard(self._explain)
        self._handlers = [*self._settlers(), self._guard, *self._watchers()]

    def save_checkpoints(self, path: Path, *, resume: bool) -> Checkpoints:
        checkpoints = Checkpoints(path, identity(self.state, self.dataset, self._digests()), self.state.description())
        if not resume:
            checkpoints.start_afresh()
        elif (planned := checkpoints.resume(self.run)) != self.run.epochs and self.settings.schedule_spans_run:
            message = f"the schedule was spread over {planned} epochs, and is now spread over {self.run.epochs}"
            warnings.warn(f"{message}; give it `steps` to fix its length", GraphcWarning, stacklevel=3)
        # After the guard, so that it holds no failed step; before early stopping puts back the best weights.
        self._handlers.insert(self._handlers.index(self._guard) + 1, checkpoints)
        return checkpoints

    def train(self, handlers: Sequence[Handler] = (), *, progress: bool) -> History:
        self.state.history = self.run.history
        if progress:
            if self._is_first:
                written, used = self.state.spec, self.state.resolved_spec  # only the first knows its lines
                warn_of_slips(written if used.train == {**DEFAULTS, **written.train} else used)
            handlers = [*handlers, Progress([*self.dataset.summary, *self.notes])]
        return self.run.train([*self._handlers, *handlers])

    def scores(self) -> dict[str, Scores]:
        """Of the weights as they are now, on each part of the data."""
        return {name: {**self.score(split), "rows": len(split)} for name, split in parts_of(self.dataset).items()}

    def score(self, split: DataSplit) -> Scores:
        if (scores := self._evaluator(split)()) is None:
            raise self.state.programs.fault(split, self.settings)
        return scores

    def _next_state(self, before: State, donor: Donor | None) -> State:
        settings, preprocessing = self.settings, self.dataset.preprocessing
        given = settings.section.get("class_weights")
        is_same = not donor and preprocessing is before.preprocessing
        spec = before.spec if is_same else resolve(before.spec, settings, preprocessing)
        class_weights = class_weights_of(given, spec.network, preprocessing, self.dataset.train) if given else {}
        if is_same and class_weights == before.class_weights:
            state = State(before.spec, settings, before.weights, preprocessing, class_weights)
            state.programs = before.programs
        else:
            weights = before.weights
            require_room_to_train(spec.network, settings.optimizer, has_weights=weights is not None and not donor)
            if weights is None or donor:
                weights = store_of(spec.network.initial_weights(settings.seed) if weights is None else weights)
            if donor:
                self.notes = donor.copy_into(weights, spec.network)
            state = State(spec, settings, weights, preprocessing, class_weights)
        if not donor and settings.optimizer_key == before.settings.optimizer_key:
            state.learner = before.learner
        return state

    def _plan(self, epochs: int) -> Run:
        settings, programs, split = self.settings, self.state.programs, self.dataset.train
        objective = programs.objective(split, settings, training=True)
        self.step, self.higher_is_better = programs.training_step(objective, settings), objective.higher_is_better
        batches = self._batches(split)
        steps_per_epoch = settings.section.get("steps_per_epoch", batches.per_pass)
        total = epochs * steps_per_epoch
        if total > MOST_STEPS:
            raise GraphcError(f"{epochs:,} epochs are {total:,} steps, and a run can take at most {MOST_STEPS:,}")
        learner = self.state.learner = self._learner(batches, total)
        program, data = self._program(objective, learner, batches), feed(split)
        score = objective.scorer(data, split.rows, learner.weights)
        return Run(program, learner, data, batches, _rates(settings, total), score, epochs, steps_per_epoch)

    def _learner(self, batches: Batches, steps: int) -> Learner:
        """The last fit's, if it can take these steps."""
        learner, shapes = self.state.learner, {name: moment.shape for name, moment in self.step.moments.items()}
        if learner and "steps_per_epoch" not in self.settings.section:
            learner.step += -learner.step % batches.per_pass  # so that each epoch sees every row once
        if not learner or learner.step + steps > MOST_STEPS or learner.moments.shapes != shapes:
            learner = Learner(self.state.programs.weights, Store(shapes))
        if not learner.step:
            for name, moment in self.step.moments.items():
                learner.moments[name].fill(moment.initial)
        return learner

    def _program(self, objective: Objective, learner: Learner, batches: Batches) -> Executable:
        return self.state.programs.trainer(self.step.function, learner.moments, batches.size, self.settings)

    def _evaluator(self, split: DataSplit) -> Callable[[], Scores | None]:
        return self.state.programs.evaluator(split, self.settings)

    def _batches(self, split: DataSplit) -> Batches:
        section = self.settings.section
        size = len(split) if section["batch_size"] == "full" else min(section["batch_size"], len(split))
        node = _normalizes_over_rows(self.state.spec.network)
        if node and size == 1:
            raise GraphcError(
                f"`{node}` normalizes over the rows of a batch, so a batch needs at least 2 of them\n"
                "help: raise `train.batch_size`, or use `layer_norm`"
            )
        return Batches(split.row_numbers(), size, section["shuffle"], self.settings.seed % 2**31, 2 if node else 1)

    def _settlers(self) -> list[Handler]:
        """They come first, so that scores, best weights and checkpoints all see what they leave."""
        statistics, is_watched = self.state.programs.statistics, self.dataset.validation or self.settings.early_stopping
        return [Settler(statistics, every_epoch=bool(is_watched))] if statistics else []

    def _watchers(self) -> list[Handler]:
        settings, handlers = self.settings, list[Handler]()
        if self.dataset.validation is not None:
            handlers.append(Validation(self._validator(self.dataset.validation)))
        if isinstance(plateau := settings.schedule, ReduceOnPlateau):
            watch = self._watch(plateau.monitor, plateau.min_delta)
            handlers.append(Plateau(watch, plateau.factor, plateau.patience, plateau.end))
        if stopping := settings.early_stopping:
            handlers.append(EarlyStopping(self._watch(stopping.monitor, stopping.min_delta), stopping.patience))
        if names := settings.section.get("record"):
            weights = self.run.learner.weights
            if unknown := [name for name in names if name not in weights]:
                raise GraphcError(f"`train.record` names `{unknown[0]}`, but the weights are {listed(weights)}")
            handlers.append(Recorder(names))
        return handlers

    def _validator(self, split: DataSplit) -> Callable[[], Scores]:
        evaluate = self._evaluator(split)

        def validate() -> Scores:
            if (scores := evaluate()) is None:
                self._guard.finish(self.run)
                cause = self.state.programs.fault(split, self.settings)
                raise Diverged(f"validation failed after epoch {self.run.epoch:,}: {cause}")
            return scores

        return validate

    def _watch(self, monitor: str | None, min_delta: float) -> Watch:
        """By default the validation loss, or the training loss where no rows are held out."""
        rising = self.higher_is_better
        if self.dataset.validation is not None:
            rising = {**{f"val_{name}": up for name, up in rising.items()}, **rising}
        monitor = monitor or next(iter(rising))
        if monitor not in rising:
            advice = "" if self.dataset.validation is not None else "\nhelp: `val_` scores need `data.validation`"
            raise GraphcError(f"cannot monitor `{monitor}`: the scores are {listed(rising)}{advice}")
        return Watch(monitor, rising[monitor], min_delta)

    def _explain(self, run: Run, rate: float) -> str:
        from graphc.fitting.diagnosis import explain_step

        return explain_non_finite(self.dataset.train) or explain_step(self.step.function, run, rate)

    def _digests(self) -> list[str]:
        return digests(self.dataset)


def warn_of_slips(spec: Spec) -> None:
    """Those of `graphc check`, since such a spec trains, but badly."""
    if slips := [found for found in lint(spec) if found.severity == "warning"]:
        warnings.warn(render(slips), GraphcWarning, stacklevel=2)


def _rates(settings: Settings, total: int) -> Rates:
    rate, schedule = settings.optimizer.learning_rate, settings.schedule
    if schedule is None:
        return lambda first, count: _repeated(rate, count)
    return lambda first, count: (
        np.float32(rate) * schedule.factors(np.arange(first, first + count, 1.0), total).astype(np.float32)
    )


@lru_cache(maxsize=1)
def _repeated(rate: float, count: int) -> NDArray[np.float32]:
    return np.full(count, rate, np.float32)


def _normalizes_over_rows(network: Network) -> str | None:
    """A node that gets one value per channel from each row, and so can find no variance in a single row."""
    for name, node in network.nodes.items():
        if node.kind == "batch_norm" and not node.frozen and math.prod(network.sketch.values[name].shape[1:-1]) == 1:
            return name
    return None


def _source_name(x: Any) -> str | None:
    """None stands for the spec's own source. Of a path only the file's name is kept, since models are shared."""
    return None if x is None else Path(x).name if isinstance(x, str | Path) else "given in Python"
