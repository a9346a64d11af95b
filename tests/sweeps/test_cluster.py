"""A real Dask scheduler and two worker processes, on loopback. The workers have their own folder and cache."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import distributed
import pytest

import graphc as gc
from support.commands import graphc
from support.models import fit, write_blobs
from support.sweeps import RATE, finished, outcomes, wait_for, write_project

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def running_cluster(folder, size):
    environment = os.environ | {"GRAPHC_CACHE": str(folder / "cache"), "DASK_TEMPORARY_DIRECTORY": str(folder)}

    def start(*arguments):
        process = subprocess.Popen([sys.executable, "-m", "dask", *arguments, *LOOPBACK], cwd=folder, env=environment)
        stack.callback(process.wait)
        stack.callback(process.kill)
        return process

    def announced():
        with suppress(OSError, ValueError):
            return json.loads((folder / "scheduler.json").read_text())["address"]

    with ExitStack() as stack:
        start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        address = wait_for(announced)
        workers = [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(size)]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(size, timeout=300)
        yield address, workers, folder


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster"), 2) as started:
        yield started


@pytest.fixture
def spec(tmp_path, monkeypatch):
    """Its paths are relative, so they lead a worker nowhere."""
    monkeypatch.chdir(tmp_path)
    return write_project(Path())


def test_predicting_many_files(cluster, spec):
    fit(model := gc.load(spec))
    model.save("m.safetensors")
    sources = [write_blobs(Path(f"part{seed}.csv"), seed=seed) for seed in range(3)]
    Path("bad.csv").write_text("a,b\n1,2\n")
    outcome = graphc("predict", "m.safetensors", *sources, "bad.csv", "-o", "out", "--scheduler", cluster[0])
    assert "error: bad.csv lacks 2 columns" in outcome.stderr
    for source in sources:
        assert Path("out", source).read_text() == graphc("predict", "m.safetensors", source).stdout


def test_a_sweep_outlives_a_worker(cluster, spec):
    address, workers, folder = cluster
    arguments = ["sweep", spec, "--over", f"{RATE}=1e-4,0.01", "--seeds", 5, "--folds", 3, "--set", "train.epochs=300"]

    def kill_one():
        wait_for(lambda: finished(Path("far.safetensors.sweep")) >= 4)
        workers[0].kill()
        return finished(Path("far.safetensors.sweep"))

    with ThreadPoolExecutor(1) as beside:
        done_by_then = beside.submit(kill_one)
        far = graphc(*arguments, "--scheduler", address, "-o", "far.safetensors", "--json").json
    assert done_by_then.result() < 30
    near = graphc(*arguments, "-o", "near.safetensors", "--json").json
    assert outcomes(far["trials"]) == outcomes(near["trials"])
    assert Path("far.safetensors").read_bytes() == Path("near.safetensors").read_bytes()
    assert any((folder / "cache").rglob("*"))


def test_a_sweep_whose_workers_all_die_says_so_and_keeps_its_trials(spec, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("graphc.workers.SECONDS_WITHOUT_WORKERS", 0)
    arguments = ["sweep", spec, "--seeds", 100, "--set", "train.epochs=30", "-o", "m"]
    with running_cluster(tmp_path_factory.mktemp("doomed"), 1) as (address, (worker,), _), ThreadPoolExecutor() as pool:
        pool.submit(lambda: (wait_for(lambda: finished(Path("m.sweep"))), worker.kill()))
        outcome = graphc(*arguments, "--scheduler", address)
    assert outcome.status == 1
    assert "error: the scheduler has lost all its workers" in outcome.stderr
    kept = finished(Path("m.sweep"))
    assert f"took {kept} from an earlier sweep" in graphc(*arguments).stderr


def test_a_mistaken_address(spec):
    outcome = graphc("sweep", spec, "--scheduler", "nonsense://127.0.0.1")
    assert (outcome.status, "cannot reach a Dask scheduler" in outcome.stderr) == (1, True)
