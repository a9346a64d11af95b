"""Spreads work on a large table over threads. NumPy and DuckDB release the interpreter's lock while they run."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

WORTH_THREADS = 400_000
"""Rows."""
_MOST_THREADS = 8


def is_large(rows: int) -> bool:
    return rows >= WORTH_THREADS


def mapped(function: Callable[[Item], Result], items: Iterable[Item], threaded: bool) -> Iterator[Result]:
    """Like `map`, but a few items ahead of the reader. Results, and errors, come in order."""
    if not threaded:
        yield from map(function, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads, pending = min(cores, _MOST_THREADS), deque[Future[Result]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
