"""Numba's side: compiling a generated module's `forward`, `backward` and `step` to object code."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba

from graphc_compiler.codegen import machine
from graphc_compiler.codegen.library import Library
from graphc_runtime.program import Binary

# No reference counts and no exceptions: the object code must run in a process without Numba.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


class njit:
    """`numba.njit` for a function that only compiled code may call, since its argument is a raw address."""

    def __init__(self, definition: Callable[..., Any]) -> None:
        # NUMBA_DISABLE_JIT is for debugging one's own code; this cannot run as Python.
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
        self._jitted = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(definition)
        numba.config.DISABLE_JIT = disabled
        self._numba_type_ = numba.typeof(self._jitted)
        self.definition = definition


def link(step: njit, library: Library) -> Binary:
    compiled = numba.cfunc(numba.void(numba.int64), **_OPTIONS)(step.definition)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == compiled.native_name:
            symbol.name = "step"
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
    code = machine.object_code(machine.without_unused(module, library.target), library.target, library.symbols)
    return Binary((library.object_code, code), ("step",))
