"""Runs the IR in NumPy: the meaning that kernels and rewrites are tested against."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from graphc_compiler.ir.leaves import Input, Role
from graphc_compiler.ir.tensor import BATCH, Array, Tensor, topological_order


def interpret(
    results: Iterable[Tensor], inputs: Mapping[Role, Mapping[str, ArrayLike]], real: DTypeLike = np.float64
) -> dict[Tensor, Array]:
    """The value of every tensor that `results` need, inputs first, with `real` standing for float32.

    `inputs` holds arrays by role and name, as in `{"data": {"x": x}, "weight": {"dense_0.kernel": w}}`.
    """
    rows = next((np.shape(array)[0] for array in inputs.get("data", {}).values()), 1)
    given = {**inputs, "scalar": {"rows": rows, "step": 0, "seed": 0, **inputs.get("scalar", {})}}
    values: dict[Tensor, Array] = {}
    with np.errstate(all="ignore"):
        for tensor in topological_order(results):
            op, shape = tensor.op, tuple(rows if size == BATCH else size for size in tensor.shape)
            if isinstance(op, Input):
                value = np.reshape(given[op.role][op.name], shape)
            else:
                value = op.evaluate(shape, *(values[source] for source in tensor.inputs))
            values[tensor] = np.asarray(value, real if tensor.dtype == "float32" else tensor.dtype)
    return values
