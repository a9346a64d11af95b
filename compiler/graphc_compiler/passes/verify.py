"""Proves what the machine code takes on trust: addresses are in bounds, and a kernel's pointers do not alias."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from graphc_compiler.passes.kernels import TIME, Buffer, Instruction, Repeat, all_kernels
from graphc_compiler.passes.layout import Layout
from graphc_compiler.passes.memory import Memory
from graphc_compiler.passes.nests import Loop, Nest
from graphc_compiler.passes.partition import Partition
from graphc_compiler.passes.schedule import Stage


def verify(stages: list[Stage], layouts: Mapping[Buffer, Layout], memory: Memory, partition: Partition) -> None:
    for task in (task for stage in stages for task in stage.tasks):
        for nest in all_kernels([task]):
            for instruction, loops in ((i, loops) for part, loops in nest.family() for i in part.body):
                runs_ahead = instruction.op == "prefetch" and instruction.lookup is None  # past the end, harmlessly
                if (buffer := instruction.buffer) and not runs_ahead:
                    times = task.length if isinstance(task, Repeat) else 1
                    low, high = _reach(instruction, loops, times, partition.target.lanes)
                    assert 0 <= low <= high < _room(buffer, nest, layouts, memory, partition), (
                        f"{instruction} leaves {buffer}"
                    )
            for block in (memory.arena, memory.local):
                spans = sorted(
                    (block.offsets[b], block.sizes[b]) for b in {*nest.reads, *nest.writes} if b in block.offsets
                )
                assert all(start + size <= following for (start, size), (following, _) in pairwise(spans)), (
                    "aliased buffers"
                )


def _reach(access: Instruction, loops: Sequence[Loop], times: int, lanes: int) -> tuple[int, int]:
    """The least and greatest address, less any looked-up part, which the kernel clamps."""
    strides = access.at.strides
    reaches = [strides.pop(TIME, 0) * (times - 1)]
    for loop in loops:
        stride, by_turn, last = strides.pop(loop.axis, 0), strides.pop(loop.start, 0), loop.axis.extent - 1
        if by_turn:
            size = loop.size(lanes)
            reaches.append(max(stride * end + by_turn * (end - end % size) for end in (last, min(size - 1, last))))
        else:
            reaches.append(stride * last)
    assert not strides, f"{access} uses an axis that is no loop"
    low, high = (access.at.offset + sum(side(reach, 0) for reach in reaches) for side in (min, max))
    return low, high


def _room(buffer: Buffer, nest: Nest, layouts: Mapping[Buffer, Layout], memory: Memory, partition: Partition) -> int:
    """How many values lie after the address that the kernel is given."""
    if buffer in memory.local.sizes:
        return memory.local.sizes[buffer] // buffer.itemsize
    if layout := layouts.get(buffer):
        skipped = layout.chunk * (partition.chunks - 1) if nest.chunked else 0
        return layout.size - skipped + partition.rows_ahead * (buffer.space == "order")
    return memory.arena.sizes[buffer] // buffer.itemsize if buffer.partial and nest.whole else buffer.size
