"""Refuses data that cannot fit."""

from graphc_runtime.system.resources import require_memory


def ensure_room(size: int, what: str) -> None:
    require_memory(size, what, "use fewer rows or columns, or float32 or uint8 .npy files, which are read in place")
