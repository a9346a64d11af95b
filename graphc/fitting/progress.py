"""Shows training as it runs: lines of scores and, on a terminal or in a notebook, a bar and a loss curve."""

import math
from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graphc_runtime.execution.batches import Result
from graphc_runtime.trainer.loop import Handler, Scores, TrainingRun
from graphc_runtime.wording import printable

if TYPE_CHECKING:
    from graphc.fitting.displays import Curve

SECONDS_BEFORE_BAR = 0.5
"""A shorter run is over before a bar could help, and is spared importing rich."""
SECONDS_PER_FRAME = 0.1
MOST_LINES = 20
"""About this many epochs get a line of scores, as does any that ends SECONDS_PER_LINE after the last line."""
SECONDS_PER_LINE = 10.0
FEWEST_EPOCHS_FOR_CURVE = 10
"""A run of fewer epochs also has its loss measured within them."""
MOST_LOSSES_KEPT = 2_000


def format_scores(scores: Scores) -> str:
    return "  ".join(f"{printable(name)} {value:.5g}" for name, value in scores.items())


class Progress(Handler):
    def __init__(self, preamble: Sequence[str]) -> None:
        from graphc.fitting.displays import current_display

        self.preamble, self.display = preamble, current_display()
        self.losses: list[float] = []
        self.steps: list[float] = []
        """The step at which each of those losses was measured."""

    def start(self, run: TrainingRun) -> None:
        for line in self.preamble:
            self.display.say(line)
        if run.steps:
            self.display.say(f"resuming after step {run.steps:,}, with {run.epoch:,} of {run.epochs:,} epochs done")
        self.losses = list(run.history.get("loss", ()))
        self.steps = [epoch * run.steps_per_epoch for epoch in range(1, len(self.losses) + 1)]
        self.printed = perf_counter()
        self.next_frame = self.printed + SECONDS_BEFORE_BAR

    def after_steps(self, run: TrainingRun, rates: NDArray[np.float32], result: Result) -> None:
        # A result with outputs serves a metric such as AUC, which is too slow to work out this often.
        if self.display.is_live and run.epochs < FEWEST_EPOCHS_FOR_CURVE and not result.outputs:
            self._measure(run, run.score(result))

    def after_epoch(self, run: TrainingRun, scores: Scores) -> None:
        self._measure(run, scores)
        due = run.epoch % math.ceil(run.epochs / MOST_LINES) == 0 or perf_counter() - self.printed > SECONDS_PER_LINE
        if due or run.stopped or run.epoch in (1, run.epochs):
            self.display.say(f"epoch {run.epoch:>{len(str(run.epochs))}}/{run.epochs}  {format_scores(scores)}")
            self.printed = perf_counter()

    def between_steps(self, run: TrainingRun) -> None:
        if self.display.is_live and perf_counter() > self.next_frame:
            self.display.draw(run.steps / (run.epochs * run.steps_per_epoch), self._curve())
            self.next_frame = perf_counter() + SECONDS_PER_FRAME

    def finish(self, run: TrainingRun) -> None:
        if self.display.is_live:
            self.display.finish(self._curve())
        if (best := run.history.best_epoch) is not None:
            ending = f"stopped early after epoch {run.epoch}; " if run.epoch < run.epochs else ""
            kept = f"the weights of epoch {best}" if best else "the starting weights, which no epoch improved on"
            self.display.say(f"{ending}kept {kept}")

    def close(self) -> None:
        self.display.close()

    def _measure(self, run: TrainingRun, scores: Scores) -> None:
        if self.steps[-1:] != [run.steps] and math.isfinite(scores["loss"]):
            self.steps.append(run.steps)
            self.losses.append(scores["loss"])
        if len(self.steps) > MOST_LOSSES_KEPT:
            self.steps, self.losses = self._resampled(self.losses, MOST_LOSSES_KEPT // 2)

    def _resampled(self, values: ArrayLike, count: int) -> tuple[list[float], list[float]]:
        """Evenly spaced steps, and the values at them."""
        steps = np.linspace(self.steps[0], self.steps[-1], count)
        return steps.tolist(), np.interp(steps, self.steps, np.asarray(values)).tolist()

    def _curve(self) -> Curve | None:
        """The loss so far, on a logarithmic scale so that late gains still show."""
        if len(self.losses) < 2:
            return None
        _, values = self._resampled(np.log(self.losses) if min(self.losses) > 0 else self.losses, self.display.points)
        low, high = min(values), max(values)
        return [(value - low) / (high - low or 1) for value in values], self.losses[-1]
