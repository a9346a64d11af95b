"""The two programs that XLA compiles: a function on one batch, and a loop of training steps."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Sharding
from numpy.typing import NDArray

from graphc_compiler.ir import Function
from graphc_compiler.ir.leaves import Placeholder, Role
from graphc_compiler.ir.rewrites.convolutions import raise_convolutions
from graphc_compiler.ir.rewrites.simplify import simplify
from graphc_compiler.ir.verify import verify_function
from graphc_compiler.xla.translation import Translation

type Named = dict[str, Array]
type State = dict[Role, Named]
"""The weights and the moments."""


class Results(NamedTuple):
    totals: Array
    """All of the function's totals in one vector, so that one transfer fetches them."""
    outputs: Named


_COUNTERS = 4
"""At the start of a schedule: the number of steps, their rows in all, the first step, and the seed."""


@dataclass(frozen=True)
class Batch:
    """A function on at most `size` rows, padded to `capacity` so that the devices of `by_rows` get equal shares."""

    function: Function
    size: int
    capacity: int
    by_rows: Sharding
    is_full: bool = False
    """Whether every batch has exactly `size` rows."""

    @cached_property
    def _prepared(self) -> Function:
        function = simplify(raise_convolutions(self.function))
        verify_function(function)
        return function

    def run(self, weights: Named, data: Named, rows: Array) -> Results:
        zero = jnp.zeros((), np.int32)
        return self._step({"weight": weights, "data": data, "scalar": {"step": zero, "seed": zero}}, rows)[1]

    def schedule(
        self, rows: NDArray[np.int32], rates: NDArray[np.float32], first_step: int, seed: int, most_steps: int
    ) -> NDArray[np.int32]:
        """What `train` is told, as one array so that one transfer sends it: counters, rates, and each step's rows.

        Only the last step may be short of rows. A step's spare places repeat its rows.
        """
        packed, steps, full = (
            np.zeros(_COUNTERS + most_steps * (1 + self.capacity), np.int32),
            len(rates),
            len(rows) // self.size,
        )
        packed[:_COUNTERS] = steps, len(rows), first_step, seed
        packed[_COUNTERS:][:steps] = rates.view(np.int32)
        order = packed[_COUNTERS + most_steps :].reshape(most_steps, self.capacity)
        order[:full, : self.size] = rows[: full * self.size].reshape(full, self.size)
        order[:full, self.size :] = order[:full, :1]
        order[full:steps] = np.resize(rows[full * self.size :], self.capacity)
        return packed

    def train(self, state: State, data: Named, schedule: Array) -> tuple[State, Results]:
        (steps, rows, first_step, seed), most_steps = (
            schedule[:_COUNTERS],
            (len(schedule) - _COUNTERS) // (1 + self.capacity),
        )
        rates = lax.bitcast_convert_type(schedule[_COUNTERS:][:most_steps], np.float32)
        order = schedule[_COUNTERS + most_steps :].reshape(most_steps, self.capacity)

        def step(number: Array, state: State) -> tuple[State, Results]:
            picked, rate = (
                lax.dynamic_index_in_dim(x, number, 0, False, allow_negative_indices=False) for x in (order, rates)
            )
            batch = {name: jnp.take(x, picked, 0, mode="clip") for name, x in data.items()}
            scalars = {"rate": rate, "step": first_step + number, "seed": seed}
            return self._step(
                {**state, "data": batch, "scalar": scalars}, jnp.minimum(rows - number * self.size, self.size)
            )

        def body(number: Array, carry: tuple[State, Results]) -> tuple[State, Results]:
            state, (totals, outputs) = step(number, carry[0])
            kept = {
                name: lax.dynamic_update_index_in_dim(all_steps, outputs[name], number, 0, allow_negative_indices=False)
                for name, all_steps in carry[1].outputs.items()
            }
            return state, Results(carry[1].totals + totals, kept)

        totals = jnp.zeros(sum(x.row_size for x in self.function.totals.values()), np.float64)
        outputs = {name: jnp.zeros((*order.shape, *x.shape[1:]), x.dtype) for name, x in self.function.outputs.items()}
        start, zero = (state, Results(totals, outputs)), jnp.zeros((), np.int32)
        result: tuple[State, Results]
        result = body(zero, start) if len(order) == 1 else lax.fori_loop(zero, steps, body, start)
        return result

    def _step(self, inputs: dict[Role, Named], rows: Array) -> tuple[State, Results]:
        function = self._prepared
        inputs["data"] = lax.with_sharding_constraint(inputs["data"], self.by_rows)
        values = Translation(function, inputs, self.capacity, self.size if self.is_full else rows)
        state: State = {role: dict(arrays) for role, arrays in inputs.items() if role in ("weight", "moment")}
        for old, new in function.updates.items():
            assert isinstance(old.op, Placeholder)
            state[old.op.role][old.op.name] = values[new]
        totals = [values[x].ravel().astype(np.float64) for x in function.totals.values()]
        outputs = {name: values[x] for name, x in function.outputs.items()}
        return state, Results(jnp.concatenate([jnp.zeros(0, np.float64), *totals]), outputs)
