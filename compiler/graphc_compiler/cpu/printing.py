"""Loop nests, stages and plans as text, for `graphc compile --emit`."""

from collections.abc import Iterable

from graphc_compiler.cpu.plan.memory import Plan
from graphc_compiler.cpu.plan.schedule import Stage
from graphc_compiler.cpu.tile.loop_nest import Loop, LoopNest
from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.kernel import Item, Kernel
from graphc_compiler.kernels.printing import KernelPrinter, indented


def format_nests(items: Iterable[Item[LoopNest]]) -> str:
    return _NestPrinter().program(items)


def format_stages(stages: Iterable[Stage], plan: Plan | None = None) -> str:
    printer, lines = _NestPrinter(plan), []
    for number, stage in enumerate(stages):
        lines += ["", f"stage {number}{', after a barrier' * stage.barrier}{', for each chunk' * stage.chunked}:"]
        lines += indented(printer.items(stage.items)[1:])
    return printer.with_buffers(lines)


def format_plan(plan: Plan) -> str:
    partition = plan.partition
    return (
        f"# capacity: {partition.capacity or 'any'} rows, in chunks of {partition.chunk}; slots: {partition.slots}; "
        f"threads: {'any number' if partition.parallel else 1}\n"
        f"# bytes: {plan.arena.size:,} in the arena, and {plan.local.size:,} local to each thread\n"
        + format_stages(plan.stages, plan)
    )


class _NestPrinter(KernelPrinter):
    def __init__(self, plan: Plan | None = None) -> None:
        super().__init__()
        self._blocks = {"arena": plan.arena, "local": plan.local} if plan else {}

    def buffer(self, buffer: Buffer) -> str:
        places = (
            f"at {name} + {block.offsets[buffer]}" for name, block in self._blocks.items() if buffer in block.offsets
        )
        return ", ".join([super().buffer(buffer), *places])

    def kernel(self, kernel: Kernel) -> list[str]:
        assert isinstance(kernel, LoopNest)
        outer = [self._loop(loop, kernel) for loop in kernel.outer]
        prologues = [line for prologue in kernel.prologues for line in self.kernel(prologue)]
        body = self.body(kernel, [self._loop(loop, kernel) for loop in kernel.inner])
        return self.within(outer[: kernel.depth], prologues + self.within(outer[kernel.depth :], body))

    def _loop(self, loop: Loop, nest: LoopNest) -> str:
        bound = self.bound(loop.axis)
        self.axes[loop.start] = f"{self.axes[loop.axis]}_start"
        facts = {
            f"{loop.unroll} vector{'s' * (loop.unroll > 1)} at a time": loop.vector,
            f"{loop.unroll} at a time": loop.unroll > 1 and not loop.vector,
            "dynamic" if nest.dynamic else "parallel": loop.parallel,
            "skipping zeros": loop.nonzeros_of,
            f"resuming after {loop.resumes_after}": loop.resumes_after,
            f"into float64 every {loop.carry_every}": loop.carry_every,
        }
        return ", ".join([bound, *(fact for fact, holds in facts.items() if holds)])
