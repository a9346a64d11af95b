"""What the fuzzer must reach: every layer, loss, optimizer, rewrite and special path, and how to tell that it has."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType

from fuzz.case import Case, options_of
from graphc_compiler.layers.scope import layer
from graphc_compiler.objective import loss, metric, optimizer
from graphc_compiler.passes import simplify, sinking, winograd
from graphc_compiler.passes.kernels import Buffer, Repeat, all_kernels
from graphc_compiler.passes.nests import Loop, Nest
from graphc_compiler.passes.pipeline import Plan
from graphc_compiler.target import VECTORS

_REWRITES = {
    rule.__code__: name
    for name, rule in {
        "simplify: constants folded": simplify._fold_constants,
        "simplify: identity dropped": simplify._drop_identity,
        "simplify: work before a broadcast": simplify._compute_before_broadcast,
        "simplify: repeated operand": simplify._multiply_once,
        "simplify: one division": simplify._divide_once,
        "winograd: fewer products": winograd.in_fewer_products,
        "winograd: gradient as a convolution": winograd._as_convolution,
        "sinking: into a loop": sinking.into_loop,
        "sinking: past a sum": sinking.past_sum,
    }.items()
}

_OF_PLAN: dict[str, Callable[[Plan], object]] = {
    "partition: one chunk": lambda plan: plan.partition.single,
    "partition: several chunks in a slot": lambda plan: plan.partition.chunks > plan.partition.slots > 1,
    "partition: no row limit": lambda plan: plan.partition.capacity is None,
    "partition: whole batch among chunks": lambda plan: not plan.partition.single and any(map(_is_whole, _nests(plan))),
    "layout: by features": lambda plan: any(layout.feature > 1 for layout in plan.layouts.values()),
    "layout: padded runs": lambda plan: any(layout.run for layout in plan.layouts.values()),
    "layout: padded features": lambda plan: any(
        layout.feature > plan.partition.chunk and layout.chunk > plan.partition.chunk
        for layout in plan.layouts.values()
    ),
    "lower: loop over time": lambda plan: any(isinstance(t, Repeat) for stage in plan.stages for t in stage.tasks),
    "schedule: several chunked stages": lambda plan: sum(stage.chunked for stage in plan.stages) > 1,
    "schedule: barrier": lambda plan: any(stage.barrier for stage in plan.stages),
    "memory: arena reused": lambda plan: plan.memory.arena.size < sum(plan.memory.arena.sizes.values()),
    "memory: arena reused by threads": lambda plan: (
        plan.partition.parallel and plan.memory.arena.size < sum(plan.memory.arena.sizes.values())
    ),
    "memory: local reused": lambda plan: plan.memory.local.size < sum(plan.memory.local.sizes.values()),
}

_OF_NEST: dict[str, Callable[[Nest], object]] = {
    "lower: partial sums": lambda nest: any(buffer.partial for buffer in nest.writes),
    "lower: transposed copy": lambda nest: any(buffer.transposed for buffer in nest.writes),
    "lower: overlapping windows": lambda nest: any(i.op == "accumulate" and i.lookup is None for i in nest.body),
    "lower: scatter": lambda nest: any(i.writes and i.lookup is not None for i in nest.body),
    "lower: long scatter": lambda nest: any(buffer.name == "lost" for buffer in nest.reads),
    "lower: table kept at zero": lambda nest: any(buffer.space == "table" for buffer in nest.writes),
    "lower: sparse update": lambda nest: any(
        i.writes and i.lookup is not None and _is_weight(i.buffer) for i in nest.body
    ),
    "lower: rows fetched early": lambda nest: any(i.op == "prefetch" and i.lookup is not None for i in nest.body),
    "fuse: update in a product": lambda nest: "multiply" in nest.reduced and any(map(_is_weight, nest.writes)),
    "fuse: several nodes": lambda nest: len(nest.origins) > 1,
    "layout: row by row": lambda nest: (
        any(buffer.partial for buffer in nest.writes) and any(a.limit for a in nest.axes)
    ),
    "ownership: halves": lambda nest: any(axis.halves for axis in nest.axes),
    "nesting: interleaved": lambda nest: nest.ways > 1,
    "nesting: late loads fetched early": lambda nest: nest.prefetches,
    "nesting: unrolled sum": lambda nest: any(loop.copies > 1 and not loop.vector for loop in nest.inner),
    "nesting: long sum": lambda nest: any(loop.carry_every for loop in _loops(nest)),
    "tiling: lanes along a sum": lambda nest: any(loop.vector and not loop.axis.limit for loop in nest.inner),
    "tiling: lanes along a sum of rows": lambda nest: any(loop.vector and loop.axis.limit for loop in nest.inner),
    "sharing: equal shares": lambda nest: nest.shared and not nest.queued,
    "sharing: groups": lambda nest: sum(loop.shared for loop in nest.outer) > 1,
    "sharing: queue": lambda nest: nest.queued,
    "panels: one at a time": lambda nest: nest.depth and _packs(nest),
    "panels: all at once": lambda nest: not nest.depth and _packs(nest),
    "panels: once a step": lambda nest: any(buffer.name == "panel" for buffer in nest.writes),
    "panels: streamed": lambda nest: any(loop.block_of and not loop.skipping for loop in _loops(nest)),
    "panels: streamed by threads": lambda nest: (
        nest.shared and any(loop.block_of and not loop.skipping for loop in _loops(nest))
    ),
    "sparsity: zeros skipped": lambda nest: any(loop.skipping for loop in nest.inner),
    "sparsity: zeros skipped down rows": lambda nest: any(loop.skipping and loop.axis.limit for loop in nest.inner),
    "sparsity: zeros skipped in blocks": lambda nest: any(loop.skipping and loop.block_of for loop in _loops(nest)),
    "lookahead: next chunk": lambda nest: any(loop.portion for loop in _loops(nest)),
}

_OF_CASE: dict[str, Callable[[Case], object]] = {
    "network: shared weights": lambda case: any("share" in options_of(node) for node in case.nodes),
    "network: several inputs": lambda case: sum("input" in node for node in case.nodes) > 1,
    "network: several outputs": lambda case: len(case.outputs) > 1,
    "network: layer of its own": lambda case: any("slope" in node or "formula" in node for node in case.nodes),
    "network: over 150 nodes": lambda case: len(case.nodes) > 150,
    "network: over 4,000 units": lambda case: any(options_of(node).get("units", 0) > 4000 for node in case.nodes),
    "data: batch over 4,000": lambda case: case.rows > 4000 and case.train["batch_size"] != "full",
    "data: full batch over 4,096": lambda case: case.rows > 4096,
    "data: sparse": lambda case: case.data != "dense",
}


def all_paths() -> list[str]:
    kinds = [
        f"{family.noun}: {kind}"
        for family in (layer, loss, metric, optimizer)
        for kind, cls in family.kinds.items()
        if cls in family.built_in.values()
    ]
    return [*_REWRITES.values(), *_OF_PLAN, *_OF_NEST, *_OF_CASE, *(f"vectors: {name}" for name in VECTORS), *kinds]


def in_case(case: Case) -> set[str]:
    reached = {name for name, applies in _OF_CASE.items() if applies(case)}
    reached |= {f"vectors: {case.vectors}", *(f"layer: {kind}" for node in case.nodes for kind in node)}
    reached |= {f"optimizer: {kind}" for kind in case.train["optimizer"] if "train" in case.tasks}
    for goal in case.train["losses"].values() if "train" in case.tasks else ():
        reached |= {*(f"loss: {kind}" for kind in goal["loss"]), *(f"metric: {kind}" for kind in goal["metrics"])}
    return reached


def in_plan(plan: Plan) -> set[str]:
    nests = _nests(plan)
    reached = {name for name, applies in _OF_PLAN.items() if applies(plan)}
    return reached | {name for name, applies in _OF_NEST.items() if any(map(applies, nests))}


@contextmanager
def watching_rewrites(reached: set[str]) -> Iterator[None]:
    """A rewrite leaves no mark in a plan, so this notes each rule that returns a tensor."""
    monitoring, tool = sys.monitoring, sys.monitoring.OPTIMIZER_ID

    def note(code: CodeType, offset: int, result: object) -> None:
        if result is not None:
            reached.add(_REWRITES[code])

    monitoring.use_tool_id(tool, "fuzz")
    monitoring.register_callback(tool, monitoring.events.PY_RETURN, note)
    for code in _REWRITES:
        monitoring.set_local_events(tool, code, monitoring.events.PY_RETURN)
    try:
        yield
    finally:
        monitoring.free_tool_id(tool)


def _nests(plan: Plan) -> list[Nest]:
    return list(all_kernels(task for stage in plan.stages for task in stage.tasks))


def _loops(nest: Nest) -> list[Loop]:
    return [loop for _, loops in nest.family() for loop in loops]


def _is_weight(buffer: Buffer | None) -> bool:
    return buffer is not None and buffer.space == "weights"


def _is_whole(nest: Nest) -> bool:
    return nest.whole and "multiply" in nest.reduced and any(buffer.batched for buffer in nest.reads)


def _packs(nest: Nest) -> bool:
    return any(buffer.name == "panel" for prelude in nest.preludes for buffer in prelude.writes)
