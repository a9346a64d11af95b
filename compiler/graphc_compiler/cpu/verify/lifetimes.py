"""Each load finds the value that was meant for it: one was written, and no other buffer has taken its place."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np

from graphc_compiler.cpu.plan.memory import Allocation, Plan
from graphc_compiler.cpu.verify.accesses import Access, grouped_by_buffer
from graphc_compiler.cpu.verify.regions import Box, Region, covers
from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.indexing import TIME, Argument
from graphc_compiler.kernels.instructions import needed
from graphc_compiler.kernels.kernel import TimeLoop

_UNWRITTEN_AT_FIRST = ("scratch", "private", "output", "totals")


def check_lifetimes(plan: Plan, accesses: Sequence[Access]) -> None:
    """Buffers that are live together do not overlap, which also shows that a kernel's pointers do not alias."""
    uses = grouped_by_buffer(accesses)
    first_items = {access.time.stage: access.time.item for access in reversed(accesses)}

    def shared_time(access: Access) -> int:
        """Threads drift apart between barriers, and the items of a chunked stage all run again for each chunk."""
        if plan.partition.parallel:
            return access.time.barrier
        return first_items[access.time.stage] if access.stage.chunked else access.time.item

    arena, local, named = {}, {}, set()
    for buffer, (first, *_) in uses.items():
        last = uses[buffer][-1]
        if buffer in plan.local.offsets:
            in_one_stage = first.stage is last.stage and first.stage.chunked
            is_own = first.nest is last.nest if buffer.space == "private" else in_one_stage
            last.require(is_own, "needs a thread's own memory after another thread may have taken over")
            local[first] = first.time.item, last.time.item
        elif buffer in plan.arena.offsets:
            first.require(buffer.space != "private", "shares private memory")
            arena[first] = (0, 2**31) if buffer.space == "persistent" else (shared_time(first), shared_time(last))
        elif buffer.space != "scalars":
            first.require((buffer.space, buffer.key) not in named, "is of an array that has two buffers")
            named.add((buffer.space, buffer.key))
    _check_apart(plan.arena, arena)
    _check_apart(plan.local, local)


def _check_apart(block: Allocation, lives: Mapping[Access, tuple[int, int]]) -> None:
    """`lives` has the first and last time of each buffer, by its first access."""
    starts = np.array([block.offsets[access.buffer] for access in lives])
    stops = starts + [block.sizes[access.buffer] for access in lives]
    firsts, lasts = np.reshape(list(lives.values()), (-1, 2)).T
    for number, (access, (first, last)) in enumerate(lives.items()):
        meets = (starts < stops[number]) & (stops > starts[number]) & (firsts <= last) & (lasts >= first)
        access.require(np.count_nonzero(meets) == 1, "overlaps another live buffer")


def check_written_before_read(plan: Plan, accesses: Sequence[Access]) -> None:
    """Takes all chunks together, which is sound once they are known not to overlap."""
    written: dict[Buffer, Region] = {}

    def record(store: Access) -> None:
        written[store.buffer] = written.get(store.buffer, frozenset()) | store.region

    for _, in_item in groupby(accesses, lambda access: access.item):
        after_the_loop = []
        for access in in_item:
            if access.reads and access.buffer.space in _UNWRITTEN_AT_FIRST and not _is_ignored_in_empty_slot(access):
                is_written = covers(written.get(access.buffer, frozenset()), access.region)
                access.require(is_written, "reads what was never written")
            if access.writes and access.strides.get(TIME):
                after_the_loop.append(access)
            elif access.writes and access.instruction.lookup is None:
                record(access)
        for access in after_the_loop:
            record(access)

    for buffer, uses in grouped_by_buffer(accesses).items():
        if buffer.space in ("output", "totals"):
            rows = plan.partition.rows(chunked=False) if buffer.batched else 1
            whole = frozenset([Box.of(0, [(1, rows * buffer.size)])])
            uses[-1].require(covers(written.get(buffer, frozenset()), whole), "leaves part of a result unwritten")
        elif buffer.space == "persistent" and not buffer.contents:
            uses[-1].require(_clears(uses[-1], uses[0]), "leaves a gradient behind for the next step")


def _is_ignored_in_empty_slot(load: Access) -> bool:
    """A slot's first chunk loads the partial result as the others do, but stores `where(starts_slot, value, ...)`."""
    if not (load.buffer.partial and load.stage.chunked) or isinstance(load.item, TimeLoop):
        return False
    body = load.part.body
    choices = [body[each.args[0]] for each in body if each.writes and each.buffer is load.buffer]
    return bool(choices) and all(
        choice.op == "where"
        and any(body[number].argument is Argument.STARTS_SLOT for number in needed(body, choice.args[:1]))
        and all(body[number] != load.instruction for number in needed(body, choice.args[:2]))
        for choice in choices
    )


def _clears(store: Access, scatter: Access) -> bool:
    """Whether it stores zero, as widely and as often as the scatter added."""
    value = store.part.body[store.instruction.args[0]] if store.instruction.op == "store" else None
    is_zero = value is not None and (value.op, value.value) == ("constant", 0)
    return is_zero and covers(store.region, scatter.region) and _iterations(store) == _iterations(scatter)


def _iterations(access: Access) -> int:
    return math.prod(loop.axis.extent for loop in access.loops)
