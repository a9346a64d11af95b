"""Times each kernel of a training step where it really runs: in order, on its own threads, with warm caches."""

import ctypes
from dataclasses import dataclass
from statistics import mode
from time import perf_counter

import numpy as np

from graphc.engine import Engine
from graphc_compiler import backend
from graphc_compiler.cpu.target import host
from graphc_runtime.execution.cache import cached
from graphc_runtime.execution.native import LoadedBinary
from graphc_runtime.execution.program import Probe
from graphc_runtime.trainer.loop import TrainingRun

_CHAINS = 12
"""Enough independent sums to hide the latency of an FMA on two units."""


@dataclass(frozen=True)
class Profile:
    kernels: list[tuple[Probe, float]]
    """Each call of a step, with its seconds."""
    rows: float
    """In a step, on average."""
    threads: int
    peak: float
    """FLOP/s of one core."""


def measure_peak() -> float:
    target = host()
    binary = cached(backend.fingerprint("peak", target), lambda: backend.build_peak(target, _CHAINS))
    library, values, count = LoadedBinary(binary), np.zeros(_CHAINS * target.lanes, np.float32), 2**20
    multiply_add = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)(library.addresses[binary.exports[0]])
    times = []
    for _ in range(20):
        started = perf_counter()
        multiply_add(count, values.ctypes.data)
        times.append(perf_counter() - started)
    return 2 * count * len(values) / min(times)


def profile(engine: Engine, run: TrainingRun, seconds: float) -> Profile:
    """The clock itself costs some nanoseconds a call, which is taken off by scaling to the time of an untimed step."""
    timed = Engine(
        engine.function,
        engine.weights,
        engine.moments,
        batch_size=engine.batch_size,
        threads=engine.threads,
        profiled=True,
    )
    step, rows, threads = _time_steps(engine, run, seconds / 2)
    _time_steps(timed, run, seconds / 2)
    job = timed.job(run.data, run.batches)
    kernels = zip(job.runner.program.probes, job.times / job.times.sum() * step, strict=True)
    return Profile(list(kernels), rows, threads, measure_peak())


def _time_steps(engine: Engine, run: TrainingRun, seconds: float) -> tuple[float, float, int]:
    """A step's median time, mean rows and usual threads. The rate is zero, so that random data cannot diverge."""
    count, step, rows, times, threads = 1, 0, 0, list[float](), list[int]()
    while sum(times[1:]) < seconds:
        started = perf_counter()
        rows += engine.train(run.data, run.batches, step, np.zeros(count, np.float32)).rows
        elapsed, step = perf_counter() - started, step + count
        times.append(elapsed)
        threads.append(engine.job(run.data, run.batches).threads_used)
        if elapsed < seconds / 20:
            count, times = count * 2, times[:1]
    return float(np.median(times[1:])) / count, rows / step, mode(threads)
