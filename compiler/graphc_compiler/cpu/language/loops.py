"""Loops and their indices.

Iterating over one of these generators emits an LLVM loop. The Python body runs once, to emit the code for full tiles,
and once more if there is a shorter tile at the end.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

from graphc_compiler.cpu.language.values import I64, Value, current, integers, literal, maximum, minimum, to_int, where

type Count = Value | int


type LoopSchedule = Callable[[Value], Iterator[tuple[Value, Value]]]
"""From a loop's number of iterations, the ranges of them that this thread runs, in order."""


@dataclass
class Team:
    """The threads that run a kernel, and which of them this one is."""

    thread: Value
    threads: Value
    _group: Team | None = None

    def static(self, iterations: Value) -> Iterator[tuple[Value, Value]]:
        """An equal, fixed share for each thread. Nested in `in_groups`, it divides only among that group."""
        yield (self._group or self)._range(iterations)

    def in_groups(self, iterations: Value) -> Iterator[tuple[Value, Value]]:
        """Where threads outnumber iterations, a group of them takes each iteration.

        It records this thread's group, among which a `static` loop within it is then divided.
        """
        (begin, end), groups = self._range(iterations), maximum(iterations, 1)
        is_shared = iterations < self.threads
        start, stop = (((begin + step) * self.threads + groups - 1) // groups for step in (0, 1))
        self._group = Team(where(is_shared, self.thread - start, 0), where(is_shared, stop - start, 1))
        yield begin, minimum(maximum(end, begin + 1), iterations)

    def _range(self, iterations: Value) -> tuple[Value, Value]:
        return iterations * self.thread // self.threads, iterations * (self.thread + 1) // self.threads


class UnrolledCopy(NamedTuple):
    """Which of an unrolled loop's `length` copies an index is, and the distance from one copy to the next."""

    position: int
    length: int
    stride: int


@dataclass(frozen=True)
class Index:
    """A sum of multiples of run-time values, a constant, and a multiple of the lane's number."""

    terms: tuple[tuple[Value, int], ...] = ()
    offset: int = 0
    lane_stride: int = 0
    active: Count | None = None
    """How many lanes are in use. None means all."""
    copies: tuple[UnrolledCopy, ...] = ()
    """Tells a load which neighbouring loads to expect, so that it can make them together."""

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return replace(self, offset=self.offset + other)
        terms = dict(self.terms)
        for value, factor in other.terms:
            terms[value] = terms.get(value, 0) + factor
        active = other.active if self.active is None else self.active
        return Index(
            tuple(terms.items()),
            self.offset + other.offset,
            self.lane_stride + other.lane_stride,
            active,
            self.copies + other.copies,
        )

    def __mul__(self, factor: int) -> Index:
        terms = tuple((value, own * factor) for value, own in self.terms)
        copies = tuple(copy._replace(stride=copy.stride * factor) for copy in self.copies)
        return Index(terms, self.offset * factor, self.lane_stride * factor, self.active, copies)

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index | int) -> Index:
        return self + -other

    __radd__, __rmul__ = __add__, __mul__

    @property
    def by_lane(self) -> list[tuple[Value, int]]:
        """The terms whose value is a vector, which make a load a gather."""
        return [term for term in self.terms if term[0].is_vector]

    def base(self) -> Value:
        """The sum of the scalar terms. It is cached, so that equal sums are emitted once."""
        known, terms = current.get().known, tuple(term for term in self.terms if term[1] and not term[0].is_vector)
        if terms not in known:
            parts = [value.convert("sext", I64) * factor for value, factor in terms]
            known[terms] = sum(parts[1:], parts[0]) if parts else count(0)
        total: Value = known[terms]
        return total

    def value(self) -> Value:
        """The index of the first lane, without any terms that are vectors."""
        return self.base() + self.offset


class Tile(tuple[Index, ...]):
    """The indices that one iteration of a loop handles."""

    @property
    def start(self) -> Index:
        return Index(self[0].terms, self[0].offset)


def count(number: Count) -> Value:
    """A number as a run-time value."""
    return number if isinstance(number, Value) else Value(literal(I64, number))


def lookup(value: Count) -> Index:
    """A computed or loaded value, as an index into a buffer."""
    return Index(((value, 1),)) if isinstance(value, Value) else Index(offset=value)


def lane_numbers(stride: int = 1) -> Value:
    lanes = current.get().target.lanes
    return Value(integers(tuple(lane * stride for lane in range(lanes))))


def position(index: Index | int) -> Value:
    """An index as an int32."""
    index = Index() + index
    first = to_int(index.base()) + index.offset
    return first + lane_numbers(index.lane_stride) if index.lane_stride else first


@contextmanager
def when(condition: Value) -> Iterator[None]:
    emitter = current.get()
    body, after = (emitter.builder.append_basic_block() for _ in range(2))
    emitter.builder.cbranch(condition.llvm, body, after)
    emitter.enter(body)
    yield
    emitter.builder.branch(after)
    emitter.enter(after)


def _counter(begin: Count, end: Count, step: int) -> Iterator[Index]:
    """Emits `for i in range(begin, end, step)`."""
    if isinstance(begin, int) and isinstance(end, int) and end - begin <= step:
        yield from [Index(offset=begin)] if begin < end else []
        return
    emitter = current.get()
    builder = emitter.builder
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.cbranch((count(begin) < end).llvm, body, after)
    emitter.enter(body)
    counter = Value(builder.phi(I64))
    yield lookup(counter)
    following = counter + step
    counter.llvm.add_incoming(count(begin).llvm, before)
    counter.llvm.add_incoming(following.llvm, builder.block)
    builder.cbranch((following < end).llvm, body, after)
    emitter.enter(after)


def _iterations(
    extent: int, size: int, until: Count | None, schedule: LoopSchedule | None
) -> Iterator[tuple[Index, int]]:
    """The start and length of each iteration.

    `extent` is the size that is known when compiling, and `until` a bound at run time, which the last tile may overrun.
    """
    end = extent if until is None else until
    if not schedule:
        yield from _iterations_between(0, end, extent, size)
        return
    for first, last in schedule((count(end) + (size - 1)) // size):
        yield from _iterations_between(first * size, last * size, extent, size)


def _iterations_between(begin: Count, end: Count, extent: int, size: int) -> Iterator[tuple[Index, int]]:
    whole = extent - extent % size
    if whole:
        stop = end if whole == extent else minimum(end, whole) if isinstance(end, Value) else whole
        for start in _counter(begin, stop, size):
            yield start, size
    if whole < extent:
        with nullcontext() if isinstance(end, int) else when((count(begin) <= whole) & (end > whole)):
            yield Index(offset=whole), extent - whole


def counting(end: Count, *, reverse: bool = False) -> Iterator[Value]:
    """The numbers below `end`."""
    for index in _counter(0, end, 1):
        yield end - 1 - index.base() if reverse else index.base()


def loop(extent: int, until: Count | None = None, schedule: LoopSchedule | None = None) -> Iterator[Index]:
    """One value at a time."""
    for start, _ in _iterations(extent, 1, until, schedule):
        yield start


def tiles(extent: int, size: int, until: Count | None = None, schedule: LoopSchedule | None = None) -> Iterator[Tile]:
    """`size` values at a time."""
    for start, length in _iterations(extent, size, until, schedule):
        yield Tile(replace(start + copy, copies=(UnrolledCopy(copy, length, 1),)) for copy in range(length))


def vectors(extent: int, size: int, until: Count | None = None, schedule: LoopSchedule | None = None) -> Iterator[Tile]:
    """`size` vectors at a time."""
    lanes = current.get().target.lanes
    for start, length in _iterations(extent, size * lanes, until, schedule):
        yield Tile(
            replace(start + offset, lane_stride=1, active=None if offset + lanes <= length else length - offset)
            for offset in range(0, length, lanes)
        )


def exact_vectors(until: Value, size: int, schedule: LoopSchedule | None = None) -> Iterator[Tile]:
    """Unlike `vectors`, never overruns: after the full tiles come single vectors, with lanes past `until` masked.

    The `schedule` covers only the full tiles, so it must not be one that divides work among threads.
    """
    lanes = current.get().target.lanes
    whole = until // (size * lanes) * (size * lanes)
    for first, last in schedule(whole // (size * lanes)) if schedule else [(count(0), whole // (size * lanes))]:
        for start in _counter(first * (size * lanes), last * (size * lanes), size * lanes):
            yield Tile(replace(start + copy * lanes, lane_stride=1) for copy in range(size))
    for start in _counter(whole, until, lanes):
        yield Tile([replace(start, lane_stride=1, active=until - start.base())])


def active_lanes(index: Index) -> Value | None:
    """A mask of the lanes in use, or None if all are."""
    if index.active is None:
        return None
    known = current.get().known
    if ("active", index.active) not in known:
        known["active", index.active] = lane_numbers() < to_int(count(index.active))
    mask: Value = known["active", index.active]
    return mask
