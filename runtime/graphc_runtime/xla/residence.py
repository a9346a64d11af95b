"""Keeps weights, moments and data on the devices while a run lasts, so that steps copy nothing to or from the host."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from graphc_runtime.execution.batches import Batches
from graphc_runtime.execution.program import ALIGNMENT
from graphc_runtime.execution.store import Store, aligned_zeros
from graphc_runtime.typing import Array as HostArray
from graphc_runtime.typing import Arrays
from graphc_runtime.xla.devices import Devices

MOST_MEMORY_FOR_DATA = 0.5
"""Data that would take a greater share of the free memory streams from the host."""


class Mirror:
    """A store's arrays on the devices. Any use of the store recalls them, and the next step sends them again."""

    def __init__(self, store: Store, devices: Devices) -> None:
        self._host, self._devices, self._owner = dict(store), devices, threading.get_ident()
        self._arrays: dict[str, Array] | None = None
        self._is_newer = False

    def arrays(self) -> dict[str, Array]:
        if self._arrays is None:
            # A copy even on the CPU device, since a step reuses their memory for its results.
            self._arrays = jax.block_until_ready(jax.device_put(self._host, self._devices.replicated, may_alias=False))
        return self._arrays

    def replace(self, arrays: dict[str, Array]) -> None:
        self._arrays, self._is_newer = arrays, True

    def abandon(self) -> None:
        """After a failed step, which may have consumed the arrays. The store keeps the values of the last recall."""
        self._arrays, self._is_newer = None, False

    def recall(self) -> None:
        if threading.get_ident() != self._owner:  # a step may be consuming the arrays just now
            return
        if self._is_newer:
            for name, values in jax.device_get(self._arrays).items():
                self._host[name][...] = values
        self.abandon()


class Residence:
    def __init__(self, weights: Store, moments: Store, devices: Devices) -> None:
        self.store, self._devices = weights, devices
        self.weights, self.moments = Mirror(weights, devices), Mirror(moments, devices)
        self.data: dict[int, tuple[HostArray, Array]] = {}
        """By the id of the host's array, which is held so that the id is not reused."""
        self._streams = False
        self._order: tuple[Batches, int, NDArray[np.int32]] | None = None

    def admit(self, data: Arrays, ready: Callable[[Arrays], Arrays]) -> dict[str, Array] | None:
        """The arrays on the devices, converted by `ready`, or None if they do not fit there."""
        if not self._streams and self.find(data) is None:
            size = sum(x.nbytes for x in data.values())
            self._streams = size > MOST_MEMORY_FOR_DATA * self._devices.free_memory()
            if not self._streams:
                arrays = {name: _aligned(x) if self._devices.is_cpu else x for name, x in ready(data).items()}
                sent = jax.device_put(arrays, self._devices.replicated)
                self.data |= {id(x): (x, sent[name]) for name, x in data.items()}
        return self.find(data)

    def order(
        self, batches: Batches, number: int, shuffle: Callable[[Batches, int], NDArray[np.int32]]
    ) -> NDArray[np.int32]:
        """The rows of a pass, which are kept until the next pass."""
        if self._order is None or self._order[:2] != (batches, number):
            self._order = batches, number, shuffle(batches, number)
        return self._order[2]

    def abandon(self) -> None:
        self.weights.abandon()
        self.moments.abandon()

    def find(self, data: Arrays) -> dict[str, Array] | None:
        """The same arrays on the devices, if all are there."""
        if all(id(array) in self.data for array in data.values()):
            return {name: self.data[id(array)][1] for name, array in data.items()}
        return None


def _aligned(array: HostArray) -> HostArray:
    """The CPU device reads an aligned array in place. NumPy's copy gets huge pages, so it is quicker than XLA's."""
    if not array.ctypes.data % ALIGNMENT:
        return array
    copy = aligned_zeros(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


_open: ContextVar[tuple[Residence, ...]] = ContextVar("residences", default=())


@contextmanager
def residing(weights: Store, moments: Store, devices: Devices) -> Iterator[Residence]:
    """Within it, the stores' values may be on the devices. It joins a residence of the same weights that is open."""
    if (current := residence_of(weights)) is not None:
        yield current
        return
    residence = Residence(weights, moments, devices)
    if others := _open.get():  # the members of an ensemble read the same data
        residence.data = others[0].data
    token = _open.set((*others, residence))
    try:
        with weights.mirrored_by(residence.weights), moments.mirrored_by(residence.moments):
            yield residence
    finally:
        _open.reset(token)


def residence_of(weights: Store) -> Residence | None:
    return next((each for each in _open.get() if each.store is weights), None)
