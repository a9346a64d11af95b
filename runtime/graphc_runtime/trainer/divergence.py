"""Stops a run whose numbers are no longer finite, and finds the step at which that began."""

from collections.abc import Callable
from time import perf_counter
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.batches import Result
from graphc_runtime.trainer.loop import Handler, TrainingRun

SECONDS_PER_SNAPSHOT = 3.0
STEPS_PER_SNAPSHOT = 2**22
"""These limit how many steps must be replayed after a failure, and how many learning rates are kept for that."""


class Diverged(GraphcError):
    """Training met NaN or infinity."""


class Snapshot:
    """A copy of a run's weights and optimizer state, to go back to. It uses the memory in `buffers`, if any."""

    def __init__(self, run: TrainingRun, buffers: dict[str, NDArray[np.float32]]) -> None:
        self._optimizer, self._buffers, self.step = run.optimizer, buffers, run.optimizer.step
        self._stores = {"weights": run.weights, "moments": run.optimizer.moments}
        for name, store in self._stores.items():
            if name in buffers:
                buffers[name][:] = store.flat
            else:
                buffers[name] = store.flat.copy()

    def restore(self) -> None:
        for name, store in self._stores.items():
            store.flat[:] = self._buffers[name]
        self._optimizer.step = self.step


class DivergenceGuard(Handler):
    """Keeps a recent snapshot. Steps are deterministic, so after a failure it can replay them to the one at fault.

    `explain(run, rate)` is called with the weights as they were just before that step. The run then raises Diverged,
    with its weights back at the snapshot.
    """

    def __init__(self, explain: Callable[[TrainingRun, float], str]) -> None:
        self.explain = explain

    def start(self, run: TrainingRun) -> None:
        self.snapshot, self.taken = Snapshot(run, run.optimizer.snapshot_buffers), perf_counter()
        self.rates: list[NDArray[np.float32]] = []

    def after_steps(self, run: TrainingRun, rates: NDArray[np.float32], result: Result) -> None:
        self.rates.append(rates[: result.steps])
        if not result.finite:
            self._fail(run)

    def between_steps(self, run: TrainingRun) -> None:
        seconds, steps = perf_counter() - self.taken, run.optimizer.step - self.snapshot.step
        if seconds > SECONDS_PER_SNAPSHOT or steps > STEPS_PER_SNAPSHOT:
            self.finish(run)
            self.start(run)

    def finish(self, run: TrainingRun) -> None:
        # The loss does not show what the last update did, nor a NaN that a relu has turned into zero.
        if self.rates and not run.is_finite():
            self._fail(run)

    def _fail(self, run: TrainingRun) -> NoReturn:
        optimizer, rates = run.optimizer, np.concatenate(self.rates)
        earlier_steps = run.steps - len(rates)
        self.snapshot.restore()
        good, bad = 0, len(rates)  # all is finite after `good` steps, and not after `bad`
        while bad - good > 1:
            middle, before = (good + bad) // 2, Snapshot(run, {})
            result = run.program.train(run.data, run.batches, optimizer.step, rates[good:middle])
            if result.finite and run.is_finite():
                good, optimizer.step = middle, self.snapshot.step + middle
            else:
                bad = middle
                before.restore()
        step = earlier_steps + good
        try:
            cause = self.explain(run, float(rates[good]))
        finally:
            self.snapshot.restore()
        raise Diverged(f"training stopped at step {step + 1:,}, in epoch {step // run.steps_per_epoch + 1:,}: {cause}")
