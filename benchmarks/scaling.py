"""Measures sweeps and data-parallel training, as whole commands with a warm cache.

    python -m benchmarks.scaling [--rounds N] [CASE ...]

iris            100 models beside one `graphc train`
housing         10 rates by 5 folds beside GridSearchCV over MLPRegressor, and JAX with vmap
workers         that sweep on one worker and on two
ranks           LeNet on MNIST, in one thread and on two ranks of one thread each
communication   what a step costs beyond its arithmetic, and one Allreduce between two ranks

It needs the `bench` extra, an MPI library, California housing in $GRAPHC_DATA, and an otherwise idle machine.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import numpy as np
import yaml

from benchmarks import processes

ROOT = Path(__file__).parents[1]
SCRIPTS = ROOT / "benchmarks" / "scripts"
RATES = [f"{rate:.3g}" for rate in np.geomspace(1e-4, 3e-2, 10)]
EPOCHS, BATCH_SIZE, WIDTH = 30, 64, 64
PARAMETERS = [10**3, 10**4, 61_706, 10**6, 10**7]
_EXECUTE = "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"

Timings = Iterator[tuple[str, float, str]]
"""What was run, its seconds, and a score that shows what it achieved. The first is what the others are divided by."""


class Bench:
    def __init__(self, folder: Path, rounds: int) -> None:
        self.folder, self.rounds = folder, rounds

    def time(self, *arguments: object) -> tuple[float, str]:
        """The median seconds of a Python process, after a first run that fills the caches, and its output."""
        runs = []
        for _ in range(self.rounds + 1):
            shutil.rmtree(self.folder / "model.safetensors.sweep", ignore_errors=True)
            runs.append(processes.python(self.folder, *map(str, arguments), PYTHONWARNINGS="ignore"))
        return median(run.seconds for run in runs[1:]), runs[-1].output

    def graphc(self, *arguments: object, launcher: tuple[object, ...] = ()) -> tuple[float, str]:
        seconds, output = self.time(*launcher, "-m", "graphc", *arguments, "-o", "model.safetensors", "--json")
        result = json.loads(output)
        scores = result["leaderboard"][0]["mean"] if "leaderboard" in result else result.get("test", result["train"])
        name = "accuracy" if "accuracy" in scores else "rmse"
        return seconds, f"{name} {scores[name]:.5g}"

    def spec(self, widths: list[int], data: dict[str, object], **train: object) -> Path:
        hidden = [{"dense": {"units": width, "activation": "relu"}} for width in widths]
        path = self.folder / "spec.yaml"
        path.write_text(yaml.safe_dump({"nodes": ["input", *hidden, {"dense": "auto"}], "data": data, "train": train}))
        return path

    def housing_sweep(self, *options: object) -> tuple[float, str]:
        data = {"train": _housing_file(), "target": "median_house_value"}
        spec = self.spec([WIDTH, WIDTH], data, epochs=EPOCHS, batch_size=BATCH_SIZE)
        return self.graphc(
            "sweep", spec, "--over", f"train.optimizer.learning_rate={','.join(RATES)}", "--folds", 5, *options
        )


def _housing_file() -> str:
    return str(Path(os.environ["GRAPHC_DATA"], "california_housing", "housing.csv").resolve())


def _two_ranks() -> tuple[object, ...]:
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    return "-c", _EXECUTE, mpiexec, "-n", 2, sys.executable


def iris(bench: Bench) -> Timings:
    spec = bench.spec([16], {"dataset": "iris"}, epochs=200, optimizer={"adam": 0.01})
    yield "`graphc train`", *bench.graphc("train", spec)
    yield "`graphc sweep --seeds 20 --folds 5`", *bench.graphc("sweep", spec, "--seeds", 20, "--folds", 5)


def housing(bench: Bench) -> Timings:
    yield "`graphc sweep`", *bench.housing_sweep()
    for peer, name in {"jax": "JAX with `vmap`", "sklearn": "`GridSearchCV(n_jobs=-1)`"}.items():
        seconds, rmse = bench.time(SCRIPTS / "housing.py", peer, _housing_file(), EPOCHS, BATCH_SIZE, WIDTH, *RATES)
        yield name, seconds, f"rmse {float(rmse):.5g}"


def workers(bench: Bench) -> Timings:
    for count in (2, 1):
        yield f"`--workers {count}`", *bench.housing_sweep("--workers", count)


def ranks(bench: Bench) -> Timings:
    command = "train", ROOT / "specs" / "lenet.yaml", "--set", "train.threads=1"
    yield "two ranks", *bench.graphc(*command, "--distributed", launcher=_two_ranks())
    yield "one process", *bench.graphc(*command)


def communication(bench: Bench) -> Timings:
    command, steps = ("train", ROOT / "specs" / "iris.yaml", "--set", "train.epochs=400"), 400 * 500
    one_rank, alone = bench.graphc(*command, "--distributed")[0], bench.graphc(*command)[0]
    yield "a rank's own overhead in a step", (one_rank - alone) / steps, ""
    _, output = bench.time(*_two_ranks(), SCRIPTS / "allreduce.py", *PARAMETERS)
    for count, microseconds in zip(PARAMETERS, map(float, output.split()), strict=True):
        yield f"{count:,} parameters", microseconds / 1e6, f"{4e-3 * count / microseconds:.2f} GB/s"


CASES: dict[str, Callable[[Bench], Timings]] = {
    case.__name__: case for case in (iris, housing, workers, ranks, communication)
}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print("| Case | Run | Seconds | Times the first | Result |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.cases or CASES:
            first = None
            for run, seconds, result in CASES[name](Bench(Path(scratch), options.rounds)):
                first = first or seconds
                print(f"| {name} | {run} | {seconds:.3g} | {seconds / first:.2f} | {result} |", flush=True)


if __name__ == "__main__":
    main()
