"""Gives every scratch buffer its place. Buffers that are never in use together share memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from graphc_compiler.passes.kernels import Buffer
from graphc_compiler.passes.layout import Layout
from graphc_compiler.passes.partition import Partition
from graphc_compiler.passes.schedule import Stage
from graphc_runtime.execution.program import align


class _Span(NamedTuple):
    first: int
    last: int
    size: int


@dataclass(frozen=True)
class Block:
    offsets: dict[Buffer, int]
    sizes: dict[Buffer, int]

    @property
    def size(self) -> int:
        return max((offset + self.sizes[buffer] for buffer, offset in self.offsets.items()), default=0)


@dataclass(frozen=True)
class Memory:
    arena: Block
    """Shared by the threads."""
    local: Block
    """One for each thread: it holds a single chunk of whatever never leaves a chunked stage."""
    strides: dict[Buffer, int]
    """The bytes from one chunk of a batched buffer to the next, or from one slot of a partial one. Not if local."""


def plan_memory(stages: list[Stage], layouts: Mapping[Buffer, Layout], partition: Partition) -> Memory:
    # A thread's own time moves on with each task. Shared time moves on only when no thread can be behind.
    uses: dict[Buffer, list[tuple[int, int, int]]] = {}
    own_time = shared_time = 0
    for number, stage in enumerate(stages):
        shared_time += stage.barrier or not partition.parallel
        for task in stage.tasks:
            own_time += 1
            shared_time += not (partition.parallel or stage.chunked)
            for buffer in (*task.reads, *task.writes):
                if buffer.space in ("scratch", "private", "table"):
                    uses.setdefault(buffer, []).append((number, own_time, shared_time))

    arena, local = {}, {}
    for buffer, ((first_stage, own_first, shared_first), *_) in uses.items():
        last_stage, own_last, shared_last = uses[buffer][-1]
        layout = layouts.get(buffer)
        size = align(buffer.itemsize * (layout.size if layout else buffer.size))
        if buffer.space == "private":
            local[buffer] = _Span(own_first, own_last, size)
        elif layout and first_stage == last_stage and stages[first_stage].chunked:
            local[buffer] = _Span(own_first, own_last, align(buffer.itemsize * layout.size // partition.chunks))
        elif buffer.space == "table":
            arena[buffer] = _Span(0, shared_time, size)
        else:
            arena[buffer] = _Span(shared_first, shared_last, size * (partition.slots if buffer.partial else 1))
    if partition.parallel and sum(span.size for span in arena.values()) <= 4 * partition.target.l2:
        # While it all fits in the caches, reusing memory only hands its lines from one core to another.
        arena = {buffer: span._replace(first=0, last=shared_time) for buffer, span in arena.items()}
    strides = {buffer: buffer.itemsize * layout.chunk for buffer, layout in layouts.items() if buffer not in local}
    strides |= {buffer: align(buffer.itemsize * buffer.size) for buffer in arena if buffer.partial}
    return Memory(_pack(arena), _pack(local), strides)


def _pack(spans: Mapping[Buffer, _Span]) -> Block:
    """Largest first, each at the lowest offset that is free for all of its life."""
    offsets: dict[Buffer, int] = {}
    for buffer, span in sorted(spans.items(), key=lambda item: -item[1].size):
        taken = sorted(
            (start, start + spans[other].size)
            for other, start in offsets.items()
            if spans[other].first <= span.last and span.first <= spans[other].last
        )
        offset = 0
        for start, end in taken:
            if offset + span.size <= start:
                break
            offset = max(offset, end)
        offsets[buffer] = offset
    return Block(offsets, {buffer: span.size for buffer, span in spans.items()})
