"""Checkpoints: files that hold all that a run needs to resume exactly as if it had never stopped."""

import signal
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path
from time import perf_counter
from typing import Any

from numpy.typing import NDArray

from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.execution.batches import Result, combine
from graphc_runtime.execution.store import Store
from graphc_runtime.storage import model_file
from graphc_runtime.system.files import check_writable
from graphc_runtime.system.locks import back_up
from graphc_runtime.trainer.epoch_log import EpochLog
from graphc_runtime.trainer.handlers import BEST_WEIGHTS
from graphc_runtime.trainer.loop import Handler, TrainingRun
from graphc_runtime.typing import Arrays

SECONDS_PER_CHECKPOINT = 1.0
MOST_TIME_SAVING = 0.02
"""The share of a run that checkpoints may take: a large model or a slow disk gets them less often."""


class Checkpoints(Handler):
    """Saves the run now and then, at its end, and at Ctrl-C.

    `fingerprints` cover everything that decides the run's results, and a run resumes only if they all match.
    `model` is a model file's description, with which the checkpoint can also be loaded as a model.
    """

    def __init__(self, path: Path, fingerprints: Mapping[str, Any], model: Mapping[str, Any]) -> None:
        check_writable(path)
        self.path, self.fingerprints, self.model = path, dict(fingerprints), dict(model)
        self.resumable = False
        """Whether the file holds this run."""
        self._holds_other_work = self._interrupted = self._deferring = False

    def start(self, run: TrainingRun) -> None:
        self._due = perf_counter() + SECONDS_PER_CHECKPOINT

    def between_steps(self, run: TrainingRun) -> None:
        self._defer_interrupts()
        if self._interrupted or perf_counter() > self._due:
            self.save(run)
        if self._interrupted:
            raise KeyboardInterrupt

    def finish(self, run: TrainingRun) -> None:
        self._due = 0
        self.between_steps(run)

    def close(self) -> None:
        if self._deferring:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def save(self, run: TrainingRun) -> None:
        started = perf_counter()
        if not run.is_finite():
            return
        history, recorded = run.history.pack()
        partial = combine(run.results) if run.results else Result(True, 0, 0, {}, {})
        groups: dict[str, Arrays] = {
            "weights": run.weights,
            "moments": run.optimizer.moments,
            "memory": run.handler_state,
            "recorded": recorded,
            "totals": partial.totals,
            "outputs": partial.outputs,
        }
        description = {
            "identity": self.fingerprints,
            "model": self.model,
            "weights": list(run.weights),
            "finished": run.finished,
            "epochs": run.epochs,
            "steps": run.steps,
            "learner_step": run.optimizer.step,
            "partial_epoch": {"steps": partial.steps, "rows": partial.rows},
            "rate_factor": run.rate_factor,
            "stopped": run.stopped,
            "history": history,
        }
        arrays = {f"{group}/{name}": array for group, members in groups.items() for name, array in members.items()}
        if self._holds_other_work and not self.resumable:
            message = f"{self.path} held an unfinished run, which is now in {back_up(self.path)}"
            warnings.warn(message, GraphcWarning, stacklevel=2)
        model_file.write(self.path, "checkpoint", description, arrays)
        self.resumable, now = True, perf_counter()
        self._due = now + max(SECONDS_PER_CHECKPOINT, (now - started) / MOST_TIME_SAVING)

    def start_afresh(self) -> None:
        """Looks at the file that will be replaced: an unfinished run gets a backup, and a foreign file is refused."""
        if not self.path.is_file() or not self.path.stat().st_size:
            return
        try:
            with model_file.read(self.path, "checkpoint") as (saved, _):
                self._holds_other_work = not saved["finished"]
        except GraphcError:
            if self.path.suffix != ".checkpoint":
                raise GraphcError(f"{self.path} is not a checkpoint, so it will not be replaced by one") from None
            self._holds_other_work = True  # a newer release may be able to read it

    def resume(self, run: TrainingRun) -> int:
        """Restores the saved progress into `run`, and returns the number of epochs that the saved run had planned."""
        if not self.path.exists():
            raise GraphcError(f"cannot resume: there is no checkpoint {self.path}")
        with model_file.read(self.path, "checkpoint") as (saved, arrays):
            self._check_fingerprints(saved["identity"])
            if saved["steps"] > run.epochs * run.steps_per_epoch:
                raise GraphcError(
                    f"cannot resume: {self.path} is already past epoch {run.epochs}, and `epochs` is the total"
                )
            run.steps, run.optimizer.step = int(saved["steps"]), int(saved["learner_step"])
            for group, store in (("weights", run.weights), ("moments", run.optimizer.moments)):
                for name, array in store.items():
                    array[...] = arrays[f"{group}/{name}"]
            run.handler_state = _group(arrays, "memory")
            run.history.assign(EpochLog.unpack(saved["history"], _group(arrays, "recorded")))
            run.rate_factor, run.stopped = float(saved["rate_factor"]), bool(saved["stopped"])
            steps, rows = saved["partial_epoch"]["steps"], saved["partial_epoch"]["rows"]
            if steps:
                run.results = [Result(True, steps, rows, _group(arrays, "totals"), _group(arrays, "outputs"))]
            self.resumable = True
            return int(saved["epochs"])

    def _check_fingerprints(self, saved: Mapping[str, Any]) -> None:
        changed = [key for key in {**saved, **self.fingerprints} if saved.get(key) != self.fingerprints.get(key)]
        if changed:
            raise GraphcError(
                f"cannot resume from {self.path}: {', '.join(changed)} changed since it was written\n"
                "help: only `epochs`, `threads`, `device` and `log` may differ; "
                "without --resume, training starts afresh"
            )

    def _defer_interrupts(self) -> None:
        """Delays a first Ctrl-C until the run is saved. It starts after the first steps, to let compiling stop."""

        def note(*_: object) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        if self._deferring or threading.current_thread() is not threading.main_thread():
            return
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._deferring = True
            signal.signal(signal.SIGINT, note)


def as_model(saved: Mapping[str, Any], arrays: Arrays) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """What a model's file would hold, had the run ended at this checkpoint."""
    weights = _group(arrays, "weights")
    if (best := arrays.get(f"memory/{BEST_WEIGHTS}")) is not None:
        store = Store({name: weights[name].shape for name in saved["weights"]})
        store.flat[:] = best
        weights = dict(store)
    return {**saved["model"], "history": saved["history"]}, weights | _group(arrays, "recorded")


def _group(arrays: Arrays, group: str) -> dict[str, NDArray[Any]]:
    prefix = f"{group}/"
    return {name.removeprefix(prefix): array.copy() for name, array in arrays.items() if name.startswith(prefix)}
