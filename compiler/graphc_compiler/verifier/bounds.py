"""Every access stays within its buffer."""

from collections.abc import Sequence

from graphc_compiler.passes.kernels import Buffer
from graphc_compiler.passes.pipeline import Plan
from graphc_compiler.verifier.accesses import Access


def check_bounds(plan: Plan, accesses: Sequence[Access]) -> None:
    for access in accesses:
        buffer, room = access.buffer, _room(plan, access.buffer)
        access.require(all(box.start >= 0 and box.stop <= room for box in access.region), "is out of bounds")
        if buffer.space == "data":
            access.require(_is_clamped_to_last_row(access), "may pass the last row of the data")
        if plan.partition.capacity is None and buffer.batched:
            # Only the caller's arrays grow with the rows.
            access.require(access.stage.chunked, "takes all rows at once, though their number has no limit")
            access.require(buffer not in plan.memory.arena.offsets, "is kept for all rows, though they have no limit")


def _room(plan: Plan, buffer: Buffer) -> int:
    """The values that belong to it: for one row of data, and otherwise in all."""
    for block in (plan.memory.arena, plan.memory.local):
        if buffer in block.sizes:
            return block.sizes[buffer] // buffer.itemsize
    if buffer.space == "order":
        return plan.partition.order_length
    return buffer.size * (plan.partition.chunk * plan.partition.chunks if buffer.batched else 1)


def _is_clamped_to_last_row(access: Access) -> bool:
    """The runtime sees to it that the order holds no negative row."""
    body, load = access.part.body, access.instruction
    if load.lookup is None or load.value != access.buffer.size or body[load.lookup].op != "minimum":
        return False
    limit = body[body[load.lookup].args[1]].buffer
    return limit is not None and (limit.space, limit.key) == ("scalars", "last_row")
