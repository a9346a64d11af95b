"""The memory that a job runs in, and the frame that describes it to the native loop."""

import ctypes
import math
from array import array
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.execution import frame as at
from graphc_runtime.execution.batches import Batches
from graphc_runtime.execution.native import LoadedBinary
from graphc_runtime.execution.pool import Pool
from graphc_runtime.execution.program import Binary, Element, Program, align, pack
from graphc_runtime.execution.store import Store, aligned_zeros
from graphc_runtime.system.resources import require_memory

_Address = ctypes.c_void_p
_PAGE = 4096


def require_scratch(size: int, capacity: int | None) -> None:
    if capacity and capacity > 1:
        require_memory(size, f"a batch of {capacity:,} rows", "lower `train.batch_size`, or use smaller layers")
    else:
        require_memory(size, "running this network", "use smaller inputs or layers")


class Launcher:
    """The native loop over steps, which all programs share, and the pool of threads that runs it."""

    def __init__(self, binary: Binary) -> None:
        library = LoadedBinary(binary)
        code = library.addresses
        self.pool = Pool(code["serve"], library)
        self.launch = ctypes.CFUNCTYPE(ctypes.c_int64, _Address, _Address, _Address)(code["launch"])
        self.launch_on = ctypes.CFUNCTYPE(ctypes.c_int64, _Address, ctypes.py_object, ctypes.py_object)(code["launch"])
        """The same function, given an input and an output array. It is the quickest way to predict."""
        self._shuffle = ctypes.CFUNCTYPE(ctypes.c_int64, _Address, ctypes.c_int64)(code["shuffle"])

    def order_of(self, batches: Batches, number: int) -> NDArray[np.int32]:
        """All the rows, in the order of the pass with this number."""
        order = RowOrder(batches, 0)
        if order.fields[at.UNSHUFFLED]:
            frame = _frame(at.PORTS, order.fields)
            self._shuffle(frame.buffer_info()[0], number)
        return order.rows


class RowOrder:
    """The rows of some batches in the order of the current pass, with room for kernels to read past the end."""

    def __init__(self, batches: Batches, padding: int) -> None:
        self._source = source = np.ascontiguousarray(batches.rows, np.int32)
        self.rows = np.concatenate([source, np.zeros(padding, np.int32)])
        self.lowest, self.highest = int(source.min(initial=0)), int(source.max(initial=0))
        self.step_size = min(batches.size, len(source))
        self.fields = {
            at.ORDER: self.rows.ctypes.data,
            at.UNSHUFFLED: source.ctypes.data if batches.shuffle and len(source) > batches.size else 0,
            at.SEQUENTIAL: 0,
            at.SEED: batches.seed % 2**63,
            at.ROW_COUNT: len(source),
            at.BATCH_SIZE: batches.size,
            at.PER_PASS: batches.per_pass,
        }


class Workspace:
    """The memory and the frame for one job at a time.

    Between jobs the frame describes a pass over all rows in their own order, which is what `launch_on` expects.
    """

    def __init__(
        self, program: Program, launcher: Launcher, weights: Store, moments: Store, settings: Mapping[int, int]
    ) -> None:
        words = at.PORTS + len(program.inputs) + len(program.outputs)
        local_size = align(align(8 * words) + program.local_size, _PAGE)
        starts, count = pack({total.name: total.shape for total in program.totals}, itemsize=1, alignment=1)
        self._totals = [
            (name, slice(starts[name], starts[name] + math.prod(shape)), shape) for name, shape, _ in program.totals
        ]
        self._sums, self.times = np.zeros(count), np.zeros(len(program.probes), np.int64)
        require_scratch(program.arena_size + local_size * settings[at.MOST_THREADS], program.capacity)
        arena = aligned_zeros(program.arena_size)
        for offset, contents in program.tables:
            arena[offset:][: len(contents)] = np.frombuffer(contents, np.uint8)
        self._memory: dict[int, NDArray[Any]] = {
            at.WEIGHTS: weights.flat,
            at.MOMENTS: moments.flat,
            at.ARENA: arena,
            at.LOCAL: aligned_zeros(local_size * settings[at.MOST_THREADS]),
            at.TOTALS: aligned_zeros(Element.FLOAT32.size * count),
            at.SUMS: self._sums,
            at.CLAIMS: aligned_zeros(align(8 * program.slots)),
            at.TIMES: self.times,
            at.TRIALS: np.zeros(at.TRIAL_WORDS, np.int64),
            at.ORDER: _identity_order(2 ** (settings[at.BATCH_SIZE] + program.order_padding).bit_length()),
        }
        facts = {
            at.POOL: launcher.pool.address,
            at.DATA_OFFSET: object.__basicsize__,
            at.WORDS: words,
            at.LOCAL_SIZE: local_size,
            at.TOTAL_COUNT: count,
            at.CHUNK: program.chunk,
            at.SLOTS: program.slots,
            at.FIXED_CYCLES: program.fixed_cycles,
            at.CHUNK_CYCLES: program.chunk_cycles,
        }
        addresses = {field: memory.ctypes.data for field, memory in self._memory.items()}
        at_rest = {at.CHUNK_NUMBER: -1, at.SEQUENTIAL: 1, at.SLOTS_USED: 1, at.FINITE: 1}
        self._at_rest = _frame(words, {**addresses, **facts, **at_rest, **settings})
        self._frame = self._at_rest[:]
        self.address = _Address(self._frame.buffer_info()[0])

    def start(self, fields: Mapping[int, int]) -> array[int]:
        """The frame of a fresh job. Call `reset` after it."""
        self.reset()
        self._sums.fill(0)
        frame = self._frame
        for field, value in fields.items():
            frame[field] = value
        return frame

    def totals(self) -> dict[str, NDArray[np.float64]]:
        sums = self._sums.copy()
        return {name: sums[span].reshape(shape) for name, span, shape in self._totals}

    def reset(self) -> None:
        self._frame[:] = self._at_rest


def _frame(words: int, fields: Mapping[int, int]) -> array[int]:
    return array("q", [fields.get(field, 0) for field in range(words)])


@cache
def _identity_order(length: int) -> NDArray[np.int32]:
    return np.arange(length, dtype=np.int32)
