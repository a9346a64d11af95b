"""The passes, in order: simplify, partition, lower, fuse, lay out, tile, schedule, plan memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from graphc_compiler.ir.function import Function
from graphc_compiler.passes.fuse import fuse
from graphc_compiler.passes.kernels import Buffer, Kernel, Repeat, all_kernels
from graphc_compiler.passes.layout import Layout, arrange, choose_layouts
from graphc_compiler.passes.lookahead import fetch_ahead
from graphc_compiler.passes.lower import lower
from graphc_compiler.passes.memory import Memory, plan_memory
from graphc_compiler.passes.nesting import build_nests, describe
from graphc_compiler.passes.nests import Nest
from graphc_compiler.passes.ownership import follow_owners, split_owned_sum
from graphc_compiler.passes.partition import Partition, candidates
from graphc_compiler.passes.schedule import Stage, Task, schedule
from graphc_compiler.passes.simplify import Rule, simplify
from graphc_compiler.passes.sinking import into_loop, past_sum
from graphc_compiler.passes.tiling import best_tiling
from graphc_compiler.passes.winograd import in_fewer_products
from graphc_compiler.target import Target
from graphc_runtime.execution.program import Feed

_BYTES_PER_CYCLE_BEYOND_L2 = 12


@dataclass(frozen=True)
class Plan:
    partition: Partition
    layouts: dict[Buffer, Layout]
    stages: list[Stage]
    memory: Memory

    def cycles(self, *, chunked: bool) -> float:
        """The estimate for one chunk, or for the work that a step does once."""
        return sum(
            nest.cycles * (task.length if isinstance(task, Repeat) else 1)
            for stage in self.stages
            if stage.chunked == chunked
            for task in stage.tasks
            for nest in all_kernels([task])
        )

    def cycles_per_row(self) -> float:
        partition, working_set = self.partition, self.memory.local.size
        spills = 2 * working_set / _BYTES_PER_CYCLE_BEYOND_L2 if working_set > partition.target.l2 else 0
        step = self.cycles(chunked=False) + partition.chunks * (self.cycles(chunked=True) + spills)
        return step / (partition.capacity or partition.chunks * partition.chunk)


def make_plan(function: Function, feeds: Mapping[str, Feed], capacity: int | None, target: Target) -> Plan:
    rules = [
        partial(in_fewer_products, capacity=capacity, thresholds=target.thresholds),
        partial(into_loop, capacity=capacity),
    ]
    function = _rewritten(simplify(function), *rules, partial(past_sum, settled=set()))
    plans = (_plan(function, feeds, partition) for partition in candidates(function, capacity, target))
    return min(plans, key=Plan.cycles_per_row)


def _rewritten(function: Function, *rules: Rule) -> Function:
    applies = any(rule(x) is not None for x in function.tensors() for rule in rules)
    return simplify(function, *rules) if applies else function


def _plan(function: Function, feeds: Mapping[str, Feed], partition: Partition) -> Plan:
    target = partition.target
    rules: list[Rule] = [partition.known_row_count]
    if function.updates:  # weights that are only read can be in every core's cache at once
        rules.append(partial(split_owned_sum, partition=partition))
    items = follow_owners(fuse(lower(_rewritten(function, *rules), feeds, partition), target.thresholds.longest_body))
    runs = {
        kernel: (item.length if isinstance(item, Repeat) else 1) * (partition.chunks if kernel.chunked else 1)
        for item in items
        for kernel in all_kernels([item])
    }
    # A step of a loop over time needs all of the step before, and threads have no barrier between them.
    divisible = {item for item in items if isinstance(item, Kernel) and not item.chunked and partition.parallel}
    costs: dict[tuple[object, ...], float] = {}

    def cost(kernel: Kernel, layouts: Mapping[Buffer, Layout]) -> float:
        key = kernel, *map(layouts.get, kernel.reads + kernel.writes)
        if key not in costs:
            problem, _ = describe(arrange(kernel, layouts, partition), runs[kernel], kernel in divisible, target)
            costs[key] = runs[kernel] * best_tiling(problem, target).cycles
        return costs[key]

    layouts = choose_layouts(list(runs), partition, cost)
    tasks: list[Task] = []

    def tile(kernel: Kernel) -> Nest:
        copy, nest = build_nests(arrange(kernel, layouts, partition), runs[kernel], kernel in divisible, partition)
        tasks.extend([copy] if copy else [])
        return nest

    for item in items:
        task = Repeat(item.length, item.reverse, [*map(tile, item.items)]) if isinstance(item, Repeat) else tile(item)
        tasks.append(task)
    stages = schedule(fetch_ahead(tasks, partition), partition.parallel)
    memory = plan_memory(stages, layouts, partition)
    return Plan(partition, layouts, stages, memory)
