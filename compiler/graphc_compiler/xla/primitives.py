"""The table from the IR's primitives to XLA's operations. It knows no layer, loss or optimizer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from graphc_compiler.ir.elementwise import RULES, Elementwise, mixed_bits
from graphc_compiler.ir.indexed import Gather, ScatterAdd
from graphc_compiler.ir.leaves import Constant, ConstantArray, Iota
from graphc_compiler.ir.reductions import Contract, Reduce
from graphc_compiler.ir.rewrites.convolutions import Convolution
from graphc_compiler.ir.tensor import Primitive
from graphc_compiler.ir.views import Place, Reshape, View
from graphc_compiler.xla.indexing import translate_place, translate_view
from graphc_runtime.typing import Shape

FLOAT32 = lax.Precision.HIGHEST
"""By default, a GPU rounds the operands of a product to the 11 significant bits of TF32."""

ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "add": lax.add,
    "subtract": lax.sub,
    "multiply": lax.mul,
    "divide": lax.div,
    "negative": lax.neg,
    "absolute": lax.abs,
    "maximum": lax.max,
    "minimum": lax.min,
    "sqrt": lax.sqrt,
    "exp": lax.exp,
    "expm1": lax.expm1,
    "log": lax.log,
    "log1p": lax.log1p,
    "tanh": lax.tanh,
    "sigmoid": lax.logistic,
    "softplus": jax.nn.softplus,
    "erf": lax.erf,
    "stop_gradient": lambda x: x,
    "less": lax.lt,
    "less_equal": lax.le,
    "equal": lax.eq,
    "logical_and": lax.bitwise_and,
    "logical_or": lax.bitwise_or,
    "logical_not": lax.bitwise_not,
    "where": lax.select,
    "to_float": lambda x: x.astype(np.float32),
    "to_int": lambda x: jnp.fmin(jnp.fmax(x.astype(np.float32), -(2.0**31)), 2.0**31 - 128).astype(np.int32),
    "mix": mixed_bits,
    "unit_interval": lambda bits: (bits & 0xFFFFFF).astype(np.float32) * 2**-24,
}
assert ELEMENTWISE.keys() == RULES.keys()


def _convolution(op: Convolution, shape: Shape, first: Array, second: Array) -> Array:
    space = "DHW"[-len(op.strides) :]
    convolve = partial(
        lax.conv_general_dilated,
        window_strides=op.strides,
        padding=op.margins,
        rhs_dilation=op.dilations,
        dimension_numbers=(f"N{space}C", f"{space}IO", f"N{space}C"),
        feature_group_count=op.groups,
        precision=FLOAT32,
    )
    if op.gives == "y":
        return convolve(first, second)
    # JAX writes a transpose in the very form that XLA maps to a library's backward convolution.
    linear = partial(convolve, first) if op.gives == "kernel" else partial(convolve, rhs=first)
    result: Array = jax.linear_transpose(linear, jax.ShapeDtypeStruct(shape, np.float32))(second)[0]
    return result


def _scatter_add(op: ScatterAdd, shape: Shape, values: Array, indices: Array) -> Array:
    return jnp.zeros(shape, values.dtype).at[indices].add(values, mode="clip", wrap_negative_indices=False)


PRIMITIVES: dict[type[Primitive], Callable[..., Any]] = {
    Constant: lambda op, shape: lax.full(shape, op.value, op.dtype),
    ConstantArray: lambda op, shape: jnp.asarray(op.evaluate(shape)),
    Iota: lambda op, shape: lax.broadcasted_iota(np.int32, shape, op.axis),
    Elementwise: lambda op, shape, *inputs: ELEMENTWISE[op.name](*inputs),
    Reduce: lambda op, shape, x: (lax.reduce_sum if op.kind == "sum" else lax.reduce_max)(x, op.axes),
    Contract: lambda op, shape, left, right: jnp.einsum(str(op), left, right, precision=FLOAT32),
    Convolution: _convolution,
    View: lambda op, shape, x: translate_view(x, op.map, shape),
    Place: lambda op, shape, *parts: translate_place(parts, op, shape),
    Reshape: lambda op, shape, x: lax.reshape(x, shape),
    Gather: lambda op, shape, table, indices: jnp.take(table, indices, 0, mode="clip"),
    ScatterAdd: _scatter_add,
}
"""Each takes the primitive, the result's shape with the batch size filled in, and the inputs."""
