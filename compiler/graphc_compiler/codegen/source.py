"""Writes a plan as a Numba module that a person can read. It is the very code that the trainer runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import groupby

from graphc_compiler.codegen.kernel_source import KernelSource
from graphc_compiler.passes.kernels import Buffer, Repeat, all_kernels
from graphc_compiler.passes.nests import Nest
from graphc_compiler.passes.pipeline import Plan
from graphc_compiler.passes.schedule import Stage, Task, runs_alone
from graphc_runtime.frame import SCALARS
from graphc_runtime.program import ALIGNMENT, Probe, align

_HEADER = '''"""Made by graphc. Every thread runs `step` on each batch. Kernels take counts and byte addresses."""

from graphc_compiler.codegen.driver import call, call_with, entry, int64s, stage
from graphc_compiler.codegen.language import *
from graphc_runtime import frame as at

kernel = Kernels(target_named("{target.name}"))  # {target.cpu}: {target.registers} registers of {target.lanes} lanes
'''
_FIELDS = {
    "weights": "WEIGHTS",
    "moments": "MOMENTS",
    "totals": "TOTALS",
    "arena": "ARENA",
    "local": "LOCAL",
    "order": "ORDER",
    "done": "ROWS_DONE",
    "thread": "THREAD",
    "threads": "THREADS",
    "slots": "SLOTS_USED",
    "slot": "SLOT",
    "fresh": "FRESH",
    "first": "CHUNK_START",
}
BETWEEN_KERNELS = Probe("(between kernels)", "", "", 0)
WAITING = Probe("(waiting for threads)", "", "", 0)


class ModuleSource:
    """`offsets` places the weights, moments and totals in their spaces, and numbers the data and the outputs."""

    def __init__(self, plan: Plan, offsets: Mapping[str, Mapping[str, int]], *, profiled: bool = False) -> None:
        self._plan, self._offsets, self._profiled = plan, offsets, profiled
        self.probes = [BETWEEN_KERNELS, WAITING] * profiled
        self._kernels: dict[str, str] = {}
        self._functions: list[str] = []
        self._taken: Counter[str] = Counter()
        self._needed: dict[str, str] = {}
        self._turned = False
        step = self._tick(0)
        for chunked, group in groupby(plan.stages, lambda stage: stage.chunked):
            stages = list(group)
            step += self._chunked(*stages) if chunked else self._unchunked(stages)
        kernels = [f"@kernel\ndef {name}{text}\n" for text, name in self._kernels.items()]
        entry = ["@entry", "def step(address):", *_indent(["frame = int64s(address)", *step, "return 0"]), ""]
        self.text = "\n\n".join(
            [_HEADER.format(target=plan.partition.target), *kernels, *self._functions, "\n".join(entry)]
        )

    def _chunked(self, stage: Stage) -> list[str]:
        calls = self._define([(task, False) for task in stage.tasks])
        return [*self._barrier() * stage.barrier, "while call(frame[at.NEXT_CHUNK], address):", *_indent(calls)]

    def _unchunked(self, stages: Iterable[Stage]) -> list[str]:
        return self._define(
            [(task, stage.barrier and task is stage.tasks[0]) for stage in stages for task in stage.tasks]
        )

    def _define(self, tasks: list[tuple[Task, bool]]) -> list[str]:
        """Writes tasks, each perhaps after a barrier, as functions named for their phase. Returns the calls."""
        split = 0 if self._turned else next((n for n, (task, _) in enumerate(tasks) if _is_backward(task)), len(tasks))
        self._turned |= split < len(tasks)
        has_rows = any(buffer.batched for task, _ in tasks for buffer in task.writes + task.reads)
        names = ("forward", "backward") if has_rows else ("update" if self._functions else "prepare",) * 2
        calls = []
        for phase, part in zip(names, (tasks[:split], tasks[split:]), strict=True):
            if part:
                self._needed = {}
                lines = [line for task, waits in part for line in (*self._barrier() * waits, *self._task(task))]
                fields = [f"{name} = frame[at.{field}]" for name, field in self._needed.items()]
                name = self._fresh_name(phase)
                self._functions.append(
                    "\n".join(
                        ["@stage", f"def {name}(address):", *_indent(["frame = int64s(address)", *fields, *lines]), ""]
                    )
                )
                calls.append(f"{name}(address)")
        return calls

    def _task(self, task: Task) -> list[str]:
        if isinstance(task, Repeat):
            steps = f"range({task.length - 1}, -1, -1)" if task.reverse else f"range({task.length})"
            lines = [
                f"for t in {steps}:",
                *_indent([line for nest in task.items for line in self._call(nest, task.length)]),
            ]
        else:
            lines = self._call(task, 1)
        if self._plan.partition.parallel and runs_alone(task):
            return [f"if {self._field('thread')} == 0:", *_indent(lines)]
        return lines

    def _call(self, nest: Nest, times: int) -> list[str]:
        source = KernelSource(nest)
        text = "\n".join([f"({source.parameters}):", *source.lines])
        if text not in self._kernels:
            self._kernels[text] = self._fresh_name(_kind(nest))
        arguments = [self._count(name, nest.chunked) for name in source.counts]
        arguments += [self._address(buffer, nest.chunked) for buffer in source.buffers]
        # Users chose these names, so they appear only here, escaped.
        nodes = ", ".join(dict.fromkeys(ascii(origin.node)[1:-1] for origin in nest.origins if origin.node))
        phase = "+".join(dict.fromkeys(origin.phase for origin in nest.origins))
        if self._profiled:
            partition = self._plan.partition
            rows = partition.chunk * (1 if nest.chunked else partition.chunks)
            self.probes.append(Probe(self._kernels[text], nodes, phase, nest.flops * times / rows))
        return [
            f"{self._kernels[text]}({', '.join(arguments)})  # {phase}: {nodes}".removesuffix(": "),
            *self._tick(len(self.probes) - 1),
        ]

    def _barrier(self) -> list[str]:
        return ["call(frame[at.BARRIER], address)", *self._tick(1)]

    def _tick(self, probe: int) -> list[str]:
        return [f"call_with(frame[at.TICK], address, {probe})"] * self._profiled

    def _fresh_name(self, stem: str) -> str:
        self._taken[stem] += 1
        return stem if self._taken[stem] == 1 else f"{stem}_{self._taken[stem]}"

    def _field(self, name: str, field: str = "") -> str:
        self._needed[name] = field or _FIELDS[name]
        return name

    def _count(self, name: str, chunked: bool) -> str:
        if name == "rows":
            return self._field(name, "CHUNK_ROWS" if chunked else "ROWS")
        return "t" if name == "t" else "0" if name == "first" and not chunked else self._field(name)

    def _address(self, buffer: Buffer, chunked: bool) -> str:
        plan = self._plan
        if buffer in plan.memory.local.offsets:
            return f"{self._field('local')} + {ALIGNMENT + plan.memory.local.offsets[buffer]}"
        if buffer in plan.memory.arena.offsets:
            terms = [self._field("arena"), str(plan.memory.arena.offsets[buffer])]
        elif buffer.space == "scalars":
            terms = [self._field("local"), str(4 * SCALARS.index(buffer.key))]
        elif buffer.space in ("data", "output"):
            port = self._offsets[buffer.space][buffer.key]
            terms = [self._field(f"{buffer.space}{port}", f"PORTS + {port}")]
            terms += [f"{buffer.itemsize * buffer.size} * {self._field('done')}"] if buffer.batched else []
        else:
            terms = [self._field(buffer.space), str(self._offsets.get(buffer.space, {"": 0})[buffer.key])]
        if chunked and buffer.batched:
            terms.append(
                f"{buffer.itemsize * plan.layouts[buffer].chunk // plan.partition.chunk} * {self._field('first')}"
            )
        if chunked and buffer.partial:
            terms.append(f"{align(buffer.itemsize * buffer.size)} * {self._field('slot')}")
        return " + ".join(term for term in terms if term != "0")


def _is_backward(task: Task) -> bool:
    """Whether it sums gradients of the batch. Lighter work is fused or hoisted to either side of that point."""
    return any(
        nest.flops and any(buffer.batched for buffer in nest.reads) and nest.origins[0].phase == "backward"
        for nest in all_kernels([task])
    )


def _kind(nest: Nest) -> str:
    if any(instruction.reduces for instruction in nest.body):
        return (
            "contract" if any(i.op == "sum" and nest.body[i.args[0]].op == "multiply" for i in nest.body) else "reduce"
        )
    lookups = [instruction for instruction in nest.body if instruction.lookup is not None]
    return ("scatter" if lookups[-1].writes else "gather") if lookups else "copy" if len(nest.body) == 2 else "apply"


def _indent(lines: Iterable[str]) -> list[str]:
    return ["    " + line for line in lines]
