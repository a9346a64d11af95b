"""What a contender is given: plain data, so that a peer's process never imports graphc."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

from graphc_runtime.typing import Array

type Task = Literal["train", "predict_one", "predict_all"]


@dataclass(frozen=True)
class Node:
    name: str
    kind: str
    inputs: tuple[str, ...]
    options: SimpleNamespace
    """With every default filled in."""
    weights: dict[str, Array]
    """As graphc starts them, in its layout."""
    input_shape: tuple[int, ...]
    """Of one example of the first input."""

    def per_axis(self, option: str) -> tuple[int, ...]:
        value = getattr(self.options, option, 1) or self.options.kernel_size  # a pool's strides default to its size
        return (value,) * (len(self.input_shape) - 1) if isinstance(value, int) else tuple(value)

    def padding(self) -> list[tuple[int, int]]:
        """Before and after each spatial axis of a convolution or a pool."""
        pairs = []
        axes = zip(self.input_shape[:-1], *map(self.per_axis, ("kernel_size", "strides", "dilation")), strict=True)
        for length, size, stride, dilation in axes:
            reach, given = (size - 1) * dilation, self.options.padding
            same = max(reach - (length - 1) % stride, 0)
            named = {"valid": (0, 0), "same": (same // 2, same - same // 2), "causal": (reach, 0)}
            pairs.append(named.get(given, (given, given)))
        return pairs


@dataclass(frozen=True)
class Job:
    spec: str
    nodes: list[Node]
    """In running order, without the one input, which is named `x`."""
    x: Array
    y: Array
    batch_size: int
    loss: str
    optimizer: str
    optimizer_options: SimpleNamespace
    metric: str | None

    @property
    def steps(self) -> int:
        return len(self.x) // self.batch_size


@dataclass(frozen=True)
class Runner:
    train: Callable[[int], float] | None
    """Runs that many shuffled epochs, and gives a loss from the last."""
    predict: Callable[[Array], Any]


class Unsupported(Exception):
    """This contender has no form of the job."""


def evaluate(nodes: Iterable[Node], x: Any, apply: Callable[..., Any]) -> Any:
    """The last node's value, where `apply(node, *inputs)` gives each one's."""
    values = {"x": x}
    for node in nodes:
        x = values[node.name] = apply(node, *(values[name] for name in node.inputs))
    return x
