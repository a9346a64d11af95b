"""Lists every load and store of a plan, with when it runs and the addresses that it reaches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

from graphc_compiler.cpu.plan.memory import Plan
from graphc_compiler.cpu.plan.schedule import Stage
from graphc_compiler.cpu.tile.loop_nest import Loop, LoopNest
from graphc_compiler.cpu.verify.regions import Box, Region
from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.indexing import TIME, Axis
from graphc_compiler.kernels.instructions import Instruction
from graphc_compiler.kernels.kernel import Item, TimeLoop, all_kernels
from graphc_compiler.passes import VerificationError

CHUNK, ENTRY = Axis(0), Axis(0)
"""Stand for the number of a chunk or its slot, and for an index that is looked up."""


class Timestamp(NamedTuple):
    """When something runs within a step: after so many barriers, stages and items."""

    barrier: int
    stage: int
    item: int


@dataclass(frozen=True, eq=False)
class Access:
    buffer: Buffer
    instruction: Instruction
    time: Timestamp
    stage: Stage
    item: Item[LoopNest]
    nest: LoopNest
    part: LoopNest
    """The nest itself, or the prologue that it is in."""
    loops: tuple[Loop, ...]
    """The loops around it."""
    other_steps: dict[Axis, tuple[int, int]]
    """The stride and count along TIME, CHUNK and ENTRY, where they apply."""
    lanes: int

    @property
    def writes(self) -> bool:
        return self.instruction.writes

    @property
    def reads(self) -> bool:
        return self.instruction.op != "store"

    @cached_property
    def strides(self) -> dict[Axis, int]:
        return self.instruction.at.strides | {axis: stride for axis, (stride, _) in self.other_steps.items()}

    @cached_property
    def region(self) -> Region:
        """All that it reaches in a step."""
        return self.region_without()

    def region_without(self, *fixed: Axis, in_one_iteration: Sequence[Loop] = ()) -> Region:
        """What it reaches while some axes stay at zero, and some loops stay in their first tile."""
        others = [step for axis, step in self.other_steps.items() if axis not in fixed]
        others += [
            (self.strides.get(loop.axis, 0), min(loop.step(self.lanes), loop.axis.extent)) for loop in in_one_iteration
        ]
        choices = [self._pieces(loop) for loop in self.loops if loop.axis not in fixed and loop not in in_one_iteration]
        return frozenset(
            Box.of(
                self.instruction.at.offset + sum(offset for offset, _ in pieces),
                [*others, *(step for _, steps in pieces for step in steps)],
            )
            for pieces in product(*choices)
        )

    def _pieces(self, loop: Loop) -> list[tuple[int, list[tuple[int, int]]]]:
        """What one loop adds to the address, as offsets, each with strides and counts.

        An address that uses the start of the tile gets a second piece, for the shorter tile at the end.
        """
        stride, extent = self.strides.get(loop.axis, 0), loop.axis.extent
        if loop.start not in self.strides:
            return [(0, [(stride, extent)])]
        size = loop.step(self.lanes)
        (iterations, rest), per_iteration = divmod(extent, size), (stride + self.strides[loop.start]) * size
        whole, last = (0, [(per_iteration, iterations), (stride, size)]), (per_iteration * iterations, [(stride, rest)])
        return [whole] * (iterations > 0) + [last] * (rest > 0)

    def require(self, holds: object, fault: str) -> None:
        if not holds:
            origin = self.nest.origins[0]
            raise VerificationError(
                f"a {self.instruction.op} of `{self.buffer.name}` {fault}, in {origin.phase} {origin.node!a}"
            )


def accesses_of(plan: Plan) -> list[Access]:
    """In running order, with a body's loads before its stores. A prefetch cannot fail, so it is left out."""
    accesses: list[Access] = []
    barriers = items = 0
    for number, stage in enumerate(plan.stages):
        barriers += stage.barrier
        for item in stage.items:
            items += 1
            for nest in all_kernels([item]):
                accesses += _in_nest(plan, Timestamp(barriers, number, items), item, nest)
    return accesses


def _in_nest(plan: Plan, time: Timestamp, item: Item[LoopNest], nest: LoopNest) -> Iterator[Access]:
    stage, partition = plan.stages[time.stage], plan.partition
    for part, every_loop in nest.walk():
        in_sum = set(part.parts.inner)
        for number, instruction in sorted(enumerate(part.body), key=lambda pair: pair[1].writes):
            if (buffer := instruction.buffer) is None or instruction.op == "prefetch":
                continue
            steps = {}
            if isinstance(item, TimeLoop):
                steps[TIME] = instruction.at.strides.get(TIME, 0), item.length
            if stage.chunked and buffer not in plan.local.offsets:
                stride = plan.strides.get(buffer, 0) // buffer.element.size
                steps[CHUNK] = stride, partition.slots if buffer.partial else partition.chunks
            low, high = (0, 0) if instruction.lookup is None else _range(part.body, instruction.lookup)
            if buffer.space != "data" and 0 <= low < high < math.inf:
                steps[ENTRY] = instruction.stride, int(high) + 1
            loops = every_loop if number in in_sum else every_loop[: len(every_loop) - len(part.inner)]
            access = Access(buffer, instruction, time, stage, item, nest, part, loops, steps, partition.target.lanes)
            known = {*steps, *(loop.axis for loop in loops), *(loop.start for loop in loops)}
            access.require(known.issuperset(access.strides), "uses an axis that is no loop around it")
            access.require(buffer.space == "data" or 0 <= low <= high < math.inf, "has an index that is not clamped")
            yield access


def _range(body: Sequence[Instruction], number: int) -> tuple[float, float]:
    """The least and greatest value that an integer can have."""
    instruction = body[number]
    if instruction.op == "constant":
        return instruction.value, instruction.value
    if instruction.op in ("minimum", "maximum"):
        lows, highs = zip(*(_range(body, arg) for arg in instruction.args), strict=True)
        return (min(lows), min(highs)) if instruction.op == "minimum" else (max(lows), max(highs))
    return -math.inf, math.inf


def grouped_by_buffer(accesses: Sequence[Access]) -> dict[Buffer, list[Access]]:
    groups: dict[Buffer, list[Access]] = {}
    for access in accesses:
        groups.setdefault(access.buffer, []).append(access)
    return groups
