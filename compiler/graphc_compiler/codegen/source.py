"""Writes a plan as a Numba module that a person can read. It is the very code that the trainer runs."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import groupby
from statistics import fmean

from graphc_compiler.codegen.kernel_source import KernelSource
from graphc_compiler.passes.kernels import Buffer, Repeat, all_kernels
from graphc_compiler.passes.nests import Nest
from graphc_compiler.passes.pipeline import Plan
from graphc_compiler.passes.schedule import Stage, Task, runs_alone
from graphc_runtime.execution.frame import SCALARS
from graphc_runtime.execution.program import ALIGNMENT, Probe

_HEADER = '''"""Made by graphc. Read from the end: every thread runs `step` on each batch.

Numba compiles the functions marked `njit`. Each line of theirs is a routine, which gives kernels their counts and
byte addresses. Kernels and routines are traced straight to LLVM IR.
"""

from graphc_compiler.codegen import teamwork
from graphc_compiler.codegen.driver import njit
from graphc_compiler.codegen.language import *

# For {target.cpu}: {target.registers} registers of {target.lanes} lanes.
library = Library(target_named("{target.name}"))
kernel, routine = library.kernel, library.routine
'''
_FIELD = re.compile(r"frame\.(?!port)(\w+)")
_LONG_CALL = 500
"""Cycles."""
_PLAIN = "@library.plain_routine"
_BETWEEN_KERNELS, _WAITING = range(2)


class ModuleSource:
    """`offsets` places the weights, moments and totals in their spaces, and numbers the data and the outputs."""

    def __init__(self, plan: Plan, offsets: Mapping[str, Mapping[str, int]], *, profiled: bool = False) -> None:
        self._plan, self._offsets, self._profiled = plan, offsets, profiled
        self.probes = [Probe(name, "", "", 0) for name in ("(between kernels)", "(waiting for threads)")] * profiled
        self._kernels: dict[str, str] = {}
        self._routines: dict[str, str] = {}
        self._functions: list[str] = []
        self._taken: Counter[str] = Counter()
        self._turned = False
        step_cycles = plan.cycles(chunked=False) + plan.partition.chunks * plan.cycles(chunked=True)
        once = sum(len(stage.tasks) for stage in plan.stages if not stage.chunked)
        self._is_long = step_cycles > 10 * _LONG_CALL * once
        """Whether a step is so long that the calls which it makes only once cannot matter."""
        step = [self._routine("start", self._tick(_BETWEEN_KERNELS))] if profiled else []
        if sum(stage.chunked for stage in plan.stages) > 1:
            step += self._stage_by_stage()
        else:
            for chunked, group in groupby(plan.stages, lambda stage: stage.chunked):
                stages = list(group)
                step += self._chunked(*stages) if chunked else self._unchunked(stages)
        definitions = [
            *(text.replace("NAME", name) for text, name in self._kernels.items()),
            *(text.replace("NAME", name, 1) for text, name in self._routines.items()),
            *self._functions,
            _function("step", step),
        ]
        self.text = "\n\n".join([_HEADER.format(target=plan.partition.target), *definitions])

    def _stage_by_stage(self) -> list[str]:
        """A network with batch norm has hundreds of stages, too many for Numba to take their loops."""
        phases: dict[str, list[str]] = {}
        for stage in self._plan.stages:
            lines = self._lines([(task, False) for task in stage.tasks])
            if stage.chunked:
                lines = [f"for _ in as_long_as(lambda: {self._next_chunk()}):", *_indent(lines)]
            call = self._routine("stage", [self._barrier()] * stage.barrier + lines, _PLAIN)
            phase = "backward" if "backward" in phases or any(map(_is_backward, stage.tasks)) else "forward"
            phases.setdefault(phase, []).append(f"{call}  # {_nodes(all_kernels(stage.tasks))}".removesuffix("  # "))
        self._functions += [_function(phase, lines) for phase, lines in phases.items()]
        return [f"{phase}(frame)" for phase in phases]

    def _chunked(self, stage: Stage) -> list[str]:
        waits = [self._barrier()] if stage.barrier else []
        lines = self._phases([(task, False) for task in stage.tasks])
        return [*waits, f"while {self._next_chunk()}:", *_indent(lines)]

    def _unchunked(self, stages: Iterable[Stage]) -> list[str]:
        return self._phases(
            [(task, stage.barrier and task is stage.tasks[0]) for stage in stages for task in stage.tasks]
        )

    def _phases(self, tasks: list[tuple[Task, bool]]) -> list[str]:
        """Writes tasks, each perhaps after a barrier, as functions named for their phase. Returns the calls."""
        split = 0 if self._turned else next((n for n, (task, _) in enumerate(tasks) if _is_backward(task)), len(tasks))
        self._turned |= split < len(tasks)
        has_rows = any(buffer.batched for task, _ in tasks for buffer in task.writes + task.reads)
        phases = ("forward", "backward") if has_rows else ("update" if self._turned else "prepare",) * 2
        calls = []
        for phase, part in zip(phases, (tasks[:split], tasks[split:]), strict=True):
            if part:
                name = self._fresh_name(phase)
                self._functions.append(_function(name, self._lines(part)))
                calls.append(f"{name}(frame)")
        return calls

    def _lines(self, tasks: list[tuple[Task, bool]]) -> list[str]:
        """A line for each run of tasks from one node. Numba is slow for each line, so a line does much."""
        runs: list[tuple[bool, list[Task]]] = []
        for task, waits in tasks:
            if (
                waits
                or not runs
                or ((task.chunked or _has_product(task)) and _leader(task) != _leader(runs[-1][1][-1]))
            ):
                runs.append((waits, []))
            runs[-1][1].append(task)
        lines = []
        for waits, run in runs:
            runs_once = self._is_long and not any(task.chunked or isinstance(task, Repeat) for task in run)
            is_slow = runs_once or fmean(nest.cycles for nest in all_kernels(run)) > _LONG_CALL
            body = _with_fields_named([line for task in run for line in self._task(task)])
            call = self._routine("node", body, _PLAIN if is_slow else "@routine")
            lines += [
                *([self._barrier()] if waits else []),
                f"{call}  # {_nodes(all_kernels(run))}".removesuffix("  # "),
            ]
        return lines

    def _routine(self, stem: str, lines: list[str], decorator: str = "@routine") -> str:
        text = "\n".join([decorator, "def NAME(frame: Frame):", *_indent(lines), ""])
        if text not in self._routines:
            self._routines[text] = self._fresh_name(stem)
        return f"{self._routines[text]}(frame)"

    def _task(self, task: Task) -> list[str]:
        if isinstance(task, Repeat):
            calls = [line for nest in task.items for line in self._call(nest, task.length)]
            lines = [f"for t in counting({task.length}{', reverse=True' * task.reverse}):", *_indent(calls)]
        else:
            lines = self._call(task, 1)
        if self._plan.partition.parallel and runs_alone(task):
            return ["with when(equal(frame.thread, 0)):", *_indent(lines)]
        return lines

    def _call(self, nest: Nest, times: int) -> list[str]:
        source, partition = KernelSource(nest), self._plan.partition
        decorator = "@kernel" if nest.ways == 1 else f"@library.interleaved({nest.ways})"
        text = "\n".join([decorator, f"def NAME({source.parameters}):", *source.lines, ""])
        if text not in self._kernels:
            self._kernels[text] = self._fresh_name(_kind(nest))
        arguments = [_count(name, nest.chunked) for name in source.counts]
        arguments += [self._address(buffer, nest.chunked) for buffer in source.buffers]
        name, nodes = self._kernels[text], _nodes([nest])
        phase = "+".join(dict.fromkeys(origin.phase for origin in nest.origins))
        if self._profiled:
            rows = partition.chunk * (1 if nest.chunked else partition.chunks)
            self.probes.append(Probe(name, nodes, phase, nest.flops * times / rows))
        return [
            f"{name}({', '.join(arguments)})  # {phase}: {nodes}".removesuffix(": "),
            *self._tick(len(self.probes) - 1),
        ]

    def _next_chunk(self) -> str:
        return self._routine("next_chunk", ["return teamwork.next_chunk(frame)"])

    def _barrier(self) -> str:
        return self._routine("barrier", ["teamwork.barrier(frame)", *self._tick(_WAITING)])

    def _tick(self, probe: int) -> list[str]:
        return [f"teamwork.tick(frame, {probe})"] * self._profiled

    def _fresh_name(self, stem: str) -> str:
        self._taken[stem] += 1
        return stem if self._taken[stem] == 1 else f"{stem}_{self._taken[stem]}"

    def _address(self, buffer: Buffer, chunked: bool) -> str:
        plan = self._plan
        if buffer in plan.memory.local.offsets:
            return f"frame.local + {ALIGNMENT + plan.memory.local.offsets[buffer]}"
        if buffer in plan.memory.arena.offsets:
            terms = ["frame.arena", str(plan.memory.arena.offsets[buffer])]
        elif buffer.space == "scalars":
            terms = ["frame.local", str(4 * SCALARS.index(buffer.key))]
        elif buffer.space in ("data", "output"):
            terms = [f"frame.port({self._offsets[buffer.space][buffer.key]})"]
            terms += [f"{buffer.itemsize * buffer.size} * frame.rows_done"] if buffer.batched else []
        else:
            terms = [f"frame.{buffer.space}", str(self._offsets.get(buffer.space, {"": 0})[buffer.key])]
        if chunked and buffer in plan.memory.strides:
            terms.append(f"{plan.memory.strides[buffer]} * frame.{'slot' if buffer.partial else 'chunk_number'}")
        return " + ".join(term for term in terms if term != "0")


def _count(name: str, chunked: bool) -> str:
    chunk = {"rows": "frame.chunk_rows", "first": "frame.chunk_start"} if chunked else {"first": "0"}
    return {"t": "t", "frame": "frame.address", "slots": "frame.slots_used", **chunk}.get(name, f"frame.{name}")


def _with_fields_named(lines: list[str]) -> list[str]:
    """Reads each field of the frame once, at the top."""
    parts = [line.partition("  # ") for line in lines]
    fields = dict.fromkeys(field for code, _, _ in parts for field in _FIELD.findall(code))
    named = [_FIELD.sub(r"\1", code) + mark + comment for code, mark, comment in parts]
    return [f"{', '.join(fields)} = {', '.join(f'frame.{field}' for field in fields)}", *named]


def _nodes(nests: Iterable[Nest]) -> str:
    """Users chose these names, so they appear only in comments, escaped."""
    return ", ".join(dict.fromkeys(ascii(o.node)[1:-1] for nest in nests for o in nest.origins if o.node))


def _leader(task: Task) -> str:
    return next(all_kernels([task])).origins[0].node


def _has_product(task: Task) -> bool:
    return any(nest.flops and any(buffer.batched for buffer in nest.reads) for nest in all_kernels([task]))


def _is_backward(task: Task) -> bool:
    """Whether it sums gradients of the batch. Lighter work is fused or hoisted to either side of that point."""
    products = (nest for nest in all_kernels([task]) if "multiply" in nest.reduced)
    return _has_product(task) and any(nest.origins[0].phase == "backward" for nest in products)


def _kind(nest: Nest) -> str:
    if nest.reduced:
        return "contract" if "multiply" in nest.reduced else "reduce"
    lookups = [instruction for instruction in nest.body if instruction.lookup is not None]
    return ("scatter" if lookups[-1].writes else "gather") if lookups else "copy" if len(nest.body) == 2 else "apply"


def _function(name: str, lines: Iterable[str]) -> str:
    return "\n".join(["@njit", f"def {name}(frame):", *_indent(lines or ["pass"]), ""])


def _indent(lines: Iterable[str]) -> list[str]:
    return ["    " + line for line in lines]
