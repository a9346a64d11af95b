"""Numba's side: compiling a generated module's `forward`, `backward` and `step` to object code.

Numba only translates them to LLVM IR. Its own optimiser and loader would keep megabytes of every program for good.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import codegen, compiler, compiler_lock, registry, types

from graphc_compiler.cpu.language import llvm as machine
from graphc_compiler.cpu.language.library import KernelLibrary
from graphc_compiler.cpu.language.values import I64
from graphc_runtime.execution.program import Binary


class njit:
    """A function of a frame's address, which only compiled code may call. Its name is its symbol."""

    def __init__(self, definition: Callable[..., Any]) -> None:
        self.definition = definition
        self._numba_type_ = types.ExternalFunction(definition.__name__, types.int64(types.int64))


class _Untouched(codegen.CPUCodeLibrary):  # type: ignore[misc]
    """Takes the IR that Numba makes, and does nothing with it."""

    module: ir.Module

    def add_ir_module(self, module: ir.Module) -> None:
        self.module = module


def link(names: dict[str, Any]) -> Binary:
    """From the globals of a generated module."""
    library: KernelLibrary = names["library"]
    with compiler_lock.global_compiler_lock:
        modules = [_translated(value.definition) for value in names.values() if isinstance(value, njit)]
    steps = machine.object_code(modules, library.target, library.symbols)
    return Binary((library.object_code(), steps), ("step",))


def _translated(definition: Callable[..., Any]) -> str:
    typing, target = registry.cpu_target.typing_context, registry.cpu_target.target_context
    flags, output = compiler.Flags(), _Untouched(target.codegen(), definition.__name__)
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    # No reference counts and no exceptions: the object code must run in a process without Numba.
    flags.nrt, flags.error_model = False, "numpy"
    result = compiler.compile_extra(typing, target, definition, (types.int64,), types.none, flags, {}, output)

    body = output.module.get_global(result.fndesc.llvm_func_name)
    body.linkage = output.module.get_global(result.fndesc.env_name).linkage = "internal"
    entry = ir.Function(output.module, ir.FunctionType(I64, [I64]), definition.__name__)
    for function in (body, entry):
        function.attributes.add("alwaysinline")
    builder = ir.IRBuilder(entry.append_basic_block())
    target.call_conv.call_function(builder, body, types.none, (types.int64,), entry.args)
    builder.ret(I64(0))
    return str(output.module)
