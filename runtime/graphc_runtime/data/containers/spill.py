"""Keeps the columns of a very large table in a temporary file, so that memory is left for its encoded rows."""

import mmap
import threading
import weakref
from collections.abc import Sequence

import numpy as np

from graphc_runtime.errors import GraphcError
from graphc_runtime.typing import Array

LARGEST_IN_MEMORY = 2**29
"""The size, in bytes, past which a table is spilled."""
_EXTENT = 2**28
"""The file grows, and is mapped, by at least this many bytes at a time."""


class Spill:
    """Arrays that are read through a memory map. The file has no name, and ends with the last of them."""

    def __init__(self) -> None:
        import tempfile

        self._folder, self._lock = tempfile.gettempdir(), threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._maps: list[mmap.mmap] = []
        self._start = self._used = 0
        """Where the last map starts in the file, and how much of it is taken."""

    def joined(self, parts: Sequence[Array]) -> Array:
        """The vectors end to end, as a read-only array."""
        size = sum(part.nbytes for part in parts)
        try:
            with self._lock:
                if not self._maps or self._used + size >= len(self._maps[-1]):
                    self._extend(size)
                mapping, offset, self._used = self._maps[-1], self._used, self._used + size + -size % 64
                self._file.seek(self._start + offset)
                for part in parts:  # written, and not stored through the map, so that a full disk is no crash
                    self._file.write(np.ascontiguousarray(part).data)
                self._file.flush()
        except OSError as error:
            raise GraphcError(
                f"cannot keep a large table in {self._folder}: {error.strerror}\nhelp: set TMPDIR to a folder with room"
            ) from error
        self.release()
        return np.frombuffer(mapping, parts[0].dtype, sum(map(len, parts)), offset)

    def release(self) -> None:
        """Hands back the pages that have been read. They are read again when next needed."""
        for mapping in self._maps:
            mapping.madvise(mmap.MADV_DONTNEED)

    def _extend(self, size: int) -> None:
        self._start += len(self._maps[-1]) if self._maps else 0
        length, self._used = (size // _EXTENT + 1) * _EXTENT, 0
        self._file.truncate(self._start + length)
        self._maps.append(mmap.mmap(self._file.fileno(), length, offset=self._start, access=mmap.ACCESS_READ))
