"""A process to check cases in, so that a crash or a hang is one more failure and not the end of the run."""

from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from multiprocessing import get_context

from fuzz.case import Case
from fuzz.checking import Outcome, check
from fuzz.drawing import draw_case

_LONGEST_CASE = 300
"""Seconds."""


def _check(case: Case | int, run: bool, xla: bool) -> Outcome:
    return check(draw_case(case, to_plan=not run) if isinstance(case, int) else case, run=run, xla=xla)


class Worker:
    def __init__(self, *, run: bool, xla: bool = False) -> None:
        self._run, self._xla, self._process = run, xla, self._start()

    def check(self, case: Case | int) -> Outcome:
        """A case, or the seed of one."""
        try:
            return self._process.submit(_check, case, self._run, self._xla).result(_LONGEST_CASE)
        except (BrokenExecutor, TimeoutError) as error:
            self.close()
            self._process = self._start()
            return Outcome("failed", "Hang: no result in time" if isinstance(error, TimeoutError) else "Crash: it died")

    def close(self) -> None:
        self._process.kill_workers()

    def _start(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, get_context("spawn"))
