"""Gives a weight's gradient a transposed copy of the layer's input.

That gradient sums down the input's columns. A copy with each column in one run pays where the column would span many
pages, and where the input has many zeros, which the product can then skip.
"""

from dataclasses import replace

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.chunks.partition import Partition
from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.builder import copy_kernel
from graphc_compiler.kernels.indexing import ROWS
from graphc_compiler.kernels.kernel import Item, Kernel


def transpose_inputs(items: list[Item], partition: Partition) -> list[Item]:
    if partition.chunk % partition.target.lanes:
        return items  # a layout by features needs whole vectors of rows
    result: list[Item] = []
    for item in items:
        is_gradient = isinstance(item, Kernel) and item.product and ROWS in item.summed
        result += _with_transposed_input(item, partition) if isinstance(item, Kernel) and is_gradient else [item]
    return result


def _with_transposed_input(product: Kernel, partition: Partition) -> list[Kernel]:
    body, copies = list(product.body), []
    columns = next((axis for axis, stride in body[-1].at.terms if stride == 1), None)
    term = next(body[instruction.args[0]] for instruction in body if instruction.reduces)
    for number in term.args:
        load = body[number]
        if columns is None or load.buffer is None or len(load.at.terms) != 1 or columns in load.at.strides:
            continue
        if _gains(load.buffer, partition.rows(chunked=product.chunked), columns.extent, partition):
            transposed = replace(load.buffer, name=f"{load.buffer.name}_t", transposed=True)
            copy = copy_kernel(load.buffer, transposed, product.origins[0])
            copies.append(replace(copy, chunked=transposed.batched and partition.chunks > 1))
            body[number] = load._replace(buffer=transposed)
    return [*copies, replace(product, body=tuple(body))]


def _gains(source: Buffer, rows: int, columns: int, partition: Partition) -> bool:
    lanes, thresholds = partition.target.lanes, partition.target.thresholds
    multiplies_saved = (1 - source.density) * columns / lanes
    skips_zeros = rows >= tuning.FEWEST_ROWS_TO_SKIP and multiplies_saved >= thresholds.worth_skipping
    return skips_zeros or (rows * source.nbytes > thresholds.tlb_reach and columns >= lanes)
