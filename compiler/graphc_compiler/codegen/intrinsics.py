"""What Numba has no words for: raw addresses, atomics, the floating-point mode and the cycle counter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

I32, I64 = ir.IntType(32), ir.IntType(64)
_FLUSH_X86, _FLUSH_ARM = 0x8040, 1 << 24


def _operation(result: Any, emit: Callable[..., ir.Value | None], arity: int) -> Any:
    """An intrinsic of int64 arguments. `emit` takes the builder and those."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        value = emit(builder, *arguments)
        return context.get_dummy_value() if result is types.void else value

    typed = result(*[types.int64] * arity), generate
    definitions: list[Callable[..., Any]] = [
        lambda _: typed,
        lambda _, a: typed,
        lambda _, a, b: typed,
        lambda _, a, b, c: typed,
    ]
    return intrinsic(definitions[arity])


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _is_x86(builder: ir.IRBuilder) -> bool:
    return bool(builder.module.triple.startswith("x86"))


def _word(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.inttoptr(address, I64.as_pointer())


def _view(element: Any, llvm_element: ir.Type) -> Any:
    return _operation(types.CPointer(element), lambda builder, at: builder.inttoptr(at, llvm_element.as_pointer()), 1)


def _invoke(builder: ir.IRBuilder, code: ir.Value, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(I64, [I64] * len(arguments))
    return builder.call(builder.inttoptr(code, kind.as_pointer()), arguments)


def _pause(builder: ir.IRBuilder) -> None:
    if _is_x86(builder):
        _call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    else:
        _call(builder, "llvm.aarch64.hint", ir.VoidType(), I32(1))


def _set_float_mode(builder: ir.IRBuilder, mode: ir.Value) -> None:
    if _is_x86(builder):
        cell = cgutils.alloca_once_value(builder, builder.trunc(mode, I32))
        _call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), cell)
    else:
        _call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)


def _flush_subnormals(builder: ir.IRBuilder) -> ir.Value:
    """Also sets rounding to nearest and masks traps, so that no result depends on the caller's mode."""
    if _is_x86(builder):
        cell = cgutils.alloca_once(builder, I32)
        _call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), cell)
        mode = builder.zext(builder.load(cell), I64)
    else:
        mode = _call(builder, "llvm.aarch64.get.fpcr", I64)
    _set_float_mode(builder, I64(0x1F80 | _FLUSH_X86 if _is_x86(builder) else _FLUSH_ARM))
    return mode


def _replace_if(builder: ir.IRBuilder, at: ir.Value, old: ir.Value, new: ir.Value) -> ir.Value:
    return builder.extract_value(builder.cmpxchg(_word(builder, at), old, new, "acq_rel", "acquire"), 1)


int64s = _view(types.int64, I64)
int32s = _view(types.int32, I32)
float32s = _view(types.float32, ir.FloatType())
float64s = _view(types.float64, ir.DoubleType())

call = _operation(types.int64, _invoke, 2)
"""The function at an address, on one argument."""
call_with = _operation(types.int64, _invoke, 3)

acquire = _operation(types.int64, lambda builder, at: builder.load_atomic(_word(builder, at), "acquire", 8), 1)
release = _operation(
    types.void, lambda builder, at, new: builder.store_atomic(new, _word(builder, at), "release", 8), 2
)
exchange = _operation(
    types.int64, lambda builder, at, new: builder.atomic_rmw("xchg", _word(builder, at), new, "acq_rel"), 2
)
replace_if = _operation(types.boolean, _replace_if, 3)
pause = _operation(types.void, _pause, 0)

flush_subnormals = _operation(types.int64, _flush_subnormals, 0)
"""Returns the mode to restore."""
set_float_mode = _operation(types.void, _set_float_mode, 1)
cycle_count = _operation(types.int64, lambda builder: _call(builder, "llvm.readcyclecounter", I64), 0)
