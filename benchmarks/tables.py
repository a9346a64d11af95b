"""Sets `train` and `predict` on a large CSV beside pandas, as whole commands with a warm cache."""

from pathlib import Path

import numpy as np

from benchmarks.processes import python
from benchmarks.reading import write_table


def graphc(folder: Path, command: str, *arguments: str) -> tuple[str, float, float]:
    return python(folder, "-m", "graphc", *command.split(), *arguments)


def large(folder: Path, sizes: list[str]) -> None:
    print(
        "| Rows | `train` | `predict` | pandas | Ratio | Peak of `train` | Of `predict` | Of pandas |\n"
        + "|---" * 8
        + "|"
    )
    peer = "import pandas; pandas.read_csv('large.csv')[['y']].to_csv('out.csv', index=False)"
    for rows in map(int, sizes or ["200000", "2000000"]):
        write_table(folder / "large.csv", rows)
        graphc(folder, "init large.csv --target y -o spec.yaml --force")
        rounds = [
            (
                graphc(folder, "train spec.yaml --set train.epochs=1 -o model.safetensors")[1:],
                graphc(folder, "predict model.safetensors large.csv -o out.csv")[1:],
                python(folder, "-c", peer)[1:],
            )
            for _ in range(4)
        ]
        seconds, peaks = np.median(rounds[1:], axis=0).T
        cells = [f"{rows:,}", *(f"{value:.2f} s" for value in seconds), f"{seconds[:2].sum() / seconds[2]:.2f}"]
        print("|", " | ".join(cells + [f"{peak:.0f} MB" for peak in peaks]), "|", flush=True)
