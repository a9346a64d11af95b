"""Gets the outcome of each job: from the journal if it is there, and otherwise from a worker."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import replace
from time import perf_counter

from graphc.sweeping.candidates import Choice
from graphc.sweeping.journal import Journal
from graphc.sweeping.planning import Job
from graphc.sweeping.trial import Outcome, attempt
from graphc.terminal import say
from graphc.workers import Workers
from graphc_runtime.errors import GraphcError

SECONDS_PER_LINE = 5.0


class Dispatcher:
    def __init__(self, workers: Workers, journal: Journal, *, progress: bool) -> None:
        self.workers, self.journal, self.progress = workers, journal, progress
        self.trained = 0
        self._keys: set[str] = set()
        self._compiled: set[str] = set()
        self._said = perf_counter()

    @property
    def reused(self) -> int:
        """How many outcomes came from an earlier sweep."""
        return max(len(self._keys) - self.trained, 0)

    def outcomes(self, jobs: Sequence[tuple[Choice, Job]]) -> dict[str, Outcome]:
        """By each job's key."""
        choices, found, left = {job.key: choice for choice, job in jobs}, {}, []
        for job in {job.key: job for _, job in jobs}.values():
            if outcome := self.journal.find(job.key, with_model=job.fold is None):
                found[job.key] = outcome
            else:
                left.append(job)
        self._keys |= choices.keys()
        self._compile(left)
        for done, (job, result) in enumerate(self._attempts(left), 1):
            if isinstance(result, Outcome):
                self.journal.add(job.key, {"settings": choices[job.key], "seed": job.seed, "fold": job.fold}, result)
                found[job.key] = replace(result, model=None)
            else:  # it may be the machine's fault, so the next sweep tries again
                found[job.key] = Outcome(error=_describe(result))
            self.trained += 1
            if self.progress and perf_counter() - self._said > SECONDS_PER_LINE:
                say(f"trained {self.trained:,} of {self.trained + len(left) - done:,} models")
                self._said = perf_counter()
        return found

    def _compile(self, jobs: Sequence[Job]) -> None:
        """Each new structure on one worker, so that the machine's other workers find it in the cache."""
        new = {job.structure: job for job in jobs if job.structure not in self._compiled}
        if self.workers.count > 1 and len(new) < len(jobs):
            deque(self._attempts(job.rehearsal() for job in new.values()), maxlen=0)
        self._compiled |= new.keys()

    def _attempts(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome | BaseException]]:
        def submit(executor: Executor, item: tuple[Job, bool]) -> Future[Outcome | None]:
            job, with_data = item
            return executor.submit(attempt, job.trial, job.material if with_data else None)

        queue = deque((job, False) for job in jobs)
        for (job, _), future in self.workers.run(submit, queue):
            if result := future.exception() or future.result():
                yield job, result
            else:
                queue.appendleft((job, True))


def _describe(error: BaseException) -> str:
    if isinstance(error, BrokenExecutor):
        return "the process that trained it died; it may have run out of memory"
    return str(error) if isinstance(error, GraphcError) else f"{type(error).__name__}: {error}"
