"""Tiling a nest's loops, and running them in any order, changes no result.

A loop over rows finishes its last tile, and so runs past the batch into padding rows, which may hold anything.
"""

import math
from collections.abc import Sequence
from itertools import groupby

from graphc_compiler.cpu.plan.memory import Plan
from graphc_compiler.cpu.tile.loop_nest import Loop
from graphc_compiler.cpu.verify.accesses import CHUNK, Access, grouped_by_buffer
from graphc_compiler.cpu.verify.regions import size
from graphc_compiler.kernels.indexing import TIME, Argument
from graphc_compiler.kernels.instructions import needed


def check_iterations(plan: Plan, accesses: Sequence[Access]) -> None:
    for access in accesses:
        access.require(access.nest.chunked == access.stage.chunked, "runs in the wrong kind of stage")
        access.require(_stops_at_last_row(plan, access), "runs on past the rows or the slots that are in use")
        for loop in access.loops:
            if loop.axis.limit and loop.step(access.lanes) > 1:
                _check_padding_rows(access, loop)
            if loop.nonzeros_of:
                access.require(_skips_only_zero_terms(access, loop), "is skipped where it would count")
            access.require(not (loop.resumes_after and access.writes), "is in a loop that may not finish")
        if access.instruction.op == "accumulate":
            access.require(_takes_every_term(access), "adds one term for a whole sum")
        elif access.writes and access.instruction.lookup is None and not access.buffer.partial:
            access.require(_stores_each_value_apart(access), "writes one place twice")
    for _, in_nest in groupby(accesses, lambda access: access.nest):
        for buffer, uses in grouped_by_buffer(list(in_nest)).items():
            if buffer.space != "private":
                _check_order_is_free(uses)


def _stops_at_last_row(plan: Plan, access: Access) -> bool:
    """Whether the loop that steps from row to row, or from slot to slot, has that count as its limit."""
    buffer, partition = access.buffer, plan.partition
    if access.part is not access.nest and not access.part.inner:
        return True  # a prologue may pack padding rows, as long as the sum leaves them out
    if buffer.layout and buffer.space != "order":
        argument, count = Argument.ROWS, partition.rows(chunked=access.stage.chunked)
        step = buffer.layout.row_stride
    elif buffer.partial and not access.stage.chunked:
        argument, count, step = Argument.SLOTS, partition.slots, plan.strides[buffer] // buffer.element.size
    else:
        return True
    for loop in access.loops:
        whole = loop.block_of[0] if loop.block_of else loop.axis
        if whole.limit and whole.limit.argument is argument and whole.extent == count * whole.limit.factor:
            return loop.axis.extent == 1 or access.strides.get(loop.axis, 0) * whole.limit.factor == step
    return count == 1


def _check_padding_rows(access: Access, loop: Loop) -> None:
    if any(loop is inner for inner in access.part.inner):
        # The last vector of a sum is loaded whole, and its padding lanes are masked.
        access.require(loop.vector and loop.axis.extent % access.lanes == 0, "adds padding rows to a sum")
    if access.writes and access.buffer.space != "private":
        access.require(access.buffer.batched and loop.axis in access.strides, "takes a result from padding rows")
        access.require(access.buffer.space != "output", "writes padding rows into the caller's array")


def _skips_only_zero_terms(access: Access, loop: Loop) -> bool:
    body = access.part.body
    terms = [(each.op, body[each.args[0]]) for each in body if each.reduces]
    return (
        not access.writes
        and loop.nonzeros_of is not None
        and loop.nonzeros_of.at.strides.get(loop.axis, 1) == 1
        and all(kind == "sum" and term.op == "multiply" for kind, term in terms)
        and all(loop.nonzeros_of in (body[arg] for arg in term.args) for _, term in terms)
    )


def _takes_every_term(access: Access) -> bool:
    """It runs within the inner loops, or else adds their result."""
    part = access.part
    sources = (part.body[number] for number in needed(part.body, access.instruction.args[:1]))
    return all(loop in access.loops for loop in part.inner) or any(source.reduces for source in sources)


def _stores_each_value_apart(store: Access) -> bool:
    """A prologue fills its private buffer afresh in each iteration of the loops around it, for all of their tile."""
    own = [loop for loop in store.loops if any(loop is each for each in (*store.part.outer, *store.part.inner))]
    used = {axis for instruction in store.part.body for axis in instruction.at.strides}
    around = [loop for loop in store.loops if loop not in own and loop.axis in used]
    values = math.prod(loop.axis.extent for loop in own)
    values *= math.prod(min(loop.step(store.lanes), loop.axis.extent) for loop in around)
    return size(store.region_without(TIME, CHUNK, in_one_iteration=around)) == values


def _check_order_is_free(uses: list[Access]) -> None:
    """No iteration of the loops sees what another has stored, except to add to it."""
    for store in (access for access in uses if access.writes):
        for load in (access for access in uses if not access.writes):
            same_place = load.instruction.at == store.instruction.at
            load.require(same_place and load.instruction.lookup == store.instruction.lookup, "may see a new value")
