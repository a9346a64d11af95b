"""Proves of a plan what its machine code takes on trust, for any number of rows and of threads.

The proof reads only the finished loops and addresses, as the emitter does, and none of the passes' reasons for them.
`accesses` lists the loads and stores, each with its exact set of addresses (`regions`), and the other files check that
list.
"""

from collections.abc import Iterable

from graphc_compiler.cpu.plan.memory import Plan
from graphc_compiler.cpu.plan.schedule import Stage
from graphc_compiler.cpu.tile.loop_nest import LoopNest
from graphc_compiler.cpu.verify.accesses import accesses_of
from graphc_compiler.cpu.verify.bounds import check_bounds
from graphc_compiler.cpu.verify.iterations import check_iterations
from graphc_compiler.cpu.verify.lifetimes import check_lifetimes, check_written_before_read
from graphc_compiler.cpu.verify.races import check_races
from graphc_compiler.kernels.kernel import Item, all_kernels
from graphc_compiler.kernels.verify import check_dataflow, require


def verify_plan(plan: Plan) -> None:
    """Raises VerificationError at the first fault."""
    accesses = accesses_of(plan)
    for check in (check_bounds, check_iterations, check_lifetimes, check_races, check_written_before_read):
        check(plan, accesses)


def verify_nests(items: list[Item[LoopNest]]) -> None:
    """What can be checked before buffers have their places."""
    check_dataflow(items)
    for nest in all_kernels(items):
        for part, loops in nest.walk():
            axes = [loop.axis for loop in loops]
            is_covered = all(axes.count(axis) == 1 for axis in (*part.axes, *part.summed))
            require(nest, is_covered, "an axis does not have exactly one loop")
            require(nest, sum(loop.vector for loop in loops) <= 1, "vectors run along two axes")
            require(nest, not any(loop.parallel for loop in part.inner), "threads divide a sum")


def verify_stages(stages: Iterable[Stage]) -> None:
    verify_nests([item for stage in stages for item in stage.items])
    for stage in stages:
        for nest in all_kernels(stage.items):
            require(nest, nest.chunked == stage.chunked, "a kernel is in the wrong kind of stage")
