"""Times a job in a contender's own process."""

import importlib
import math
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from benchmarks.contenders import CONTENDERS
from benchmarks.job import Array, Job, Runner, Task

SAMPLES = 5


def in_process_of[T](contender: str, function: Callable[..., T], *arguments: Any) -> T:
    """Calls `function(contender, *arguments)`. The process stays for the next call, asleep."""
    try:
        return _process(contender).submit(function, contender, *arguments).result()
    except BrokenExecutor:  # it crashed, so the next call needs another
        _process.cache_clear()
        raise


@cache
def _process(contender: str) -> ProcessPoolExecutor:
    cores = sorted(os.sched_getaffinity(0))[: 1 if CONTENDERS[contender].one_core else None]
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.sched_setaffinity, (0, cores))


def microseconds(contender: str, job: Job, task: Task, sample: float) -> float:
    """For a training step, or for each row predicted. Each timing lasts about `sample` seconds."""
    job = _as_given_to(contender, job)
    runner = _prepare(contender, job)
    if task == "train":
        return 1e6 * median_seconds(lambda epochs: _train(runner, epochs), sample) / job.steps
    if task == "predict_one":
        return 1e6 * _predicting(runner, [job.x[:1]], sample)
    # A peer may be faster on pieces that fit the caches.
    counts = [1] if contender == "graphc" else [1, math.gcd(job.steps, 20)]
    return 1e6 * min(_predicting(runner, np.split(job.x, count), sample) for count in counts) / len(job.x)


def losses(contender: str, job: Job, epochs: int) -> list[float]:
    runner = _prepare(contender, _as_given_to(contender, job))
    return [_train(runner, 1) for _ in range(epochs)]


def median_seconds(repeat: Callable[[int], object], sample: float) -> float:
    """For one repeat, once everything is compiled and warm."""

    def timed(count: int) -> float:
        start = time.perf_counter()
        repeat(count)
        return (time.perf_counter() - start) / count

    repeat(1)
    count = 1
    while (each := timed(count)) * count < sample / 4:
        count *= 4
    return statistics.median(timed(math.ceil(sample / each)) for _ in range(SAMPLES))


def _as_given_to(contender: str, job: Job) -> Job:
    """graphc scales bytes as it reads them. For a peer that is done before the clock starts."""
    return replace(job, x=job.x / np.float32(255)) if contender != "graphc" and job.x.dtype == np.uint8 else job


def _prepare(contender: str, job: Job) -> Runner:
    chosen = CONTENDERS[contender]
    return importlib.import_module(f"benchmarks.contenders.{chosen.module}").prepare(job, **chosen.options)


def _train(runner: Runner, epochs: int) -> float:
    assert runner.train
    if not math.isfinite(loss := runner.train(epochs)):
        raise FloatingPointError(f"the loss is {loss}")
    return float(loss)


def _predicting(runner: Runner, pieces: list[Array], sample: float) -> float:
    def repeat(count: int, predict: Callable[[Array], Any] = runner.predict) -> None:
        for piece in pieces * count:
            predict(piece)

    return median_seconds(repeat, sample)
