"""Loads object code into this process, with llvmlite alone: running a cached program does not import Numba."""

import ctypes
import weakref
from functools import cache

import llvmlite.binding as llvm

from graphc_runtime.execution.program import C_SYMBOLS, Binary


class LoadedBinary:
    """A binary in this process. The `addresses` of its exports stay valid for as long as this object lives."""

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
    for name in C_SYMBOLS:
        # This is the whole process's symbols, the C library's too.
        if function := getattr(ctypes.pythonapi, name, None):
            llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
