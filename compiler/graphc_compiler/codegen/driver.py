"""What a generated module's Numba functions are made with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types

from graphc_compiler.codegen import machine
from graphc_compiler.codegen.intrinsics import call, call_with, int64s
from graphc_compiler.codegen.language import Kernels
from graphc_compiler.target import Target
from graphc_runtime.program import Binary

__all__ = ["call", "call_with", "entry", "int64s", "link", "stage"]

# No reference counts, exceptions or Python wrappers: the object code must run in a process without Numba.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": False}


class stage:
    """A function that only compiled code can call: it works on raw addresses."""

    def __init__(self, definition: Callable[..., Any]) -> None:
        self.definition = definition
        jitted = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(definition)
        self._numba_type_ = numba.typeof(jitted)
        self._jitted = jitted  # Numba's type holds it only weakly


class entry:
    """A C function from int64 arguments to an int64, compiled when it is linked."""

    def __init__(self, definition: Callable[..., int]) -> None:
        self.definition = definition

    def llvm_module(self) -> llvm.ModuleRef:
        arity = self.definition.__code__.co_argcount
        compiled = numba.cfunc(types.int64(*[types.int64] * arity), **_OPTIONS)(self.definition)
        module = llvm.parse_assembly(compiled.inspect_llvm())
        for symbol in (*module.functions, *module.global_variables):
            if symbol.name == compiled.native_name:
                symbol.name = self.definition.__name__
            elif not symbol.is_declaration:
                symbol.linkage = "internal"
        return module


def link(entries: list[entry], target: Target, kernels: Kernels | None = None) -> Binary:
    module, *rest = (function.llvm_module() for function in entries)
    for other in rest:
        module.link_in(other)
    code = machine.object_code(machine.without_unused(module, target), target, kernels.symbols if kernels else ())
    return Binary(
        (kernels.object_code, code) if kernels else (code,), tuple(function.definition.__name__ for function in entries)
    )
