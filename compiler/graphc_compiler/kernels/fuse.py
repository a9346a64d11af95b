"""Merges a kernel into the one that produces its input, so that values pass in registers.

That gives a product its epilogue, a reduction its prologue, and a weight gradient its in-place update.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import networkx as nx

from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.indexing import ROWS, Affine, Axis
from graphc_compiler.kernels.instructions import BodyBuilder, Instruction, operation_cost, pruned
from graphc_compiler.kernels.kernel import Item, Kernel, TimeLoop, all_kernels, dependencies, levels, map_kernels

type _Merge = Callable[[Kernel, Kernel], Kernel | None]


def fuse(items: list[Item], longest_body: int, heaviest_epilogue: int) -> list[Item]:
    """No merged kernel has over `longest_body` instructions, nor a product an epilogue over `heaviest_epilogue`."""
    writers = Counter(buffer for kernel in all_kernels(items) for buffer in kernel.writes)

    def merge(producer: Kernel, consumer: Kernel) -> Kernel | None:
        if len(producer.body) + len(consumer.body) > longest_body or not _may_merge(producer, consumer):
            return None
        merged = _merged(producer, consumer, writers)
        return merged if merged and _is_efficient(merged, heaviest_epilogue) else None

    items = [
        replace(item, kernels=_fuse(item.kernels, merge)) if isinstance(item, TimeLoop) else item for item in items
    ]
    items = _fuse(items, merge)
    read = {buffer for item in items for buffer in item.reads}
    return map_kernels(items, lambda kernel: _without_dead_stores(kernel, read))


def _fuse[T: (Item, Kernel)](items: list[T], merge: _Merge) -> list[T]:
    """Takes the items in order, and has each absorb as many of its producers as it can."""
    numbers: dict[Item, int] = {item: number for number, item in enumerate(items)}
    earlier = dependencies(items)
    level = levels(earlier)
    graph: nx.DiGraph[int] = nx.DiGraph()  # the dependencies among the groups
    groups: dict[int, T] = {}  # each under the number of its last item
    absorbed_by: dict[int, int] = {}
    scalars: set[int] = set()  # the groups with no loops, which may merge even where neither reads the other

    def group_of(number: int) -> int:
        while number in absorbed_by:
            number = absorbed_by[number]
        return number

    def absorb_one(number: int) -> bool:
        consumer: Item = groups[number]
        if not isinstance(consumer, Kernel):
            return False
        for other in sorted({*graph.predecessors(number), *(scalars if _is_scalar(consumer) else ())}, reverse=True):
            producer = groups[other]
            if not isinstance(producer, Kernel):
                continue
            if not producer.has_rows and level[items[other]] != level[items[number]]:
                continue  # a loop over the chunks may need the producer before it, and the consumer after it
            merged = merge(producer, consumer)
            if merged and not _would_make_cycle(graph, other, number):
                nx.contracted_nodes(graph, number, other, self_loops=False, copy=False, store_contraction_as=None)
                groups[number], absorbed_by[other] = merged, number
                del groups[other]
                scalars.discard(other)
                return True
        return False

    for number, item in enumerate(items):
        groups[number] = item
        graph.add_node(number)
        graph.add_edges_from((group_of(numbers[other]), number) for other in earlier[item])
        while absorb_one(number):
            pass
        if _is_scalar(groups[number]):
            scalars.add(number)
    first = {group_of(number): number for number in reversed(range(len(items)))}
    return [groups[number] for number in nx.lexicographical_topological_sort(graph, first.get)]


def _would_make_cycle(graph: nx.DiGraph[int], producer: int, consumer: int) -> bool:
    """Whether some third kernel has to run between the two."""
    others = (other for other in graph.predecessors(consumer) if other != producer)
    return any(nx.has_path(graph, producer, other) for other in others) or nx.has_path(graph, consumer, producer)


def _is_scalar(item: Item) -> bool:
    return isinstance(item, Kernel) and not item.axes and not item.summed


def _may_merge(producer: Kernel, consumer: Kernel) -> bool:
    if consumer.writes_output or any(buffer.transposed for buffer in consumer.writes):
        return False  # those are best written in another order of loops than their producer's
    if producer.summed and any(buffer.space == "data" for buffer in consumer.reads):
        return False  # a gather of rows is quicker on its own, with many cache misses in flight at once
    if producer.chunked:
        return consumer.chunked
    return not any(buffer.partial for buffer in consumer.writes)  # a partial result needs its own chunks


def _merged(producer: Kernel, consumer: Kernel, writers: Counter[Buffer]) -> Kernel | None:
    """One kernel that does the work of both in the producer's loops, if there is one."""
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
    if not (body := _join(producer, consumer, stores, renaming)):
        return None
    merged = Kernel(
        tuple(axis for axis in producer.axes if axis not in summed),
        producer.summed or tuple(axis for axis in producer.axes if axis in summed),
        tuple(body),
        tuple(dict.fromkeys(producer.origins + consumer.origins)),
        producer.chunked,
    )
    return merged if not merged.summed or merged.is_one_pass else None


def _align(stores: dict[Buffer, Instruction], consumer: Kernel) -> dict[Axis, Affine] | None:
    """The consumer's axes in terms of the producer's, if it reads each value of a buffer that the producer writes."""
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
    """Both bodies as one. None if either would need a value that belongs to another iteration of the loops."""
    body, numbers = BodyBuilder(producer.body), list[int]()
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


def _is_efficient(kernel: Kernel, heaviest_epilogue: int) -> bool:
    if ROWS in kernel.summed and kernel.axes and any(b.space == "data" and b.size > 1 for b in kernel.reads):
        return False  # it would read the data down its columns
    is_product = any(
        instruction.op == "load" and not along.isdisjoint(kernel.summed) and not along.issuperset(kernel.axes)
        for instruction, along in zip(kernel.body, kernel.varying, strict=True)
    )
    if not is_product or ROWS not in kernel.axes:
        return True
    return sum(operation_cost(kernel.body[number].op) for number in kernel.parts.epilogue) <= heaviest_epilogue


def _without_dead_stores(kernel: Kernel, read: set[Buffer]) -> Kernel:
    live = [
        number
        for number, each in enumerate(kernel.body)
        if each.has_effect and each.buffer and (each.buffer in read or each.buffer.space != "scratch")
    ]
    return replace(kernel, body=pruned(kernel.body, live))
