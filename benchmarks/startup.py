"""Whole processes, from the first import to the exit."""

import gzip
import pickle
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks import processes
from benchmarks.cases import network
from benchmarks.plan import Plan, chosen
from benchmarks.processes import Finished
from benchmarks.results import Row
from graphc_runtime.data.datasets import images_and_labels

ROOT = Path(__file__).parents[1]
SCRIPTS, SPEC = ROOT / "benchmarks" / "scripts", ROOT / "specs" / "mnist.yaml"
_ONE_STEP = "import pickle, sys, benchmarks.timing as t; t.losses(sys.argv[1], pickle.load(open(sys.argv[2], 'rb')), 1)"


def measure(plan: Plan) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_mnist(folder / "mnist")

        def python(*arguments: str | Path, warm: bool = True) -> Callable[[], Finished]:
            def run() -> Finished:
                kept = str(folder / "cache") if warm else tempfile.mkdtemp(dir=folder)
                return processes.python(
                    folder, *arguments, GRAPHC_CACHE=kept, GRAPHC_DATA=scratch, PYTHONPATH=str(ROOT)
                )

            return run

        def transformer(contender: str, blocks: int) -> Callable[[], Finished]:
            case = network("transformer")
            nodes = [{"encoder": {"repeat": blocks}} if node == "encoder" else node for node in case.nodes]
            job = replace(case, nodes=nodes, rows=case.train["batch_size"]).job()
            (path := folder / f"{blocks}.pickle").write_bytes(pickle.dumps(job))
            return python("-c", _ONE_STEP, contender, path, warm=False)

        @cache
        def median(run: Callable[[], Finished]) -> dict[str, float]:
            run()  # fills the caches that it may keep
            return dict(zip(("s", "MB"), np.median([run()[1:] for _ in range(2 * plan.rounds + 1)], 0), strict=True))

        graphc, numpy = partial(python, "-m", "graphc"), python("-c", "import numpy")
        warm, cold = graphc("train", SPEC), graphc("train", SPEC, warm=False)
        jax, torch = python(SCRIPTS / "mnist_jax.py"), python(SCRIPTS / "mnist_torch.py")
        one, twelve = transformer("graphc", 1), transformer("graphc", 12)
        for name, about, unit, ours, rival, theirs in [
            ("train_warm", "`graphc train specs/mnist.yaml`, warm cache", "s", warm, "jax", jax),
            ("train_cold", "the same, empty cache", "s", cold, "jax", jax),
            ("memory_warm", "its peak resident size, warm cache", "MB", warm, "torch", torch),
            ("memory_cold", "the same, empty cache", "MB", cold, "torch", torch),
            ("help", "`graphc --help`", "s", graphc("--help"), "import numpy", numpy),
            ("display", "`graphc display specs/mnist.yaml`", "s", graphc("display", SPEC), "import numpy", numpy),
            ("compile", "the transformer's first step, empty cache", "s", one, "jax", transformer("jax", 1)),
            ("compile_twelve", "the same with twelve equal blocks", "s", twelve, "one block", one),
        ]:
            if chosen(name, plan.only):
                runs = {"graphc": ours, rival: theirs}
                yield Row("startup", name, unit, {k: median(v)[unit] for k, v in runs.items() if plan.runs(k)}, about)


def _write_mnist(folder: Path) -> None:
    """The same files for every contender, outside the cache, which some runs start without."""
    folder.mkdir()
    for part in ("train", "t10k"):
        images, labels = images_and_labels("mnist", part)
        for kind, array in {"images-idx3": images[..., 0], "labels-idx1": labels}.items():
            header = np.array([0x800 + array.ndim, *array.shape], ">i4").tobytes()
            (folder / f"{part}-{kind}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes(), 4))
