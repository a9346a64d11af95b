"""Threads change how long a run takes, and nothing else."""

import ctypes
import ctypes.util
import os
import platform
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from graphc.engine import Engine
from graphc_compiler.ir import BATCH, Function, placeholder
from graphc_runtime.execution.batches import Batches
from graphc_runtime.execution.store import Store
from graphc_runtime.system.resources import cgroup_quota
from support import jobs
from support.compiled import descent, random_data, random_store
from support.networks import attention, chain, conv_net, rectified, recurrent

NETWORKS = {
    "large weights": (lambda: chain(300, 130, 515), 20),
    "odd parts": (lambda: chain(301, 202, 150, 9), 31),
    "skipped zeros": (lambda: rectified(9, 301, 263, 3), 70),
    "dynamic shares": (lambda: chain(1030, 1100, 3), 130),
    "few rows of large weights": (lambda: chain(7, 700, 900), 3),
    "many rows": (lambda: chain(63, 65, 97, 6), 700),
    "many parts": (lambda: chain(4099, 70, 3), 4),
    "64 slots": (lambda: chain(8, 32, 8), 200_000),
    "batch norm": (lambda: conv_net(19), 200),
    "loop": (lambda: recurrent(reverse=True), 1300),
    "lookup": (attention, 450),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_same_bits_on_any_number_of_threads(name):
    network, size = NETWORKS[name]
    function, results = descent(network(), rate=1e-4), set()
    for threads in (1, 2, 3, 8, 64):
        generator = np.random.default_rng(0)
        weights, data = random_store(function, "weight", generator), random_data(function, 3 * size - 5, generator)
        engine, batches = (
            Engine(function, weights, batch_size=size, threads=threads),
            Batches(np.arange(3 * size - 5, dtype="i"), size),
        )
        result = engine.train(data, batches, 0, np.zeros(7, "f"))
        assert result.finite
        assert engine.job(data, batches).threads_used == threads
        results.add((weights.flat.tobytes(), result.outputs["y"].tobytes(), result.totals["loss"].tobytes()))
    assert len(results) == 1


def test_many_callers_at_once():
    engine, data = jobs.wide_engine()
    sizes = [1, 2, 50, 3000] * 50
    expected = {size: engine.predict(data["x"][:size]) for size in sizes}
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda size: engine.predict(data["x"][:size]), sizes))
    assert all(np.array_equal(result, expected[size]) for size, result in zip(sizes, results, strict=True))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs processor affinity")
def test_eight_threads_on_one_core_and_affinity():
    code = """
from graphc_runtime.system.cores import available_cores
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(available_cores(), *{digest(8) for _ in range(20)})"""
    assert jobs.finish(jobs.start(code)) == f"1 {jobs.digest(1)}"


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs processor affinity")
def test_a_worker_that_moves_off_its_callers_core_keeps_its_affinity():
    code = """
import time
engine, data = wide_engine(3)
for _ in range(20):
    engine.run(data)
    time.sleep(0.005)
print(len({frozenset(os.sched_getaffinity(int(task))) for task in os.listdir("/proc/self/task")}))"""
    assert jobs.finish(jobs.start(code)) == "1"


def test_a_forked_child_starts_its_own_workers():
    code = """
engine, data = wide_engine(2)
before = engine.run(data).outputs["y"]
if (child := os.fork()) == 0:
    os._exit(not np.array_equal(engine.run(data).outputs["y"], before))
print(os.waitpid(child, 0)[1])"""
    assert jobs.finish(jobs.start(code)) == "0"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="uses x86's number for a rounding mode")
def test_the_float_mode_is_set_for_a_run_and_restored():
    x = placeholder("data", "x", (BATCH,))
    engine, data = Engine(Function({"y": x * 1e-20 + 0 * x, "z": 1 / x}), Store({})), {"x": np.float32([1e-20, 3, 7])}
    nearest = engine.run(data).outputs
    assert nearest["y"][0] == 0
    assert data["x"][0] * np.float32(1e-20) > 0
    libm, downward = ctypes.CDLL(ctypes.util.find_library("m")), 0x400
    libm.fesetround(downward)
    try:
        inside, after = engine.run(data).outputs["z"], 1 / data["x"]
    finally:
        libm.fesetround(0)
    assert np.array_equal(inside, nearest["z"])
    assert after[1] < inside[1]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "sys/fs/cgroup/a/cpu.max": "150000 100000",
                "sys/fs/cgroup/a/b/cpu.max": "max 100000",
            },
            1.5,
        ),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, float("inf")),
        (
            {
                "proc/self/cgroup": "4:memory:/a\n3:cpu,cpuacct:/a",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "300000",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            3,
        ),
    ],
)
def test_a_container_quota_is_found(tmp_path, files, cores):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_quota(tmp_path) == cores


def test_each_pass_is_a_fresh_permutation_that_the_step_number_decides():
    x = placeholder("data", "x", (BATCH,))
    engine, data = Engine(Function({"x": x}), Store({}), batch_size=4), {"x": np.arange(20, dtype="f")}
    batches = Batches(np.arange(5, 15, dtype="i"), 4, seed=3)
    seen = engine.train(data, batches, 0, np.zeros(3000, "f")).outputs["x"].reshape(1000, 10)
    assert (np.sort(seen) == batches.rows).all()
    assert np.abs(np.bincount(seen[:, 0].astype(int))[5:] - 100).max() < 40
    assert np.array_equal(engine.train(data, batches, 31, np.zeros(2, "f")).outputs["x"], seen[10, 4:])
    assert np.array_equal(engine.rows_of(batches, 31), seen[10, 4:8])
