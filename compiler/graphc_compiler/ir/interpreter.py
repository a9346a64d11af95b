"""Runs the IR in NumPy: the meaning that kernels and rewrites are tested against."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from graphc_compiler.ir.leaves import Placeholder, Role
from graphc_compiler.ir.recurrence import Final, Recurrence, Scan, Stacked, TimeSlice, body_of, carried, loop_membership
from graphc_compiler.ir.tensor import BATCH, Tensor, topological_order
from graphc_runtime.typing import Array


def interpret(
    results: Iterable[Tensor],
    inputs: Mapping[Role, Mapping[str, ArrayLike]],
    real: DTypeLike = np.float64,
    disturb: Callable[[Tensor, Array], Array] | None = None,
) -> dict[Tensor, Array]:
    """The value of every tensor outside loops that `results` need, inputs first, with `real` standing for float32.

    `inputs` holds arrays by role and name, as in `{"data": {"x": x}, "weight": {"dense_0.kernel": w}}`.
    `disturb` may change each value as it is computed, to show how much rounding matters.
    """
    rows = next((np.shape(array)[0] for array in inputs.get("data", {}).values()), 1)
    given = {**inputs, "scalar": {"rows": rows, "step": 0, "seed": 0, **inputs.get("scalar", {})}}
    values: dict[Tensor, Array] = {}
    frames: dict[Recurrence, list[ChainMap[Tensor, Array]]] = {}  # a body's values at each time

    def evaluate(tensor: Tensor, known: Mapping[Tensor, Array]) -> Array:
        op, shape = tensor.op, tuple(rows if size == BATCH else size for size in tensor.shape)
        if isinstance(op, Placeholder):
            value = np.reshape(given[op.role][op.name], shape)
        else:
            value = op.evaluate(shape, *(known[source] for source in tensor.inputs))
        value = np.asarray(value, real if tensor.dtype == "float32" else tensor.dtype)
        return disturb(tensor, value) if disturb else value

    def fill(frame: ChainMap[Tensor, Array], body: Iterable[Tensor], time: int) -> None:
        for x in body:
            if x not in frame:
                frame[x] = values[x.inputs[0]][:, time] if isinstance(x.op, TimeSlice) else evaluate(x, frame)

    order = topological_order(results)
    in_loops = loop_membership(order)
    with np.errstate(all="ignore"):
        for tensor in (x for x in order if x not in in_loops):
            match tensor.op:
                case Scan(loop):
                    body, frames[loop] = body_of(loop, [tensor]), [ChainMap({}, values) for _ in loop.times]
                    state = {carry: values[carry.inputs[0]] for carry, _ in carried(tensor)}
                    for time in loop.times:
                        frames[loop][time].update(state)
                        fill(frames[loop][time], body, time)
                        state = {carry: frames[loop][time][following] for carry, following in carried(tensor)}
                case Stacked(loop):
                    body = body_of(loop, tensor.inputs[1:])
                    for time, frame in enumerate(frames[loop]):
                        fill(frame, body, time)
                    values[tensor] = np.stack([frame[tensor.inputs[1]] for frame in frames[loop]], 1)
                case Final(loop, index):
                    values[tensor] = frames[loop][loop.times[-1]][carried(tensor.inputs[0])[index][1]]
                case _:
                    values[tensor] = evaluate(tensor, values)
    return values
