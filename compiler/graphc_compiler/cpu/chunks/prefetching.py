"""Shuffled rows lie far apart in the data, so while a gather copies one long row, it prefetches a later one."""

from dataclasses import replace

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.chunks.partition import Partition
from graphc_compiler.kernels.buffers import ROW_ORDER
from graphc_compiler.kernels.instructions import BodyBuilder, pruned
from graphc_compiler.kernels.kernel import Item, Kernel, map_kernels


def prefetch_long_rows(items: list[Item], partition: Partition) -> list[Item]:
    if partition.capacity is None:
        return items  # the rows come in order, which the hardware follows by itself
    return map_kernels(items, lambda kernel: _prefetching(kernel, partition.target.thresholds.long_row))


def _prefetching(kernel: Kernel, long_row: int) -> Kernel:
    for number, load in enumerate(kernel.body):
        if load.buffer and load.buffer.space == "data" and load.buffer.nbytes >= long_row:
            rows = tuning.ROW_BYTES_AHEAD // load.buffer.nbytes
            rows = min(max(rows, tuning.FEWEST_ROWS_AHEAD), tuning.MOST_ROWS_AHEAD)
            # The same load, and the arithmetic behind its address, for a later entry of the order.
            *address, fetch = pruned(kernel.body, [number])
            address = [
                each._replace(at=each.at.shifted(rows)) if each.buffer is ROW_ORDER else each for each in address
            ]
            builder = BodyBuilder([*address, fetch._replace(op="prefetch")])
            builder.extend(kernel.body)
            return replace(kernel, body=tuple(builder.instructions))
    return kernel
