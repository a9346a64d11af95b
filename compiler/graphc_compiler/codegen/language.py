"""The language that generated kernels are written in.

A kernel reads as scalar Python. It is run once, on symbolic values, and each operation that it performs emits LLVM IR:
`vectors` and `tiles` are real loops, and a plain `for` over one of their tiles is unrolled into registers.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cached_property
from math import inf, nan
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types

from graphc_compiler.codegen import machine
from graphc_compiler.codegen.accumulators import Max, Sum
from graphc_compiler.codegen.buffers import Bool, Float32, Int32, Pointer, Uint8, nonzeros
from graphc_compiler.codegen.loops import Index, Team, exact_vectors, lookup, loop, position, tiles, vectors
from graphc_compiler.codegen.maths import erf, exp, expm1, log, log1p, mix, sigmoid, softplus, sqrt, tanh, unit_interval
from graphc_compiler.codegen.values import (
    I64,
    Emitter,
    Value,
    current,
    equal,
    maximum,
    minimum,
    to_float,
    to_int,
    where,
)
from graphc_compiler.target import Target, target_named

__all__ = [
    "Bool",
    "Float32",
    "Index",
    "Int32",
    "Kernels",
    "Max",
    "Sum",
    "Team",
    "Uint8",
    "Value",
    "equal",
    "erf",
    "exact_vectors",
    "exp",
    "expm1",
    "inf",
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
    "where",
]


class Kernels:
    """A decorator that gathers a module's kernels. Each is compiled once, however many calls there are to it."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.symbols: set[str] = set()
        self._module = ir.Module()
        self._loaded: llvm.ExecutionEngine | None = None

    def __call__(self, definition: Callable[..., None]) -> Kernel:
        kinds = [parameter.annotation for parameter in inspect.signature(definition).parameters.values()]
        parameters = [ir.PointerType() if issubclass(kind, Pointer) else I64 for kind in kinds]
        symbol = f"{definition.__module__}.{definition.__name__}"
        function = ir.Function(self._module, ir.FunctionType(ir.VoidType(), parameters), symbol)
        function.attributes.add("nounwind")
        arguments: list[Any] = []
        for kind, argument in zip(kinds, function.args, strict=True):
            if issubclass(kind, Pointer):
                argument.add_attribute("noalias")
            arguments.append(lookup(Value(argument)) if kind is Index else kind(argument))

        variables, start = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(variables).branch(start)
        emitter = Emitter(ir.IRBuilder(start), self.target)
        token = current.set(emitter)
        try:
            definition(*arguments)
        finally:
            current.reset(token)
        emitter.builder.ret_void()
        self.symbols.add(symbol)
        return Kernel(self, symbol, len(kinds))

    @cached_property
    def optimized(self) -> llvm.ModuleRef:
        return machine.optimize(str(self._module), self.target)

    @cached_property
    def object_code(self) -> bytes:
        return machine.object_code(self.optimized, self.target)

    def address(self, symbol: str) -> int:
        if self._loaded is None:
            self._loaded = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine.target_machine(self.target))
            self._loaded.add_object_file(llvm.ObjectFileRef.from_data(self.object_code))
            self._loaded.finalize_object()
        return int(self._loaded.get_function_address(symbol))


class Kernel:
    """To Numba, an external function of addresses and counts, so that no caller optimises it again."""

    def __init__(self, library: Kernels, symbol: str, arity: int) -> None:
        self.library, self.symbol, self.arity = library, symbol, arity

    @cached_property
    def _numba_type_(self) -> types.Type:
        llvm.add_symbol(self.symbol, self.library.address(self.symbol))
        return types.ExternalFunction(self.symbol, types.void(*[types.int64] * self.arity))
