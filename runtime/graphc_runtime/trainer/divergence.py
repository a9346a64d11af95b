"""Stops a run whose numbers are no longer finite, and finds the step at which that began."""

from collections.abc import Callable
from time import perf_counter
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.batches import Result
from graphc_runtime.trainer.loop import Handler, Learner, Run

SECONDS_PER_SNAPSHOT = 3.0
STEPS_PER_SNAPSHOT = 2**22
"""These bound the time that finding the failing step takes, and the rates that are kept for it."""


class Diverged(GraphcError):
    """Training met NaN or infinity."""


class Snapshot:
    """A learner as it was, to go back to."""

    def __init__(self, learner: Learner, memory: dict[str, NDArray[np.float32]]) -> None:
        self.learner, self.memory, self.step = learner, memory, learner.step
        for name, store in (("weights", learner.weights), ("moments", learner.moments)):
            if name in memory:
                memory[name][:] = store.flat
            else:
                memory[name] = store.flat.copy()

    def restore(self) -> None:
        self.learner.weights.flat[:] = self.memory["weights"]
        self.learner.moments.flat[:] = self.memory["moments"]
        self.learner.step = self.step


class DivergenceGuard(Handler):
    """Keeps a recent snapshot. Steps are deterministic, so after a failure it can replay them to the one at fault.

    `explain(run, rate)` is called with the learner just before that step. The run then fails, back at the snapshot.
    """

    def __init__(self, explain: Callable[[Run, float], str]) -> None:
        self.explain = explain

    def start(self, run: Run) -> None:
        self.snapshot, self.taken = Snapshot(run.learner, run.learner.spare), perf_counter()
        self.rates: list[NDArray[np.float32]] = []

    def after_steps(self, run: Run, rates: NDArray[np.float32], result: Result) -> None:
        self.rates.append(rates[: result.steps])
        if not result.finite:
            self._fail(run)

    def between_steps(self, run: Run) -> None:
        if (
            perf_counter() - self.taken > SECONDS_PER_SNAPSHOT
            or run.learner.step - self.snapshot.step > STEPS_PER_SNAPSHOT
        ):
            self.finish(run)
            self.start(run)

    def finish(self, run: Run) -> None:
        # The loss does not show what the last update did, nor a NaN that a relu has turned into zero.
        if self.rates and not run.learner.is_finite():
            self._fail(run)

    def _fail(self, run: Run) -> NoReturn:
        learner, rates = run.learner, np.concatenate(self.rates)
        earlier_steps = run.steps - len(rates)
        self.snapshot.restore()
        good, bad = 0, len(rates)  # all is finite after `good` steps, and not after `bad`
        while bad - good > 1:
            middle, before = (good + bad) // 2, Snapshot(learner, {})
            result = run.program.train(run.data, run.batches, learner.step, rates[good:middle])
            if result.finite and learner.is_finite():
                good, learner.step = middle, self.snapshot.step + middle
            else:
                bad = middle
                before.restore()
        step = earlier_steps + good
        try:
            cause = self.explain(run, float(rates[good]))
        finally:
            self.snapshot.restore()
        raise Diverged(f"training stopped at step {step + 1:,}, in epoch {step // run.steps_per_epoch + 1:,}: {cause}")
