"""What a model asks of its data: its inputs and outputs, as far as the spec defines them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from graphc_runtime.estimates import Estimates
from graphc_runtime.typing import Arrays, Shape, Task

type RealSteps = Callable[[Mapping[str, Any], Arrays], Arrays]
"""Given each input's `InputEncoding` and encoded array, returns a mask of (rows, steps) for each output that is a
padded sequence. The mask is true at the steps that are not padding."""


@dataclass(frozen=True)
class InputSignature:
    """An input node. Fields that are None are taken from the data."""

    name: str
    shape: Shape | None = None
    dtype: str | None = None
    columns: tuple[str, ...] | None = None
    index_count: int | None = None
    """The vocabulary size of the smallest embedding that reads the input."""


@dataclass(frozen=True)
class OutputSignature:
    name: str
    shape: Shape | None = None
    task: Task | None = None
    """The task that the loss, or a final softmax or sigmoid, implies."""
    keeps_units: bool = False
    """Whether the loss or the last activation needs the target as it is, not standardized."""
    is_exclusive: bool = False
    """Whether it ends in a softmax, with no loss stated, and so can learn only one label for each row."""
    prefers_classes: bool = False
    """Whether several columns of 0 and 1 are labels where nothing gives the task. `graphc init` sets it."""
    estimates: Estimates = ()
    """What the loss estimates of each value. `shape` is that of one estimate."""

    @property
    def width(self) -> int | None:
        return self.shape[-1] if self.shape else None


@dataclass(frozen=True)
class Signature:
    inputs: tuple[InputSignature, ...]
    outputs: tuple[OutputSignature, ...]
    real_steps: RealSteps | None = None
