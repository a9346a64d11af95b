"""Writes a plan as a Numba module that a person can read. It is the very code that the trainer runs."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import groupby
from statistics import fmean

from graphc_compiler.cpu import tuning
from graphc_compiler.cpu.emit.kernel_source import KernelSource
from graphc_compiler.cpu.plan.memory import Plan
from graphc_compiler.cpu.plan.schedule import Stage, is_serial
from graphc_compiler.cpu.tile.loop_nest import LoopNest
from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.kernel import Item, TimeLoop, all_kernels
from graphc_compiler.kernels.printing import indented
from graphc_runtime.execution.frame import SCALARS
from graphc_runtime.execution.program import ALIGNMENT, Probe

_HEADER = '''"""Made by graphc. Read from the end: every thread runs `step` on each batch.

Numba compiles the functions marked `njit`. Each line of theirs is a routine, which gives kernels their sizes and
byte addresses. Kernels and routines are traced straight to LLVM IR.
"""

from graphc_compiler.cpu.threads import teamwork
from graphc_compiler.cpu.emit.numba_bridge import njit
from graphc_compiler.cpu.emit.prelude import *

# For {target.cpu}: {target.registers} registers of {target.lanes} lanes.
library = KernelLibrary(target_named("{target.name}"))
kernel, routine = library.kernel, library.routine
'''
_FIELD = re.compile(r"frame\.(?!port)(\w+)")
_UNOPTIMIZED = "@library.unoptimized_routine"
_BETWEEN_KERNELS, _WAITING = range(2)
"""The profiler's first two probes."""


class ModuleSource:
    """`offsets` places the weights, moments and totals in their spaces, and numbers the data and the outputs."""

    def __init__(self, plan: Plan, offsets: Mapping[str, Mapping[str, int]], *, profiled: bool = False) -> None:
        self._plan, self._offsets, self._profiled = plan, offsets, profiled
        self.probes = [Probe(name, "", "", 0) for name in ("(between kernels)", "(waiting for threads)")] * profiled
        self._kernels: dict[str, str] = {}
        self._routines: dict[str, str] = {}
        self._functions: list[str] = []
        self._taken: Counter[str] = Counter()
        self._in_backward = False
        step_cycles = plan.cycles(chunked=False) + plan.partition.chunks * plan.cycles(chunked=True)
        once = sum(len(stage.items) for stage in plan.stages if not stage.chunked)
        self._is_long_step = step_cycles > 10 * tuning.LONG_CALL * once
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
        """One routine for each stage, loop included. With batch norm there are hundreds, too many for Numba."""
        phases: dict[str, list[str]] = {}
        for stage in self._plan.stages:
            lines = self._lines([(item, False) for item in stage.items])
            if stage.chunked:
                lines = [f"for _ in as_long_as(lambda: {self._next_chunk()}):", *indented(lines)]
            call = self._routine("stage", [self._barrier()] * stage.barrier + lines, _UNOPTIMIZED)
            phase = "backward" if "backward" in phases or any(map(_is_backward, stage.items)) else "forward"
            phases.setdefault(phase, []).append(f"{call}  # {_nodes(all_kernels(stage.items))}".removesuffix("  # "))
        self._functions += [_function(phase, lines) for phase, lines in phases.items()]
        return [f"{phase}(frame)" for phase in phases]

    def _chunked(self, stage: Stage) -> list[str]:
        waits = [self._barrier()] if stage.barrier else []
        lines = self._phases([(item, False) for item in stage.items])
        return [*waits, f"while {self._next_chunk()}:", *indented(lines)]

    def _unchunked(self, stages: Iterable[Stage]) -> list[str]:
        return self._phases(
            [(item, stage.barrier and item is stage.items[0]) for stage in stages for item in stage.items]
        )

    def _phases(self, items: list[tuple[Item[LoopNest], bool]]) -> list[str]:
        """Writes items as functions named for their phase, and gives the calls.

        Each item says if a barrier precedes it.
        """
        split = (
            0 if self._in_backward else next((n for n, (item, _) in enumerate(items) if _is_backward(item)), len(items))
        )
        self._in_backward |= split < len(items)
        has_rows = any(buffer.batched for item, _ in items for buffer in item.writes + item.reads)
        phases = ("forward", "backward") if has_rows else ("update" if self._in_backward else "prepare",) * 2
        calls = []
        for phase, part in zip(phases, (items[:split], items[split:]), strict=True):
            if part:
                name = self._unique_name(phase)
                self._functions.append(_function(name, self._lines(part)))
                calls.append(f"{name}(frame)")
        return calls

    def _lines(self, items: list[tuple[Item[LoopNest], bool]]) -> list[str]:
        """One call for each run of items from one node, since Numba takes milliseconds to compile a line."""
        runs: list[tuple[bool, list[Item[LoopNest]]]] = []
        for item, waits in items:
            if (
                waits
                or not runs
                or ((item.chunked or _has_product(item)) and _first_node(item) != _first_node(runs[-1][1][-1]))
            ):
                runs.append((waits, []))
            runs[-1][1].append(item)
        lines = []
        for waits, run in runs:
            runs_once = self._is_long_step and not any(item.chunked or isinstance(item, TimeLoop) for item in run)
            is_slow = runs_once or fmean(nest.cycles for nest in all_kernels(run)) > tuning.LONG_CALL
            body = _with_fields_named([line for item in run for line in self._task(item)])
            call = self._routine("node", body, _UNOPTIMIZED if is_slow else "@routine")
            lines += [
                *([self._barrier()] if waits else []),
                f"{call}  # {_nodes(all_kernels(run))}".removesuffix("  # "),
            ]
        return lines

    def _routine(self, stem: str, lines: list[str], decorator: str = "@routine") -> str:
        """Defines a routine, unless one has these very lines, and gives a call to it."""
        text = "\n".join([decorator, "def NAME(frame: Frame):", *indented(lines), ""])
        if text not in self._routines:
            self._routines[text] = self._unique_name(stem)
        return f"{self._routines[text]}(frame)"

    def _task(self, item: Item[LoopNest]) -> list[str]:
        if isinstance(item, TimeLoop):
            calls = [line for nest in item.kernels for line in self._call(nest, item.length)]
            lines = [f"for t in counting({item.length}{', reverse=True' * item.reverse}):", *indented(calls)]
        else:
            lines = self._call(item, 1)
        if self._plan.partition.parallel and is_serial(item):
            return ["with when(equal(frame.thread, 0)):", *indented(lines)]
        return lines

    def _call(self, nest: LoopNest, times: int) -> list[str]:
        source, partition = KernelSource(nest), self._plan.partition
        decorator = "@kernel" if nest.interleave == 1 else f"@library.interleaved({nest.interleave})"
        text = "\n".join([decorator, f"def NAME({source.parameters}):", *source.lines, ""])
        if text not in self._kernels:
            self._kernels[text] = self._unique_name(_kind(nest))
        arguments = [_scalar_argument(name, nest.chunked) for name in source.scalars]
        arguments += [self._address(buffer, nest.chunked) for buffer in source.buffers]
        name, nodes = self._kernels[text], _nodes([nest])
        phase = "+".join(dict.fromkeys(origin.phase for origin in nest.origins))
        if self._profiled:
            rows = partition.rows(chunked=nest.chunked)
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

    def _unique_name(self, stem: str) -> str:
        self._taken[stem] += 1
        return stem if self._taken[stem] == 1 else f"{stem}_{self._taken[stem]}"

    def _address(self, buffer: Buffer, chunked: bool) -> str:
        plan = self._plan
        if buffer in plan.local.offsets:
            return f"frame.local + {ALIGNMENT + plan.local.offsets[buffer]}"
        if buffer in plan.arena.offsets:
            terms = ["frame.arena", str(plan.arena.offsets[buffer])]
        elif buffer.space == "scalars":
            terms = ["frame.local", str(buffer.element.size * SCALARS.index(buffer.key))]
        elif buffer.space in ("data", "output"):
            terms = [f"frame.port({self._offsets[buffer.space][buffer.key]})"]
            terms += [f"{buffer.nbytes} * frame.rows_done"] if buffer.batched else []
        else:
            terms = [f"frame.{buffer.space}", str(self._offsets.get(buffer.space, {"": 0})[buffer.key])]
        if chunked and buffer in plan.strides:
            terms.append(f"{plan.strides[buffer]} * frame.{'slot' if buffer.partial else 'chunk_number'}")
        return " + ".join(term for term in terms if term != "0")


def _scalar_argument(name: str, chunked: bool) -> str:
    chunk = {"rows": "frame.chunk_rows", "first_row": "frame.chunk_start"} if chunked else {"first_row": "0"}
    return {"t": "t", "frame": "frame.address", "slots": "frame.slots_used", **chunk}.get(name, f"frame.{name}")


def _with_fields_named(lines: list[str]) -> list[str]:
    """Reads each field of the frame once, at the top."""
    parts = [line.partition("  # ") for line in lines]
    fields = dict.fromkeys(field for code, _, _ in parts for field in _FIELD.findall(code))
    named = [_FIELD.sub(r"\1", code) + mark + comment for code, mark, comment in parts]
    return [f"{', '.join(fields)} = {', '.join(f'frame.{field}' for field in fields)}", *named]


def _nodes(nests: Iterable[LoopNest]) -> str:
    """Users chose these names, so they appear only in comments, escaped."""
    return ", ".join(dict.fromkeys(ascii(o.node)[1:-1] for nest in nests for o in nest.origins if o.node))


def _first_node(item: Item[LoopNest]) -> str:
    return next(all_kernels([item])).origins[0].node


def _has_product(item: Item[LoopNest]) -> bool:
    return any(nest.flops and any(buffer.batched for buffer in nest.reads) for nest in all_kernels([item]))


def _is_backward(item: Item[LoopNest]) -> bool:
    """Whether it is a product of the backward pass. Lighter work moves about, so it cannot mark where that begins."""
    products = (nest for nest in all_kernels([item]) if "multiply" in nest.reduced)
    return _has_product(item) and any(nest.origins[0].phase == "backward" for nest in products)


def _kind(nest: LoopNest) -> str:
    if nest.reduced:
        return "contract" if "multiply" in nest.reduced else "reduce"
    lookups = [instruction for instruction in nest.body if instruction.lookup is not None]
    return ("scatter" if lookups[-1].writes else "gather") if lookups else "copy" if len(nest.body) == 2 else "apply"


def _function(name: str, lines: Iterable[str]) -> str:
    return "\n".join(["@njit", f"def {name}(frame):", *indented(lines or ["pass"]), ""])
