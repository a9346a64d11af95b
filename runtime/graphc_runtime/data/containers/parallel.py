"""Spreads work on a large table over threads. NumPy and Arrow release the interpreter's lock while they run."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from graphc_runtime.system.cores import available_cores

WORTH_THREADS = 100_000
"""The number of rows from which threads save time."""
_MOST_THREADS = 8


def is_large(rows: int) -> bool:
    return rows >= WORTH_THREADS


def mapped[Item, Result](function: Callable[[Item], Result], items: Iterable[Item], threaded: bool) -> Iterator[Result]:
    """Like `map`. If `threaded`, each thread works one item ahead. Results and errors come in the items' order."""
    if not threaded:
        yield from map(function, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    threads, pending = min(available_cores(), _MOST_THREADS), deque[Future[Result]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
