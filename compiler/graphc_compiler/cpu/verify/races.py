"""No two chunks or threads touch one place, one of them writing, without a barrier between."""

from collections.abc import Sequence
from itertools import groupby, pairwise

from graphc_compiler.cpu.plan.memory import Plan
from graphc_compiler.cpu.verify.accesses import CHUNK, Access, grouped_by_buffer
from graphc_compiler.cpu.verify.regions import size
from graphc_compiler.kernels.indexing import Axis
from graphc_compiler.passes import VerificationError


def check_races(plan: Plan, accesses: Sequence[Access]) -> None:
    for buffer, uses in grouped_by_buffer(accesses).items():
        if buffer.space == "private":
            _check_private(uses)
        elif buffer not in plan.local.offsets and any(access.writes for access in uses):
            _check_chunks(plan, uses)
            _check_threads(plan, uses)
    for access in accesses:
        access.require(plan.partition.parallel or not access.nest.parallel, "is divided, in a program for one thread")
        access.require(access.nest is access.item or not access.nest.parallel, "is divided, in a loop for one thread")
        access.require(not (access.stage.chunked and access.nest.parallel), "is divided, in a chunk for one thread")
    # Threads claim slots by the number of the stage, so all must have left one chunked stage before the next.
    chunked = [number for number, stage in enumerate(plan.stages) if stage.chunked]
    for first, second in pairwise(chunked if plan.partition.parallel else ()):
        if not any(stage.barrier for stage in plan.stages[first + 1 : second + 1]):
            raise VerificationError("two chunked stages have no barrier between them")


def _check_chunks(plan: Plan, uses: list[Access]) -> None:
    chunked = [access for access in uses if access.stage.chunked]
    if chunked and (chunked[0].buffer.batched or any(access.writes for access in chunked)):
        _, count = chunked[0].other_steps[CHUNK]
        chunked[0].require(_are_apart(chunked, CHUNK, count), "overlaps the next chunk's")


def _check_threads(plan: Plan, uses: list[Access]) -> None:
    if not plan.partition.parallel:
        return
    for _, group in groupby(uses, lambda access: access.time.barrier):
        together = list(group)
        if not (store := next((access for access in together if access.writes), None)):
            continue
        store.require(len({_runner(access) for access in together}) == 1, "needs a barrier that is missing")
        for loop in (loop for loop in store.nest.outer if loop.parallel):
            is_divided = all(loop in access.loops for access in together)
            store.require(is_divided and _are_apart(together, loop.axis, loop.axis.extent), "meets another thread's")
        if store.buffer.space == "totals":  # thread 0 adds them up before the step's last barrier
            store.require(_runner(store) is None, "is not made by the thread that reads it")


def _runner(access: Access) -> int | None:
    """Equal for accesses that threads divide in one and the same way. None for thread 0 alone."""
    if access.stage.chunked:
        return id(access.stage)
    return id(access.nest) if access.nest.parallel else None


def _are_apart(accesses: Sequence[Access], axis: Axis, count: int) -> bool:
    """Whether no address is reached at two values of the axis: together they reach `count` times what one does."""
    if len({access.strides.get(axis, 0) for access in accesses}) > 1:
        return False
    one = frozenset().union(*(access.region_without(axis) for access in accesses))
    return size(frozenset().union(*(access.region for access in accesses))) == count * size(one)


def _check_private(uses: list[Access]) -> None:
    """A thread reads only what it wrote itself, in this iteration of the loops around both."""
    for load in (access for access in uses if access.reads):
        for store in (access for access in uses if access.writes and access.part is not load.part):
            common = _common_loops(store, load)
            divided = [[loop for loop in access.loops[common:] if loop.parallel] for access in (store, load)]
            if divided[0]:
                same_iterations = divided[0] == divided[1] and not load.nest.dynamic
                load.require(same_iterations, "reads private memory that another thread may have written")
            axes = [axis for loop in (*load.loops[:common], *divided[0]) for axis in (loop.axis, loop.start)]
            load.require(
                all(load.strides.get(a) == store.strides.get(a) for a in axes), "reads another iteration's values"
            )


def _common_loops(first: Access, second: Access) -> int:
    """How many loops are open around both. A prologue's loops are its own, even where they equal its nest's."""
    nest, common = first.nest, 0
    while True:
        common += nest.depth
        for prologue in nest.prologues:
            if {first.part, second.part} <= {part for part, _ in prologue.walk()}:
                nest = prologue
                break
        else:
            return common
