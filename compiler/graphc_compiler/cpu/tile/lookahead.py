"""Hides the wait for short, shuffled rows: while a long kernel works on one chunk, it prefetches the next chunk's."""

import math
from dataclasses import replace
from itertools import product

from graphc_compiler.cpu.chunks.partition import Partition
from graphc_compiler.cpu.tile.loop_nest import Loop, LoopNest
from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.indexing import Affine, Axis
from graphc_compiler.kernels.instructions import BodyBuilder
from graphc_compiler.kernels.kernel import Item


def prefetch_next_chunk(items: list[Item[LoopNest]], partition: Partition) -> list[Item[LoopNest]]:
    if partition.capacity is None or partition.chunks < 2 * partition.slots:
        return items  # the rows come in order, or the next chunk is another thread's
    nests = [item for item in items if isinstance(item, LoopNest) and item.chunked]
    read = dict.fromkeys(buffer for nest in nests for buffer in nest.reads)
    long_row = partition.target.thresholds.long_row
    sources = (buffer for buffer in read if buffer.space == "data" and buffer.nbytes < long_row)
    orders = (buffer for buffer in read if buffer.space == "order")
    # Each array of data is prefetched by another kernel, the longest first.
    hosts = [nest for nest in nests if nest.flops and nest.outer and not nest.prologues]
    hosts.sort(key=lambda nest: -nest.cycles)
    changed: dict[Item[LoopNest], LoopNest] = {
        host: _prefetching(host, source, order, partition)
        for host, (source, order) in zip(hosts, product(sources, orders), strict=False)
    }
    return [changed.get(item, item) for item in items]


def _prefetching(host: LoopNest, source: Buffer, order: Buffer, partition: Partition) -> LoopNest:
    """A few rows with each tile. Many at once would fill the processor's queue of cache misses, and stall it."""
    row, tiles = Axis(partition.chunk), math.prod(loop.iterations(partition.target.lanes) for loop in host.outer)
    body = BodyBuilder()
    number = body.access("load", order, Affine.of(row).shifted(partition.chunk))
    body.access("prefetch", source, Affine(), number, stride=source.size)
    loop = Loop(row, resumes_after=-(-row.extent // tiles))
    prefetch = LoopNest((), (), tuple(body.instructions), host.origins, outer=(loop,), cycles=row.extent)
    return replace(host, prologues=(prefetch,), depth=len(host.outer))
