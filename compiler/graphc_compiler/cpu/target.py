"""The processor that code is made for."""

import os
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from graphc_compiler.cpu.tuning import Thresholds
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.program import Element

KIB = 1024
TRANSPOSE_WIDTH = 4
"""Values that lie side by side, but belong in different vectors, are loaded this many at a time and transposed."""


@dataclass(frozen=True)
class Target:
    name: str
    triple: str
    cpu: str
    features: str
    lanes: int
    """float32 values in a vector."""
    registers: int
    l1: int = 32 * KIB
    l2: int = 512 * KIB
    """The bytes in one core's caches."""
    threads: int = 16
    """The most threads that its loops are divided for. More can run it, and their number never changes a result."""
    thresholds: Thresholds = field(default_factory=Thresholds)

    @property
    def vector_bytes(self) -> int:
        return self.lanes * Element.FLOAT32.size

    def for_threads(self, threads: int) -> Target:
        """Thread counts are rounded up, so that few programs serve them all."""
        return self if threads <= self.threads else replace(self, threads=2 ** (threads - 1).bit_length())

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_linux(self) -> bool:
        return "linux" in self.triple


TARGETS = {
    "avx2": Target("avx2", "x86_64-unknown-linux-gnu", "x86-64-v3", "", lanes=8, registers=16),
    "avx512": Target("avx512", "x86_64-unknown-linux-gnu", "x86-64-v4", "", lanes=16, registers=32, l2=1024 * KIB),
    "neon": Target("neon", "aarch64-unknown-linux-gnu", "generic", "+neon", lanes=4, registers=32, l1=64 * KIB),
}
"""Targets to cross-compile for."""

VECTORS = {"sse": (4, 16), "neon": (4, 32), "avx2": (8, 16), "avx512": (16, 32)}
"""The lanes and the registers of each kind."""


def target_named(name: str) -> Target:
    return host() if name == "host" else TARGETS[name]


def host(vectors: str | None = None) -> Target:
    """This machine. `vectors` or `$GRAPHC_VECTORS` gives it another's lanes and registers, which it can still run."""
    return _host(vectors or os.environ.get("GRAPHC_VECTORS"))


@cache
def _host(vectors: str | None) -> Target:
    import llvmlite.binding as llvm

    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    if not vectors:
        x86 = "avx512" if features.get("avx512f") else "avx2" if features.get("avx2") else "sse"
        vectors = x86 if triple.startswith("x86_64") else "neon"
    if vectors not in VECTORS:
        raise GraphcError(f"$GRAPHC_VECTORS is {vectors!r}, but must be one of {', '.join(VECTORS)}")
    if vectors == "avx2":
        features.update({name: False for name in features if name.startswith(("avx512", "avx10"))})
    caches = _cache_sizes()
    return Target(
        "host",
        triple,
        llvm.get_host_cpu_name(),
        features.flatten(),
        *VECTORS[vectors],
        l1=caches.get(0, Target.l1),
        l2=caches.get(2, Target.l2),
    )


def _cache_sizes() -> dict[int, int]:
    """By Linux's numbering: 0 is the first level's data cache, and 2 the second level."""
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index[02]/size")
    return {int(file.parent.name[-1]): int(file.read_text().strip().removesuffix("K")) * KIB for file in files}
