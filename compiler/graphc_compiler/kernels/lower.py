"""Turns the tensor IR into kernels: one for each tensor that is stored, over the whole batch."""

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
from graphc_compiler.ir.reductions import Contract, Reduce, SplitContract
from graphc_compiler.ir.tensor import Tensor, topological_order
from graphc_compiler.ir.views import Place, View
from graphc_compiler.kernels.buffers import LAST_ROW, ORDER_OFFSET, ROW_ORDER, Buffer, Space
from graphc_compiler.kernels.builder import (
    KernelBuilder,
    Subscripts,
    axes_of,
    copy_kernel,
    mapped,
    row_major,
    subscripts,
)
from graphc_compiler.kernels.indexing import ROWS, TIME, Affine, Axis
from graphc_compiler.kernels.kernel import Item, Kernel, ProductSize, TimeLoop
from graphc_compiler.kernels.materialize import choose_stored
from graphc_compiler.kernels.sparsity import densities
from graphc_runtime.execution.program import Element, Feed

_START = Affine()
_SPACES: dict[str, Space] = {"weight": "weights", "moment": "moments", "scalar": "scalars"}


def lower(function: Function, feeds: Mapping[str, Feed], capacity: int | None, longest_scatter: int) -> list[Item]:
    """`capacity` is the most rows in a batch. A scatter of over `longest_scatter` values gets a compensated sum."""
    sparse = {old: found for old, new in function.updates.items() if (found := _sparse_descent(old, new, capacity))}
    dense = {old: new for old, new in function.updates.items() if old not in sparse}
    # A sparse update is made from its parts, so those must be computed, and its result must not.
    parts = {x: x for old, found in sparse.items() for x in (old, *found)}
    function = replace(function, updates=dense | parts)
    lowering = _Lowering(function, feeds, capacity, longest_scatter)
    lowering.define_all(function.tensors())
    for name, value in function.outputs.items():
        lowering.copy(value, Buffer("output", Element(value.dtype), value.row_size, True, "output", name))
    for name, value in function.totals.items():
        lowering.copy(value, Buffer("total", Element(value.dtype), value.row_size, False, "totals", name))
    lowering.assign({lowering.buffers[old]: new for old, new in dense.items()}, lowering.items)
    for scatter in lowering.to_clear:
        lowering.clear(scatter, {old: rate for old, (rate, gradient) in sparse.items() if gradient is scatter})
    return lowering.items


def _is_sparse(scatter: Tensor, capacity: int | None) -> bool:
    """Whether a batch can touch only a small part of the table's entries."""
    return scatter.shape[0] > 2 * (capacity or 1) * scatter.inputs[1].row_size


def _sparse_descent(old: Tensor, new: Tensor, capacity: int | None) -> tuple[Tensor, Tensor] | None:
    """Matches plain SGD on a large embedding, `old - rate * scatter`, and gives the rate and the scatter."""
    if new.op != Elementwise("subtract") or new.inputs[0] is not old or new.inputs[1].op != Elementwise("multiply"):
        return None
    rate, gradient = new.inputs[1].inputs
    if not isinstance(gradient.op, ScatterAdd) or not isinstance(rate.op, View):
        return None
    applies = rate.inputs[0].op == learning_rate().op and _is_sparse(gradient, capacity)
    return (rate.inputs[0], gradient) if applies else None


def _label(x: Tensor) -> str:
    """The name of a tensor's buffer."""
    if isinstance(x.op, Placeholder):
        return x.op.role
    return {"forward": "x", "backward": "dx", "update": "u"}[x.origin.phase]


def _buffer_for(x: Tensor, name: str) -> Buffer:
    return Buffer(name, Element(x.dtype), x.row_size, x.batched, width=x.shape[-1] if x.rank > 2 else 1)


class _Lowering:
    def __init__(
        self, function: Function, feeds: Mapping[str, Feed], capacity: int | None, longest_scatter: int
    ) -> None:
        self._feeds, self._capacity, self._longest_scatter = feeds, capacity, longest_scatter
        tensors = function.tensors()
        self.items: list[Item] = []
        self.buffers: dict[Tensor, Buffer] = {}
        self.to_clear: dict[Tensor, list[Buffer]] = {}
        """The persistent buffers of each sparse scatter, which the step must leave at zero."""
        self._loops = loop_membership(tensors)
        self._undefined = choose_stored(function, self._loops)
        self._densities = densities(tensors, feeds)
        self._stacked = [x for x in tensors if isinstance(x.op, Stacked)]
        self._carries: dict[tuple[Recurrence, int], Buffer] = {}
        self._time_loops = {loop: TimeLoop[Kernel](loop.length, loop.reverse) for loop in self._loops.values()}

    def define_all(self, tensors: Iterable[Tensor]) -> None:
        for x in tensors:
            if x in self._undefined:
                self._undefined.remove(x)
                self._define(x)

    def _define(self, x: Tensor) -> None:
        """Gives `x` a buffer, and writes the kernels that fill it."""
        buffer = replace(_buffer_for(x, _label(x)), density=self._densities.get(x, 1))
        match x.op:
            case Placeholder(role="data", name=name):
                self._gather_rows(x, name, buffer)
            case Placeholder(role=role, name=name):
                buffer = replace(buffer, space=_SPACES[role], key=name)
            case ConstantArray(data=data):
                buffer = replace(buffer, name="table", space="persistent", contents=data)
            case Reduce() as reduction:
                self._reduce(x, reduction, buffer)
            case Contract() as product:
                self._contract(x, product, buffer)
            case Place() as place:
                self._place(x, place, buffer)
            case ScatterAdd():
                buffer = self._scatter(x, buffer)
            case Carry(loop=loop, index=number):
                self._carries[loop, number] = buffer
                self.copy(x.inputs[0], buffer, self.items)
            case Scan(loop=loop):
                self._close_loop(x, loop)
                return
            case Stacked():
                return  # closing its loop gave it a buffer
            case Final(loop=loop, index=number):
                buffer = self._carries[loop, number]
            case _:
                self.copy(x, buffer)
        self.buffers[x] = buffer

    def _home(self, x: Tensor) -> list[Item] | list[Kernel]:
        """The list that the kernels of `x` belong in."""
        return self._time_loops[self._loops[x]].kernels if x in self._loops else self.items

    def copy(
        self, x: Tensor, buffer: Buffer, into: list[Item] | list[Kernel] | None = None, start: Affine = _START
    ) -> None:
        """Computes `x` into each row of the buffer, from `start` on."""
        axes, builder = axes_of(x.shape), KernelBuilder(self.buffers)
        at = Affine.combine([(row_major(x.shape, subscripts(axes)), 1), (start, 1)])
        builder.access("store", buffer, at, builder.value(x, subscripts(axes)))
        (self._home(x) if into is None else into).append(builder.finish(axes, [], x.origin))

    def assign(self, values: Mapping[Buffer, Tensor], into: list[Item] | list[Kernel]) -> None:
        """Overwrites buffers as if all at once, through temporaries. Fusion removes those that are not needed."""
        temporaries = {buffer: Buffer("new", buffer.element, x.row_size, x.batched) for buffer, x in values.items()}
        for buffer, x in values.items():
            self.copy(x, temporaries[buffer], into)
        for buffer, x in values.items():
            into.append(copy_kernel(temporaries[buffer], buffer, x.origin))

    def _gather_rows(self, x: Tensor, name: str, buffer: Buffer) -> None:
        """Copies the batch's rows out of the data."""
        source = Buffer("source", Element(self._feeds[name].dtype), buffer.size, False, "data", name)
        axes, builder = axes_of(x.shape), KernelBuilder(self.buffers)
        at = row_major(x.shape, subscripts(axes))
        listed, offset, last = (builder.access("load", each, _START) for each in (ROW_ORDER, ORDER_OFFSET, LAST_ROW))
        # A target may round the batch up with padding rows, which must not be looked for outside the data.
        row = builder.apply("add", listed, offset, element=Element.INT32)
        row = builder.apply("minimum", row, last, element=Element.INT32)
        value = builder.access("load", source, at, row, stride=source.size)
        if source.element != buffer.element:
            value = builder.apply("to_float" if x.dtype == "float32" else "to_int", value, element=buffer.element)
        builder.access("store", buffer, at, value)
        self.items.append(builder.finish(axes, [], x.origin))

    def _reduce(self, x: Tensor, reduction: Reduce, buffer: Buffer) -> None:
        every, builder = axes_of(x.inputs[0].shape), KernelBuilder(self.buffers)
        summed = [every[position] for position in reduction.axes]
        axes = [axis for axis in every if axis not in summed]
        term = builder.value(x.inputs[0], subscripts(every))
        self._home(x).append(_reduction_kernel(builder, reduction.kind, term, axes, summed, x, buffer))

    def _contract(self, x: Tensor, product: Contract, buffer: Buffer) -> None:
        (left, right), builder = x.inputs, KernelBuilder(self.buffers)
        named = dict(zip(product.left + product.right, axes_of(left.shape + right.shape), strict=True))
        if isinstance(product, SplitContract) and product.part in named:
            named[product.part] = replace(named[product.part], owned=True)
        axes = [named[letter] for letter in product.result]
        summed = [axis for axis in named.values() if axis not in axes]
        operands = (left, product.left), (right, product.right)
        factors = [builder.value(operand, subscripts(named[each] for each in letters)) for operand, letters in operands]
        kernel = _reduction_kernel(builder, "sum", builder.apply("multiply", *factors), axes, summed, x, buffer)
        self._home(x).append(replace(kernel, product=ProductSize.of(x)))

    def _fill(self, x: Tensor, buffer: Buffer, value: float) -> None:
        axis, builder = Axis(buffer.size), KernelBuilder(self.buffers)
        builder.access("store", buffer, Affine.of(axis), builder.constant(value, buffer.element))
        self._home(x).append(builder.finish([ROWS, axis] if x.batched else [axis], [], x.origin))

    def _place(self, x: Tensor, place: Place, buffer: Buffer) -> None:
        overlaps = place.overlaps()
        if overlaps or sum(part.row_size for part in x.inputs) < buffer.size:
            self._fill(x, buffer, place.fill)
        # Parts of one shape are written by one kernel, so that they can share what they load and compute.
        parts = zip(place.maps, x.inputs, strict=True)
        for _, (first, *others) in groupby(parts, lambda part: object() if overlaps else part[1].shape):
            axes, builder = axes_of(first[1].shape), KernelBuilder(self.buffers)
            for index_map, source in (first, *others):
                at = row_major(x.shape, mapped(index_map, subscripts(axes)))
                value = builder.value(source, subscripts(axes))
                builder.access("accumulate" if overlaps else "store", buffer, at, value)
            self._home(x).append(builder.finish(axes, [], x.origin))

    def _scatter(self, x: Tensor, buffer: Buffer) -> Buffer:
        """A sparse scatter's table is not filled at each step.

        It persists, and `clear` zeroes what the step touched.
        """
        is_sparse, rows = _is_sparse(x, self._capacity), self._capacity if x.inputs[1].batched else 1
        is_long = (rows or 1) * x.inputs[1].row_size > self._longest_scatter
        total = replace(buffer, space="persistent") if is_sparse else buffer
        # All the values may go to one entry, so a long scatter also keeps what rounding has lost (Kahan's sum).
        lost = [replace(total, name="lost")] * (is_long and x.dtype == "float32")
        if is_sparse:
            self.to_clear[x] = [total, *lost]
        else:
            for table in (total, *lost):
                self._fill(x, table, 0)
        with self._at_each_entry(x) as (builder, index, access):
            value = builder.value(x.inputs[0], index)
            if lost:
                old, term = access("load", total), builder.apply("add", value, access("load", *lost))
                new = builder.apply("add", old, term)
                access("store", *lost, builder.apply("subtract", term, builder.apply("subtract", new, old)))
                access("store", total, new)
            else:
                access("accumulate", total, value)
        return total

    def clear(self, scatter: Tensor, rates: Mapping[Tensor, Tensor]) -> None:
        """Zeroes the entries that a sparse scatter touched, after using them to update each weight in `rates`.

        An entry that was touched twice is zero by its second visit, so a weight gets each whole gradient once.
        """
        with self._at_each_entry(scatter) as (builder, _, access):
            for weight, rate in rates.items():
                step = builder.apply("multiply", builder.value(rate, []), access("load", self.buffers[scatter]))
                access("accumulate", self.buffers[weight], builder.apply("negative", step))
            for table in self.to_clear[scatter]:
                access("store", table, builder.constant(0, table.element))

    @contextmanager
    def _at_each_entry(self, scatter: Tensor) -> Iterator[tuple[KernelBuilder, Subscripts, Callable[..., int]]]:
        """Writes a kernel over a scatter's values. Yields a value's index, and a way to access its place in a table."""
        values, indices = scatter.inputs
        axes, builder = axes_of(values.shape), KernelBuilder(self.buffers)
        index, split = subscripts(axes), indices.rank
        entry = builder.clamp(builder.value(indices, index[:split]), scatter.shape[0])
        within = row_major(scatter.shape[1:], index[split:])

        def access(op: str, table: Buffer, *value: int) -> int:
            return builder.access(op, table, within, *value, entry, stride=math.prod(scatter.shape[1:]))

        yield builder, index, access
        self._home(scatter).append(builder.finish(axes[split:], axes[:split], scatter.origin))

    def _close_loop(self, scan: Tensor, loop: Recurrence) -> None:
        """Ends each step by recording its outputs and replacing its state, and puts the loop into the program."""
        time_loop = self._time_loops[loop]
        stacked = {x: x.inputs[1] for x in self._stacked if x.inputs[0] is scan}
        self.define_all(topological_order(stacked.values()))
        for x, value in stacked.items():
            self.buffers[x] = _buffer_for(x, f"{_label(value)}s")
            self.copy(value, self.buffers[x], time_loop.kernels, Affine.combine([(Affine.of(TIME), value.row_size)]))
        self.assign({self.buffers[old]: new for old, new in carried(scan)}, time_loop.kernels)
        self.items.append(time_loop)


def _reduction_kernel(
    builder: KernelBuilder, kind: str, term: int, axes: list[Axis], summed: list[Axis], x: Tensor, buffer: Buffer
) -> Kernel:
    """Finishes a kernel that stores the sum or maximum of `term` as `x`."""
    value = builder.apply(kind, term) if any(axis.extent != 1 for axis in summed) else term
    builder.access("store", buffer, row_major(x.shape, subscripts(axes)), value)
    return builder.finish(axes, summed, x.origin)
