"""What a layer may ask for while it is traced, and the record that tracing a network leaves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

import numpy as np

from graphc_compiler.ir import Shape, Tensor, placeholder, random_uniform
from graphc_compiler.ir.tensor import Array
from graphc_compiler.layers.definition import Family

Initializer: TypeAlias = Callable[[np.random.Generator, Shape], Array]


class Layer(Protocol):
    def forward(self, scope: Scope, *inputs: Tensor) -> Tensor: ...


layer = Family[Layer]("layer")


@dataclass(frozen=True)
class Weight:
    """An array that the model keeps: a parameter, or state such as a running mean."""

    node: str
    name: str
    tensor: Tensor
    initializer: Initializer
    trainable: bool
    """False for state, and for the parameters of a frozen node."""


@dataclass
class Trace:
    """A network applied to input tensors, for training or for inference."""

    training: bool
    values: dict[str, Tensor] = field(default_factory=dict)
    """Every node's result, by name."""
    outputs: dict[str, Tensor] = field(default_factory=dict)
    logits: dict[str, tuple[str, Tensor]] = field(default_factory=dict)
    """For an output that ends in `softmax`, `log_softmax` or `sigmoid`: that function's name and its input."""
    weights: dict[str, Weight] = field(default_factory=dict)
    """By `node.name`, which is also the name of the tensor's placeholder."""
    updates: dict[Tensor, Tensor] = field(default_factory=dict)
    """The state's values after a training step."""
    penalties: list[Tensor] = field(default_factory=list)
    """Scalars that training adds to the loss."""


@dataclass(frozen=True)
class Scope:
    """One node's view of a trace."""

    trace: Trace
    node: str
    owner: str
    """The node whose weights it uses: itself, unless it shares another's."""
    frozen: bool = False

    @property
    def training(self) -> bool:
        return self.trace.training

    def param(self, name: str, shape: Shape, initializer: Initializer) -> Tensor:
        """A weight that the optimizer learns."""
        return self._weight(name, shape, initializer, trainable=not self.frozen)

    def state(self, name: str, shape: Shape, initializer: Initializer) -> Tensor:
        """A weight that the layer itself changes, through `update`."""
        return self._weight(name, shape, initializer, trainable=False)

    def update(self, state: Tensor, value: Tensor) -> None:
        if self.training and not self.frozen:
            self.trace.updates[state] = value

    def penalize(self, penalty: Tensor) -> None:
        if not self.frozen:
            self.trace.penalties.append(penalty)

    def uniform(self, shape: Shape) -> Tensor:
        """Random numbers in [0, 1), fresh at each step."""
        return random_uniform(shape, self.node)

    def _weight(self, name: str, shape: Shape, initializer: Initializer, *, trainable: bool) -> Tensor:
        key = f"{self.owner}.{name}"
        fresh = Weight(self.owner, name, placeholder("weight", key, shape), initializer, trainable)
        return self.trace.weights.setdefault(key, fresh).tensor
