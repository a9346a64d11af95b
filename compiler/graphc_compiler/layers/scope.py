"""What a layer may ask for while it is traced, and the record that tracing a network leaves."""

from dataclasses import dataclass, field

from graphc_compiler.ir import ShapeError, Tensor, constant, maximum, placeholder, random_uniform, to_float, where
from graphc_compiler.ir.composites import stream_number
from graphc_compiler.ir.tensor import topological_order
from graphc_compiler.layers.base import Layer, layer
from graphc_compiler.layers.initializers import Draw, Initializer
from graphc_compiler.layers.initializers import initializer as initializers
from graphc_runtime.typing import Shape

__all__ = ["Initializer", "Layer", "LayerError", "Scope", "Trace", "Weight", "layer"]


class LayerError(ShapeError):
    """A layer that cannot take its inputs. The report points at `option`, and shows the inputs' shapes."""

    def __init__(self, message: str, *, help: str | None = None, option: str | None = None) -> None:
        super().__init__(message)
        self.help, self.option = help, option


@dataclass(frozen=True)
class Weight:
    """An array that the model keeps: a parameter, or state such as a running mean."""

    node: str
    name: str
    tensor: Tensor
    initializer: Draw
    trainable: bool
    """False for state, and for the parameters of a frozen node."""
    rate: float = 1.0
    decay: float = 1.0
    """With `rate`, how many times the optimizer's learning rate and weight decay it gets."""


@dataclass
class Trace:
    """A network applied to input tensors, for training or for inference."""

    training: bool
    first_row: Tensor | None = None
    """In data-parallel training, where this process's rows start in the batch, which decides their random numbers."""
    values: dict[str, Tensor] = field(default_factory=dict)
    """Every node's result, by name."""
    outputs: dict[str, Tensor] = field(default_factory=dict)
    logits: dict[str, tuple[str, Tensor]] = field(default_factory=dict)
    """For an output that ends in `softmax`, `log_softmax` or `sigmoid`: that function's name and its input."""
    earlier_activations: dict[str, str] = field(default_factory=dict)
    """For an output that only moves or pools the result of such a function: the node of that function."""
    weights: dict[str, Weight] = field(default_factory=dict)
    """By full name, such as `dense_0.kernel`, which is also the name of the weight's placeholder."""
    updates: dict[Tensor, Tensor] = field(default_factory=dict)
    """For each state weight, such as a running mean, its value after a training step."""
    penalties: list[Tensor] = field(default_factory=list)
    """Scalars that training adds to the loss."""
    masks: dict[str, Tensor | None] = field(default_factory=dict)
    """For a node whose result is a padded sequence: (batch, time), true where a step is real."""
    output_masks: dict[str, Tensor] = field(default_factory=dict)
    """The same, for the outputs that are padded sequences."""
    masks_with_gaps: set[Tensor] = field(default_factory=set)
    """The masks of sequences that were joined end to end, which leaves padding between their real steps."""
    streams: set[int] = field(default_factory=set)
    """The streams of random numbers that have been drawn from."""


def reads_rows(x: Tensor) -> bool:
    return any(source.batched for source in topological_order([x]))


@dataclass(frozen=True)
class Scope:
    """One node's view of a trace."""

    trace: Trace
    node: str
    owner: str
    """The node that owns the weights: this node, unless it has the option `share`."""
    frozen: bool = False
    masks: tuple[Tensor | None, ...] = ()
    """The padding mask of each input."""
    used: list[Weight] = field(default_factory=list)

    @property
    def training(self) -> bool:
        return self.trace.training

    @property
    def mask(self) -> Tensor | None:
        """The first input's padding mask: (batch, time), true where a step is real."""
        return self.masks[0] if self.masks else None

    def set_mask(self, mask: Tensor | None) -> None:
        """Give the result this padding mask. By default, it takes that of an input with as many steps."""
        self.trace.masks[self.node] = mask

    def param(self, name: str, shape: Shape, initializer: Initializer, *, rate: float = 1, decay: float = 1) -> Tensor:
        """A weight that the optimizer learns, at `rate` times its learning rate and `decay` times its weight decay."""
        return self.weight(name, shape, initializer, trainable=not self.frozen, rate=rate, decay=decay)

    def state(self, name: str, shape: Shape, initializer: Initializer) -> Tensor:
        """A weight that the layer itself changes, through `update`. Nodes that share it change it in turn."""
        return self._latest(self.weight(name, shape, initializer, trainable=False))

    def update(self, state: Tensor, value: Tensor) -> None:
        if self.training and not self.frozen:
            stored = next(weight.tensor for weight in self.used if self._latest(weight.tensor) is state)
            self.trace.updates[stored] = value

    def penalize(self, penalty: Tensor | float) -> None:
        """Add the mean of `penalty` to the loss. A penalty on weights alone counts once, even if nodes share them."""
        penalty = penalty if isinstance(penalty, Tensor) else constant(penalty)
        if self.frozen or (self.node != self.owner and not reads_rows(penalty)):
            return
        if self.mask is not None and penalty.shape[:2] == self.mask.shape:
            by_step = where(self.mask, penalty.mean(range(2, penalty.rank)), 0)
            penalty = by_step.sum() / maximum(to_float(self.mask).sum(), 1)
        self.trace.penalties.append(penalty.mean() if penalty.rank else penalty)

    def uniform(self, shape: Shape) -> Tensor:
        """Random numbers in [0, 1), fresh at each step and at each call."""
        stream = stream_number(self.node, self.trace.streams)
        self.trace.streams.add(stream)
        return random_uniform(shape, stream, self.trace.first_row)

    def _latest(self, state: Tensor) -> Tensor:
        return self.trace.updates.get(state, state)

    def weight(self, name: str, shape: Shape, initializer: Initializer, *, trainable: bool, **factors: float) -> Tensor:
        """Declare a weight, or find the one that the owner has declared under this name."""
        key = f"{self.owner}.{name}"
        tensor = placeholder("weight", key, shape)
        fresh = Weight(self.owner, name, tensor, initializers.build(initializer), trainable, **factors)
        weight = self.trace.weights.setdefault(key, fresh)
        if weight.tensor.shape != fresh.tensor.shape:
            raise LayerError(
                f"the shared `{key}` would have to be both {list(weight.tensor.shape)} and {list(shape)}",
                help="nodes that share weights need inputs of the same width, and the same options",
                option="share",
            )
        self.used.append(weight)
        return weight.tensor
