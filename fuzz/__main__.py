"""Compares random networks as machine code, through XLA and in the float64 interpreter. Exits with 1 if any fails."""

import argparse
import itertools
import os
import secrets
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from fuzz.case import Case
from fuzz.checking import Outcome
from fuzz.drawing import draw_case
from fuzz.paths import all_paths
from fuzz.shrinking import shrink
from fuzz.worker import Worker


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("cases", nargs="*", type=Path, help="saved cases to check again, in place of random ones")
    parser.add_argument("--plan", action="store_true", help="only plan and verify, which is far quicker")
    parser.add_argument("--no-xla", dest="xla", action="store_false", help="leave out the comparison with XLA")
    parser.add_argument("--minutes", type=float, help="when to stop (default: 10, unless --count is given)")
    parser.add_argument("--count", type=int, help="stop after this many networks")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**9), help="the first (default: a fresh one)")
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count(), help="processes (default: one a core)")
    parser.add_argument("--shrink", type=float, default=60, metavar="SECONDS", help="for each failure (default: 60)")
    parser.add_argument("--failures", type=Path, default=Path("fuzz-failures"), help="the folder to save them in")
    return parser.parse_args()


class Campaign:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments, self._lock, self._start = arguments, threading.Lock(), time.monotonic()
        minutes = arguments.minutes or (float("inf") if arguments.count or arguments.cases else 10)
        self.deadline = self._start + 60 * minutes
        seeds = itertools.islice(itertools.count(arguments.seed), arguments.count)
        self._cases: Iterator[Case | int] = iter([*map(Case.read, arguments.cases)] or seeds)
        self.verdicts, self._reached, self._counts = Counter[str](), Counter[str](), Counter[str]()

    def work(self) -> None:
        runs = not self._arguments.plan
        with closing(Worker(run=runs, xla=runs and self._arguments.xla)) as worker:
            while time.monotonic() < self.deadline and (case := next(self._cases, None)) is not None:
                outcome = worker.check(case)
                self._record(outcome)
                if outcome.verdict == "failed":
                    self._save(case, outcome, worker)

    def report(self) -> None:
        width = max(map(len, all_paths()))
        for path in all_paths():
            print(f"{path:{width}} {self._reached[path]:7,}")
        print("Not reached:", ", ".join(path for path in all_paths() if not self._reached[path]) or "nothing")
        for name, count in self._counts.items():
            print(f"{count:,} {name}")
        print(self._progress())

    def _record(self, outcome: Outcome) -> None:
        with self._lock:
            self.verdicts[outcome.verdict] += 1
            if outcome.verdict == "inconclusive":
                self._counts[f"inconclusive, since {outcome.reason}"] += 1
            if outcome.verdict == "passed":
                self._reached.update(outcome.reached)
                self._counts.update(outcome.counts)
            if self.verdicts.total() % (1000 if self._arguments.plan else 100) == 0:
                print(self._progress(), flush=True)

    def _progress(self) -> str:
        counts = ", ".join(f"{self.verdicts[each]:,} {each}" for each in ("passed", "inconclusive", "failed"))
        return f"{'Planned' if self._arguments.plan else 'Ran'} for {time.monotonic() - self._start:.0f} s: {counts}"

    def _save(self, case: Case | int, outcome: Outcome, worker: Worker) -> None:
        arguments, kind = self._arguments, outcome.reason.partition(":")[0]
        case = draw_case(case, to_plan=arguments.plan) if isinstance(case, int) else case
        case = shrink(case, lambda smaller: worker.check(smaller).reason.startswith(f"{kind}:"), arguments.shrink)
        arguments.failures.mkdir(exist_ok=True)
        path = arguments.failures / f"{case.seed}.yaml"
        path.write_text(case.to_yaml())
        print(f"{path}: {outcome.reason}", flush=True)


def main() -> int:
    arguments = parse_arguments()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each worker's interpreter keeps to one core
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # so that the workers can share a GPU
    campaign = Campaign(arguments)
    if not arguments.cases:
        print(f"From seed {arguments.seed}", flush=True)
    with ThreadPoolExecutor(arguments.jobs) as threads:
        try:
            for job in [threads.submit(campaign.work) for _ in range(arguments.jobs)]:
                job.result()
        finally:
            campaign.deadline = 0
    campaign.report()
    return int(campaign.verdicts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
