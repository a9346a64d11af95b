"""Joins the compiler to the runtime: a traced function, compiled for the data that it meets."""

import math
from functools import cache, cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from graphc.forking import preparing
from graphc_compiler import backend
from graphc_compiler.ir import Function
from graphc_compiler.ir.leaves import Role
from graphc_compiler.target import Target, host
from graphc_runtime.execution.batches import Batches, Result
from graphc_runtime.execution.cache import cached
from graphc_runtime.execution.program import Feed, Program
from graphc_runtime.execution.runner import Job, Runner
from graphc_runtime.execution.store import Store
from graphc_runtime.execution.workspace import Support, require_scratch
from graphc_runtime.system.resources import ALWAYS_FITS, require_memory
from graphc_runtime.typing import Arrays

_SPARSE_BELOW = 0.3
"""The share of non-zeros under which skipping the zeros pays."""
_SAMPLED_ROWS, _NARROWEST_SPARSE = 32, 64
_FEW_ROWS, _WEIGHTS_PER_ROW = (32, 256), 2048
_STORED = {np.dtype(name).char: name for name in ("uint8", "int32", "float32")}


class Engine:
    """An Executable, safe to call from many threads, each with its own batches. It compiles when first used.

    `batch_size` is the most rows that one step sees; without it, any number can run. Data may be uint8, int32 or
    float32 in any layout, or anything that casts to the placeholder's type.
    """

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
        self.function, self.weights, self.moments = function, weights, moments or Store({})
        self.batch_size, self.threads, self.profiled = batch_size, threads, profiled
        self._target = target
        self._inputs = function.inputs("data")
        self._output_bytes = 4 * sum(math.prod(output.shape[1:]) for output in function.outputs.values())
        self._runners: dict[tuple[object, ...], Runner] = {}
        self._jobs: WeakKeyDictionary[Batches, tuple[Arrays, Job]] = WeakKeyDictionary()
        self._by_form: dict[tuple[object, ...], Runner] = {}

    def run(self, data: Arrays, rows: NDArray[np.int32] | None = None) -> Result:
        data, count = self.ready(data), len(next(iter(data.values())) if rows is None else rows)
        size = self.batch_size or (count if self._mixes_rows else None)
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

    def rows_of(self, batches: Batches, step: int) -> NDArray[np.int32]:
        return _support(host()).rows_of(batches, step)

    def predict(self, x: object) -> NDArray[Any] | None:
        """The quickest way through a function of one input and one output.

        None if `x` is not a finite array of the input's own shape, ready to use as it is: `run` takes the rest.
        """
        if type(x) is not np.ndarray or not x.flags.c_contiguous:
            return None
        runner = self._by_form.get((x.dtype, x.shape)) or self._predictor(x)
        return runner.predict(x) if runner else None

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
                    program = self.program(self.request(feeds, capacity))
                    self._runners[key] = Runner(program, _support(host()), self.weights, self.moments, self.threads)
        return self._runners[key]

    def program(self, request: backend.Request) -> Program:
        """From the cache, or else compiled."""

        def build() -> Program:
            memory = request.plan.memory  # known before the costly part, which is LLVM's
            require_scratch(memory.arena.size + memory.local.size, request.capacity)
            return request.build()

        return cached(request.fingerprint, build)

    def feeds(self, data: Arrays) -> dict[str, Feed]:
        return {name: Feed(_STORED[data[name].dtype.char], _is_sparse(data[name])) for name in self._inputs}

    def request(self, feeds: dict[str, Feed], capacity: int | None, target: Target | None = None) -> backend.Request:
        stores: dict[Role, Store] = {"weight": self.weights, "moment": self.moments}
        for role, store in stores.items():
            for name, wanted in self.function.inputs(role).items():
                if store.shapes.get(name) != wanted.shape:
                    raise ValueError(f"the function needs a {role} {name!r} of shape {wanted.shape}")
        shapes = self.weights.shapes, self.moments.shapes
        return backend.Request(self.function, feeds, *shapes, capacity, target or self._target or host(), self.profiled)

    def capacity(self, size: int | None, rows: int) -> int | None:
        if size is not None and size != rows:
            return size
        # The batch is all of the data, whose row count must not cost a compilation.
        if rows == 1:
            return 1
        for capacity in _FEW_ROWS:
            # Too few to pay for packing all the weights first, or to divide among threads.
            if rows <= capacity <= self.weights.flat.size // _WEIGHTS_PER_ROW and not self.function.updates:
                return capacity
        return 2 ** max(rows - 1, 31).bit_length() if self._mixes_rows else None

    @cached_property
    def _mixes_rows(self) -> bool:
        return self.function.mixes_rows()

    def ready(self, data: Arrays) -> Arrays:
        """Each array in a type that kernels read, copied only if it must be."""
        ready = dict(data)
        for name, wanted in self._inputs.items():
            dtype = np.uint8 if data[name].dtype == np.uint8 else wanted.dtype
            ready[name] = np.ascontiguousarray(data[name], dtype)
        return ready

    def _predictor(self, x: NDArray[Any]) -> Runner | None:
        ((name, wanted),), (output,) = self._inputs.items(), self.function.outputs.values()
        fits = x.ndim and len(x) and x.shape[1:] == wanted.shape[1:] and x.dtype in (wanted.dtype, np.uint8)
        if not fits or output.dtype != "float32" or self.batch_size or self._mixes_rows:
            return None
        if len(x) * self._output_bytes > ALWAYS_FITS:
            return None
        runner = self.runner({name: x}, None, len(x))
        if len(x) > runner.rows_per_call:
            return None
        if len(x) <= _FEW_ROWS[-1] and not _is_sampled(x):  # the form alone decides the program
            self._by_form[x.dtype, x.shape] = runner
        return runner


def _is_sampled(array: NDArray[Any]) -> bool:
    return len(array) >= _SAMPLED_ROWS and array.size >= _NARROWEST_SPARSE * len(array)


def _is_sparse(array: NDArray[Any]) -> bool:
    if not _is_sampled(array):
        # One row only waits for the weights, so looking for its zeros costs nothing.
        return len(array) == 1 and array.size >= _NARROWEST_SPARSE
    sample = array[:: -(-len(array) // _SAMPLED_ROWS)]
    return bool(np.count_nonzero(sample != 0) < _SPARSE_BELOW * sample.size)


@cache
def _support(target: Target) -> Support:
    return Support(cached(backend.fingerprint("support", target), lambda: backend.build_support(target)))
