"""Shows training as it runs: lines of scores, and on a terminal a bar beneath them."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING

from graphc.terminal import printable, say
from graphc_runtime.training.loop import Handler, Run, Scores

if TYPE_CHECKING:
    import rich.progress

SECONDS_BEFORE_BAR = 0.5
"""A shorter run is over before a bar could help, and is spared importing rich."""
MOST_LINES = 20
"""Of a run's epochs, about this many get a line, and any that ends SECONDS_PER_LINE after the last."""
SECONDS_PER_LINE = 10.0


def format_scores(scores: Scores) -> str:
    return "  ".join(f"{printable(name)} {value:.5g}" for name, value in scores.items())


class Progress(Handler):
    def __init__(self, preamble: Sequence[str]) -> None:
        self.preamble = preamble
        self.bar: rich.progress.Progress | None = None

    def start(self, run: Run) -> None:
        for line in self.preamble:
            say(line)
        if run.steps:
            say(f"resuming after step {run.steps:,}, with {run.epoch:,} of {run.epochs:,} epochs done")
        self.started = self.printed = self.drawn = perf_counter()
        self.wants_bar = sys.stderr.isatty()

    def after_epoch(self, run: Run, scores: Scores) -> None:
        due = run.epoch % math.ceil(run.epochs / MOST_LINES) == 0 or perf_counter() - self.printed > SECONDS_PER_LINE
        if due or run.stopped or run.epoch in (1, run.epochs):
            say(f"epoch {run.epoch:>{len(str(run.epochs))}}/{run.epochs}  {format_scores(scores)}")
            self.printed = perf_counter()

    def between_steps(self, run: Run) -> None:
        if self.bar:
            self.bar.update(self.bar.task_ids[0], completed=run.steps)
            if perf_counter() - self.drawn > 0.1:
                self.bar.refresh()
                self.drawn = perf_counter()
        elif self.wants_bar and perf_counter() - self.started > SECONDS_BEFORE_BAR:
            self._show_bar(run)

    def finish(self, run: Run) -> None:
        if run.history.best_epoch:
            ending = f"stopped early after epoch {run.epoch}; " if run.epoch < run.epochs else ""
            say(f"{ending}kept the weights of epoch {run.history.best_epoch}")

    def close(self) -> None:
        if self.bar:
            self.bar.stop()

    def _show_bar(self, run: Run) -> None:
        from rich import console, progress

        columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn()
        self.bar = progress.Progress(
            *columns,
            console=console.Console(stderr=True, soft_wrap=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        self.bar.add_task("", total=run.epochs * run.steps_per_epoch, completed=run.steps)
        self.bar.start()
