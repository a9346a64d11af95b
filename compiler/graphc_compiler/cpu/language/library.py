"""Compiles functions of the kernel language, and makes them callable from one another and from Numba."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from llvmlite import ir

from graphc_compiler.cpu.language import llvm as machine
from graphc_compiler.cpu.language.loops import Count, Index, count, lookup
from graphc_compiler.cpu.language.pointers import Pointer
from graphc_compiler.cpu.language.system import Frame
from graphc_compiler.cpu.language.values import I64, Emitter, Value, current
from graphc_compiler.cpu.target import Target
from graphc_runtime.execution.program import Binary

_LONGEST_INLINED = 100
"""In LLVM instructions."""


class KernelLibrary:
    """One LLVM module. Its methods are decorators, which add a function to it."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.symbols: list[str] = []
        self._module = ir.Module()

    def interleaved(self, interleave: int) -> Callable[[Callable[..., None]], Routine]:
        """For a kernel whose vectors span several registers, so that one's latency hides behind the others' work."""
        return partial(self.kernel, interleave=interleave)

    def kernel(self, definition: Callable[..., Value | None], interleave: int = 1) -> Routine:
        """A function for this library's own use. It is compiled once, however many calls there are to it."""
        function = self._define(definition, interleave)
        function.linkage = "internal"
        return Routine(function)

    def routine(self, definition: Callable[..., Value | None], *attributes: str) -> Routine:
        """A function for other code to call."""
        function = self._define(definition, attributes=attributes)
        self.symbols.append(function.name)
        return Routine(function)

    def unoptimized_routine(self, definition: Callable[..., Value | None]) -> Routine:
        """For a routine whose kernels take so long that optimising the code between them would only slow compiling."""
        return self.routine(definition, "noinline", "optnone")

    def _define(
        self, definition: Callable[..., Value | None], interleave: int = 1, attributes: Sequence[str] = ()
    ) -> ir.Function:
        """Runs the definition on symbolic arguments, of the types that it is annotated with."""
        kinds = [parameter.annotation for parameter in inspect.signature(definition, eval_str=True).parameters.values()]
        parameters = [ir.PointerType() if issubclass(kind, Pointer) else I64 for kind in kinds]
        function = ir.Function(self._module, ir.FunctionType(I64, parameters), definition.__name__)
        for attribute in ("nounwind", *attributes):
            function.attributes.add(attribute)
        variables, start = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(variables).branch(start)
        emitter = Emitter(ir.IRBuilder(start), replace(self.target, lanes=interleave * self.target.lanes))
        token = current.set(emitter)
        try:
            result = definition(*map(_argument, kinds, function.args, strict=True))
        finally:
            current.reset(token)
        if sum(len(block.instructions) for block in function.blocks) > _LONGEST_INLINED:
            function.attributes.add("noinline")
        emitter.builder.ret(I64(0) if result is None else result.llvm)
        return function

    def __str__(self) -> str:
        return str(self._module)

    def object_code(self) -> bytes:
        return machine.object_code([str(self)], self.target)

    def binary(self) -> Binary:
        return Binary((self.object_code(),), tuple(self.symbols))


def _argument(kind: type, argument: ir.Argument) -> Any:
    if issubclass(kind, Pointer):
        argument.add_attribute("noalias")
        return kind(argument)
    value = Value(argument)
    return lookup(value) if kind is Index else Frame(value) if kind is Frame else value


class Routine:
    """A compiled function, which others of the library, and Numba's, can call."""

    def __init__(self, function: ir.Function) -> None:
        self._function = function

    def __call__(self, *arguments: Count | Frame) -> Value:
        """From another function of the library. A pointer is given as its address."""
        builder = current.get().builder
        values = (count(each.address if isinstance(each, Frame) else each).llvm for each in arguments)
        pairs = zip(values, self._function.args, strict=True)
        typed = [x if to.type == I64 else builder.inttoptr(x, to.type) for x, to in pairs]
        inlines = "noinline" not in self._function.attributes and "optnone" not in builder.function.attributes
        return Value(builder.call(self._function, typed, attrs=["alwaysinline"] * inlines))

    @cached_property
    def _numba_type_(self) -> Any:
        """To Numba it is an external function, which no caller optimises again."""
        from numba import types

        return types.ExternalFunction(self._function.name, types.int64(*[types.int64] * len(self._function.args)))
