"""Joins the compiler to the runtime: a traced function, compiled for the data that it meets."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from graphc.forking import preparing
from graphc_compiler import backend
from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.target import Target, host
from graphc_compiler.ir import Function
from graphc_compiler.ir.leaves import Role
from graphc_runtime.execution.batches import Batches, Result
from graphc_runtime.execution.cache import cached
from graphc_runtime.execution.program import Element, Feed, Program
from graphc_runtime.execution.runner import Job, Runner
from graphc_runtime.execution.store import Store
from graphc_runtime.execution.workspace import Launcher, require_scratch
from graphc_runtime.system.cores import usable_threads
from graphc_runtime.system.resources import ALWAYS_FITS, require_memory
from graphc_runtime.typing import Arrays

_SAMPLED_ROWS = 32
_PROBES = 16
_STORED = {np.dtype(name).char: name for name in ("uint8", "int32", "float32")}


class BoundFunction:
    """A function with the stores that it reads and updates: what the engines of all devices have in common.

    `batch_size` is the most rows that one step sees; without it, any number can run. Data may be uint8, int32 or
    float32 in any layout, or anything that casts to the placeholder's type.
    """

    def __init__(self, function: Function, weights: Store, moments: Store | None, batch_size: int | None) -> None:
        self.function, self.weights, self.moments = function, weights, moments or Store({})
        self.batch_size, self.inputs = batch_size, function.inputs("data")

    @cached_property
    def mixes_rows(self) -> bool:
        return self.function.mixes_rows()

    def ready(self, data: Arrays) -> Arrays:
        """Each array in a type that programs read, copied only if it must be."""
        ready = dict(data)
        for name, wanted in self.inputs.items():
            dtype = np.uint8 if data[name].dtype == np.uint8 else wanted.dtype
            ready[name] = np.ascontiguousarray(data[name], dtype)
        return ready

    def order_of(self, batches: Batches, number: int) -> NDArray[np.int32]:
        return _launcher(host()).order_of(batches, number)

    def rows_of(self, batches: Batches, step: int) -> NDArray[np.int32]:
        number, place = divmod(step, batches.per_pass)
        return self.order_of(batches, number)[place * batches.size :][: batches.size]


class Engine(BoundFunction):
    """An Executable on the CPU, which compiles when first used. Many threads may call it, each with its own batches."""

    def __init__(
        self,
        function: Function,
        weights: Store,
        moments: Store | None = None,
        *,
        batch_size: int | None = None,
        threads: int | None = None,
        profiled: bool = False,
        target: Target | None = None,
    ) -> None:
        super().__init__(function, weights, moments, batch_size)
        self.threads, self.profiled, self._target = threads, profiled, target
        self._output_bytes = sum(y.row_size * Element(y.dtype).size for y in function.outputs.values())
        self._runners: dict[tuple[object, ...], Runner] = {}
        self._jobs: WeakKeyDictionary[Batches, tuple[Arrays, Job]] = WeakKeyDictionary()
        self._by_type_and_shape: dict[tuple[object, ...], Callable[[NDArray[Any]], NDArray[Any] | None]] = {}
        self.accepts: Callable[[list[float]], bool] | None = None
        """If set, `predict` shows it a few values of each array, and gives None unless it accepts them."""

    def run(self, data: Arrays, rows: NDArray[np.int32] | None = None) -> Result:
        data, count = self.ready(data), len(next(iter(data.values())) if rows is None else rows)
        size = self.batch_size or (count if self.mixes_rows else None)
        if count * self._output_bytes > ALWAYS_FITS:
            require_memory(count * self._output_bytes, f"the result for {count:,} rows", "give it fewer at a time")
        return self.runner(data, size, count).run(data, rows, size)

    def train(self, data: Arrays, batches: Batches, first_step: int, rates: NDArray[np.float32]) -> Result:
        return self.job(data, batches).train(first_step, rates)

    def job(self, data: Arrays, batches: Batches) -> Job:
        """Checked and converted once, and kept for as long as the caller keeps the batches."""
        known, job = self._jobs.get(batches, (None, None))
        if job is None or known is not data:
            ready = self.ready(data)
            job = Job(self.runner(ready, batches.size, len(batches.rows)), ready, batches)
            self._jobs[batches] = data, job
        return job

    def resident(self) -> AbstractContextManager[object]:
        return nullcontext()

    def predict(self, x: object) -> NDArray[Any] | None:
        """The quickest way through a function of one input and one output.

        None if `x` is not a finite array of the input's own shape, ready to use as it is: `run` takes the rest.
        """
        if type(x) is not np.ndarray or not x.flags.c_contiguous:
            return None
        predict = self._by_type_and_shape.get((x.dtype, x.shape)) or self._predictor(x)
        return predict(x) if predict else None

    def predict_indices(self, limit: int, x: object) -> NDArray[Any] | None:
        """`predict` for an input of indices. None also if any is not below `limit`."""
        if type(x) is not np.ndarray or x.dtype.kind not in "iu" or not x.size or x.min() < 0 or x.max() >= limit:
            return None
        return self.predict(x.astype(np.int32, copy=False))

    def runner(self, data: Arrays, size: int | None, rows: int) -> Runner:
        """The program for batches of `size` out of `rows` rows of this data, compiled if it has to be."""
        feeds, capacity = self.feeds(data), self.capacity(size, rows)
        key = capacity, *feeds.values()
        if key not in self._runners:
            with preparing:
                if key not in self._runners:
                    program = self.program(self.compilation(feeds, capacity))
                    self._runners[key] = Runner(program, _launcher(host()), self.weights, self.moments, self.threads)
        return self._runners[key]

    def program(self, compilation: backend.Compilation) -> Program:
        """From the cache, or else compiled."""

        def build() -> Program:
            plan = compilation.plan  # known before the costly part, which is LLVM's
            require_scratch(plan.arena.size + plan.local.size, compilation.capacity)
            return compilation.build()

        return cached(compilation.fingerprint, build)

    def feeds(self, data: Arrays) -> dict[str, Feed]:
        return {name: Feed(_STORED[data[name].dtype.char], _is_sparse(data[name])) for name in self.inputs}

    def compilation(
        self, feeds: dict[str, Feed], capacity: int | None, target: Target | None = None
    ) -> backend.Compilation:
        stores: dict[Role, Store] = {"weight": self.weights, "moment": self.moments}
        for role, store in stores.items():
            for name, wanted in self.function.inputs(role).items():
                if store.shapes.get(name) != wanted.shape:
                    raise ValueError(f"the function needs a {role} {name!r} of shape {wanted.shape}")
        shapes = self.weights.shapes, self.moments.shapes
        target = target or (self._target or host()).for_threads(usable_threads(self.threads))
        return backend.Compilation(self.function, feeds, *shapes, capacity, target, self.profiled)

    def capacity(self, size: int | None, rows: int) -> int | None:
        """The most rows in a step to compile for, given batches of `size` out of `rows`. None is any number."""
        if size is not None and size != rows:
            return size
        # The batch is all of the data, whose row count must not cost a compilation.
        if rows == 1:
            return 1
        for capacity in tuning.FEW_ROWS:
            # Too few to pay for packing all the weights first, or to divide among threads.
            if rows <= capacity <= self.weights.flat.size // tuning.WEIGHTS_PER_ROW and not self.function.updates:
                return capacity
        return 2 ** max(rows - 1, 31).bit_length() if self.mixes_rows else None

    def _predictor(self, x: NDArray[Any]) -> Callable[[NDArray[Any]], NDArray[Any] | None] | None:
        """A function that takes `x` in one native call, if there is one."""
        ((name, wanted),), (output,) = self.inputs.items(), self.function.outputs.values()
        fits = x.ndim and len(x) and x.shape[1:] == wanted.shape[1:] and x.dtype in (wanted.dtype, np.uint8)
        if not fits or output.dtype != "float32" or self.batch_size or self.mixes_rows:
            return None
        if len(x) * self._output_bytes > ALWAYS_FITS:
            return None
        runner = self.runner({name: x}, None, len(x))
        if len(x) > runner.rows_per_call:
            return None
        predict, accepts, places = runner.predictor(len(x)), self.accepts, _probed_places(x.size)

        def probed(x: NDArray[Any]) -> NDArray[Any] | None:
            return predict(x) if accepts is None or accepts(x.take(places).tolist()) else None

        if len(x) <= tuning.FEW_ROWS[-1] and not _is_sampled(x):  # its values have no say in the program
            # A look would cost a single row as much as its prediction does, so only the first of them gets one.
            self._by_type_and_shape[x.dtype, x.shape] = probed if accepts and len(x) > 1 else predict
        return probed


@lru_cache(maxsize=64)
def _probed_places(size: int) -> NDArray[np.intp]:
    """Steps of the golden ratio, which no width of rows lines up with."""
    return np.unique((np.arange(_PROBES) * 0.618034 % 1 * size).astype(np.intp))


def _is_sampled(array: NDArray[Any]) -> bool:
    return len(array) >= _SAMPLED_ROWS and array.size >= tuning.NARROWEST_SPARSE * len(array)


def _is_sparse(array: NDArray[Any]) -> bool:
    if not _is_sampled(array):
        # One row only waits for the weights, so looking for its zeros costs nothing.
        return len(array) == 1 and array.size >= tuning.NARROWEST_SPARSE
    sample = array[:: -(-len(array) // _SAMPLED_ROWS)]
    return bool(np.count_nonzero(sample != 0) < tuning.SPARSE_BELOW * sample.size)


@cache
def _launcher(target: Target) -> Launcher:
    return Launcher(cached(backend.fingerprint("launcher", target), lambda: backend.build_launcher(target)))
