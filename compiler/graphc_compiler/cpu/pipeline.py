"""The passes that take a function to a plan, in order."""

import math
from collections.abc import Mapping
from functools import partial

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.chunks.chunking import chunk
from graphc_compiler.cpu.chunks.ownership import gather_by_owner, split_owned_sums
from graphc_compiler.cpu.chunks.partition import Partition, candidates
from graphc_compiler.cpu.chunks.prefetching import prefetch_long_rows
from graphc_compiler.cpu.chunks.transposing import transpose_inputs
from graphc_compiler.cpu.plan.layout import lay_out
from graphc_compiler.cpu.plan.memory import allocate
from graphc_compiler.cpu.plan.schedule import schedule
from graphc_compiler.cpu.printing import format_nests, format_plan, format_stages
from graphc_compiler.cpu.target import Target
from graphc_compiler.cpu.tile.lookahead import prefetch_next_chunk
from graphc_compiler.cpu.tile.tiling import tile
from graphc_compiler.cpu.verify import verify_nests, verify_plan, verify_stages
from graphc_compiler.ir.function import Function
from graphc_compiler.ir.rewrites.simplify import simplify, specialize
from graphc_compiler.ir.rewrites.sinking import sink_products
from graphc_compiler.ir.rewrites.winograd import WinogradLimits, winograd
from graphc_compiler.ir.verify import verify_function
from graphc_compiler.kernels.fuse import fuse
from graphc_compiler.kernels.lower import lower
from graphc_compiler.kernels.printing import format_kernels
from graphc_compiler.kernels.verify import verify_kernels
from graphc_compiler.passes import Form, Pass, PassResult, run_passes
from graphc_runtime.execution.program import Feed

TENSORS = Form(verify_function, str)
KERNELS = Form(verify_kernels, format_kernels)
LOOP_NESTS = Form(verify_nests, format_nests)
STAGES = Form(verify_stages, format_stages)
PLAN = Form(verify_plan, format_plan)


def rewriting_passes(capacity: int | None, target: Target) -> list[Pass]:
    limits, rows = target.thresholds, capacity or math.inf
    positions = max(limits.winograd_positions, math.ceil(limits.winograd_positions_in_step / rows))
    convolutions = WinogradLimits(limits.winograd_channels, positions, tuning.WINOGRAD_LARGEST_ROW)
    widest_in_loop = tuning.WIDEST_IN_LOOP if rows >= tuning.FEWEST_ROWS_IN_LOOP else 0
    return [
        Pass("simplify", simplify, TENSORS),
        Pass("winograd", partial(winograd, limits=convolutions), TENSORS),
        Pass("sink", partial(sink_products, widest_in_loop=widest_in_loop), TENSORS),
    ]


def planning_passes(feeds: Mapping[str, Feed], partition: Partition) -> list[Pass]:
    limits, capacity = partition.target.thresholds, partition.capacity
    return [
        Pass("specialize", partial(specialize, capacity=capacity), TENSORS),
        Pass("split-sums", partial(split_owned_sums, partition=partition), TENSORS),
        Pass("lower", partial(lower, feeds=feeds, capacity=capacity, longest_scatter=4 * limits.longest_sum), KERNELS),
        Pass("chunk", partial(chunk, partition=partition), KERNELS),
        Pass("transpose", partial(transpose_inputs, partition=partition), KERNELS),
        Pass("prefetch", partial(prefetch_long_rows, partition=partition), KERNELS),
        Pass(
            "fuse", partial(fuse, longest_body=limits.longest_body, heaviest_epilogue=tuning.HEAVIEST_EPILOGUE), KERNELS
        ),
        Pass("gather-by-owner", gather_by_owner, KERNELS),
        Pass("layout", partial(lay_out, partition=partition), KERNELS),
        Pass("tile", partial(tile, partition=partition), LOOP_NESTS),
        Pass("lookahead", partial(prefetch_next_chunk, partition=partition), LOOP_NESTS),
        Pass("schedule", partial(schedule, parallel=partition.parallel), STAGES),
        Pass("allocate", partial(allocate, partition=partition), PLAN),
    ]


def run_pipeline(
    function: Function, feeds: Mapping[str, Feed], capacity: int | None, target: Target
) -> list[PassResult]:
    """The function, and what each pass makes of it. The last is the plan.

    Where it is not clear how to cut the batch, the planning passes run for each way, and the cheapest plan is kept.
    """
    rewritten = [PassResult("trace", TENSORS, function), *run_passes(rewriting_passes(capacity, target), function)]
    function = rewritten[-1].program
    plans = (run_passes(planning_passes(feeds, each), function) for each in candidates(function, capacity, target))
    return rewritten + min(plans, key=lambda pass_results: pass_results[-1].program.cycles_per_row())
