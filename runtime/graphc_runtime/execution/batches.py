"""How rows become batches, and what running a program over them gives back."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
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
    """False if a total was not finite, at which a run may stop. That batch is counted, and its updates were made."""
    steps: int
    rows: int
    totals: dict[str, NDArray[np.float64]]
    outputs: dict[str, NDArray[Any]]
    """A row for each row run, in the order that they ran."""


def combine(results: Sequence[Result]) -> Result:
    """The result that a single call would have given for all these steps."""
    first, *rest = results
    if not rest:
        return first
    if first.totals.keys() != rest[0].totals.keys():  # from the checkpoint of a release that kept other totals
        return combine(rest)
    return Result(
        all(result.finite for result in results),
        sum(result.steps for result in results),
        sum(result.rows for result in results),
        {name: np.sum([result.totals[name] for result in results], axis=0) for name in first.totals},
        {name: np.concatenate([result.outputs[name] for result in results]) for name in first.outputs},
    )


class Executable(Protocol):
    """A compiled function, bound to the weights that it reads and updates."""

    def run(self, data: Arrays, rows: NDArray[np.int32] | None = None) -> Result:
        """One pass, in order, over `rows` of the data, or over all of it."""

    def train(self, data: Arrays, batches: Batches, first_step: int, rates: NDArray[np.float32]) -> Result:
        """A step for each learning rate, in one native call."""

    def resident(self) -> AbstractContextManager[object]:
        """Goes around a run. Meanwhile a device may keep its own copy of the data and of the stores."""

    def rows_of(self, batches: Batches, step: int) -> NDArray[np.int32]:
        """The rows that a step trains on."""
