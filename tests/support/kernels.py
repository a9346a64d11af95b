"""Runs the compiler's passes on a function, and interprets the programs of kernels that they make, in float64."""

import itertools
from dataclasses import replace

import numpy as np

from graphc_compiler.cpu.pipeline import run_pipeline
from graphc_compiler.cpu.target import TARGETS
from graphc_compiler.cpu.tuning import Thresholds
from graphc_compiler.ir.elementwise import RULES
from graphc_compiler.ir.reductions import Contract
from graphc_compiler.kernels.indexing import ROWS, SLOTS, TIME, Argument
from graphc_compiler.kernels.kernel import ProductSize, TimeLoop, all_kernels
from graphc_runtime.execution.program import Feed, align

ROLES = {"weights": "weight", "moments": "moment", "data": "data", "scalars": "scalar"}


class Passes:
    """`before[name]` and `after[name]` are the program on either side of a pass."""

    def __init__(self, function, rows, *, vectors="avx2", sparse=False, threads=1, **thresholds):
        target = replace(TARGETS[vectors], thresholds=Thresholds(**thresholds)).for_threads(threads)
        self.feeds = feeds = {name: Feed(x.dtype, sparse) for name, x in function.inputs("data").items()}
        self.pass_results = run_pipeline(function, feeds, rows, target)
        self.after = {snapshot.after: snapshot.program for snapshot in self.pass_results}
        self.before = {second.after: first.program for first, second in itertools.pairwise(self.pass_results)}
        self.plan = self.pass_results[-1].program
        self.partition = self.plan.partition

    def kernels(self, name):
        return list(all_kernels(self.after[name]))

    def products(self, name):
        return [k for k in self.kernels(name) if any(i.reduces and k.body[i.args[0]].op == "multiply" for i in k.body)]


def run_kernels(items, partition, inputs, rows):
    """Each item takes all its chunks before the next begins. Gives the runtime's arrays, by space and key."""
    inputs = {**inputs, "scalar": {"rows": rows, "order_offset": 0, "last_row": rows - 1, **inputs["scalar"]}}
    memory, chunks = {}, -(-rows // partition.chunk)
    for buffer in {buffer for item in items for buffer in (*item.reads, *item.writes)}:
        size = buffer.layout.size if buffer.layout else buffer.size * (rows if buffer.batched else 1)
        if buffer.space in ROLES:
            memory[buffer] = np.float64(inputs[ROLES[buffer.space]][buffer.key]).flatten()
        elif buffer.space == "order":
            memory[buffer] = np.arange(partition.order_length + rows, dtype=float)
        elif buffer.contents:
            memory[buffer] = np.frombuffer(buffer.contents, buffer.element).astype(float)
        else:
            size = partition.slots * align(size) if buffer.partial else size
            memory[buffer] = np.full(size, 0.0 if buffer.space == "persistent" else np.nan)
    slots = min(partition.slots, chunks)
    for item in items:
        steps = range(item.length)[:: -1 if item.reverse else 1] if isinstance(item, TimeLoop) else [0]
        for chunk, time in itertools.product(range(chunks if item.chunked else 1), steps):
            first, slot = chunk * partition.chunk, chunk % slots
            arguments = {
                Argument.ROWS: min(partition.chunk, rows - first) if item.chunked else rows,
                Argument.FIRST_ROW: first,
                Argument.SLOTS: slots,
                Argument.STARTS_SLOT: chunk < slots,
            }
            for kernel in all_kernels([item]):
                _call(kernel, memory, arguments, time, chunk, slot)
    return {(buffer.space, buffer.key): values for buffer, values in memory.items() if buffer.key}


def _call(kernel, memory, arguments, time, chunk, slot):
    def length(axis):
        counts = {ROWS: arguments[Argument.ROWS], SLOTS: arguments[Argument.SLOTS]}
        return axis.limit.factor * arguments[axis.limit.argument] if axis.limit else counts.get(axis, axis.extent)

    # Iterations that may write the same place run one at a time, and the rest all at once.
    stores = [i for i in kernel.body if i.writes]
    in_turn = kernel.summed if any(i.lookup is not None for i in stores) else ()
    if any(i.buffer.partial for i in stores):
        in_turn = [axis for axis in kernel.axes if axis.limit]
    at_once = [axis for axis in (*kernel.axes, *kernel.summed) if axis not in in_turn]
    shape = tuple(map(length, at_once))
    summed = tuple(number for number, axis in enumerate(at_once) if axis in kernel.summed)
    for point in itertools.product(*(range(length(axis)) for axis in in_turn)):
        index = {TIME: time, **dict(zip((*at_once, *in_turn), (*np.indices(shape, sparse=True), *point), strict=True))}
        values, writes = [], []
        for instruction in kernel.body:
            op, buffer, args = instruction.op, instruction.buffer, [values[arg] for arg in instruction.args]
            at = instruction.at.offset + sum(stride * index[axis] for axis, stride in instruction.at.terms)
            if instruction.lookup is not None:
                at = at + instruction.stride * np.int64(args[-1])
            if buffer and buffer.layout:
                at = at + chunk * buffer.layout.chunk_stride
            elif buffer and buffer.batched:
                at = at + buffer.size * (arguments[Argument.FIRST_ROW] + index[ROWS])
            elif buffer and buffer.partial:
                at = at + slot * align(buffer.nbytes) // buffer.element.size
            if instruction.has_effect:
                value = writes.append((op, memory[buffer], at, args[0])) if instruction.writes else None
            elif instruction.reduces:
                value = getattr(np, op)(np.broadcast_to(args[0], shape), summed, keepdims=True)
            elif op in RULES:
                value = RULES[op].evaluate(*map(np.asarray, args))
            else:
                given = {"constant": instruction.value, "argument": arguments.get(instruction.argument), "position": at}
                value = memory[buffer][at] if buffer else given[op]
                value = np.asarray(value, float if instruction.element == "float32" else instruction.element)
            values.append(value)
        for op, array, at, value in writes:
            at, value = np.broadcast_arrays(at, value)
            np.add.at(array, at, value) if op == "accumulate" else np.put(array, at, value)


def multiplications(function):
    """In the function's products, for each row."""
    return sum(ProductSize.of(x).multiplies for x in function.tensors() if isinstance(x.op, Contract))
