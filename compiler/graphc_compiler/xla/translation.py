"""Walks a function, and gives XLA's value for each of its tensors. It runs while JAX traces."""

import math
from collections import ChainMap
from collections.abc import Iterable, Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from graphc_compiler.ir import BATCH, Function, Tensor
from graphc_compiler.ir.indexed import ScatterAdd
from graphc_compiler.ir.leaves import Placeholder, Role
from graphc_compiler.ir.recurrence import Final, Scan, Stacked, TimeSlice, body_of, carried, loop_membership
from graphc_compiler.ir.reductions import Reduce
from graphc_compiler.ir.tensor import topological_order
from graphc_compiler.ir.views import View
from graphc_compiler.xla.primitives import PRIMITIVES

type Inputs = Mapping[Role, Mapping[str, Array]]


class Translation(dict[Tensor, Array]):
    """XLA's shapes are fixed, so a batch always has `capacity` rows.

    If only `rows` of them are real, the rest must be copies of real rows. Sums over the batch leave them out.
    """

    def __init__(self, function: Function, inputs: Inputs, capacity: int, rows: Array | int) -> None:
        self._inputs = {**inputs, "scalar": {**inputs["scalar"], "rows": jnp.asarray(rows)}}
        self._capacity, self._rows = capacity, rows
        self._tensors = function.tensors()
        self._in_loops = loop_membership(self._tensors)
        self._loops_done: set[Tensor] = set()
        self._translate(self._tensors)

    def _translate(self, order: Iterable[Tensor]) -> None:
        for x in order:
            if x in self or x in self._in_loops or x in self._loops_done:
                continue
            if isinstance(x.op, Scan):
                self._scan(x)
            else:
                self[x] = self._value(x, self)

    def _value(self, x: Tensor, known: Mapping[Tensor, Array]) -> Array:
        op, shape = x.op, tuple(self._capacity if size == BATCH else size for size in x.shape)
        if isinstance(op, Placeholder):
            return self._inputs[op.role][op.name].astype(x.dtype).reshape(shape)
        inputs = [known[source] for source in x.inputs]
        if not x.batched and any(source.batched for source in x.inputs) and not isinstance(op, View):
            # In a product, zeros in one operand are enough.
            masked = 0 if isinstance(op, ScatterAdd) else int(np.argmin([each.size for each in inputs]))
            neutral = -math.inf if isinstance(op, Reduce) and op.kind == "max" else 0
            inputs[masked] = self._without_spare_rows(inputs[masked], neutral)
        value: Array = PRIMITIVES[type(op)](op, shape, *inputs)
        return value

    def _without_spare_rows(self, x: Array, neutral: float) -> Array:
        if isinstance(self._rows, int) and self._rows == self._capacity:
            return x
        return lax.select(lax.broadcasted_iota(np.int32, x.shape, 0) < self._rows, x, lax.full_like(x, neutral))

    def _scan(self, scan: Tensor) -> None:
        """One loop gives all that the function takes from it, the values saved for its gradient included."""
        assert isinstance(scan.op, Scan)
        exits = [x for x in self._tensors if isinstance(x.op, Stacked | Final) and x.inputs[0] is scan]
        stacked, carries = [x for x in exits if isinstance(x.op, Stacked)], carried(scan)
        needed = [*(x for pair in carries for x in pair), *(x.inputs[1] for x in stacked)]
        self._translate(topological_order(needed))
        body = body_of(scan.op.loop, needed)
        slices = [x for x in body if isinstance(x.op, TimeSlice)]

        def step(state: list[Array], sliced: list[Array]) -> tuple[list[Array], list[Array]]:
            known = ChainMap(dict(zip([carry for carry, _ in carries] + slices, state + sliced, strict=True)), self)
            for x in body:
                if x not in known:
                    known[x] = self._value(x, known)
            return [known[following] for _, following in carries], [known[x.inputs[1]] for x in stacked]

        final, outputs = lax.scan(
            step,
            [self[carry.inputs[0]] for carry, _ in carries],
            [self[x.inputs[0]].swapaxes(0, 1) for x in slices],
            scan.op.loop.length,
            scan.op.loop.reverse,
        )
        self.update(zip(stacked, (y.swapaxes(0, 1) for y in outputs), strict=True))
        self.update({x: final[x.op.index] for x in exits if isinstance(x.op, Final)})
        self._loops_done.add(scan)
