"""Named float32 arrays in one block of memory, so that compiled code reaches them all from one pointer."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.execution.program import ALIGNMENT, Element, pack
from graphc_runtime.typing import Arrays, Shape


def aligned_zeros(size: int) -> NDArray[np.uint8]:
    """`size` bytes that start on a cache line."""
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size]


class Mirror(Protocol):
    """A copy of a store on another device, which may be newer than the store."""

    def recall(self) -> None:
        """Brings the store up to date, and expects it to be changed."""


class Store(Mapping[str, NDArray[np.float32]]):
    """Starts as zeros. The arrays are views of `flat`: write into them, and every program sees the change."""

    def __init__(self, shapes: Mapping[str, Shape], start_of: Store | None = None, number: int = 0) -> None:
        """With `start_of`, it is a view of the first arrays of that store, or of the `number`th such run of arrays."""
        self.shapes = dict(shapes)
        offsets, size = pack(self.shapes, Element.FLOAT32.size)
        memory = aligned_zeros(size) if start_of is None else start_of.flat.view(np.uint8)[number * size :][:size]
        self._flat: NDArray[np.float32] = memory.view(np.float32)
        self._mirror: Mirror | None = None
        self._parts: tuple[Store, ...] = ()
        self._arrays: dict[str, NDArray[np.float32]] = {
            name: np.ndarray(shape, np.float32, memory, offsets[name]) for name, shape in self.shapes.items()
        }

    @staticmethod
    def of(arrays: Arrays) -> Store:
        """A copy of the arrays."""
        store = Store({name: array.shape for name, array in arrays.items()})
        for name, array in arrays.items():
            store[name][...] = array
        return store

    @staticmethod
    def of_members(shapes: Mapping[str, Shape], count: int) -> Store:
        """Each member's names start with its number, as in `0/dense_0.kernel`."""
        return Store({f"{number}/{name}": shape for number in range(count) for name, shape in shapes.items()})

    def members(self, shapes: Mapping[str, Shape], count: int) -> tuple[Store, ...]:
        """For a store made by `of_members`, a view of each member's arrays under their own names."""
        self._parts = self._parts or tuple(Store(shapes, self, number) for number in range(count))
        return self._parts

    @property
    def flat(self) -> NDArray[np.float32]:
        self.recall()
        return self._flat

    def recall(self) -> None:
        """Needed only before using views that were taken earlier."""
        if self._mirror:
            self._mirror.recall()
        for part in self._parts:
            part.recall()

    @contextmanager
    def mirrored_by(self, mirror: Mirror) -> Iterator[None]:
        self._mirror = mirror
        try:
            yield
        finally:
            self._mirror = None
            mirror.recall()

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        self.recall()
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        # Copied one by one, the arrays would no longer be views of one aligned block.
        return Store, (self.shapes,), {"flat": self.flat}

    def __setstate__(self, state: Mapping[str, NDArray[np.float32]]) -> None:
        self.flat[:] = state["flat"]
