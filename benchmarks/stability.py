"""graphc against itself: on a busy machine, and late in a long run."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import timing
from benchmarks.cases import Case, network
from benchmarks.contenders.graphc import load
from benchmarks.job import Job
from benchmarks.plan import Plan, chosen
from benchmarks.results import Row

STRETCH = 500
"""Steps between two readings."""


def measure(plan: Plan) -> Iterator[Row]:
    for probe, names in {
        busy: ("tabular", "mnist", "dense_784_adam", "wide", "lenet"),
        late: ("tabular", "mnist", "dense_784_adam"),
        growth: ("tabular", "mnist"),
    }.items():
        for name in names:
            if chosen(label := f"{probe.__name__}_{name}", plan.only):
                yield Row("stability", label, *probe(network(name), plan))


def busy(case: Case, plan: Plan) -> tuple[str, dict[str, float], str]:
    def step(**train: int) -> float:
        job = replace(case, train=case.train | train).job()
        return timing.in_process_of("graphc", timing.microseconds, job, "train", 3 * plan.sample)

    with _busy_process():
        default, single = np.min([(step(), step(threads=1)) for _ in range(plan.rounds)], 0)
    return "µs/step", {"graphc": default, "one thread": single}, "default threads, beside a busy process"


def late(case: Case, plan: Plan) -> tuple[str, dict[str, float], str]:
    """Adam's averages decay into subnormal numbers wherever a gradient stays zero."""
    job = replace(case, train=case.train | {"optimizer": "adam"}).job()
    each = 1e6 * np.diff(timing.in_process_of("graphc", _readings, job, 20_000, time.perf_counter)) / STRETCH
    return "µs/step", {"graphc": np.median(each[-5:]), "the start": np.median(each[:5])}, "after 20,000 Adam steps"


def growth(case: Case, plan: Plan) -> tuple[str, dict[str, float], str]:
    sizes = timing.in_process_of("graphc", _readings, case.job(), 100_000, _resident_megabytes)
    return "MB", {"graphc": sizes[-1], "the start": sizes[1]}, "resident size after 100,000 steps"


def _readings(_: str, job: Job, steps: int, read: Callable[[], float]) -> list[float]:
    readings: list[float] = []
    settings = {"epochs": steps // STRETCH, "steps_per_epoch": STRETCH}
    load(job).fit(job.x, job.y, **settings, callbacks=[lambda *_: readings.append(read())], progress=False)
    return readings


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


@contextmanager
def _busy_process() -> Iterator[None]:
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: pass"  # so that it cannot outlive this process
    with subprocess.Popen([sys.executable, "-c", spin]) as process:
        try:
            yield
        finally:
            process.kill()
