"""Recurrent layers. The input is projected onto all gates, for all steps, by one product before the loop."""

from typing import ClassVar

import numpy as np

from graphc_compiler.definition import option
from graphc_compiler.ir import BATCH, Tensor, concat, constant, contract, scan, sigmoid, slice_axis, tanh, where
from graphc_compiler.layers.scope import Initializer, Layer, Scope, layer
from graphc_compiler.layers.sequences import expand_like, masked, sequence_shape
from graphc_runtime.typing import Array, Shape


class _Recurrent(Layer):
    units: int = option("The width of the state.", minimum=1)
    return_sequences: bool = option("Whether to give every step's output, or only the last.", default=False)
    bidirectional: bool = option(
        "Whether to run backwards too, with weights named `reverse_...`, and join the two outputs.", default=False
    )
    use_bias: bool = option("Whether to learn offsets.", default=True, kw_only=True)
    kernel_initializer: Initializer = option("How the input's kernel starts.", default="glorot_uniform", kw_only=True)
    recurrent_initializer: Initializer = option("How the state's kernel starts.", default="orthogonal", kw_only=True)

    gates: ClassVar[int]
    states: ClassVar[int]
    has_recurrent_bias: ClassVar[bool] = False

    def cell(self, state: list[Tensor], from_input: Tensor, from_state: Tensor) -> list[Tensor]:
        """The next state, whose first part is the output, from the input and the state as projected onto the gates."""
        raise NotImplementedError

    def initial_bias(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.zeros(shape)

    def split(self, gates: Tensor) -> list[Tensor]:
        return [slice_axis(gates, 1, start, start + self.units) for start in range(0, gates.shape[1], self.units)]

    def forward(self, scope: Scope, x: Tensor) -> Tensor:
        return concat([self._run(scope, x, reverse) for reverse in (False, True)[: 1 + self.bidirectional]], -1)

    def _run(self, scope: Scope, x: Tensor, reverse: bool) -> Tensor:
        (_, features), width, prefix = sequence_shape(x), self.gates * self.units, "reverse_" * reverse
        inputs = contract("bti,io->bto", x, scope.param(f"{prefix}kernel", (features, width), self.kernel_initializer))
        kernel = scope.param(f"{prefix}recurrent_kernel", (self.units, width), self.recurrent_initializer)
        if self.use_bias:
            inputs = inputs + scope.param(f"{prefix}bias", (width,), self.initial_bias)

        def step(state: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            from_state = contract("bi,io->bo", state[0], kernel)
            if self.use_bias and self.has_recurrent_bias:
                from_state = from_state + scope.param(f"{prefix}recurrent_bias", (width,), "zeros")
            following = self.cell(state, slices[0], from_state)
            for real in slices[1:]:  # padding leaves the state as it is
                following = [where(expand_like(real, old), new, old) for new, old in zip(following, state, strict=True)]
            return following, following[: self.return_sequences]

        initial = [constant(0, (BATCH, self.units))] * self.states
        finals, outputs = scan(step, initial, [inputs] if scope.mask is None else [inputs, scope.mask], reverse)
        return masked(outputs[0], scope.mask) if self.return_sequences else finals[0]


@layer("lstm")
class LSTM(_Recurrent):
    """Long short-term memory over (batch, steps, features). It skips padding.

    `kernel`, `recurrent_kernel` and `bias` hold the input, forget, cell and output gates side by side.
    """

    gates, states = 4, 2

    def cell(self, state: list[Tensor], from_input: Tensor, from_state: Tensor) -> list[Tensor]:
        admit, forget, candidate, emit = self.split(from_state + from_input)
        memory = sigmoid(forget) * state[1] + sigmoid(admit) * tanh(candidate)
        return [sigmoid(emit) * tanh(memory), memory]

    def initial_bias(self, rng: np.random.Generator, shape: Shape) -> Array:
        """The forget gate starts open, so that gradients reach early steps."""
        return np.repeat([0.0, 1.0, 0.0, 0.0], self.units)


@layer("gru")
class GRU(_Recurrent):
    """A gated recurrent unit over (batch, steps, features). It skips padding.

    `kernel`, `recurrent_kernel`, `bias` and `recurrent_bias` hold the reset, update and new gates side by side.
    """

    gates, states, has_recurrent_bias = 3, 1, True

    def cell(self, state: list[Tensor], from_input: Tensor, from_state: Tensor) -> list[Tensor]:
        reset, update, new = zip(self.split(from_input), self.split(from_state), strict=True)
        candidate = tanh(new[0] + sigmoid(reset[0] + reset[1]) * new[1])
        return [candidate + sigmoid(update[0] + update[1]) * (state[0] - candidate)]
