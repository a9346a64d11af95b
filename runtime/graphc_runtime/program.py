"""The description of a compiled program: all that the compiler and the runtime agree on."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TypeAlias

Shape: TypeAlias = tuple[int, ...]

ALIGNMENT = 64
"""Bytes in a cache line, and in the widest vector."""


def align(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def pack(shapes: Mapping[str, Shape], itemsize: int) -> tuple[dict[str, int], int]:
    """Where each array starts when they lie one after another, and the bytes that they take together."""
    offsets, size = {}, 0
    for name, shape in shapes.items():
        offsets[name] = size
        size += align(math.prod(shape) * itemsize)
    return offsets, size
