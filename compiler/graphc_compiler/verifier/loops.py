"""Tiling a nest's loops, and running them in any order, changes no result.

A loop over rows finishes its last tile, and so runs past the batch into spare rows, which may hold anything.
"""

import math
from collections.abc import Sequence
from itertools import groupby

from graphc_compiler.passes.kernels import TIME
from graphc_compiler.passes.nests import Loop
from graphc_compiler.passes.pipeline import Plan
from graphc_compiler.verifier.accesses import CHUNK, Access, grouped_by_buffer
from graphc_compiler.verifier.regions import size


def check_loops(plan: Plan, accesses: Sequence[Access]) -> None:
    for access in accesses:
        access.require(access.nest.chunked == access.stage.chunked, "runs in the wrong kind of stage")
        for loop in access.loops:
            if loop.axis.limit and loop.size(access.lanes) > 1:
                _check_spare_rows(access, loop)
            if loop.skipping:
                access.require(_skips_only_zero_terms(access, loop), "is skipped where it would count")
    for _, in_nest in groupby(accesses, lambda access: access.nest):
        for buffer, uses in grouped_by_buffer(list(in_nest)).items():
            if buffer.space != "private":
                _check_order_is_free(uses)


def _check_spare_rows(access: Access, loop: Loop) -> None:
    if any(loop is inner for inner in access.part.inner):
        # The last vector of a sum is loaded whole, and its spare lanes are masked.
        is_masked = loop.vector and loop.axis.extent % access.lanes == 0 and access.instruction.op != "accumulate"
        access.require(is_masked, "adds spare rows to a sum")
    elif access.writes and access.buffer.space != "private":
        access.require(access.buffer.batched and loop.axis in access.strides, "takes a result from spare rows")
    if access.writes:
        access.require(access.buffer.space != "output", "writes spare rows into the caller's array")


def _skips_only_zero_terms(access: Access, loop: Loop) -> bool:
    body = access.part.body
    terms = [(each.op, body[each.args[0]]) for each in body if each.reduces]
    return (
        not access.writes
        and loop.skipping is not None
        and loop.skipping.at.strides.get(loop.axis, 1) == 1
        and all(kind == "sum" and term.op == "multiply" for kind, term in terms)
        and all(loop.skipping in (body[arg] for arg in term.args) for _, term in terms)
    )


def _check_order_is_free(uses: list[Access]) -> None:
    """No turn of the loops sees or replaces what another has stored, except to add to it."""
    for store in (access for access in uses if access.writes):
        for load in (access for access in uses if not access.writes):
            same_place = load.instruction.at == store.instruction.at
            load.require(same_place and load.instruction.lookup == store.instruction.lookup, "may see a new value")
        if store.instruction.op == "store" and store.instruction.lookup is None and not store.buffer.partial:
            turns = math.prod(loop.axis.extent for loop in store.loops)
            store.require(size(store.region_without(TIME, CHUNK)) == turns, "writes one place twice")
