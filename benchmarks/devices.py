"""Times training through XLA beside hand-written JAX and, on a GPU, PyTorch. All compute in true float32."""

import argparse
import importlib
import os
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import cases, timing
from benchmarks.job import Unsupported
from benchmarks.results import Row

CONTENDERS: dict[str, tuple[str, dict[str, Any]]] = {
    "graphc": ("graphc", {"device": "xla"}),
    "jax": ("jax", {}),
    "jax-scan": ("jax", {"scan": True}),
    "torch": ("torch", {"device": "cuda"}),
    "torch-planar": ("torch", {"device": "cuda", "planar": True}),
    "torch-compile": ("torch", {"device": "cuda", "compiled": True}),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.devices", description=__doc__)
    parser.add_argument("names", nargs="*", help="by default, all the networks, and on a GPU the large ones too")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS)
    parser.add_argument("--sample", type=float, default=0.3, metavar="SECONDS", help="the length of one timing")
    arguments = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # PyTorch needs some of the memory
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    has_gpu = jax.default_backend() != "cpu"
    contenders = arguments.contenders or [name for name in CONTENDERS if has_gpu or "torch" not in name]
    print(f"on {jax.devices()[0].device_kind}, with JAX {jax.__version__}")
    for case in cases.read("networks") + cases.read("large") * (has_gpu or bool(arguments.names)):
        if arguments.names and case.name not in arguments.names:
            continue
        job, figures = replace(case, dataset=None).job(), {}
        for name in contenders:
            module, options = CONTENDERS[name]
            try:
                train = importlib.import_module(f"benchmarks.contenders.{module}").prepare(job, **options).train
            except Unsupported:
                continue
            assert np.isfinite(train(2))
            figures[name] = 1e6 * timing.median_seconds(train, arguments.sample) / job.steps
        print(Row("devices", case.name, "µs/step", figures), flush=True)


if __name__ == "__main__":
    main()
