"""The training loop. It takes many steps per native call, and leaves everything else to its handlers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.execution.batches import Batches, Executable, Result, combine
from graphc_runtime.execution.store import Store
from graphc_runtime.trainer.epoch_log import EpochLog
from graphc_runtime.typing import Arrays

MOST_STEPS = 2**31 - 1
"""Programs count steps in 32 bits."""

SECONDS_PER_CALL = 0.15
"""Long enough that Python costs nothing, and short enough that progress and Ctrl-C are prompt."""

type Rates = Callable[[int, int], NDArray[np.float32]]
"""The learning rates of `count` steps, from step `first` of a run."""
type Scores = dict[str, float]


@dataclass
class OptimizerState:
    """What one run hands to the next besides the weights, so that two short runs equal one long run."""

    moments: Store
    step: int = 0
    statistics_lag: bool = True
    """Whether batch norm's running averages were far from the true statistics when those were last measured."""
    rows_per_call: int = 0
    """How many rows a native call gets through in SECONDS_PER_CALL. No result depends on it."""
    snapshot_buffers: dict[str, NDArray[np.float32]] = field(default_factory=dict)
    """Reused by each snapshot, since touching new pages costs more than the copying does."""

    def at_step(self, step: int) -> OptimizerState:
        """With the same moments, not a copy: compiled programs are bound to their memory."""
        return OptimizerState(self.moments, step, self.statistics_lag, self.rows_per_call, self.snapshot_buffers)


class Handler:
    """Is told of a run's events. Anything that must survive a checkpoint belongs in `run.handler_state`."""

    def start(self, run: TrainingRun) -> None:
        """Before the first step, of a resumed run too."""

    def after_steps(self, run: TrainingRun, rates: NDArray[np.float32], result: Result) -> None:
        """After each native call."""

    def after_epoch(self, run: TrainingRun, scores: Scores) -> None:
        """May add to `scores`, which later handlers see and the history keeps."""

    def between_steps(self, run: TrainingRun) -> None:
        """At each point where the run could be saved and later resumed."""

    def finish(self, run: TrainingRun) -> None:
        """After the last epoch."""

    def close(self) -> None:
        """Last of all, even if the run failed or was interrupted."""


@dataclass
class TrainingRun:
    """Some epochs of training, and their progress. It updates `weights`, `optimizer` and `history` in place."""

    program: Executable
    weights: Store
    optimizer: OptimizerState
    data: Arrays
    batches: Batches
    rates: Rates
    score: Callable[[Result], Scores]
    epochs: int
    steps_per_epoch: int

    steps: int = 0
    """Taken so far in this run. The optimizer's count includes earlier runs."""
    results: list[Result] = field(default_factory=list)
    """From each native call of the current epoch."""
    history: EpochLog = field(default_factory=EpochLog)
    handler_state: dict[str, NDArray[Any]] = field(default_factory=dict)
    rate_factor: float = 1.0
    stopped: bool = False

    @property
    def epoch(self) -> int:
        """The number of epochs whose steps have all been taken."""
        return self.steps // self.steps_per_epoch

    @property
    def finished(self) -> bool:
        return self.stopped or self.epoch >= self.epochs

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.weights.flat).all())

    def train(self, handlers: Sequence[Handler]) -> None:
        try:
            with self.program.resident():
                self._train(handlers)
        finally:
            for handler in handlers:
                handler.close()

    def _train(self, handlers: Sequence[Handler]) -> None:
        for handler in handlers:
            handler.start(self)
        while not self.finished:
            rates, result = self._take_steps()
            for handler in handlers:
                handler.after_steps(self, rates, result)
            if self.steps % self.steps_per_epoch == 0:
                self._end_epoch(handlers)
            for handler in handlers:
                handler.between_steps(self)
        for handler in handlers:
            handler.finish(self)

    def _take_steps(self) -> tuple[NDArray[np.float32], Result]:
        optimizer = self.optimizer
        left = self.steps_per_epoch - self.steps % self.steps_per_epoch
        count = min(optimizer.rows_per_call // self.batches.size or 1, left)
        rates = self.rates(self.steps, count)
        if self.rate_factor != 1:
            rates = rates * np.float32(self.rate_factor)
        started = perf_counter()
        result = self.program.train(self.data, self.batches, optimizer.step, rates)
        seconds = max(perf_counter() - started, 1e-7)
        optimizer.rows_per_call = int(result.steps * self.batches.size * SECONDS_PER_CALL / seconds)
        optimizer.step += result.steps
        self.steps += result.steps
        self.results.append(result)
        return rates, result

    def _end_epoch(self, handlers: Iterable[Handler]) -> None:
        # The last bits of a sum depend on how its steps were divided among calls, which the clock decided.
        scores = {name: float(f"{value:.8g}") for name, value in self.score(combine(self.results)).items()}
        self.results = []
        for handler in handlers:
            handler.after_epoch(self, scores)
        self.history.add(scores)
