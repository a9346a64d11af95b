"""The handler that gives a run's scores to its trackers, and keeps their failures away from the training."""

import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from graphc.tracking.tracker import Ending, Epoch, Tracker
from graphc_compiler.definition import config_of
from graphc_compiler.spec import Spec
from graphc_runtime.errors import GraphcWarning
from graphc_runtime.trainer.loop import Handler, Scores, TrainingRun

SECONDS_PER_WRITE = 1.0
"""A write may take longer than a small model's epoch, so epochs are gathered."""


def log_handlers(spec: Spec) -> list[Handler]:
    """One for each place that the spec's `train.log` names."""
    log, handlers = spec.train.get("log") or {}, list[Handler]()
    if "tensorboard" in log:
        from graphc.tracking.tensorboard_log import TensorBoardLog

        handlers.append(Logging("tensorboard", TensorBoardLog(log["tensorboard"], spec.name)))
    if "mlflow" in log:
        from graphc.tracking.mlflow_log import MLflowLog

        tracker = MLflowLog(log["mlflow"], log.get("experiment", spec.name), spec.name, _settings(spec))
        handlers.append(Logging("mlflow", tracker))
    return handlers


def _settings(spec: Spec) -> Mapping[str, Any]:
    """`log` itself is left out, since an address may hold a password."""
    train = {key: value for key, value in spec.train.items() if key != "log"}
    nodes = {name: config_of(node.layer) for name, node in spec.network.nodes.items()}
    return {key: value for key, value in {"data": spec.data, "train": train, "nodes": nodes}.items() if value}


class Logging(Handler):
    """A checkpoint keeps the log's id, so a resumed run adds just the epochs that its log lacks."""

    def __init__(self, key: str, tracker: Tracker) -> None:
        self._key, self._tracker = key, tracker
        self._working = self._finished = False
        self._pending: list[Epoch] = []

    def start(self, run: TrainingRun) -> None:
        with self._guarded():
            saved = run.handler_state.get(name := f"{self._key} log")
            log_id = self._tracker.open(None if saved is None else saved.tobytes().decode())
            run.handler_state[name] = np.frombuffer(log_id.encode(), np.uint8).copy()
            self._working, self._logged, self._due = True, self._tracker.last_epoch(), 0.0
            metrics = run.history.metrics
            for number, values in enumerate(zip(*metrics.values(), strict=True), 1):
                self._add(number, dict(zip(metrics, values, strict=True)))

    def after_epoch(self, run: TrainingRun, scores: Scores) -> None:
        if self._working:
            self._add(run.epoch, dict(scores))

    def between_steps(self, run: TrainingRun) -> None:
        if self._working and self._pending and time.perf_counter() > self._due:
            with self._guarded():
                self._write()

    def finish(self, run: TrainingRun) -> None:
        self._finished = True

    def close(self) -> None:
        if self._working:
            failure: Ending = "KILLED" if isinstance(sys.exception(), KeyboardInterrupt) else "FAILED"
            with self._guarded():
                self._write()
                self._tracker.close("FINISHED" if self._finished else failure)

    def _add(self, number: int, scores: Scores) -> None:
        if number > self._logged:
            self._pending.append(Epoch(number, time.time(), scores))

    def _write(self) -> None:
        epochs, self._pending = self._pending, []
        self._tracker.write(epochs)
        self._due = time.perf_counter() + SECONDS_PER_WRITE

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._working:
                self._working = False
                with suppress(Exception):
                    self._tracker.close("FAILED")
            cause = str(error).partition("\n")[0] or type(error).__name__
            message = f"`train.log.{self._key}` failed, so training goes on without it: {cause}"
            warnings.warn(message, GraphcWarning, stacklevel=2)
