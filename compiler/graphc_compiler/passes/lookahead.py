"""Hides the wait for short, shuffled rows: while a long kernel works on one chunk, it fetches the next chunk's rows."""

import math
from dataclasses import replace
from itertools import product

from graphc_compiler.passes.kernels import Affine, Axis, Buffer, Instruction
from graphc_compiler.passes.nests import Loop, Nest
from graphc_compiler.passes.partition import Partition
from graphc_compiler.passes.schedule import Task


def fetch_ahead(tasks: list[Task], partition: Partition) -> list[Task]:
    if partition.capacity is None or partition.chunks < 2 * partition.slots:
        return tasks  # the rows come in order, or the next chunk is another thread's
    nests = [task for task in tasks if isinstance(task, Nest) and task.chunked]
    read = dict.fromkeys(buffer for nest in nests for buffer in nest.reads)
    long_row = partition.target.thresholds.long_row
    sources = (buffer for buffer in read if buffer.space == "data" and buffer.size * buffer.itemsize < long_row)
    orders = (buffer for buffer in read if buffer.space == "order")
    hosts = [nest for nest in nests if nest.flops and nest.outer and not nest.preludes]
    hosts.sort(key=lambda nest: -nest.cycles)
    fetching: dict[Task, Task] = {
        host: _fetching(host, source, order, partition)
        for host, (source, order) in zip(hosts, product(sources, orders), strict=False)
    }
    return [fetching.get(task, task) for task in tasks]


def _fetching(host: Nest, source: Buffer, order: Buffer, partition: Partition) -> Nest:
    """A few rows with each tile. Many at once would fill the processor's queue of misses, and stall it."""
    row, tiles = Axis(partition.chunk), math.prod(loop.turns(partition.target.lanes) for loop in host.outer)
    body = (
        Instruction("load", (), order, Affine.of(row)._replace(offset=partition.chunk), dtype="int32"),
        Instruction("prefetch", (0,), source, value=source.size),
    )
    fetch = Nest((), (), body, host.origins, outer=(Loop(row, portion=-(-row.extent // tiles)),), cycles=row.extent)
    return replace(host, preludes=(fetch,), depth=len(host.outer))
