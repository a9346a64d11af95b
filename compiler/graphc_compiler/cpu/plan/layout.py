"""Chooses how each batched buffer lies in memory.

By rows, the features of a row lie side by side. By features, the rows of a feature do, so that vectors run along the
batch and are full however narrow a layer is. Each choice is priced by the best tiles of the kernels that it affects.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from graphc_compiler.cpu.chunks.ownership import owned_parts
from graphc_compiler.cpu.chunks.partition import Partition
from graphc_compiler.cpu.plan.addressing import addressed
from graphc_compiler.cpu.tile.tiling import estimate_cycles, usages
from graphc_compiler.kernels.buffers import Buffer, Layout
from graphc_compiler.kernels.indexing import Affine
from graphc_compiler.kernels.kernel import Item, Kernel, map_kernels
from graphc_runtime.execution.program import ALIGNMENT, align

type _Layouts = Mapping[Buffer, Layout]


def lay_out(items: list[Item], partition: Partition) -> list[Item]:
    """Gives every batched buffer a layout, and every kernel the addresses that follow from those."""
    usage = usages(items, partition)
    costs: dict[tuple[object, ...], float] = {}

    def cost(kernel: Kernel, layouts: _Layouts) -> float:
        key = kernel, *map(layouts.get, kernel.reads + kernel.writes)
        if key not in costs:
            costs[key] = estimate_cycles(addressed(kernel, layouts, partition), usage[kernel], partition.target)
        return costs[key]

    layouts = _choose(list(usage), partition, cost)
    buffers = {buffer: replace(buffer, layout=layout) for buffer, layout in layouts.items()}

    def laid_out(kernel: Kernel) -> Kernel:
        kernel = addressed(kernel, layouts, partition)
        body = (i._replace(buffer=buffers[i.buffer]) if i.buffer and i.buffer.batched else i for i in kernel.body)
        return replace(kernel, body=tuple(body))

    return map_kernels(items, laid_out)


def _choose(kernels: list[Kernel], partition: Partition, cost: Callable[[Kernel, _Layouts], float]) -> _Layouts:
    """Starts with all buffers by rows or all by features, then switches each kernel's results where that is cheaper."""
    users: dict[Buffer, list[Kernel]] = {}
    for kernel in kernels:
        for buffer in dict.fromkeys(kernel.reads + kernel.writes):
            if buffer.batched:
                users.setdefault(buffer, []).append(kernel)
    options = {buffer: _options(buffer, users[buffer], partition) for buffer in users}
    if all(len(choices) == 1 for choices in options.values()):
        return {buffer: choices[0] for buffer, choices in options.items()}

    def total(affected: Iterable[Kernel], layouts: _Layouts) -> float:
        return sum(cost(kernel, layouts) for kernel in affected)

    uniform = ({buffer: choices[which] for buffer, choices in options.items()} for which in (0, -1))
    best = min(uniform, key=lambda layouts: total(kernels, layouts))
    for kernel in kernels:
        switched = {b: other for b in kernel.writes if b.batched for other in options[b] if other != best[b]}
        affected = dict.fromkeys(user for buffer in switched for user in users[buffer])
        if switched and total(affected, best | switched) < 0.95 * total(affected, best):
            best |= switched
    return best


def _options(buffer: Buffer, users: list[Kernel], partition: Partition) -> list[Layout]:
    """The layout by rows if it is allowed, and then that by features if it is."""
    chunk, chunks, lanes = partition.chunk, partition.chunks, partition.target.lanes
    line = ALIGNMENT // buffer.element.size
    accesses = [instruction for kernel in users for instruction in kernel.body if instruction.buffer is buffer]
    is_scratch, chunked = buffer.space == "scratch", all(kernel.chunked for kernel in users)

    def padded(stride: int) -> int:
        """Strides with a large power of two in them crowd into a few sets of the cache."""
        return stride + line if stride % (8 * line) == 0 else stride

    def splits_into(segment: int) -> bool:
        return all(_keeps_to_segments(access.at, segment) for access in accesses)

    parts, *others = {owned_parts(access) for access in accesses if access.writes} or {0}
    if parts and not others and is_scratch and not (chunked or buffer.transposed) and splits_into(buffer.size // parts):
        # Each owner's part of all the rows lies together. Otherwise the hardware's prefetcher would keep taking cache
        # lines that another thread is about to write.
        row = padded(align(buffer.size // parts, lanes))
        return [Layout(row, 1, chunk * row, parts * chunks * chunk * row, buffer.size // parts, chunks * chunk * row)]

    pads_last_axis = padded(buffer.width) != buffer.width and splits_into(buffer.width)
    row = buffer.size // buffer.width * padded(buffer.width) if pads_last_axis else buffer.size
    if is_scratch and chunk * chunks > 1:
        row = padded(align(row, lanes) if row > 4 * lanes else row)
    by_rows = Layout(row, 1, chunk * row, chunks * chunk * row, buffer.width, padded(buffer.width) * pads_last_axis)
    if not is_scratch or buffer.size == 1 or chunk % lanes:
        return [by_rows]

    feature = padded(partition.rows(chunked=chunked))
    size = buffer.size * feature
    by_features = Layout(1, feature, size, chunks * size) if chunked else Layout(1, feature, chunk, size)
    return [by_features] if buffer.transposed else [by_rows, by_features]


def _keeps_to_segments(at: Affine, segment: int) -> bool:
    """Whether each axis of an address either steps by whole segments, or never leaves one."""
    reaches = [stride * (axis.extent - 1) if axis.extent else segment for axis, stride in at.terms if stride % segment]
    return min(reaches, default=0) >= 0 and at.offset % segment + sum(reaches) < segment
