"""Sums and maxima that stay in registers: one for each copy of a tile."""

import math
from collections.abc import Iterator
from typing import ClassVar

from llvmlite import ir

from graphc_compiler.cpu.language.loops import Index, LoopSchedule, Tile, active_lanes, counting
from graphc_compiler.cpu.language.values import (
    F32,
    F64,
    I32,
    Numeric,
    Value,
    current,
    literal,
    matched,
    maximum,
    minimum,
    shuffle,
    where,
)


class Accumulator:
    identity: ClassVar[float]

    def __init__(self) -> None:
        emitter = current.get()
        start, rest = (emitter.builder.append_basic_block() for _ in range(2))
        emitter.builder.branch(start)
        self._initializer = ir.IRBuilder(start)
        self._initializer.position_before(self._initializer.branch(rest))
        emitter.enter(rest)
        self._cells: dict[tuple[Index, ...], dict[int, ir.Value]] = {}

    def combine(self, new: Value, old: Value) -> Value:
        raise NotImplementedError

    def add(self, number: Numeric, *copy: Index, lanes: tuple[Tile, Index] | None = None) -> None:
        """Take in a value for one copy of the tile. Where the lanes run along the sum, give their tile and index."""
        emitter = current.get()
        vector = lanes is not None or any(index.lane_stride for index in copy)
        value = Value(matched(number, vector=vector)[0])
        chain = lanes[0].index(lanes[1]) if lanes else 0
        cells = self._cells.setdefault(copy, {})
        if chain not in cells:
            cells[chain] = emitter.variable(value.llvm.type)
            self._initializer.store(literal(value.llvm.type, self.identity), cells[chain])
        mask = active_lanes(lanes[1]) if lanes else None
        value = value if mask is None else where(mask, value, self.identity)
        emitter.builder.store(self.combine(value, Value(emitter.builder.load(cells[chain]))).llvm, cells[chain])

    def result(self, *copy: Index) -> Value:
        builder = current.get().builder
        total, *others = map(self._read, self._cells[copy].values())
        for other in others:
            total = self.combine(other, total)
        if not total.is_vector or any(index.lane_stride for index in copy):
            return total
        width = total.llvm.type.count
        while width > 1:
            width //= 2
            positions = ([start + lane % width for lane in range(total.llvm.type.count)] for start in (0, width))
            total = self.combine(*(Value(shuffle(total.llvm, total.llvm, half)) for half in positions))
        return Value(builder.extract_element(total.llvm, I32(0)))

    def _read(self, cell: ir.Value) -> Value:
        return Value(current.get().builder.load(cell))


class Sum(Accumulator):
    identity = 0.0

    def __init__(self) -> None:
        super().__init__()
        self._carried: dict[ir.Value, ir.Value] = {}

    def combine(self, new: Value, old: Value) -> Value:
        return old + new

    def carry(self) -> None:
        """Moves what the registers hold into float64."""
        emitter = current.get()
        builder = emitter.builder
        for cell in (cell for cells in self._cells.values() for cell in cells.values()):
            run = Value(builder.load(cell)).convert("fpext", F64)
            if cell not in self._carried:
                self._carried[cell] = emitter.variable(run.llvm.type)
                self._initializer.store(literal(run.llvm.type, 0.0), self._carried[cell])
            builder.store((run + Value(builder.load(self._carried[cell]))).llvm, self._carried[cell])
            builder.store(literal(cell.allocated_type, 0.0), cell)

    def _read(self, cell: ir.Value) -> Value:
        value = super()._read(cell)
        if cell not in self._carried:
            return value
        return (value.convert("fpext", F64) + super()._read(self._carried[cell])).convert("fptrunc", F32)


def carrying(iterations: int, *sums: Sum) -> LoopSchedule:
    """Runs a loop so many iterations at a time, and carries the sums after each run."""

    def schedule(total: Value) -> Iterator[tuple[Value, Value]]:
        for run in counting((total + (iterations - 1)) // iterations):
            yield run * iterations, minimum(run * iterations + iterations, total)
            for each in sums:
                each.carry()

    return schedule


class Max(Accumulator):
    identity = -math.inf

    def combine(self, new: Value, old: Value) -> Value:
        return maximum(new, old)
