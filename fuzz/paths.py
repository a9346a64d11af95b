"""What the fuzzer must reach: every layer, loss, optimizer, rewrite and special path, and how to tell that it has."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType

from fuzz.case import Case, options_of
from graphc_compiler.cpu.plan.memory import Allocation, Plan
from graphc_compiler.cpu.target import VECTORS
from graphc_compiler.cpu.tile.loop_nest import Loop, LoopNest
from graphc_compiler.ir.rewrites import simplify, sinking, winograd
from graphc_compiler.kernels.buffers import Buffer, Layout
from graphc_compiler.kernels.kernel import TimeLoop, all_kernels
from graphc_compiler.layers.scope import layer
from graphc_compiler.objective import loss, metric, optimizer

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
        "sink: into a loop": sinking.into_loop,
        "sink: past a sum": sinking.past_sum,
    }.items()
}

_OF_PLAN: dict[str, Callable[[Plan], object]] = {
    "chunk: one chunk": lambda plan: plan.partition.chunks == 1,
    "chunk: several chunks in a slot": lambda plan: plan.partition.chunks > plan.partition.slots > 1,
    "chunk: over 16 slots": lambda plan: plan.partition.slots > 16,
    "chunk: no row limit": lambda plan: plan.partition.capacity is None,
    "chunk: whole batch among chunks": lambda plan: plan.partition.chunks > 1 and any(map(_is_unchunked, _nests(plan))),
    "layout: by features": lambda plan: any(layout.feature_stride > 1 for layout in _layouts(plan)),
    "layout: segments": lambda plan: any(layout.segment_stride for layout in _layouts(plan)),
    "layout: padded features": lambda plan: any(
        min(layout.feature_stride, layout.chunk_stride) > plan.partition.chunk for layout in _layouts(plan)
    ),
    "lower: loop over time": lambda plan: any(isinstance(i, TimeLoop) for stage in plan.stages for i in stage.items),
    "schedule: several chunked stages": lambda plan: sum(stage.chunked for stage in plan.stages) > 1,
    "schedule: barrier": lambda plan: any(stage.barrier for stage in plan.stages),
    "allocate: arena reused": lambda plan: _is_reused(plan.arena),
    "allocate: arena reused by threads": lambda plan: plan.partition.parallel and _is_reused(plan.arena),
    "allocate: local reused": lambda plan: _is_reused(plan.local),
}

_OF_NEST: dict[str, Callable[[LoopNest], object]] = {
    "split-sums: owned parts": lambda nest: any(axis.owned for axis in nest.axes),
    "split-sums: over two parts": lambda nest: any(axis.owned and axis.extent > 2 for axis in nest.axes),
    "lower: overlapping windows": lambda nest: any(i.op == "accumulate" and i.lookup is None for i in nest.body),
    "lower: scatter": lambda nest: any(i.writes and i.lookup is not None for i in nest.body),
    "lower: long scatter": lambda nest: any(buffer.name == "lost" for buffer in nest.reads),
    "lower: table kept at zero": lambda nest: any(buffer.space == "persistent" for buffer in nest.writes),
    "lower: sparse update": lambda nest: any(
        i.writes and i.lookup is not None and _is_weight(i.buffer) for i in nest.body
    ),
    "chunk: partial sums": lambda nest: any(buffer.partial for buffer in nest.writes),
    "transpose: copy": lambda nest: any(buffer.transposed for buffer in nest.writes),
    "prefetch: long rows": lambda nest: any(i.op == "prefetch" and i.lookup is not None for i in nest.body),
    "fuse: update in a product": lambda nest: "multiply" in nest.reduced and any(map(_is_weight, nest.writes)),
    "fuse: several nodes": lambda nest: len(nest.origins) > 1,
    "gather-by-owner: in parts": lambda nest: not nest.summed and any(a.owned for a in nest.axes) and _reads_data(nest),
    "layout: row by row": lambda nest: (
        any(buffer.partial for buffer in nest.writes) and any(a.limit for a in nest.axes)
    ),
    "tile: interleaved": lambda nest: nest.interleave > 1,
    "tile: epilogue prefetched": lambda nest: nest.prefetches,
    "tile: unrolled sum": lambda nest: any(loop.unroll > 1 and not loop.vector for loop in nest.inner),
    "tile: long sum": lambda nest: any(loop.carry_every for loop in _loops(nest)),
    "tile: lanes along a sum": lambda nest: any(loop.vector and not loop.axis.limit for loop in nest.inner),
    "tile: lanes along a sum of rows": lambda nest: any(loop.vector and loop.axis.limit for loop in nest.inner),
    "tile: fixed shares": lambda nest: nest.parallel and not nest.dynamic,
    "tile: two parallel loops": lambda nest: sum(loop.parallel for loop in nest.outer) > 1,
    "tile: dynamic shares": lambda nest: nest.dynamic,
    "tile: one panel at a time": lambda nest: nest.depth and _packs(nest),
    "tile: all panels at once": lambda nest: not nest.depth and _packs(nest),
    "tile: panels once a step": lambda nest: any(buffer.name == "panel" for buffer in nest.writes),
    "tile: streamed": lambda nest: _streams(nest),
    "tile: streamed by threads": lambda nest: nest.parallel and _streams(nest),
    "tile: zeros skipped": lambda nest: any(loop.nonzeros_of for loop in nest.inner),
    "tile: zeros skipped down rows": lambda nest: any(loop.nonzeros_of and loop.axis.limit for loop in nest.inner),
    "tile: zeros skipped in blocks": lambda nest: any(loop.nonzeros_of and loop.block_of for loop in _loops(nest)),
    "lookahead: next chunk": lambda nest: any(loop.resumes_after for loop in _loops(nest)),
}

_OF_CASE: dict[str, Callable[[Case], object]] = {
    "network: shared weights": lambda case: any("share" in options_of(node) for node in case.nodes),
    "network: several inputs": lambda case: sum("input" in node for node in case.nodes) > 1,
    "network: several outputs": lambda case: len(case.outputs) > 1,
    "network: layer of its own": lambda case: any("slope" in node or "formula" in node for node in case.nodes),
    "network: over 150 nodes": lambda case: len(case.nodes) > 150,
    "network: over 4,000 units": lambda case: any(options_of(node).get("units", 0) > 4000 for node in case.nodes),
    "train: averaged weights": lambda case: case.train.get("average") and "train" in case.tasks,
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


def _nests(plan: Plan) -> list[LoopNest]:
    return list(all_kernels(item for stage in plan.stages for item in stage.items))


def _loops(nest: LoopNest) -> list[Loop]:
    return [loop for _, loops in nest.walk() for loop in loops]


def _is_weight(buffer: Buffer | None) -> bool:
    return buffer is not None and buffer.space == "weights"


def _layouts(plan: Plan) -> list[Layout]:
    return [buffer.layout for nest in _nests(plan) for buffer in nest.writes if buffer.layout]


def _is_reused(allocation: Allocation) -> bool:
    return allocation.size < sum(allocation.sizes.values())


def _reads_data(nest: LoopNest) -> bool:
    return any(buffer.space == "data" for buffer in nest.reads)


def _streams(nest: LoopNest) -> bool:
    return any(loop.block_of and not loop.nonzeros_of for loop in _loops(nest))


def _is_unchunked(nest: LoopNest) -> bool:
    return not nest.chunked and "multiply" in nest.reduced and any(buffer.batched for buffer in nest.reads)


def _packs(nest: LoopNest) -> bool:
    return any(buffer.name == "panel" for prologue in nest.prologues for buffer in prologue.writes)
