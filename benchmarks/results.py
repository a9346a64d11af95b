"""The measured figures, kept in a JSON file with the machine and the versions that gave them."""

import importlib.metadata
import json
import os
import platform
import re
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

PACKAGES = ("graphc", "numba", "llvmlite", "numpy", "jax", "optax", "torch", "onnxruntime", "keras", "scikit-learn")


@dataclass
class Row:
    table: str
    name: str
    unit: str
    figures: dict[str, float] = field(default_factory=dict)
    """By contender. Less is better."""
    about: str = ""
    fingerprint: str = ""
    """Of the case, so that no figure outlives a change to it."""

    @property
    def rival(self) -> str | None:
        """The best of the others, if there is a comparison to make."""
        others = self.figures.keys() - {"graphc"} if "graphc" in self.figures else ()
        return min(others, key=self.figures.__getitem__, default=None)

    @property
    def ratio(self) -> float:
        assert self.rival
        return self.figures[self.rival] / self.figures["graphc"]

    def __str__(self) -> str:
        figures = ", ".join(f"{name} {rounded(value)}" for name, value in self.figures.items())
        verdict = f"{self.ratio:6.2f}x {self.rival:<13}" if self.rival else " " * 21
        return f"{self.name:<26}{verdict} {self.unit}: {figures}" + (f"  ({self.about})" if self.about else "")


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        stored = json.loads(path.read_text()) if path.exists() else {}
        self.machine: str = stored.get("machine", "")
        self.versions: dict[str, str] = stored.get("versions", {})
        self._rows = {(row["table"], row["name"]): Row(**row) for row in stored.get("rows", [])}

    def table(self, name: str) -> list[Row]:
        return [row for row in self._rows.values() if row.table == name and row.rival]

    def merge(self, row: Row) -> Row:
        """Saves a row, with the stored figures of contenders that did not run this time."""
        if self.machine != (machine := this_machine()):
            self.machine, self._rows = machine, {}
        if (old := self._rows.get((row.table, row.name))) and old.fingerprint == row.fingerprint:
            row.figures = old.figures | row.figures
        row.figures = {name: float(f"{value:.4g}") for name, value in row.figures.items()}
        self._rows[row.table, row.name], self.versions = row, _versions()
        rows = ",\n".join(json.dumps(asdict(row), ensure_ascii=False) for row in self._rows.values())
        head = f'"machine": {json.dumps(self.machine)},\n"versions": {json.dumps(self.versions)}'
        self.path.write_text(f'{{{head},\n"rows": [\n{rows}\n]}}\n', "utf-8")  # a row a line, for readable diffs
        return row


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def summary(rows: Iterable[Row]) -> tuple[Row, float]:
    """The worst row, and the geometric mean of the ratios."""
    ranked = sorted(rows, key=lambda row: row.ratio)
    return ranked[0], statistics.geometric_mean(row.ratio for row in ranked)


def this_machine() -> str:
    processor = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", processor)
    vectors = "AVX-512" if "avx512f" in processor else "AVX2" if "avx2" in processor else platform.machine()
    return f"{os.process_cpu_count()} cores of {model[1] if model else 'a CPU'} ({vectors}), Linux"


def _versions() -> dict[str, str]:
    installed = {name: found.version for name in PACKAGES for found in importlib.metadata.distributions(name=name)}
    return {"Python": platform.python_version(), **installed}
