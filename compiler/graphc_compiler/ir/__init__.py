"""The tensor IR: the vocabulary that layers, losses and optimizers are written in."""

from graphc_compiler.ir import elementwise, reductions, views
from graphc_compiler.ir.autodiff import gradients
from graphc_compiler.ir.composites import log_softmax, log_sum_exp, one_hot, random_uniform, softmax
from graphc_compiler.ir.elementwise import (
    clip,
    equal,
    erf,
    exp,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    sigmoid,
    softplus,
    sqrt,
    stop_gradient,
    tanh,
    to_float,
    to_int,
    where,
)
from graphc_compiler.ir.function import Function
from graphc_compiler.ir.indexed import gather, scatter_add
from graphc_compiler.ir.leaves import constant, iota, learning_rate, placeholder, row_count, step_number, table
from graphc_compiler.ir.recurrence import scan
from graphc_compiler.ir.reductions import contract, count
from graphc_compiler.ir.tensor import BATCH, DType, Operators, Origin, ShapeError, Tensor, format_shape, tracing
from graphc_compiler.ir.views import broadcast_to, concat, expand_dims, pad, permute, slice_axis, unwindow, window

Operators.elementwise, Operators.reshape = elementwise.apply, views.reshape
Operators.reduce, Operators.count = reductions.reduce, reductions.count

__all__ = [
    "BATCH",
    "DType",
    "Function",
    "Origin",
    "ShapeError",
    "Tensor",
    "broadcast_to",
    "clip",
    "concat",
    "constant",
    "contract",
    "count",
    "equal",
    "erf",
    "exp",
    "expand_dims",
    "expm1",
    "format_shape",
    "gather",
    "gradients",
    "iota",
    "learning_rate",
    "log",
    "log1p",
    "log_softmax",
    "log_sum_exp",
    "maximum",
    "minimum",
    "one_hot",
    "pad",
    "permute",
    "placeholder",
    "random_uniform",
    "row_count",
    "scan",
    "scatter_add",
    "sigmoid",
    "slice_axis",
    "softmax",
    "softplus",
    "sqrt",
    "step_number",
    "stop_gradient",
    "table",
    "tanh",
    "to_float",
    "to_int",
    "tracing",
    "unwindow",
    "where",
    "window",
]
