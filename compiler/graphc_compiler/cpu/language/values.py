"""A typed layer over llvmlite's builder: numbers and vectors with operators."""

import ctypes
import math
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from llvmlite import ir

from graphc_compiler.cpu.target import Target

F32, F64 = ir.FloatType(), ir.DoubleType()
I64, I32, I8, BOOL = ir.IntType(64), ir.IntType(32), ir.IntType(8), ir.IntType(1)
type Numeric = Value | float


@dataclass
class Emitter:
    """The function being built."""

    builder: ir.IRBuilder
    target: Target
    known: dict[Any, Any] = field(default_factory=dict)
    """What the current block has already computed."""

    def enter(self, block: ir.Block) -> None:
        self.builder.position_at_end(block)
        self.known.clear()

    def variable(self, kind: ir.Type, count: int | None = None) -> ir.Value:
        builder = ir.IRBuilder()
        builder.position_at_start(self.builder.function.entry_basic_block)
        return builder.alloca(kind, count)

    def intrinsic(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        module = self.builder.module
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(result, [argument.type for argument in arguments]), name)
        return self.builder.call(module.globals[name], arguments)


current: ContextVar[Emitter] = ContextVar("emitter")


def element_of(kind: ir.Type) -> ir.Type:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def _is_real(value: ir.Value) -> bool:
    return not isinstance(element_of(value.type), ir.IntType)


def shaped(element: ir.Type, like: ir.Type) -> ir.Type:
    return ir.VectorType(element, like.count) if isinstance(like, ir.VectorType) else element


def mangle(kind: ir.Type) -> str:
    name = "f32" if element_of(kind) == F32 else str(element_of(kind))
    return f"v{kind.count}{name}" if isinstance(kind, ir.VectorType) else name


def literal(kind: ir.Type, value: float) -> ir.Value:
    if isinstance(element_of(kind), ir.IntType):
        value = int(value) - 2**64 * (value >= 2**63)
    elif element_of(kind) == F32:
        value = ctypes.c_float(value).value  # which is infinite if it is too large
    return _constant(kind, value, math.copysign(1, value))


@cache
def _constant(kind: ir.Type, value: float, sign: float) -> ir.Value:
    """Shared, because llvmlite is slow to print a constant but does it only once. `sign` keeps -0.0 apart from 0.0."""
    return ir.Constant(kind, value)


@cache
def integers(values: tuple[int, ...]) -> ir.Value:
    return ir.Constant(ir.VectorType(I32, len(values)), list(values))


def shuffle(left: ir.Value, right: ir.Value, positions: Sequence[int]) -> ir.Value:
    return current.get().builder.shuffle_vector(left, right, integers(tuple(positions)))


class Value:
    """A float32, an integer or a truth value: one, or one for each lane. Operands are widened to match."""

    __slots__ = ("llvm",)

    def __init__(self, llvm: ir.Value) -> None:
        self.llvm = llvm

    @property
    def is_vector(self) -> bool:
        return isinstance(self.llvm.type, ir.VectorType)

    @property
    def is_real(self) -> bool:
        return _is_real(self.llvm)

    def widened(self) -> Value:
        if self.is_vector:
            return self
        emitter = current.get()
        if self not in emitter.known:
            lanes = emitter.target.lanes
            empty = ir.Constant(ir.VectorType(self.llvm.type, lanes), ir.Undefined)
            first = emitter.builder.insert_element(empty, self.llvm, I32(0))
            emitter.known[self] = Value(shuffle(first, empty, [0] * lanes))
        wide: Value = emitter.known[self]
        return wide

    def convert(self, instruction: str, element: ir.Type) -> Value:
        return Value(getattr(current.get().builder, instruction)(self.llvm, shaped(element, self.llvm.type)))

    def __add__(self, other: Numeric) -> Value:
        return _arithmetic("fadd", "add", self, other)

    def __sub__(self, other: Numeric) -> Value:
        return _arithmetic("fsub", "sub", self, other)

    def __rsub__(self, other: Numeric) -> Value:
        return _arithmetic("fsub", "sub", other, self)

    def __mul__(self, other: Numeric) -> Value:
        return _arithmetic("fmul", "mul", self, other)

    def __truediv__(self, other: Numeric) -> Value:
        return _arithmetic("fdiv", "udiv", self, other)

    def __rtruediv__(self, other: Numeric) -> Value:
        return _arithmetic("fdiv", "udiv", other, self)

    def __and__(self, other: Numeric) -> Value:
        return _arithmetic("", "and_", self, other)

    def __or__(self, other: Numeric) -> Value:
        return _arithmetic("", "or_", self, other)

    def __xor__(self, other: Numeric) -> Value:
        return _arithmetic("", "xor", self, other)

    def __lshift__(self, other: Numeric) -> Value:
        return _arithmetic("", "shl", self, other)

    def __rlshift__(self, other: Numeric) -> Value:
        return _arithmetic("", "shl", other, self)

    def __rshift__(self, other: Numeric) -> Value:
        """Shifts zeros in."""
        return _arithmetic("", "lshr", self, other)

    __radd__, __rmul__, __rand__, __ror__ = __add__, __mul__, __and__, __or__
    __floordiv__ = __truediv__

    def __neg__(self) -> Value:
        builder = current.get().builder
        return Value(builder.fneg(self.llvm, flags=("contract",))) if self.is_real else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return self.call("fabs")

    def __lt__(self, other: Numeric) -> Value:
        return compare("<", self, other)

    def __le__(self, other: Numeric) -> Value:
        return compare("<=", self, other)

    def __gt__(self, other: Numeric) -> Value:
        return compare(">", self, other)

    def __ge__(self, other: Numeric) -> Value:
        return compare(">=", self, other)

    def call(self, intrinsic: str, *more: ir.Value) -> Value:
        kind = self.llvm.type
        return Value(current.get().intrinsic(f"llvm.{intrinsic}.{mangle(kind)}", kind, self.llvm, *more))


def lift(number: Numeric) -> Value:
    if isinstance(number, Value):
        return number
    return Value(literal(BOOL if isinstance(number, bool) else I32 if isinstance(number, int) else F32, number))


def matched(*numbers: Numeric, vector: bool = False) -> list[ir.Value]:
    """The operands with one type: that of the values among them, as a vector if any is one."""
    values = [number for number in numbers if isinstance(number, Value)] or [lift(numbers[0])]
    vector = vector or any(value.is_vector for value in values)
    kind = element_of(values[0].llvm.type)
    kind = ir.VectorType(kind, current.get().target.lanes) if vector else kind
    return [(n.widened() if vector else n).llvm if isinstance(n, Value) else literal(kind, n) for n in numbers]


def _arithmetic(real: str, integer: str, left: Numeric, right: Numeric) -> Value:
    builder, (a, b) = current.get().builder, matched(left, right)
    # Only `contract`, which allows fused multiply-adds: NaN, infinity and the order of sums all stay as written.
    return Value(getattr(builder, real)(a, b, flags=("contract",)) if _is_real(a) else getattr(builder, integer)(a, b))


def compare(relation: str, left: Numeric, right: Numeric) -> Value:
    builder, (a, b) = current.get().builder, matched(left, right)
    if not _is_real(a):
        return Value(builder.icmp_signed(relation, a, b))
    return Value((builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered)(relation, a, b))


def equal(left: Numeric, right: Numeric) -> Value:
    return compare("==", left, right)


def where(condition: Numeric, chosen: Numeric, otherwise: Numeric) -> Value:
    test = lift(condition)
    options = matched(chosen, otherwise, vector=test.is_vector)
    if isinstance(options[0].type, ir.VectorType) and not test.is_vector:
        test = _in_every_lane(test)
    return Value(current.get().builder.select(test.llvm, *options))


def _in_every_lane(test: Value) -> Value:
    """LLVM makes a branch of each select on a scalar, so the scalar's origin is hidden from it."""
    known = current.get().known
    if (test, "lanes") not in known:
        ones = test.convert("sext", I32).convert("bitcast", F32).widened()
        known[test, "lanes"] = ones.call("arithmetic.fence").convert("bitcast", I32) < 0
    mask: Value = known[test, "lanes"]
    return mask


def in_order() -> None:
    """Keeps LLVM from mixing what comes before with what follows. It is no instruction."""
    current.get().builder.fence("seq_cst", "singlethread")


def maximum(left: Numeric, right: Numeric) -> Value:
    """Keeps a NaN on the left, and is one instruction on x86."""
    return where(compare("<", left, right), right, left)


def minimum(left: Numeric, right: Numeric) -> Value:
    return where(compare("<", right, left), right, left)


def to_float(number: Numeric) -> Value:
    value = lift(number)
    if element_of(value.llvm.type) == BOOL:
        return where(value, 1.0, 0.0)
    return to_int(value).convert("sitofp", F32)


def to_int(number: Numeric) -> Value:
    value = lift(number)
    if value.is_real:
        # Out of range, or from a padding row's garbage, the plain conversion is poison, which no clamp could make safe.
        return minimum(maximum(-(2.0**31), value), 2.0**31 - 128).convert("fptosi", I32)
    return value.convert("trunc" if element_of(value.llvm.type) == I64 else "zext", I32)
