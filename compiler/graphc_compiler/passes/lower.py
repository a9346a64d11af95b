"""Turns tensors into kernels: one for each tensor that must be in memory, with all the others computed in place."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby

from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.function import Function
from graphc_compiler.ir.indexed import ScatterAdd
from graphc_compiler.ir.leaves import ConstantArray, Placeholder, learning_rate
from graphc_compiler.ir.recurrence import Carry, Final, Recurrence, Scan, Stacked, carried, loop_membership
from graphc_compiler.ir.reductions import Contract, Reduce
from graphc_compiler.ir.tensor import Origin, Tensor, topological_order
from graphc_compiler.ir.views import Place, View
from graphc_compiler.passes.kernels import (
    ROWS,
    SLOTS,
    TIME,
    Affine,
    Axis,
    Buffer,
    Item,
    Kernel,
    Repeat,
    Space,
)
from graphc_compiler.passes.materialize import choose_stored
from graphc_compiler.passes.ownership import HALVES
from graphc_compiler.passes.partition import ROWS_AHEAD, Partition, row_size
from graphc_compiler.passes.sparsity import densities
from graphc_compiler.passes.statements import Index, Statement, axes_of, flat, index_of, through
from graphc_runtime.execution.program import Feed, align

_START = Affine()
_BYTES_AHEAD = 4096
_SPACES: dict[str, Space] = {"weight": "weights", "moment": "moments", "scalar": "scalars"}


def lower(function: Function, feeds: Mapping[str, Feed], partition: Partition) -> list[Item]:
    descents = {old: found for old, new in function.updates.items() if (found := _sparse_descent(old, new, partition))}
    dense = {old: new for old, new in function.updates.items() if old not in descents}
    kept = {x: x for old, found in descents.items() for x in (old, *found)}
    function = replace(function, updates=dense | kept)
    lowering = _Lowering(function, feeds, partition)
    lowering.define_all(function.tensors())
    for name, value in function.outputs.items():
        lowering.copy(value, Buffer("output", value.dtype, row_size(value), True, "output", name))
    for name, value in function.totals.items():
        lowering.copy(value, Buffer("total", value.dtype, row_size(value), False, "totals", name))
    lowering.assign({lowering.buffers[old]: new for old, new in dense.items()}, lowering.items)
    for x in lowering.to_clear:
        lowering.clear(x, {old: rate for old, (rate, gradient) in descents.items() if gradient is x})
    return lowering.items


def _is_sparse(scatter: Tensor, partition: Partition) -> bool:
    """Whether a step can use only a small part of the table's entries."""
    return scatter.shape[0] > 2 * (partition.capacity or 1) * row_size(scatter.inputs[1])


def _sparse_descent(old: Tensor, new: Tensor, partition: Partition) -> tuple[Tensor, Tensor] | None:
    """For plain descent on a large table, `old - rate * scatter`: the rate and the scatter."""
    if new.op != Elementwise("subtract") or new.inputs[0] is not old or new.inputs[1].op != Elementwise("multiply"):
        return None
    rate, gradient = new.inputs[1].inputs
    if not isinstance(gradient.op, ScatterAdd) or not isinstance(rate.op, View):
        return None
    applies = rate.inputs[0].op == learning_rate().op and _is_sparse(gradient, partition)
    return (rate.inputs[0], gradient) if applies else None


def _label(x: Tensor) -> str:
    """What generated code calls a tensor's buffer. Names that users chose never become identifiers."""
    return (
        x.op.role
        if isinstance(x.op, Placeholder)
        else {"forward": "x", "backward": "dx", "update": "u"}[x.origin.phase]
    )


def _width(x: Tensor) -> int:
    return x.shape[-1] if x.rank > 2 else 1


class _Lowering:
    def __init__(self, function: Function, feeds: Mapping[str, Feed], partition: Partition) -> None:
        self.feeds, self.partition = feeds, partition
        tensors = function.tensors()
        self.loops = loop_membership(tensors)
        self._undefined = choose_stored(function, self.loops)
        self._densities = densities(tensors, feeds)
        self.items: list[Item] = []
        self.buffers: dict[Tensor, Buffer] = {}
        self.to_clear: dict[Tensor, list[Buffer]] = {}
        self._stacked = [x for x in tensors if isinstance(x.op, Stacked)]
        self._carries: dict[tuple[Recurrence, int], Buffer] = {}
        self._repeats = {loop: Repeat[Kernel](loop.length, loop.reverse) for loop in self.loops.values()}
        self._order = Buffer("order", "int32", 1, True, "order")
        self._row_range = [Buffer(name, "int32", 1, False, "scalars", name) for name in ("first_row", "last_row")]

    def define_all(self, tensors: Iterable[Tensor]) -> None:
        for x in tensors:
            if x in self._undefined:
                self._undefined.remove(x)
                self._define(x)

    def _define(self, x: Tensor) -> None:
        """Give `x` a buffer, and write the kernels that fill it."""
        buffer = Buffer(_label(x), x.dtype, row_size(x), x.batched, width=_width(x), density=self._densities.get(x, 1))
        match x.op:
            case Placeholder(role="data", name=name):
                self._gather_rows(x, name, buffer)
            case Placeholder(role=role, name=name):
                buffer = replace(buffer, space=_SPACES[role], key=name)
            case ConstantArray(data=data):
                buffer = replace(buffer, name="table", space="table", contents=data)
            case Reduce(kind=kind, axes=positions):
                self._reduce_axes(x, kind, positions, buffer)
            case Contract() as product:
                self._contract(x, product, buffer)
            case Place() as place:
                self._place(x, place, buffer)
            case ScatterAdd():
                buffer = self._define_scatter(x, buffer)
            case Carry(loop=loop, index=number):
                self._carries[loop, number] = buffer
                self.copy(x.inputs[0], buffer, self.items)
            case Scan(loop=loop):
                self._close_loop(x, loop)
                return
            case Stacked():
                return
            case Final(loop=loop, index=number):
                buffer = self._carries[loop, number]
            case _:
                self.copy(x, buffer)
        self.buffers[x] = buffer

    def copy(
        self, x: Tensor, buffer: Buffer, into: list[Item] | list[Kernel] | None = None, skip: Affine = _START
    ) -> None:
        axes, statement = axes_of(x.shape), Statement(self.buffers)
        index = index_of(axes)
        at = Affine.combine([(flat(x.shape, index), 1), (skip, 1)])
        statement.access("store", buffer, at, statement.value(x, index))
        self._emit(x, statement, axes, into=into)

    def assign(self, values: Mapping[Buffer, Tensor], into: list[Item] | list[Kernel]) -> None:
        """Overwrite buffers as if all at once. Fusion removes each copy that turns out not to be needed."""
        staged = {}
        for buffer, x in values.items():
            staged[buffer] = Buffer("new", x.dtype, row_size(x), x.batched)
            self.copy(x, staged[buffer], into)
        for buffer, x in values.items():
            into.append(self._duplicate(staged[buffer], buffer, x.origin))

    def _duplicate(self, source: Buffer, destination: Buffer, origin: Origin) -> Kernel:
        axis, statement = Axis(source.size), Statement(self.buffers)
        statement.access("store", destination, Affine.of(axis), statement.access("load", source, Affine.of(axis)))
        return statement.finish([ROWS, axis] if source.batched else [axis], [], origin, self.partition.single)

    def _emit(
        self,
        x: Tensor,
        statement: Statement,
        axes: Iterable[Axis],
        summed: Iterable[Axis] = (),
        *,
        whole: bool = False,
        into: list[Item] | list[Kernel] | None = None,
    ) -> None:
        if into is None:
            into = self._repeats[self.loops[x]].items if x in self.loops else self.items
        into.append(statement.finish(axes, summed, x.origin, whole or self.partition.single))

    def _gather_rows(self, x: Tensor, name: str, buffer: Buffer) -> None:
        source = Buffer("source", self.feeds[name].dtype, buffer.size, False, "data", name)
        axes, statement = axes_of(x.shape), Statement(self.buffers)
        at = flat(x.shape, index_of(axes))

        def row(ahead: int) -> int:
            # Kernels round their rows up to a tile, so they read the order past its end.
            listed = statement.access("load", self._order, Affine(offset=ahead))
            first, last = (statement.access("load", limit, _START) for limit in self._row_range)
            return statement.apply("minimum", statement.apply("add", listed, first, dtype="int32"), last, dtype="int32")

        if (
            length := source.size * source.itemsize
        ) >= self.partition.target.thresholds.long_row and self.partition.capacity:
            ahead = min(max(_BYTES_AHEAD // length, 4), ROWS_AHEAD)
            statement.access("prefetch", source, at, row(ahead), stride=source.size)
        value = statement.access("load", source, at, row(0), stride=source.size)
        if source.dtype != x.dtype:
            value = statement.apply("to_float" if x.dtype == "float32" else "to_int", value, dtype=x.dtype)
        statement.access("store", buffer, at, value)
        self._emit(x, statement, axes)

    def _reduce_axes(self, x: Tensor, kind: str, positions: tuple[int, ...], buffer: Buffer) -> None:
        every = axes_of(x.inputs[0].shape)
        summed = [every[position] for position in positions]
        axes = [axis for axis in every if axis not in summed]
        self._reduce(x, buffer, kind, axes, summed, lambda statement: statement.value(x.inputs[0], index_of(every)))

    def _contract(self, x: Tensor, product: Contract, buffer: Buffer) -> None:
        left, right = x.inputs
        named = dict(zip(product.left + product.right, axes_of(left.shape + right.shape), strict=True))
        named |= {HALVES: Axis(2, halves=True)} if HALVES in named else {}
        summed = [axis for letter, axis in named.items() if letter not in product.result]
        whole = ROWS in named.values() and x not in self.loops and self.partition.takes_whole_batch(x)

        def multiply(statement: Statement) -> int:
            factors = []
            for letters, operand in ((product.left, left), (product.right, right)):
                factor = statement.value(operand, index_of(named[letter] for letter in letters))
                if ROWS in summed and product.result[-1:] not in letters:
                    factor = self._along_rows(statement, factor, x, whole)
                factors.append(factor)
            return statement.apply("multiply", *factors)

        self._reduce(x, buffer, "sum", [named[letter] for letter in product.result], summed, multiply, whole)

    def _along_rows(self, statement: Statement, factor: int, gradient: Tensor, whole: bool) -> int:
        """Read a weight gradient's input from a transposed copy, where striding down its rows would be slow."""
        load, partition = statement.body.instructions[factor], self.partition
        rows, thresholds = partition.chunk * (partition.chunks if whole else 1), partition.target.thresholds
        if load.buffer is None or len(load.at.terms) != 1 or partition.chunk % partition.target.lanes:
            return factor
        saved = (1 - load.buffer.density) * gradient.shape[-1] / partition.target.lanes
        skips_zeros = rows >= 32 and saved >= thresholds.worth_skipping
        is_far = 4 * rows * load.buffer.size > thresholds.near_pages and gradient.shape[-1] >= partition.target.lanes
        if not skips_zeros and not is_far:
            return factor
        copy = replace(load.buffer, name=f"{load.buffer.name}_t", transposed=True)
        self.items.append(self._duplicate(load.buffer, copy, gradient.origin))
        return statement.access("load", copy, load.at)

    def _reduce(
        self,
        x: Tensor,
        buffer: Buffer,
        kind: str,
        axes: list[Axis],
        summed: list[Axis],
        term: Callable[[Statement], int],
        whole: bool = False,
    ) -> None:
        statement, at = Statement(self.buffers), flat(x.shape, index_of(axes))
        value = term(statement)
        if any(axis.extent != 1 for axis in summed):
            value = statement.apply(kind, value)
        if ROWS in summed and not (whole or self.partition.single):
            partial = replace(buffer, name="partial", partial=True)
            earlier = statement.access("load", partial, at)
            combined = statement.apply("add" if kind == "sum" else "maximum", value, earlier)
            statement.access(
                "store", partial, at, statement.apply("where", statement.argument("fresh", "bool"), value, combined)
            )
            self._emit(x, statement, axes, summed)
            statement, summed = Statement(self.buffers), [SLOTS]
            in_slot = Affine.combine([(at, 1), (Affine.of(SLOTS), align(4 * buffer.size) // 4)])
            value = statement.apply(kind, statement.access("load", partial, in_slot))
        statement.access("store", buffer, at, value)
        self._emit(x, statement, axes, summed, whole=whole)

    def _fill(self, x: Tensor, buffer: Buffer, value: float) -> None:
        axis, statement = Axis(buffer.size), Statement(self.buffers)
        statement.access("store", buffer, Affine.of(axis), statement.constant(value, x.dtype))
        self._emit(x, statement, [ROWS, axis] if x.batched else [axis])

    def _place(self, x: Tensor, place: Place, buffer: Buffer) -> None:
        overlaps = place.overlaps()
        if overlaps or sum(map(row_size, x.inputs)) < buffer.size:
            self._fill(x, buffer, place.fill)
        # Parts of one shape are written by one kernel, so that they can share what they load and compute.
        parts = zip(place.maps, x.inputs, strict=True)
        for _, (first, *others) in groupby(parts, lambda part: object() if overlaps else part[1].shape):
            axes, statement = axes_of(first[1].shape), Statement(self.buffers)
            for index_map, source in (first, *others):
                at, value = flat(x.shape, through(index_map, index_of(axes))), statement.value(source, index_of(axes))
                statement.access("accumulate" if overlaps else "store", buffer, at, value)
            self._emit(x, statement, axes)

    def _define_scatter(self, x: Tensor, buffer: Buffer) -> Buffer:
        """A large table is kept at zero between steps, by clearing only the entries that a step used."""
        is_sparse, rows = _is_sparse(x, self.partition), self.partition.capacity if x.inputs[1].batched else 1
        is_long = (rows or 1) * row_size(x.inputs[1]) > 4 * self.partition.target.thresholds.longest_sum
        total = replace(buffer, space="table") if is_sparse else buffer
        # All the values may go to one entry, so a long scatter also keeps what rounding has lost (Kahan's sum).
        lost = [replace(total, name="lost")] * (is_long and x.dtype == "float32")
        if is_sparse:
            self.to_clear[x] = [total, *lost]
        else:
            for table in (total, *lost):
                self._fill(x, table, 0)
        with self._at_each_entry(x) as (statement, index, access):
            value = statement.value(x.inputs[0], index)
            if lost:
                old, term = access("load", total), statement.apply("add", value, access("load", *lost))
                new = statement.apply("add", old, term)
                access("store", *lost, statement.apply("subtract", term, statement.apply("subtract", new, old)))
                access("store", total, new)
            else:
                access("accumulate", total, value)
        return total

    def clear(self, x: Tensor, rates: Mapping[Tensor, Tensor]) -> None:
        """Each weight in `rates` first descends along the entry, in one addition: many tiny ones would round away.

        An entry that was used twice is zero by its second visit.
        """
        with self._at_each_entry(x) as (statement, _, access):
            for weight, rate in rates.items():
                step = statement.apply("multiply", statement.value(rate, []), access("load", self.buffers[x]))
                access("accumulate", self.buffers[weight], statement.apply("negative", step))
            for table in self.to_clear[x]:
                access("store", table, statement.constant(0, x.dtype))

    @contextmanager
    def _at_each_entry(self, x: Tensor) -> Iterator[tuple[Statement, Index, Callable[..., int]]]:
        """A kernel over a scatter's values, the index of one, and a way to reach its place in a table."""
        values, indices = x.inputs
        axes, statement = axes_of(values.shape), Statement(self.buffers)
        index, split = index_of(axes), indices.rank
        entry, at = (
            statement.clamp(statement.value(indices, index[:split]), x.shape[0]),
            flat(x.shape[1:], index[split:]),
        )

        def access(op: str, table: Buffer, *value: int) -> int:
            return statement.access(op, table, at, *value, entry, stride=math.prod(x.shape[1:]))

        yield statement, index, access
        self._emit(x, statement, axes[split:], axes[:split], whole=True)

    def _close_loop(self, hub: Tensor, loop: Recurrence) -> None:
        repeat = self._repeats[loop]
        stacked = {x: x.inputs[1] for x in self._stacked if x.inputs[0] is hub}
        self.define_all(topological_order(stacked.values()))
        for x, value in stacked.items():
            self.buffers[x] = Buffer(f"{_label(value)}s", x.dtype, row_size(x), batched=True, width=_width(x))
            self.copy(value, self.buffers[x], repeat.items, Affine.combine([(Affine.of(TIME), row_size(value))]))
        self.assign({self.buffers[old]: new for old, new in carried(hub)}, repeat.items)
        self.items.append(repeat)
