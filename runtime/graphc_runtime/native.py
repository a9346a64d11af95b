"""Loads object code into this process, with llvmlite alone: running a cached program does not import Numba."""

from __future__ import annotations

import ctypes
import weakref
from functools import cache

import llvmlite.binding as llvm

from graphc_runtime.program import Binary

# The loader aborts the process on a symbol that it cannot find, so everything that LLVM may call is named here.
_C_LIBRARY = ("memset", "memcpy", "memmove", "bzero", "fmaf", "sched_yield", "usleep")
_INTERPRETER = ("PyThread_acquire_lock", "PyThread_release_lock")


class Library:
    """`addresses` stay valid for as long as it lives."""

    def __init__(self, binary: Binary) -> None:
        _prepare()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        # An LLVM context is not thread-safe, so each library has its own.
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", llvm.create_context()), machine)
        # Held from outside, or the cycle collector could dispose of the context before the engine that uses it.
        weakref.finalize(self, self._engine.close).atexit = False
        for code in binary.objects:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.addresses: dict[str, int] = {name: self._engine.get_function_address(name) for name in binary.exports}


@cache
def _prepare() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for library, names in ((ctypes.CDLL(None), _C_LIBRARY), (ctypes.pythonapi, _INTERPRETER)):
        for name in names:
            if function := getattr(library, name, None):
                llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
