"""Every access stays within its buffer."""

from collections.abc import Sequence

from graphc_compiler.cpu.plan.memory import Plan
from graphc_compiler.cpu.verify.accesses import Access
from graphc_compiler.kernels.buffers import LAST_ROW, Buffer


def check_bounds(plan: Plan, accesses: Sequence[Access]) -> None:
    for access in accesses:
        buffer, room = access.buffer, _room(plan, access.buffer)
        access.require(all(box.start >= 0 and box.stop <= room for box in access.region), "is out of bounds")
        if buffer.space == "data":
            access.require(_is_clamped_to_last_row(access), "may pass the last row of the data")
        if plan.partition.capacity is None and buffer.batched:
            # Only the caller's arrays grow with the rows.
            access.require(access.stage.chunked, "takes all rows at once, though their number has no limit")
            access.require(buffer not in plan.arena.offsets, "is kept for all rows, though they have no limit")


def _room(plan: Plan, buffer: Buffer) -> int:
    """How many values may be accessed: those of one row for the data, and otherwise all."""
    for block in (plan.arena, plan.local):
        if buffer in block.sizes:
            return block.sizes[buffer] // buffer.element.size
    if buffer.space == "order":
        return plan.partition.order_length
    return buffer.size * (plan.partition.rows(chunked=False) if buffer.batched else 1)


def _is_clamped_to_last_row(access: Access) -> bool:
    """The runtime sees to it that the order holds no negative row."""
    body, load = access.part.body, access.instruction
    if load.lookup is None or load.stride != access.buffer.size or body[load.lookup].op != "minimum":
        return False
    return body[body[load.lookup].args[1]].buffer is LAST_ROW
