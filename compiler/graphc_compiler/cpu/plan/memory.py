"""Gives every scratch buffer its offset, which finishes the plan. Buffers that are never live together share memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.chunks.partition import Partition
from graphc_compiler.cpu.plan.schedule import Stage
from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.kernel import TimeLoop, all_kernels
from graphc_runtime.execution.program import align


@dataclass(frozen=True)
class Allocation:
    """The buffers in one block of memory. Offsets and sizes are in bytes."""

    offsets: dict[Buffer, int]
    sizes: dict[Buffer, int]

    @property
    def size(self) -> int:
        return max((offset + self.sizes[buffer] for buffer, offset in self.offsets.items()), default=0)


@dataclass(frozen=True)
class Plan:
    """All that is decided about a program before it is written out."""

    partition: Partition
    stages: list[Stage]
    arena: Allocation
    """Shared by the threads."""
    local: Allocation
    """Each thread has its own. It holds private buffers, and one chunk of whatever never leaves a chunked stage."""
    strides: dict[Buffer, int]
    """The bytes from one chunk of a batched buffer to the next, or one slot of a partial one.

    None for local buffers.
    """

    def cycles(self, *, chunked: bool) -> float:
        """The estimate for one chunk, or for the work that a step does once."""
        return sum(
            nest.cycles * (item.length if isinstance(item, TimeLoop) else 1)
            for stage in self.stages
            if stage.chunked == chunked
            for item in stage.items
            for nest in all_kernels([item])
        )

    def cycles_per_row(self) -> float:
        partition, working_set = self.partition, self.local.size
        spills = 2 * working_set / tuning.BYTES_PER_CYCLE_BEYOND_L2 if working_set > partition.target.l2 else 0
        step = self.cycles(chunked=False) + partition.chunks * (self.cycles(chunked=True) + spills)
        return step / (partition.capacity or partition.chunks * partition.chunk)


class _Use(NamedTuple):
    stage: int
    own_time: int
    """As one thread sees it: it moves on with each item."""
    shared_time: int
    """It moves on only where no thread, and no chunk, can still be at an earlier point."""


class _Lifetime(NamedTuple):
    first: int
    last: int
    size: int


def allocate(stages: list[Stage], partition: Partition) -> Plan:
    uses: dict[Buffer, list[_Use]] = {}
    own_time = shared_time = 0
    for number, stage in enumerate(stages):
        shared_time += stage.barrier or not partition.parallel
        for item in stage.items:
            own_time += 1
            shared_time += not (partition.parallel or stage.chunked)
            for buffer in (*item.reads, *item.writes):
                uses.setdefault(buffer, []).append(_Use(number, own_time, shared_time))

    arena, local = {}, {}
    for buffer, (first, *_) in uses.items():
        last, nbytes = uses[buffer][-1], buffer.element.size * (buffer.layout or buffer).size
        if buffer.space == "private":
            local[buffer] = _Lifetime(first.own_time, last.own_time, align(nbytes))
        elif buffer.space == "persistent":
            arena[buffer] = _Lifetime(0, shared_time, align(nbytes))
        elif buffer.space != "scratch":
            continue
        elif buffer.batched and first.stage == last.stage and stages[first.stage].chunked:
            local[buffer] = _Lifetime(first.own_time, last.own_time, align(nbytes // partition.chunks))
        else:
            slots = partition.slots if buffer.partial else 1
            arena[buffer] = _Lifetime(first.shared_time, last.shared_time, slots * align(nbytes))
    if partition.parallel and sum(life.size for life in arena.values()) <= 4 * partition.target.l2:
        # While it all fits in the caches, reusing memory only passes its cache lines from one core to another.
        arena = {buffer: life._replace(first=0, last=shared_time) for buffer, life in arena.items()}
    strides = {b: b.element.size * b.layout.chunk_stride for b in uses if b.layout and b not in local}
    strides |= {buffer: align(buffer.nbytes) for buffer in arena if buffer.partial}
    return Plan(partition, stages, _first_fit(arena), _first_fit(local), strides)


def _first_fit(lives: Mapping[Buffer, _Lifetime]) -> Allocation:
    """Largest first, each at the lowest offset that is free for all of its life."""
    offsets: dict[Buffer, int] = {}
    for buffer, life in sorted(lives.items(), key=lambda item: -item[1].size):
        taken = sorted(
            (start, start + lives[other].size)
            for other, start in offsets.items()
            if lives[other].first <= life.last and life.first <= lives[other].last
        )
        offset = 0
        for start, end in taken:
            if offset + life.size <= start:
                break
            offset = max(offset, end)
        offsets[buffer] = offset
    return Allocation(offsets, {buffer: life.size for buffer, life in lives.items()})
