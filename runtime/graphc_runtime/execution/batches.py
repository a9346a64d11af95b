"""How rows become batches, and what running a program over them gives back."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.typing import Arrays


@dataclass(frozen=True, eq=False)
class Batches:
    """An endless series of passes over some rows. A step's number alone decides its rows, so a run can resume."""

    rows: NDArray[np.int32]
    """The rows of the data to train on."""
    size: int
    shuffle: bool = True
    seed: int = 0
    """Decides the order, and every random number of a step."""
    smallest: int = 1
    """A last batch with fewer rows is skipped, as batch norm needs."""

    @property
    def per_pass(self) -> int:
        full, rest = divmod(len(self.rows), self.size)
        return full + (rest >= self.smallest)


@dataclass(frozen=True)
class Result:
    finite: bool
    """False if the run stopped because a total was not finite. That batch is counted, and its updates were made."""
    steps: int
    rows: int
    totals: dict[str, NDArray[np.float64]]
    outputs: dict[str, NDArray[Any]]
    """A row for each row run, in the order that they ran."""


class Executable(Protocol):
    """A compiled function, bound to the weights that it reads and updates."""

    def run(self, data: Arrays, rows: NDArray[np.int32] | None = None) -> Result:
        """One pass, in order, over `rows` of the data, or over all of it."""

    def train(self, data: Arrays, batches: Batches, first_step: int, rates: NDArray[np.float32]) -> Result:
        """A step for each learning rate, in one native call."""

    def rows_of(self, batches: Batches, step: int) -> NDArray[np.int32]:
        """The rows that a step trains on."""
