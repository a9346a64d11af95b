"""Runs a planned training, with the handlers that its `train` section asks for."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from graphc.config import StoppingConfig
from graphc.fitting.calibration import calibrated
from graphc.fitting.fingerprints import data_fingerprints, run_fingerprints
from graphc.fitting.progress import Progress
from graphc.fitting.training_data import TrainingData
from graphc.state import ModelState
from graphc.state.serialization import description_of
from graphc.tracking.handler import log_handlers
from graphc_compiler.diagnostics import render
from graphc_compiler.ir import Function
from graphc_compiler.objective import Objective
from graphc_compiler.objective.schedules import ReduceOnPlateau
from graphc_compiler.spec import Spec, train_with_defaults
from graphc_compiler.spec.lints import lint
from graphc_runtime.data import DataSplit, as_version_1, explain_non_finite
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.trainer.batch_norm import Recalibration, RunningStatistics
from graphc_runtime.trainer.checkpoints import Checkpoints
from graphc_runtime.trainer.divergence import Diverged, DivergenceGuard
from graphc_runtime.trainer.handlers import EarlyStopping, Monitor, Recorder, ReduceRateOnPlateau, Validation
from graphc_runtime.trainer.loop import Handler, Scores, TrainingRun
from graphc_runtime.wording import listed


class Training:
    """`state` is the model that training gives. It can be read during training too, since `run` updates it in place."""

    def __init__(self, state: ModelState, data: TrainingData, run: TrainingRun, *, is_first: bool) -> None:
        self.state, self.data, self.dataset, self.run, self.is_first = state, data, data.dataset, run, is_first
        self.validation, self._is_calibrated = self.dataset.held_out, False
        self._programs = state.programs.on(state.config.device)
        self._guard, self._score_handlers = DivergenceGuard(self._explain), self._make_score_handlers()

    @property
    def objective(self) -> Objective:
        return self.state.programs.objective(self.dataset.train, training=True)

    @property
    def step_function(self) -> Function:
        return self.state.programs.training_step(self.objective).function

    def open_checkpoints(self, path: Path, *, resume: bool) -> Checkpoints:
        """The handler to pass to `train`. With `resume`, the run is first brought to where the file left off."""
        state, run = self.state, self.run
        description = description_of(state, state.resolved_spec)
        if self.data.resumes_version_1:
            description["preprocessing"] = as_version_1(description["preprocessing"])
        fingerprints = run_fingerprints(state, description["preprocessing"], self._data_fingerprints())
        checkpoints = Checkpoints(path, fingerprints, description)
        if not resume:
            checkpoints.start_afresh()
        elif (planned := checkpoints.resume(run)) != run.epochs and state.config.schedule_spans_run:
            message = f"the schedule was spread over {planned} epochs, and is now spread over {run.epochs}"
            warnings.warn(f"{message}; give it `steps` to fix its length", GraphcWarning, stacklevel=3)
        return checkpoints

    def train(
        self, *, progress: bool, checkpoints: Checkpoints | None = None, callbacks: Sequence[Handler] = ()
    ) -> ModelState:
        state, statistics = self.state, self._statistics()
        if progress and self.is_first:
            written, used = state.spec, state.resolved_spec  # only the written spec can point at its lines
            warn_of_lints(written if used.train == train_with_defaults(written.train) else used)
        scores_each_epoch = bool(self.validation or state.config.early_stopping)
        handlers = [
            # First, so that scores, best weights and checkpoints all get the recalibrated statistics.
            statistics and Recalibration(statistics, every_epoch=scores_each_epoch),
            self._guard,
            checkpoints,  # after the guard, to save no failed step; before early stopping restores the best weights
            *self._score_handlers,
            *(log_handlers(state.resolved_spec) if "log" in state.config.section else ()),
            *callbacks,
            Progress(self._preamble()) if progress else None,
        ]
        self.run.train([handler for handler in handlers if handler])
        self._use(calibrated(state, self.dataset))
        return self.state

    def _use(self, trained: ModelState) -> None:
        self.state, self._programs, self._is_calibrated = trained, trained.programs.on(trained.config.device), True

    def scores(self) -> dict[str, Scores]:
        """Those of the current weights, on each part of the data."""
        parts = {"train": self.dataset.train, "validation": self.validation, "test": self.dataset.test}
        return {name: {**self.score(part), "rows": len(part)} for name, part in parts.items() if part is not None}

    def score(self, split: DataSplit) -> Scores:
        if (scores := self._evaluator(split)()) is None:
            raise self._programs.non_finite_error(split)
        return scores

    def _statistics(self) -> RunningStatistics | None:
        return self.state.programs.running_statistics(self.run.weights)

    def _preamble(self) -> list[str]:
        pretrained, devices = self.data.pretrained, getattr(self.run.program, "devices", None)
        copied = pretrained.summary(self.run.weights) if pretrained else ()
        return [*self.dataset.summary, *copied, *([f"training on {devices}"] if devices else ())]

    def _evaluator(self, split: DataSplit) -> Callable[[], Scores | None]:
        return self._programs.evaluator(split)

    def _data_fingerprints(self) -> list[str]:
        return data_fingerprints(self.dataset)

    def _make_score_handlers(self) -> list[Handler]:
        """They are made before training starts, so that a mistake in their options is found while planning."""
        config, handlers = self.state.config, list[Handler]()
        if self.validation is not None:
            handlers.append(Validation(self._validator(self.validation)))
        if isinstance(plateau := config.schedule, ReduceOnPlateau):
            monitor = self._monitor(plateau.monitor, plateau.min_delta)
            handlers.append(ReduceRateOnPlateau(monitor, plateau.factor, plateau.patience, plateau.end))
        if stopping := config.early_stopping:
            handlers += self._early_stopping(stopping)
        if names := config.section.get("record"):
            weights = self.run.weights
            if unknown := [name for name in names if name not in weights]:
                raise GraphcError(f"`train.record` names `{unknown[0]}`, but the weights are {listed(weights)}")
            handlers.append(Recorder(names))
        return handlers

    def _early_stopping(self, stopping: StoppingConfig) -> list[Handler]:
        validation, monitor = self.validation, self._monitor(stopping.monitor, stopping.min_delta)
        handler = EarlyStopping(monitor, stopping.patience, stopping.tolerance)
        if validation is None or not monitor.score.startswith("val_"):
            return [handler]
        if not (self.dataset.validation_can_choose or self.data.resumes_version_1):
            return []
        return [replace(handler, validate_start=self._evaluator(validation)) if self.data.is_warm_start else handler]

    def _validator(self, split: DataSplit) -> Callable[[], Scores]:
        evaluate = self._evaluator(split)

        def validate() -> Scores:
            if (scores := evaluate()) is None:
                self._guard.finish(self.run)  # raises if the fault is in the weights, and not in these rows
                cause = self._programs.non_finite_error(split)
                raise Diverged(f"validation failed after epoch {self.run.epoch:,}: {cause}")
            return scores

        return validate

    def _monitor(self, score: str | None, min_delta: float) -> Monitor:
        """By default of the validation loss, or of the training loss where no rows are held out."""
        maximize = self.objective.higher_is_better
        if self.validation is not None:
            maximize = {**{f"val_{name}": up for name, up in maximize.items()}, **maximize}
        score = score or next(iter(maximize))
        if score not in maximize:
            advice = "" if self.validation is not None else "\nhelp: `val_` scores need `data.validation`"
            raise GraphcError(f"cannot monitor `{score}`: the scores are {listed(maximize)}{advice}")
        return Monitor(score, maximize[score], min_delta)

    def _explain(self, run: TrainingRun, rate: float) -> str:
        from graphc.fitting.diagnosis import explain_step

        return explain_non_finite(self.dataset.train) or explain_step(self.step_function, run, rate)


def warn_of_lints(spec: Spec) -> None:
    """Gives the warnings of `graphc check`, since a spec that has them trains, but badly."""
    if found := [each for each in lint(spec) if each.severity == "warning"]:
        warnings.warn(render(found), GraphcWarning, stacklevel=2)
