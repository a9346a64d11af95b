"""Runs a compiled program. Kernels trust their pointers, so every array is checked here first."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.errors import GraphcError
from graphc_runtime.execution import frame as at
from graphc_runtime.execution.batches import Batches, Result
from graphc_runtime.execution.native import LoadedBinary
from graphc_runtime.execution.program import CYCLES_PER_THREAD, Element, Program
from graphc_runtime.execution.store import Store
from graphc_runtime.execution.workspace import Launcher, RowOrder, Workspace
from graphc_runtime.system.cores import usable_threads
from graphc_runtime.typing import Arrays

LONGEST_STEP = 2**16
"""In rows. Totals are float32 within a step, so a long pass is cut into several."""
MOST_ROWS = 2**31 - 2**20
_CYCLES_PER_CALL = 2**29
"""A fifth of a second or so, after which Python gets its iteration and Ctrl-C is seen."""


class Runner:
    """A program bound to the weights that it reads and updates.

    It keeps a workspace for each caller that it has had at one time, so callers need no lock.
    """

    def __init__(
        self, program: Program, launcher: Launcher, weights: Store, moments: Store, threads: int | None
    ) -> None:
        self.program, self.launcher, self._stores = program, launcher, (weights, moments)
        self._library = LoadedBinary(program.binary)
        self.threads = usable_threads(threads) if program.parallel else 1
        self._adapts = threads is None
        self._cycles_per_thread = CYCLES_PER_THREAD if self._adapts else 1
        chunk_cycles = max(program.chunk_cycles, 1)
        self.rows_per_call = program.capacity or max(_CYCLES_PER_CALL // chunk_cycles, program.slots) * program.chunk
        self.step_size = program.capacity or min(self.rows_per_call, LONGEST_STEP)
        chunks_for_two = (2 * self._cycles_per_thread - program.fixed_cycles) // chunk_cycles
        self._rows_for_threads = (chunks_for_two - 1) * program.chunk if self.threads > 1 else MOST_ROWS
        self.idle: list[Workspace] = []

    def predictor(self, rows: int) -> Callable[[NDArray[Any]], NDArray[np.float32] | None]:
        """For one input and one float32 output. The caller vouches for the type, layout and size of each `x`."""
        shape = rows, *self.program.outputs[0].shape

        def predict(x: NDArray[Any]) -> NDArray[np.float32] | None:
            out, workspace = np.empty(shape, "f"), self.borrow(rows)
            finite = self.launcher.launch_on(workspace.address, x, out)
            self.idle.append(workspace)
            return out if finite else None

        return predict

    def run(self, data: Arrays, rows: NDArray[np.int32] | None, size: int | None) -> Result:
        """One pass in order, `size` rows at a time if that matters."""
        count = _checked_length(self.program, data) if rows is None else len(rows)
        size = min(size or self.step_size, max(count, 1))
        if rows is None and size > self.step_size:
            rows = np.arange(count, dtype=np.int32)
        job = Job(self, data, None if rows is None or not count else Batches(rows, size, shuffle=False))
        return job.run(0, -(-count // size), count, max(self.rows_per_call // size, 1), size)

    def borrow(self, rows: int) -> Workspace:
        """A workspace to append to `idle` when done, and enough threads for steps of `rows`."""
        if rows >= self._rows_for_threads:
            self.launcher.pool.grow(self.threads)
        try:
            return self.idle.pop()
        except IndexError:
            settings = {
                at.STEP: self._library.addresses["step"],
                at.BATCH_SIZE: self.step_size,
                at.MOST_THREADS: self.threads,
                at.CYCLES_PER_THREAD: self._cycles_per_thread,
            }
            settings |= {} if self._adapts else {at.TRIALS: 0}
            return Workspace(self.program, self.launcher, *self._stores, settings)


class Job:
    """Data that has been checked for a program, with the order in which its rows run: by `batches`, or as they lie."""

    def __init__(self, runner: Runner, data: Arrays, batches: Batches | None) -> None:
        program, length = runner.program, _checked_length(runner.program, data)
        self.runner = runner
        self._arrays = [data[port.name] for port in program.inputs]
        self._order = order = RowOrder(batches, program.order_padding) if batches else None
        if order and not (order.lowest >= 0 and order.highest < length and order.fields[at.PER_PASS]):
            raise GraphcError(f"the rows to run must be among the data's {length:,}, and enough for a batch")
        self.step_size = order.step_size if order else min(length, runner.step_size)
        if self.step_size > (program.capacity or MOST_ROWS):
            raise GraphcError(f"a batch of {self.step_size:,} rows is more than the {program.capacity:,} compiled for")
        self._fields = {at.PORTS + number: array.ctypes.data for number, array in enumerate(self._arrays)}
        self._fields |= {at.LAST_ROW: length - 1, at.ROW_COUNT: length} | (order.fields if order else {})
        self.times, self.threads_used = np.zeros(len(program.probes), np.int64), 1

    def train(self, first_step: int, rates: NDArray[np.float32]) -> Result:
        rates = np.ascontiguousarray(rates, np.float32)
        return self.run(first_step, len(rates), len(rates) * self.step_size, len(rates), rates=rates.ctypes.data)

    def run(
        self, first_step: int, steps: int, most_rows: int, steps_per_call: int, size: int | None = None, rates: int = 0
    ) -> Result:
        """`size` overrides the batch size, and `rates` is the address of the learning rates."""
        runner, fields = self.runner, self._fields
        program, workspace = runner.program, runner.borrow(self.step_size)
        outputs = {}
        for number, (name, shape, dtype) in enumerate(program.outputs, at.PORTS + len(program.inputs)):
            outputs[name] = np.empty((most_rows, *shape), "int32" if dtype == "bool" else dtype)
            fields[number] = outputs[name].ctypes.data
        if size:
            fields |= {at.BATCH_SIZE: size, at.PER_PASS: steps}
        frame = workspace.start(fields)
        # Popped, so that if Ctrl-C comes before it is put back, the next call shuffles afresh.
        frame[at.SHUFFLED_FOR], taken = fields.pop(at.SHUFFLED_FOR, -1), 0
        while taken < steps and frame[at.FINITE]:
            frame[at.FIRST_STEP], frame[at.STEPS] = first_step + taken, min(steps_per_call, steps - taken)
            frame[at.ROWS_DONE] = frame[at.ROWS_RUN]
            frame[at.RATES] = rates and rates + Element.FLOAT32.size * taken
            runner.launcher.launch(workspace.address, None, None)
            taken += frame[at.STEPS]
        fields[at.SHUFFLED_FOR], self.threads_used, rows = frame[at.SHUFFLED_FOR], frame[at.THREADS], frame[at.ROWS_RUN]
        if program.probes:
            self.times += workspace.times
            workspace.times[:] = 0
        kept = {name: outputs[name][:rows].astype(dtype, copy=False) for name, _, dtype in program.outputs}
        result = Result(bool(frame[at.FINITE]), taken, rows, workspace.totals(), kept)
        workspace.reset()
        runner.idle.append(workspace)
        return result


def _checked_length(program: Program, data: Arrays) -> int:
    lengths = set()
    for name, shape, dtype in program.inputs:
        array = data[name]
        if array.dtype != dtype or not array.flags.c_contiguous or math.prod(array.shape[1:]) != math.prod(shape):
            raise GraphcError(f"{name!r} needs {dtype} rows of shape {shape}, not {array.dtype} of {array.shape[1:]}")
        lengths.add(len(array))
    if len(lengths) > 1 or max(lengths, default=0) > MOST_ROWS:
        raise GraphcError(f"the arrays need one number of rows, at most {MOST_ROWS:,}, but have {sorted(lengths)}")
    return lengths.pop() if lengths else len(next(iter(data.values())))
