"""The names that a generated module imports: the kernel language, and what its `step` needs."""

# ruff: noqa: F401

from math import inf, nan

from graphc_compiler.cpu.language.accumulators import Max, Sum, carrying
from graphc_compiler.cpu.language.library import KernelLibrary
from graphc_compiler.cpu.language.loops import (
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
from graphc_compiler.cpu.language.maths import (
    erf,
    exp,
    expm1,
    log,
    log1p,
    mix,
    sigmoid,
    softplus,
    sqrt,
    tanh,
    unit_interval,
)
from graphc_compiler.cpu.language.pointers import Bool, Float32, Int32, Uint8, nonzeros
from graphc_compiler.cpu.language.system import Cursor, Frame, as_long_as
from graphc_compiler.cpu.language.values import Value, equal, in_order, lift, maximum, minimum, to_float, to_int, where
from graphc_compiler.cpu.target import target_named
from graphc_compiler.cpu.threads.teamwork import dynamic
