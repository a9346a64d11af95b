"""Reading and encoding a file for a trained model, beside pandas' reading alone.

`--only memory` gives the peak memory of training on 20 million rows, whose file takes 2 GB of disk.
"""

import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.plan import Plan, chosen
from benchmarks.processes import python
from benchmarks.results import Row
from graphc_runtime.data import InputSignature, OutputSignature, Signature, prepare

SIZES = {"csv": (1_000, 100_000, 2_000_000), "xlsx": (1_000, 100_000)}
MEMORY_ROWS = 20_000_000
_BLOCK = 1_000_000
_SIGNATURE = Signature((InputSignature("x"),), (OutputSignature("out"),))


def measure(plan: Plan) -> Iterator[Row]:
    import pandas as pd

    with tempfile.TemporaryDirectory() as scratch:
        for suffix, rows in ((suffix, rows) for suffix, sizes in SIZES.items() for rows in sizes):
            if not chosen(name := f"{suffix}_{rows}", plan.only):
                continue
            path = write_table(Path(scratch, f"{name}.{suffix}"), rows)
            readers: dict[str, Callable[[Path], object]] = {
                "graphc": prepare({"target": "y"}, _SIGNATURE, x=path).preprocessing.encode,
                "pandas": pd.read_csv if suffix == "csv" else pd.read_excel,
            }
            repeats = plan.rounds * (20 if rows <= 1_000 else 3)
            figures = {
                contender: 1e3 * min(timeit.repeat(partial(read, path), number=1, repeat=repeats))
                for contender, read in readers.items()
                if plan.runs(contender)
            }
            yield Row("reading", name, "ms", figures, f"{rows:,} rows of 12 columns")
        if "memory" in plan.only:
            figures = {"graphc": _peak_of_training(Path(scratch), MEMORY_ROWS)}
            yield Row("reading", "memory", "MB", figures, f"the peak of training on {MEMORY_ROWS:,} rows of 12 columns")


def write_table(path: Path, rows: int) -> Path:
    """Ten columns of numbers, one of categories, and the target `y`."""
    import pandas as pd

    random = np.random.default_rng(0)
    for start in range(0, rows, _BLOCK):
        size = min(_BLOCK, rows - start)
        frame = pd.DataFrame({f"x{i}": random.normal(0, 10 ** (i % 3), size) for i in range(9)})
        frame = frame.assign(count=random.integers(0, 1000, size), region=random.choice(list("NESW"), size))
        frame = frame.assign(y=frame.x0 + frame.x1 * frame.x3 / 10).round(4)
        if path.suffix == ".xlsx":
            frame.to_excel(path, index=False)
        else:
            frame.to_csv(path, index=False, header=not start, mode="a" if start else "w")
    return path


def _peak_of_training(folder: Path, rows: int) -> float:
    write_table(folder / "large.csv", rows)
    python(folder, "-m", "graphc", "init", "large.csv", "--target", "y", "-o", "spec.yaml")
    return python(folder, "-m", "graphc", "train", "spec.yaml", "--set", "train.epochs=1").megabytes
