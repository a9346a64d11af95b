"""The language that generated kernels are written in.

A kernel reads as scalar Python. It is run once, on symbolic values, and each operation that it performs emits LLVM IR:
`vectors` and `tiles` are real loops, and a plain `for` over one of their tiles is unrolled into registers.
"""

from math import inf, nan

from graphc_compiler.codegen.accumulators import Max, Sum, carrying
from graphc_compiler.codegen.buffers import Bool, Float32, Int32, Uint8, nonzeros
from graphc_compiler.codegen.library import Library
from graphc_compiler.codegen.loops import (
    Index,
    Team,
    counting,
    exact_vectors,
    lookup,
    loop,
    position,
    tiles,
    vectors,
    when,
)
from graphc_compiler.codegen.maths import erf, exp, expm1, log, log1p, mix, sigmoid, softplus, sqrt, tanh, unit_interval
from graphc_compiler.codegen.system import Cursor, Frame, as_long_as
from graphc_compiler.codegen.teamwork import queue
from graphc_compiler.codegen.values import Value, equal, in_order, lift, maximum, minimum, to_float, to_int, where
from graphc_compiler.target import target_named

__all__ = [
    "Bool",
    "Cursor",
    "Float32",
    "Frame",
    "Index",
    "Int32",
    "Library",
    "Max",
    "Sum",
    "Team",
    "Uint8",
    "Value",
    "as_long_as",
    "carrying",
    "counting",
    "equal",
    "erf",
    "exact_vectors",
    "exp",
    "expm1",
    "in_order",
    "inf",
    "lift",
    "log",
    "log1p",
    "lookup",
    "loop",
    "maximum",
    "minimum",
    "mix",
    "nan",
    "nonzeros",
    "position",
    "queue",
    "sigmoid",
    "softplus",
    "sqrt",
    "tanh",
    "target_named",
    "tiles",
    "to_float",
    "to_int",
    "unit_interval",
    "vectors",
    "when",
    "where",
]
