"""What a model asks of its data, and the rows that it gets."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.typing import Array, Shape

if TYPE_CHECKING:
    from graphc_runtime.data.padding import RealSteps

type Task = Literal["classification", "regression"]


@dataclass(frozen=True)
class InputSignature:
    """An input node. What it leaves open is taken from the data."""

    name: str
    shape: Shape | None = None
    dtype: str | None = None
    columns: tuple[str, ...] | None = None
    index_count: int | None = None
    """The size of the smallest embedding that reads it."""


@dataclass(frozen=True)
class OutputSignature:
    name: str
    shape: Shape | None = None
    task: Task | None = None
    """What the loss, or a final softmax or sigmoid, implies."""
    keeps_units: bool = False
    """Whether the loss or the last activation needs the target as it is, not standardized."""

    @property
    def width(self) -> int | None:
        return self.shape[-1] if self.shape else None


@dataclass(frozen=True)
class Signature:
    inputs: tuple[InputSignature, ...]
    outputs: tuple[OutputSignature, ...]
    real_steps: RealSteps | None = None


@dataclass(frozen=True)
class DataSplit:
    """Some rows of encoded data. Splits of one source share its arrays, and differ only in `rows`."""

    inputs: dict[str, Array]
    targets: dict[str, Array]
    rows: NDArray[np.int32] | None = None
    """None for all of them."""

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values())) if self.rows is None else self.rows)

    def row_numbers(self) -> NDArray[np.int32]:
        return np.arange(len(self), dtype=np.int32) if self.rows is None else self.rows
