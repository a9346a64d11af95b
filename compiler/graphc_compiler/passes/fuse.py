"""Merges a kernel into the one that produces its input, so that values pass in registers.

That gives a product its epilogue, a reduction its prologue, and a weight gradient its in-place update.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import networkx as nx

from graphc_compiler.passes.costs import operation_cost
from graphc_compiler.passes.kernels import (
    ROWS,
    Affine,
    Axis,
    Body,
    Buffer,
    Instruction,
    Item,
    Kernel,
    Repeat,
    all_kernels,
    dependencies,
    levels,
    pruned,
)

_HEAVIEST_EPILOGUE = 16
"""A product's epilogue is repeated for every register of its tile. Past this, a loop of its own is as fast."""


def fuse(items: list[Item], longest_body: int) -> list[Item]:
    writers = Counter(buffer for kernel in all_kernels(items) for buffer in kernel.writes)
    items = [
        replace(item, items=_fuse(item.items, writers, longest_body)) if isinstance(item, Repeat) else item
        for item in items
    ]
    items = _fuse(items, writers, longest_body)
    read = {buffer for item in items for buffer in item.reads}
    return [
        replace(item, items=[_prune(kernel, read) for kernel in item.items])
        if isinstance(item, Repeat)
        else _prune(item, read)
        for item in items
    ]


def _fuse[T: (Item, Kernel)](items: list[T], writers: Counter[Buffer], longest_body: int) -> list[T]:
    numbers: dict[Item, int] = {item: number for number, item in enumerate(items)}
    earlier = dependencies(items)
    groups: dict[int, T] = {}
    home: dict[int, int] = {}
    graph: nx.DiGraph[int] = nx.DiGraph()
    level = levels(earlier)
    scalars: set[int] = set()

    def find(number: int) -> int:
        while number in home:
            number = home[number]
        return number

    def absorb_one(number: int) -> bool:
        consumer = groups[number]
        if not isinstance(consumer, Kernel):
            return False
        unrelated: set[int] = scalars if _is_scalar(consumer) else set()
        for other in sorted({*graph.predecessors(number), *unrelated}, reverse=True):
            producer = groups[other]
            if not _has_rows(producer) and level[items[other]] != level[items[number]]:
                continue  # it may be needed before a pass over the rows that the consumer has to wait for
            merged = _merge(producer, consumer, writers, longest_body) if isinstance(producer, Kernel) else None
            detours = (between for between in graph.predecessors(number) if between != other)
            if (
                merged
                and not any(nx.has_path(graph, other, between) for between in detours)
                and not nx.has_path(graph, number, other)
            ):
                nx.contracted_nodes(graph, number, other, self_loops=False, copy=False, store_contraction_as=None)
                groups[number], home[other] = merged, number
                del groups[other]
                scalars.discard(other)
                return True
        return False

    for number, item in enumerate(items):
        groups[number] = item
        graph.add_node(number)
        graph.add_edges_from((find(numbers[other]), number) for other in earlier[item])
        while absorb_one(number):
            pass
        if _is_scalar(groups[number]):
            scalars.add(number)
    first = {find(number): number for number in reversed(range(len(items)))}
    return [groups[number] for number in nx.lexicographical_topological_sort(graph, first.get)]


def _has_rows(item: Item) -> bool:
    return not isinstance(item, Kernel) or ROWS in (*item.axes, *item.summed)


def _is_scalar(item: Item) -> bool:
    return isinstance(item, Kernel) and not item.axes and not item.summed


def _merge(producer: Kernel, consumer: Kernel, writers: Counter[Buffer], longest_body: int) -> Kernel | None:
    """One kernel that does the work of both, if there is one and it is no slower."""
    if consumer.writes_output or any(buffer.transposed for buffer in consumer.writes):
        return None  # their loops run another way
    if producer.summed and any(buffer.space == "data" for buffer in consumer.reads):
        return None  # on its own, a gather has many cache misses in flight at once
    if (consumer.whole and producer.chunked) or len(producer.body) + len(consumer.body) > longest_body:
        return None
    if producer.whole and any(buffer.partial for buffer in consumer.writes):
        return None  # each slot's partial result comes from its own chunks
    stores = {
        store.buffer: store
        for store in producer.body
        if store.op == "store" and store.buffer and writers[store.buffer] == 1 and not store.buffer.partial
    }
    renaming = {} if _is_scalar(producer) and _is_scalar(consumer) else _align(stores, consumer)
    if renaming is None:
        return None
    summed = {axis for own in consumer.summed for axis in ([ROWS] if own is ROWS else renaming[own].strides)}
    if summed and producer.summed and summed != set(producer.summed):
        return None
    body = _join(producer, consumer, stores, renaming)
    merged = Kernel(
        tuple(axis for axis in producer.axes if axis not in summed),
        producer.summed or tuple(axis for axis in producer.axes if axis in summed),
        tuple(body or ()),
        tuple(dict.fromkeys(producer.origins + consumer.origins)),
        producer.whole or consumer.whole,
    )
    if ROWS in merged.summed and merged.axes and any(b.space == "data" and b.size > 1 for b in merged.reads):
        return None  # rows of data are read along their length, never down their columns
    if not body or (merged.summed and (not _is_one_pass(merged) or _has_heavy_epilogue(merged))):
        return None
    return merged


def _align(stores: dict[Buffer, Instruction], consumer: Kernel) -> dict[Axis, Affine] | None:
    """The consumer's axes in terms of the producer's, from a buffer that one writes and the other reads, once each."""
    wanted = {*consumer.axes, *consumer.summed}
    for load in consumer.body:
        if load.op != "load" or load.buffer not in stores or load.args:
            continue
        written = stores[load.buffer].at
        covered = {*load.at.strides, *([ROWS] if load.buffer.batched else [])}
        if covered != wanted or not _covers(load.at, load.buffer) or not _covers(written, load.buffer):
            continue
        renaming = {
            axis: Affine(
                frozenset(
                    (part, step // stride) for part, step in written.terms if stride <= step < stride * axis.extent
                )
            )
            for axis, stride in load.at.terms
        }
        sizes_agree = all(math.prod(part.extent for part in at.strides) == axis.extent for axis, at in renaming.items())
        if sizes_agree and load.at.substitute(renaming) == written:
            return renaming
    return None


def _covers(at: Affine, buffer: Buffer) -> bool:
    """Whether the address takes each position of the buffer exactly once."""
    size = 1
    for axis, stride in sorted(at.terms, key=lambda term: term[1]):
        if stride != size:
            return False
        size *= axis.extent
    return size == buffer.size and at.offset == 0


def _join(
    producer: Kernel, consumer: Kernel, stores: dict[Buffer, Instruction], renaming: dict[Axis, Affine]
) -> list[Instruction] | None:
    """Both bodies as one. None if either would see a value at another point of the loops than its own."""
    body, numbers = Body(producer.body), list[int]()
    written = set(producer.writes)
    for original in consumer.body:
        at = original.at.substitute(renaming) if original.at.terms else original.at
        instruction = original._replace(args=tuple([numbers[arg] for arg in original.args]), at=at)
        buffer = instruction.buffer
        if instruction.op == "load" and buffer in written:
            if buffer not in stores or instruction.args or stores[buffer].at != instruction.at:
                return None
            numbers.append(stores[buffer].args[0])
            continue
        if instruction.writes and any(
            other.buffer is buffer and not other.writes and (other.at != instruction.at or other.args)
            for other in producer.body
        ):
            return None
        numbers.append(body.add(instruction))
    return body.instructions


def _after_reduction(body: Sequence[Instruction]) -> list[bool]:
    after: list[bool] = []
    for instruction in body:
        after.append(instruction.reduces or any(after[arg] for arg in instruction.args))
    return after


def _is_one_pass(kernel: Kernel) -> bool:
    """Whether nothing in the inner loop needs that loop's own result."""
    after = _after_reduction(kernel.body)
    return not any(
        any(after[arg] for arg in instruction.args) and (instruction.reduces or not axes.isdisjoint(kernel.summed))
        for instruction, axes in zip(kernel.body, kernel.varying, strict=True)
    )


def _has_heavy_epilogue(kernel: Kernel) -> bool:
    axes = kernel.varying
    reuses_loads = any(
        instruction.op == "load" and not along.isdisjoint(kernel.summed) and not along.issuperset(kernel.axes)
        for instruction, along in zip(kernel.body, axes, strict=True)
    )
    weights = (operation_cost(kernel.body[number].op) for number in kernel.parts[1])
    return reuses_loads and ROWS in kernel.axes and sum(weights) > _HEAVIEST_EPILOGUE


def _prune(kernel: Kernel, read: set[Buffer]) -> Kernel:
    """Without the stores that nothing loads any more."""
    stores = [
        n
        for n, i in enumerate(kernel.body)
        if i.has_effect and i.buffer and (i.buffer in read or i.buffer.space != "scratch")
    ]
    return replace(kernel, body=pruned(kernel.body, stores))
