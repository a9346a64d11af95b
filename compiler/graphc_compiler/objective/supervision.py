"""What one output of a network is compared with, and how. Losses and metrics read this, so it names none of them."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from numpy.typing import ArrayLike

from graphc_compiler.ir import ShapeError, Tensor, slice_axis
from graphc_runtime.estimates import Estimates
from graphc_runtime.typing import Task

type Expectation = Literal["values", "softmax", "sigmoid", "margins", "ranking"]
"""How a loss reads an output: as it is, through exactly one softmax or sigmoid, by sign, or as two rival scores."""


@dataclass(frozen=True, eq=False)
class Supervision:
    output: str
    target: Tensor
    """Class labels in int32, or float32 values of the output's shape."""
    task: Task
    _: KW_ONLY
    class_weights: Sequence[float] | None = None
    positive: int = 1
    """Which of two classes the metrics count as positive."""
    threshold: float | None = None
    """The probability of that class above which it is predicted, if not a half."""
    scale: ArrayLike = 1.0
    """What 1 in a standardized target is in its own units, which metrics are reported in."""
    element_weights: Tensor | None = None
    """How much each row counts in the loss and metrics or, with more of the output's axes, each of its steps."""
    weights_average_one: bool = False
    """Whether those of all training rows do, so that a step can divide its loss by its number of rows."""

    @property
    def expects(self) -> Expectation:
        return "values"

    @property
    def estimates(self) -> Estimates:
        return ()

    @property
    def quantiles(self) -> tuple[float, ...]:
        """Those that the loss fits, if any."""
        return ()


def split_estimates(output: Tensor, estimates: Estimates) -> list[Tensor]:
    """The part of the output for each estimate. Each has the target's shape."""
    if (count := len(estimates)) < 2:
        return [output]
    width, spare = divmod(output.shape[-1] if output.rank > 1 else 1, count)
    if spare:
        raise ShapeError(f"the loss needs {count} units for each value of the target\nhelp: use `units: auto`")
    return [slice_axis(output, -1, number * width, (number + 1) * width) for number in range(count)]
