"""Divides every batch among the processes of a data-parallel run."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.execution.batches import Batches


class Shard:
    """One process's rows: places `start` to `stop` of each `whole` batch. A short last batch may leave it none."""

    def __init__(
        self, whole: Batches, rank: int, ranks: int, order_of: Callable[[Batches, int], NDArray[np.int32]]
    ) -> None:
        self.start, self.stop = (-(-whole.size * edge // ranks) for edge in (rank, rank + 1))
        self._whole, self._order_of, self._pass = whole, order_of, -1
        self._full, rest = divmod(len(whole.rows), whole.size)
        self._has_last = min(rest, self.stop) - self.start >= whole.smallest

    def batches_at(self, step: int) -> Batches | None:
        """Batches that give the shard's rows at this step, or None if it has too few rows to run."""
        number, batch = divmod(step, self._whole.per_pass)
        if batch == self._full and not self._has_last:
            return None
        if number != self._pass:
            self._pass, self._batches = number, self._batches_of(number)
        return self._batches

    def _batches_of(self, number: int) -> Batches:
        whole, order = self._whole, self._order_of(self._whole, number)
        place = np.arange(len(order)) % whole.size
        rows = order[(self.start <= place) & (place < self.stop)]
        own = Batches(rows, self.stop - self.start, False, whole.seed, whole.smallest)
        if own.per_pass < whole.per_pass:  # pad with rows that never run, so that step numbers stay aligned
            own = replace(own, rows=np.resize(rows, own.size * whole.per_pass))
        return own
