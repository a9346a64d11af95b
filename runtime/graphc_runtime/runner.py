"""Runs a compiled program. Kernels trust their pointers, so every array is checked here first."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime import frame as at
from graphc_runtime.batches import Arrays, Batches, Result
from graphc_runtime.errors import GraphcError
from graphc_runtime.native import Library
from graphc_runtime.program import CYCLES_PER_THREAD, Binary, Program, align
from graphc_runtime.store import Store, aligned_zeros
from graphc_runtime.threads import MOST_THREADS, Pool, available_cores

LONGEST_STEP = 2**16
"""Rows. Totals are float32 within a step, so a long pass is cut into several."""
_CYCLES_PER_CALL = 2**29
"""A fifth of a second or so, after which Python gets its turn and Ctrl-C is seen."""
_MOST_ROWS = 2**31 - 2**20
_Address = ctypes.c_void_p


class Support:
    """The native loop, and the threads that run it."""

    def __init__(self, binary: Binary) -> None:
        library = Library(binary)
        code = self.addresses = library.addresses
        self.pool = Pool(code["serve"], library)
        self.launch = ctypes.CFUNCTYPE(ctypes.c_int64, _Address, _Address, _Address)(code["launch"])
        self.launch_on = ctypes.CFUNCTYPE(ctypes.c_int64, _Address, ctypes.py_object, ctypes.py_object)(code["launch"])
        self._shuffle = ctypes.CFUNCTYPE(ctypes.c_int64, _Address, ctypes.c_int64)(code["shuffle"])

    def rows_of(self, batches: Batches, step: int) -> NDArray[np.int32]:
        number, batch = divmod(step, batches.per_pass)
        order, frame = _Order(batches, 0), np.zeros(at.PORTS, np.int64)
        order.describe(frame)
        if frame[at.UNSHUFFLED]:
            self._shuffle(frame.ctypes.data, number)
        return order.rows[batch * batches.size :][: batches.size]


class _Order:
    """The rows of some batches in the order of the current pass, with room for kernels to read past the end."""

    def __init__(self, batches: Batches, spare: int) -> None:
        self.batches, self.shuffled_for = batches, -1
        self._source = np.ascontiguousarray(batches.rows, np.int32)
        self.rows = np.concatenate([self._source, np.zeros(spare, np.int32)])
        self.lowest, self.highest = int(self._source.min()), int(self._source.max())

    def describe(self, frame: NDArray[np.int64]) -> None:
        batches = self.batches
        frame[at.ORDER] = self.rows.ctypes.data
        frame[at.UNSHUFFLED] = self._source.ctypes.data if batches.shuffle and len(self._source) > batches.size else 0
        frame[at.SEED] = (batches.seed + 2**63) % 2**64 - 2**63
        frame[at.ROW_COUNT], frame[at.PER_PASS], frame[at.PASS] = len(self._source), batches.per_pass, self.shuffled_for
        frame[at.BATCH_SIZE], frame[at.SEQUENTIAL] = batches.size, 0


@cache
def _counting(length: int) -> NDArray[np.int32]:
    return np.arange(length, dtype=np.int32)


class _Workspace:
    """The memory of one job. A runner keeps as many as it has had callers at once."""

    def __init__(self, runner: Runner) -> None:
        program, support = runner.program, runner.support
        words = at.PORTS + len(program.inputs) + len(program.outputs)
        local_size = align(align(8 * words) + program.local_size, 4096)
        count = sum(math.prod(total.shape) for total in program.totals)
        self.frame = np.zeros(words, np.int64)
        self.order: _Order | None = None
        self.sums, self.times = np.zeros(count), np.zeros(len(program.probes), np.int64)
        arena = aligned_zeros(program.arena_size)
        for offset, contents in program.tables:
            arena[offset:][: len(contents)] = np.frombuffer(contents, np.uint8)
        self._memory: dict[int, NDArray[Any]] = {
            at.WEIGHTS: runner.weights.flat,
            at.MOMENTS: runner.moments.flat,
            at.ARENA: arena,
            at.LOCAL: aligned_zeros(local_size * runner.threads),
            at.TOTALS: aligned_zeros(4 * count),
            at.SUMS: self.sums,
            at.TIMES: self.times,
            at.ORDER: _counting(2 ** (runner.step_size + program.spare_rows).bit_length()),
        }
        code = support.addresses
        fields = {field: array.ctypes.data for field, array in self._memory.items()} | {
            at.STEP: runner.library.addresses["step"],
            at.RUN: code["run"],
            at.SHUFFLE: code["shuffle"],
            at.BARRIER: code["barrier"],
            at.NEXT_CHUNK: code["next_chunk"],
            at.TICK: code["tick"],
            at.POOL: support.pool.address,
            at.WORDS: words,
            at.LOCAL_SIZE: local_size,
            at.TOTAL_COUNT: count,
            at.CHUNK: program.chunk,
            at.SLOTS: program.slots,
            at.FIXED_CYCLES: program.fixed_cycles,
            at.CHUNK_CYCLES: program.chunk_cycles,
            at.CYCLES_PER_SHARE: runner.cycles_per_thread,
            at.DATA_OFFSET: object.__basicsize__,
            at.MOST_THREADS: runner.threads,
            at.CHUNK_NUMBER: -1,
            at.SEQUENTIAL: 1,
            at.BATCH_SIZE: runner.step_size,
        }
        self.frame[list(fields)] = list(fields.values())
        self._blank = self.frame.copy()
        self.address = _Address(self.frame.ctypes.data)

    def reset(self) -> None:
        """Back to a job that runs over all rows in order."""
        self.frame[:] = self._blank


class Runner:
    """A program bound to the weights that it reads and updates. `capacity` is the one it was compiled for."""

    def __init__(
        self,
        program: Program,
        support: Support,
        weights: Store,
        moments: Store,
        capacity: int | None,
        threads: int | None,
    ) -> None:
        self.program, self.support, self.weights, self.moments = program, support, weights, moments
        self.library = Library(program.binary)
        self.threads = min(threads or available_cores(), MOST_THREADS) if program.parallel else 1
        self.cycles_per_thread = 1 if threads else CYCLES_PER_THREAD
        self._capacity = capacity or _MOST_ROWS
        chunks = max(_CYCLES_PER_CALL // max(program.chunk_cycles, 1), program.slots)
        self.rows_per_call = capacity or chunks * program.chunk
        self.step_size = min(self.rows_per_call, capacity or LONGEST_STEP)
        self.times, self.threads_used = np.zeros(len(program.probes), np.int64), 1
        chunks = (2 * self.cycles_per_thread - program.fixed_cycles) // max(program.chunk_cycles, 1)
        self._rows_for_threads = (chunks - 1) * program.chunk if self.threads > 1 else _MOST_ROWS
        self._output_shape = program.outputs[0].shape if program.outputs else ()
        self._free = [_Workspace(self)]

    def predict(self, x: NDArray[Any]) -> NDArray[np.float32] | None:
        """For one input and one float32 output. The caller vouches for the type, layout and size of `x`."""
        out = np.empty((len(x), *self._output_shape), np.float32)
        try:
            workspace = self._free.pop()
        except IndexError:
            workspace = _Workspace(self)
        if len(x) >= self._rows_for_threads:
            self.support.pool.grow(self.threads)
        finite = self.support.launch_on(workspace.address, x, out)
        self._free.append(workspace)
        return out if finite else None

    def run(self, data: Arrays, rows: NDArray[np.int32] | None, size: int | None) -> Result:
        """One pass in order, `size` rows at a time if that matters."""
        count = self._checked_length(data) if rows is None else len(rows)
        size = min(size or self.step_size, max(count, 1))
        in_sequence = rows is None and size <= self.step_size
        batches = (
            None
            if in_sequence or not count
            else Batches(np.arange(count, dtype=np.int32) if rows is None else rows, size, shuffle=False)
        )
        steps, per_call = -(-count // size), max(self.rows_per_call // size, 1)
        with self._job(data, batches, count) as (workspace, outputs):
            frame, done, first = workspace.frame, 0, 0
            frame[at.ROW_COUNT], frame[at.BATCH_SIZE], frame[at.PER_PASS], frame[at.FINITE] = count, size, steps, 1
            while first < steps and frame[at.FINITE]:
                frame[at.FIRST_STEP], frame[at.STEPS], frame[at.ROWS_DONE] = first, min(per_call, steps - first), done
                self.support.launch(workspace.address, None, None)
                first, done = first + int(frame[at.STEPS]), int(frame[at.ROWS_RUN])
            return self._result(workspace, outputs, first)

    def train(self, data: Arrays, batches: Batches, first_step: int, rates: NDArray[np.float32]) -> Result:
        rates = np.ascontiguousarray(rates, np.float32)
        with self._job(data, batches, len(rates) * min(batches.size, len(batches.rows))) as (workspace, outputs):
            frame = workspace.frame
            frame[at.FIRST_STEP], frame[at.STEPS], frame[at.RATES] = first_step, len(rates), rates.ctypes.data
            self.support.launch(workspace.address, None, None)
            return self._result(workspace, outputs, int(frame[at.STEPS]))

    @contextmanager
    def _job(self, data: Arrays, batches: Batches | None, most_rows: int) -> Iterator[tuple[_Workspace, Arrays]]:
        length, program = self._checked_length(data), self.program
        outputs = {
            port.name: np.empty((most_rows, *port.shape), "int32" if port.dtype == "bool" else port.dtype)
            for port in program.outputs
        }
        try:
            workspace = self._free.pop()
        except IndexError:
            workspace = _Workspace(self)
        frame = workspace.frame
        if batches:
            if workspace.order is None or workspace.order.batches is not batches:
                workspace.order = _Order(batches, program.spare_rows)
            if workspace.order.lowest < 0 or workspace.order.highest >= length or not batches.per_pass:
                raise GraphcError(f"the rows to run must be among the data's {length:,}, and enough for a batch")
            if min(batches.size, len(batches.rows)) > self._capacity:
                raise GraphcError(f"a batch of {batches.size:,} rows is more than the {self._capacity:,} compiled for")
            workspace.order.describe(frame)
        frame[at.LAST_ROW] = length - 1
        frame[at.PORTS :] = [
            array.ctypes.data for array in (*(data[port.name] for port in program.inputs), *outputs.values())
        ]
        workspace.sums[:] = 0
        if most_rows >= self._rows_for_threads:
            self.support.pool.grow(self.threads)
        yield workspace, outputs
        if batches and workspace.order:
            workspace.order.shuffled_for = int(frame[at.PASS])
        self.threads_used = int(frame[at.THREADS])
        self.times += workspace.times
        workspace.times[:] = 0
        workspace.reset()
        self._free.append(workspace)

    def _checked_length(self, data: Arrays) -> int:
        lengths = set()
        for name, shape, dtype in self.program.inputs:
            array = data[name]
            if array.dtype != dtype or not array.flags.c_contiguous or math.prod(array.shape[1:]) != math.prod(shape):
                raise GraphcError(
                    f"{name!r} needs contiguous {dtype} rows of shape {shape}, not {array.dtype} of {array.shape[1:]}"
                )
            lengths.add(len(array))
        if len(lengths) > 1 or max(lengths, default=0) > _MOST_ROWS:
            raise GraphcError(
                f"the arrays must have one number of rows, at most {_MOST_ROWS:,}, but have {sorted(lengths)}"
            )
        return lengths.pop() if lengths else len(next(iter(data.values())))

    def _result(self, workspace: _Workspace, outputs: Mapping[str, NDArray[Any]], steps: int) -> Result:
        rows, sums, totals = int(workspace.frame[at.ROWS_RUN]), workspace.sums.copy(), {}
        for name, shape, _ in self.program.totals:
            size = math.prod(shape)
            totals[name], sums = sums[:size].reshape(shape), sums[size:]
        kept = {name: outputs[name][:rows].astype(dtype, copy=False) for name, _, dtype in self.program.outputs}
        return Result(bool(workspace.frame[at.FINITE]), steps, rows, totals, kept)
