"""The description of a compiled program: all that the compiler and the runtime agree on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Self

from graphc_runtime.typing import Shape

ALIGNMENT = 64
"""Bytes in a cache line, and in the widest vector."""


class Element(StrEnum):
    """How one value is stored. Its name is NumPy's."""

    FLOAT32 = "float32", 4
    INT32 = "int32", 4
    UINT8 = "uint8", 1
    BOOL = "bool", 4  # all ones or all zeros, as a vector comparison leaves it

    size: int
    """In bytes."""

    def __new__(cls, name: str, size: int = 0) -> Self:
        element = str.__new__(cls, name)
        element._value_, element.size = name, size
        return element


def align(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


def pack(shapes: Mapping[str, Shape], itemsize: int, alignment: int = ALIGNMENT) -> tuple[dict[str, int], int]:
    """Where each array starts when they lie one after another, and the bytes that they take together."""
    offsets, size = {}, 0
    for name, shape in shapes.items():
        offsets[name] = size
        size += align(math.prod(shape) * itemsize, alignment)
    return offsets, size


C_SYMBOLS = (
    *("memset", "memcpy", "memmove", "bzero", "fmaf"),
    *("sched_yield", "usleep", "gettimeofday", "PyThread_acquire_lock", "PyThread_release_lock"),
    *("sched_getcpu", "sched_getaffinity", "sched_setaffinity"),
)
"""All that machine code may need of the process: what LLVM calls of its own accord, and what threads wait with."""

CYCLES_PER_THREAD = 15_000
"""The least work in a step for which one more thread pays."""


class Feed(NamedTuple):
    """How an array of data is stored."""

    dtype: str
    sparse: bool = False


class Port(NamedTuple):
    """An array that a program reads or writes, with the shape of one row."""

    name: str
    shape: Shape
    dtype: str


class Probe(NamedTuple):
    """A kernel call that a profiled program times."""

    kernel: str
    nodes: str
    phase: str
    flops: float
    """For each row."""


@dataclass(frozen=True)
class Binary:
    objects: tuple[bytes, ...]
    """Object files that need nothing but one another and the C library."""
    exports: tuple[str, ...]


@dataclass(frozen=True)
class Program:
    """Its binary exports `step`, which each thread calls with its own frame to run one batch."""

    binary: Binary
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    totals: tuple[Port, ...]
    capacity: int | None
    """The most rows in a step, if there is a limit."""
    chunk: int
    slots: int
    order_padding: int
    """How many entries of the order of rows a step may read, counting from its first."""
    arena_size: int
    local_size: int
    tables: tuple[tuple[int, bytes], ...]
    """Constants, each with its offset in the arena."""
    parallel: bool
    """Whether several threads may run it."""
    fixed_cycles: int
    chunk_cycles: int
    """Estimates of the work that a step does once, and for each chunk."""
    probes: tuple[Probe, ...] = ()
