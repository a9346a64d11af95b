"""A traced function, compiled by XLA for the data that it meets."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.stages import Compiled
from numpy.typing import NDArray

from graphc.engine import BoundFunction
from graphc.extras import install_command
from graphc.xla.compiling import compiled, described
from graphc.xla.memory import OutOfMemory, explaining_exhaustion, require_room
from graphc_compiler.ir import Function
from graphc_compiler.ir.rewrites.convolutions import convolves
from graphc_compiler.ir.views import View
from graphc_compiler.xla.programs import Batch, Results
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.batches import Batches, Result, combine
from graphc_runtime.execution.store import Store
from graphc_runtime.system.interrupts import deferred_interrupt
from graphc_runtime.typing import Arrays
from graphc_runtime.xla.devices import Devices, default_devices
from graphc_runtime.xla.residence import Residence, residence_of, residing

ROWS_PER_CALL = 2**18
"""The most that one loop of steps takes, which limits the memory of its order and its outputs."""
BYTES_PER_BLOCK = 2**26
"""Data that does not fit on the device comes in blocks of about this size."""
VALUES_PER_BATCH = {"cpu": 2**25, "accelerator": 2**30}
"""Where the size of a batch is free, its rows compute about this many values."""
_CALLS_AHEAD = 2
"""While these run, the host gathers the rows of the next."""
_MOST_ROWS = 2**16
"""In a batch of free size, since totals are float32 within one."""

type _Call = tuple[Results, int, int]
"""Results that a device may still be computing, with their steps and rows."""


class XlaEngine(BoundFunction):
    """An Executable on XLA's devices. It reports a total that is not finite only after all the steps."""

    def __init__(
        self,
        function: Function,
        weights: Store,
        moments: Store | None = None,
        *,
        batch_size: int | None = None,
        device: str = "xla",
    ) -> None:
        super().__init__(function, weights, moments, batch_size)
        self.device = device
        self._programs: dict[tuple[object, ...], Compiled] = {}

    @cached_property
    def devices(self) -> Devices:
        devices = default_devices()
        if self.device == "gpu" and devices.is_cpu:
            raise GraphcError(
                "the device is `gpu`, but XLA finds no GPU here\n"
                f"help: for an NVIDIA GPU, check that `nvidia-smi` lists it, and {install_command('gpu')}\n"
                "help: to use the processor, set the device to `cpu`"
            )
        if devices.process != os.getpid():
            raise GraphcError("XLA cannot run in a fork of a process that has used it\nhelp: start workers by `spawn`")
        return devices

    def resident(self) -> AbstractContextManager[Residence]:
        return residing(self.weights, self.moments, self.devices)

    def run(self, data: Arrays, rows: NDArray[np.int32] | None = None) -> Result:
        data = self._inputs_of(data)
        rows = np.arange(len(next(iter(data.values()))), dtype=np.int32) if rows is None else rows
        size = self.batch_size or (len(rows) if self.mixes_rows else self._free_size(len(rows)))
        residence = residence_of(self.weights) or Residence(self.weights, self.moments, self.devices)
        while True:
            try:
                return self._collected(self._batches(residence, data, rows, size), size)
            except OutOfMemory:
                if size == 1 or self.batch_size or self.mixes_rows:
                    raise
                size = max(size // 4, 1)

    def train(self, data: Arrays, batches: Batches, first_step: int, rates: NDArray[np.float32]) -> Result:
        with self.resident() as residence:
            try:
                return self._collected(self._steps(residence, data, batches, first_step, rates), batches.size)
            except Exception:
                residence.abandon()
                raise

    def _batches(self, residence: Residence, data: Arrays, rows: NDArray[np.int32], size: int) -> Iterator[_Call]:
        devices, weights, resident = self.devices, residence.weights.arrays(), residence.find(data)
        capacity = devices.capacity(2 ** (size - 1).bit_length())  # so that few counts of rows need compiling
        for start in range(0, len(rows), size):
            count = min(size, len(rows) - start)
            picked = np.resize(rows[start : start + count], capacity)
            batch = _gathered(resident, picked) if resident else self.ready(_rows(data, picked))
            arguments = weights, jax.device_put(batch, devices.by_rows), np.int32(count)
            program = self._program(Batch(self.function, capacity, capacity, devices.by_rows), arguments, trains=False)
            yield program(*arguments), 1, count

    def _steps(
        self, residence: Residence, data: Arrays, batches: Batches, first_step: int, rates: NDArray[np.float32]
    ) -> Iterator[_Call]:
        """Each call takes some steps of one pass."""
        devices, size, data = self.devices, min(batches.size, len(batches.rows)), self._inputs_of(data)
        is_full = batches.per_pass * size <= len(batches.rows)
        batch = Batch(self.function, size, devices.capacity(size), devices.by_rows, is_full)
        state = {"weight": residence.weights.arrays(), "moment": residence.moments.arrays()}
        resident = residence.admit(data, self.ready)
        row_bytes = sum(x[:1].nbytes for x in data.values())
        most_rows = ROWS_PER_CALL if resident else min(ROWS_PER_CALL, BYTES_PER_BLOCK // row_bytes)
        most_steps = min(batches.per_pass, most_rows // size or 1, self._most_steps_per_call)
        taken = 0
        while taken < len(rates):
            number, place = divmod(first_step + taken, batches.per_pass)
            steps = min(most_steps, batches.per_pass - place, len(rates) - taken)
            rows = residence.order(batches, number, self.order_of)[place * size : (place + steps) * size]
            block = resident or self.ready(_rows(data, np.resize(rows, most_steps * size)))
            places = rows if resident else np.arange(len(rows), dtype=np.int32)
            own_rates = np.ascontiguousarray(rates[taken : taken + steps], np.float32)
            arguments = state, block, batch.schedule(places, own_rates, first_step + taken, batches.seed, most_steps)
            program = self._program(batch, arguments, trains=True)
            with deferred_interrupt():  # the call consumes the old weights, so the new ones must not be dropped
                state, results = program(*arguments)
                residence.weights.replace(state["weight"])
                residence.moments.replace(state["moment"])
            taken += steps
            if place + steps == batches.per_pass:  # the next pass is shuffled while the device works
                residence.order(batches, number + 1, self.order_of)
            yield results, steps, len(rows)

    def _program(self, batch: Batch, arguments: tuple[Any, ...], *, trains: bool) -> Compiled:
        devices, (state, data, *rest) = self.devices, arguments
        key = trains, batch.size, batch.is_full, *((x.shape, x.dtype) for x in (*data.values(), *rest))
        if key not in self._programs:
            state, *rest = described([state, *rest], devices.replicated)
            data = described(data, devices.replicated if trains else devices.by_rows)
            program = compiled(batch, devices, state, data, *rest, trains=trains)
            require_room(program, devices, batch.size)
            self._programs[key] = program
        return self._programs[key]

    def _collected(self, calls: Iterable[_Call], size: int) -> Result:
        results, running = [], deque[_Call]()
        with explaining_exhaustion(self.devices, size):
            for call in calls:
                running.append(call)
                if len(running) > _CALLS_AHEAD:
                    results.append(self._result(*running.popleft(), size))
            return combine(results + [self._result(*call, size) for call in running])

    def _result(self, results: Results, steps: int, rows: int, size: int) -> Result:
        sums, totals, start = np.asarray(results.totals), {}, 0
        for name, x in self.function.totals.items():
            totals[name], start = sums[start : start + x.row_size].reshape(x.shape), start + x.row_size
        outputs = {}
        for name, x in self.function.outputs.items():
            values = np.asarray(results.outputs[name])
            by_step = values if values.ndim > x.rank else values[None]
            outputs[name] = np.concatenate(by_step[:steps, :size])[:rows]
        return Result(bool(np.isfinite(sums).all()), steps, rows, totals, outputs)

    def _inputs_of(self, data: Arrays) -> Arrays:
        return {name: data[name] for name in self.inputs}

    def _free_size(self, rows: int) -> int:
        values = sum(x.row_size for x in self.function.tensors() if x.batched and not isinstance(x.op, View))
        most = VALUES_PER_BATCH["cpu" if self.devices.is_cpu else "accelerator"] // max(values, 1)
        return min(rows, _MOST_ROWS, 2 ** int(math.log2(max(most, 1))))

    @cached_property
    def _most_steps_per_call(self) -> int:
        """On the CPU, XLA runs the gradients of a convolution many times more slowly inside a loop."""
        return 1 if self.devices.is_cpu and convolves(self.function) else ROWS_PER_CALL


def _rows(data: Arrays, rows: NDArray[np.int32]) -> Arrays:
    return {name: x.take(rows, 0) for name, x in data.items()}


@jax.jit
def _gathered(data: dict[str, jax.Array], rows: NDArray[np.int32]) -> dict[str, jax.Array]:
    return {name: jnp.take(x, rows, 0, mode="clip") for name, x in data.items()}
