"""Gets the outcome of each trial: from the journal if it is there, and otherwise from a worker."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from time import perf_counter

from graphc.sweeping.journal import Journal
from graphc.sweeping.trial import Outcome, Trial, data_by_key, run_trial
from graphc.terminal import say
from graphc.workers import Workers
from graphc_runtime.errors import GraphcError

PROGRESS_INTERVAL_SECONDS = 5.0


class Dispatcher:
    def __init__(self, workers: Workers, journal: Journal, *, progress: bool) -> None:
        self.workers, self.journal, self.progress = workers, journal, progress
        self.trained = 0
        self._trial_keys: set[str] = set()
        self._compiled_code_keys: set[str] = set()
        self._last_line = perf_counter()

    @property
    def reused(self) -> int:
        """How many outcomes came from an earlier sweep."""
        return max(len(self._trial_keys) - self.trained, 0)

    def outcomes(self, trials: Sequence[Trial]) -> dict[str, Outcome]:
        """Runs or reuses each trial, and gives the outcomes by `trial.key`."""
        found, left = {}, []
        for trial in {trial.key: trial for trial in trials}.values():
            self._trial_keys.add(trial.key)
            if outcome := self.journal.find(trial):
                found[trial.key] = outcome
            else:
                left.append(trial)
        self._compile(left)
        for done, (trial, result) in enumerate(self._run(left), 1):
            if isinstance(result, Outcome):
                found[trial.key] = self.journal.add(trial, result)
            else:  # An exception, unlike divergence, may be the machine's fault. Unjournalled, it is retried next time.
                found[trial.key] = Outcome(error=_describe(result))
            self.trained += 1
            if self.progress and perf_counter() - self._last_line > PROGRESS_INTERVAL_SECONDS:
                say(f"trained {self.trained:,} of {self.trained + len(left) - done:,} models")
                self._last_line = perf_counter()
        return found

    def _compile(self, trials: Sequence[Trial]) -> None:
        """Compiles each distinct program once, so that workers find it in the cache and do not all compile it."""
        new = {trial.code_key: trial for trial in trials if trial.code_key not in self._compiled_code_keys}
        if self.workers.count > 1 and len(new) < len(trials):
            deque(self._run(trial.single_step() for trial in new.values()), maxlen=0)
        self._compiled_code_keys |= new.keys()

    def _run(self, trials: Iterable[Trial]) -> Iterator[tuple[Trial, Outcome | BaseException]]:
        """Each trial is first sent without its data, and again with it if its worker answers None, for no data."""

        def submit(executor: Executor, item: tuple[Trial, bool]) -> Future[Outcome | None]:
            trial, with_data = item
            return executor.submit(run_trial, trial, data_by_key[trial.data_key] if with_data else None)

        queue = deque((trial, False) for trial in trials)
        for (trial, _), future in self.workers.run(submit, queue):
            if result := future.exception() or future.result():
                yield trial, result
            else:
                queue.appendleft((trial, True))


def _describe(error: BaseException) -> str:
    if isinstance(error, BrokenExecutor):
        return "the process that trained it died; it may have run out of memory"
    return str(error) if isinstance(error, GraphcError) else f"{type(error).__name__}: {error}"
