"""How one output of a network is trained and judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from numpy.typing import ArrayLike

from graphc_compiler.ir import Tensor
from graphc_runtime.errors import GraphcError

if TYPE_CHECKING:
    from graphc_compiler.objective.losses import Loss
    from graphc_compiler.objective.metrics import Metric

type Task = Literal["classification", "regression"]


@dataclass(frozen=True, eq=False)
class Head:
    output: str
    target: Tensor
    """Class labels in int32, or float32 values of the output's shape."""
    task: Task
    loss: Loss
    metrics: Sequence[Metric] = ()
    weight: float = 1.0
    class_weights: Sequence[float] | None = None
    positive: int = 1
    """Which of two classes the metrics count as positive."""
    offset: ArrayLike = 0.0
    scale: ArrayLike = 1.0
    """With `offset`, takes a standardized target back to its own units: `target * scale + offset`."""
    element_weights: Tensor | None = None
    """How much each row counts in the loss and metrics or, with more of the output's axes, each of its steps."""

    def __post_init__(self) -> None:
        need_classes = [metric.kind for metric in self.metrics if metric.task == "classification"]
        need_classes += ["class_weights"] * (self.class_weights is not None)
        if need_classes and self.task != "classification":
            raise GraphcError(
                f"`{need_classes[0]}` needs classes, but the target of `{self.output}` is a quantity; "
                "if its values are classes, set `task: classification` under `data`"
            )
