"""Runs independent jobs on any `concurrent.futures.Executor`: this machine's cores, or a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

from graphc.extras import needs_extra
from graphc.terminal import complain
from graphc_runtime.errors import GraphcError
from graphc_runtime.system.cores import available_cores

_SECONDS_TO_CONNECT = 10
_SECONDS_PER_POLL = 2
SECONDS_WITHOUT_WORKERS = 30
"""Time enough for a cluster to restart its workers."""


class Workers:
    """An executor, and how many jobs it can run at once."""

    shares_files = False

    def __init__(self, executor: Executor, count: int) -> None:
        self.executor, self.count = executor, count

    def run[Item, T](
        self, submit: Callable[[Executor, Item], Future[T]], queue: deque[Item]
    ) -> Iterator[tuple[Item, Future[T]]]:
        """Submits a job for each item, and gives the item with its future as each finishes. `queue` may grow meanwhile.

        Few jobs are submitted ahead, since one can carry much data. When a process dies, the jobs that were running
        are run again one at a time, so that only the job that killed it fails.
        """
        running: dict[Future[T], Item] = {}
        suspects: deque[Item] = deque()
        try:
            while queue or suspects or running:
                alone = bool(suspects)
                source, room = (suspects, 1) if alone else (queue, 2 * self.count)
                while source and len(running) < room:
                    item = source.popleft()
                    running[self._submitted(submit, item)] = item
                done = self._first_done(running)
                if any(map(_is_lost, done)):
                    done = wait(running).done
                    self._recover()
                for future in [future for future in running if future in done]:
                    if _is_lost(future) and not alone:
                        suspects.append(running.pop(future))
                    else:
                        yield running.pop(future), future
        finally:
            for future in running:
                future.cancel()

    def _first_done[T](self, futures: Collection[Future[T]]) -> set[Future[T]]:
        return wait(futures, return_when=FIRST_COMPLETED).done

    def _submitted[Item, T](self, submit: Callable[[Executor, Item], Future[T]], item: Item) -> Future[T]:
        try:
            return submit(self.executor, item)
        except BrokenExecutor as error:
            lost = Future[T]()
            lost.set_exception(error)
            return lost

    def _recover(self) -> None:
        raise GraphcError("the executor has stopped working")


def _is_lost(future: Future[Any]) -> bool:
    if future.cancelled():
        raise GraphcError("the workers' jobs were cancelled; has their scheduler stopped?")
    return isinstance(future.exception(), BrokenExecutor)


class _LocalWorkers(Workers):
    """Processes, since the epochs of a small model are mostly Python, which the GIL would not let threads share."""

    shares_files = True

    def __init__(self, count: int) -> None:
        # A fork inherits the imports, the data and the caller's own layers, so it starts in milliseconds.
        self._context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.count = count
        self._start()

    def stop(self) -> None:
        self._stop_signal.send_bytes(b"")
        self.executor.shutdown()

    def _start(self) -> None:
        listener, self._stop_signal = self._context.Pipe(duplex=False)
        self.executor = ProcessPoolExecutor(self.count, self._context, _start_worker, (listener, self._stop_signal))

    def _recover(self) -> None:
        self.stop()
        self._start()


class _InThisProcess(Executor):
    """Runs each job as it is submitted."""

    def submit[T](self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        future = Future[T]()
        try:
            future.set_result(function(*arguments, **keywords))
        except Exception as error:
            future.set_exception(error)
        return future


class _DaskWorkers(Workers):
    """Gives up on a cluster that has lost all its workers, since Dask itself would wait for ever."""

    def __init__(self, executor: Executor, count: int, client: Any) -> None:
        super().__init__(executor, count)
        self._client = client
        for name in ("distributed.client", "tornado.application"):
            logging.getLogger(name).addFilter(_is_worth_logging)
        self._had_workers = bool(client.nthreads())  # an adaptive cluster starts with none

    def _first_done[T](self, futures: Collection[Future[T]]) -> set[Future[T]]:
        deadline = None
        while not (done := wait(futures, _SECONDS_PER_POLL, FIRST_COMPLETED).done):
            if self._has_workers():
                deadline, self._had_workers = None, True
            elif deadline is None and self._had_workers:
                deadline = time.monotonic() + SECONDS_WITHOUT_WORKERS
                complain("warning", f"the scheduler has no workers left; waiting {SECONDS_WITHOUT_WORKERS} s for one")
            elif deadline and time.monotonic() > deadline:
                raise GraphcError(
                    "the scheduler has lost all its workers, and no other has joined\n"
                    "help: their logs say why; start some with `dask worker ADDRESS`, and run this again"
                )
        self._had_workers = True
        return done

    def _has_workers(self) -> bool:
        try:
            return self._client.status == "running" and bool(self._client.nthreads())
        except OSError:  # the scheduler is gone too
            return False


def _start_worker(listener: Any, stop_signal: Any) -> None:
    """A worker ends when its parent says so or dies, even in the middle of a job. Ctrl-C is the parent's to handle."""

    def watch() -> None:
        listener.poll(None)
        os._exit(0)

    stop_signal.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def open_workers(
    count: int | None = None, scheduler: str | None = None, executor: Executor | None = None, *, uses_xla: bool = False
) -> Iterator[Workers]:
    """Workers on the caller's executor, which stays open, or on a Dask scheduler, or else on this machine."""
    if executor and scheduler:
        raise GraphcError("give either an executor or a scheduler, not both")
    if executor:
        # Dask offers no public way from an executor to its client.
        client = getattr(executor, "_client", None) if type(executor).__module__.startswith("distributed.") else None
        count = count or available_cores()
        yield _DaskWorkers(executor, count, client) if client else Workers(executor, count)
    elif scheduler:
        with _cluster(scheduler, count) as workers:
            yield workers
    elif uses_xla:  # a process takes most of a GPU's memory for itself, and XLA does not survive a fork
        yield Workers(_InThisProcess(), 1)
    else:
        local = _LocalWorkers(count or available_cores())
        try:
            yield local
        finally:
            local.stop()


@contextmanager
def _cluster(address: str, count: int | None) -> Iterator[Workers]:
    with needs_extra("dask", "running on a scheduler"):
        import distributed

    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GraphcError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # data goes with a job, so it outlives any worker
        try:
            client.wait_for_workers(1, timeout=_SECONDS_TO_CONNECT)
        except TimeoutError:
            raise GraphcError(f"the scheduler has no workers\nhelp: start some with `dask worker {address}`") from None
        yield _DaskWorkers(client.get_executor(pure=False), count or sum(client.nthreads().values()) or 1, client)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Dask logs a traceback when its wait for a lost scheduler, or for a lost worker's result, is cancelled."""
    from asyncio import CancelledError

    from distributed.client import FutureCancelledError

    return not (record.exc_info and isinstance(record.exc_info[1], CancelledError | FutureCancelledError))
