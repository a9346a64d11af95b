"""Spreads work on a large table over threads. NumPy and DuckDB release the interpreter's lock while they run."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

WORTH_THREADS = 400_000
"""Rows."""
_MOST_THREADS = 8


def is_large(rows: int) -> bool:
    return rows >= WORTH_THREADS


def mapped[Item, Result](function: Callable[[Item], Result], items: Iterable[Item], threaded: bool) -> Iterator[Result]:
    """Like `map`, but a few items ahead of the reader. Results, and errors, come in order."""
    if not threaded:
        yield from map(function, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    from graphc_runtime.system.cores import available_cores

    threads, pending = min(available_cores(), _MOST_THREADS), deque[Future[Result]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
