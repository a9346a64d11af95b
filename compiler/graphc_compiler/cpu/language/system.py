"""What code around the kernels needs: raw memory, atomics, control flow, calls, and the processor's modes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from llvmlite import ir

from graphc_compiler.cpu.language.loops import Count, Index, count, counting, lookup, when
from graphc_compiler.cpu.language.values import I32, I64, Numeric, Value, current, equal, literal, minimum
from graphc_runtime.execution import frame as at

_X86_MODE = 0x9FC0
"""Round to nearest, trap nothing, and treat subnormals as zero."""
_ARM_MODE = 1 << 24
_MASK_WORDS = 16
"""The size of an affinity mask, which has a bit for each core. On a machine with more cores, asking for it fails."""


class RawArray:
    """Values at an address that is known at run time."""

    def __init__(self, address: Value, element: ir.Type = I64) -> None:
        self.__dict__.update(address=address, element=element)

    address: Value
    element: ir.Type

    def __getitem__(self, index: Count) -> Value:
        return Value(current.get().builder.load(self._pointer(index)))

    def __setitem__(self, index: Count, number: Numeric) -> None:
        current.get().builder.store(self._typed(number), self._pointer(index))

    def acquire(self, index: Count) -> Value:
        return Value(current.get().builder.load_atomic(self._pointer(index), "acquire", 8))

    def release(self, index: Count, number: Numeric) -> None:
        current.get().builder.store_atomic(self._typed(number), self._pointer(index), "release", 8)

    def exchange(self, index: Count, number: Numeric) -> Value:
        return Value(current.get().builder.atomic_rmw("xchg", self._pointer(index), self._typed(number), "acq_rel"))

    def compare_and_swap(self, index: Count, old: Numeric, new: Numeric) -> Value:
        """Whether it held `old`, and so now holds `new`."""
        builder = current.get().builder
        outcome = builder.cmpxchg(self._pointer(index), self._typed(old), self._typed(new), "acq_rel", "acquire")
        return Value(builder.extract_value(outcome, 1))

    def _pointer(self, index: Count) -> ir.Value:
        builder = current.get().builder
        return builder.gep(builder.inttoptr(self.address.llvm, self.element.as_pointer()), [count(index).llvm])

    def _typed(self, number: Numeric) -> ir.Value:
        return number.llvm if isinstance(number, Value) else literal(self.element, number)


class Frame(RawArray):
    """The words that `graphc_runtime.execution.frame` names, as attributes."""

    def __getattr__(self, name: str) -> Value:
        return self[getattr(at, name.upper())]

    def __setattr__(self, name: str, number: Numeric) -> None:
        self[getattr(at, name.upper())] = number

    def port(self, number: int) -> Value:
        return self[at.PORTS + number]


class Variable:
    """An int64 that can change within a loop or a branch."""

    def __init__(self, initial: Count) -> None:
        self._cell = current.get().variable(I64)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(current.get().builder.load(self._cell))

    @value.setter
    def value(self, number: Count) -> None:
        current.get().builder.store(count(number).llvm, self._cell)


class Cursor:
    """A loop that is run a few iterations at a time, each time from where it stopped."""

    def __init__(self) -> None:
        self._next = Variable(0)

    def take(self, iterations: int, extent: int) -> Iterator[Index]:
        first = self._next.value
        self._next.value = end = minimum(first + iterations, extent)
        for iteration in counting(end - first):
            yield lookup(first + iteration)


@contextmanager
def forever() -> Iterator[Callable[[Value], None]]:
    """A loop, and a function that leaves it if a condition holds."""
    emitter = current.get()
    builder = emitter.builder
    body, after = builder.append_basic_block(), builder.append_basic_block()

    def leave_if(condition: Value) -> None:
        rest = builder.append_basic_block()
        builder.cbranch(condition.llvm, after, rest)
        emitter.enter(rest)

    builder.branch(body)
    emitter.enter(body)
    yield leave_if
    builder.branch(body)
    emitter.enter(after)


def as_long_as(condition: Callable[[], Value]) -> Iterator[None]:
    """A loop that ends when the condition gives zero."""
    with forever() as leave_if:
        leave_if(equal(condition(), 0))
        yield


def call(function: str | Value, *arguments: Count) -> None:
    """A function of this library or of C's by its name, or any by its address. The result is dropped."""
    emitter, values = current.get(), [count(argument).llvm for argument in arguments]
    if isinstance(function, str):
        emitter.intrinsic(function, I64, *values)
    else:
        kind = ir.FunctionType(ir.VoidType(), [I64] * len(values))
        emitter.builder.call(emitter.builder.inttoptr(function.llvm, kind.as_pointer()), values)


def processor() -> Value:
    """The number of the core that this thread is on, where the system tells."""
    emitter = current.get()
    return Value(emitter.intrinsic("sched_getcpu", I32)).convert("sext", I64) if emitter.target.is_linux else count(-1)


def leave_processor(number: Value) -> None:
    """Moves this thread to another of the cores that it may use, and then restores its affinity."""
    emitter = current.get()
    if not emitter.target.is_linux:
        return
    allowed = RawArray(Value(emitter.builder.ptrtoint(emitter.variable(I64, _MASK_WORDS), I64)))
    failed = emitter.intrinsic("sched_getaffinity", I32, I64(0), I64(8 * _MASK_WORDS), allowed.address.llvm)
    with when(equal(Value(failed), 0)):
        word = allowed[number >> 6]
        for bits in (word & ~(1 << (number & 63)), word):
            allowed[number >> 6] = bits
            call("sched_setaffinity", 0, 8 * _MASK_WORDS, allowed.address)


def pause() -> None:
    emitter = current.get()
    name, *arguments = ("llvm.x86.sse2.pause",) if emitter.target.is_x86 else ("llvm.aarch64.hint", I32(1))
    emitter.intrinsic(name, ir.VoidType(), *arguments)


def microseconds() -> Value:
    emitter = current.get()
    time = Value(emitter.builder.ptrtoint(emitter.variable(I64, 2), I64))
    call("gettimeofday", time, 0)
    return RawArray(time)[0] * 10**6 + RawArray(time, I32)[2].convert("sext", I64)


def cycle_count() -> Value:
    return Value(current.get().intrinsic("llvm.readcyclecounter", I64))


@contextmanager
def flushing_subnormals() -> Iterator[None]:
    """Subnormals are slow, and no result should depend on the caller's mode, which is put back afterwards."""
    emitter, void = current.get(), ir.VoidType()
    if emitter.target.is_x86:
        callers, own = emitter.variable(I32), emitter.variable(I32)
        emitter.intrinsic("llvm.x86.sse.stmxcsr", void, callers)
        emitter.builder.store(I32(_X86_MODE), own)
        setter = "llvm.x86.sse.ldmxcsr"
    else:
        callers, own, setter = emitter.intrinsic("llvm.aarch64.get.fpcr", I64), I64(_ARM_MODE), "llvm.aarch64.set.fpcr"
    emitter.intrinsic(setter, void, own)
    yield
    emitter.intrinsic(setter, void, callers)
