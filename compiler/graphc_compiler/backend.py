"""The back end from outside: a function to compile, its fingerprint, and its machine code.

Importing this module costs little. The passes and Numba are imported only when something must be compiled.
"""

import gc
import hashlib
import importlib.util
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphc_compiler.cpu.target import Target
from graphc_compiler.ir import Function
from graphc_runtime.errors import GraphcError, InternalError
from graphc_runtime.execution import frame, program
from graphc_runtime.execution.program import ALIGNMENT, Binary, Element, Feed, Port, Program, pack
from graphc_runtime.typing import Shape

if TYPE_CHECKING:
    from graphc_compiler.cpu.emit.module_source import ModuleSource
    from graphc_compiler.cpu.plan.memory import Plan
    from graphc_compiler.passes import PassResult

_NOT_BACK_END = {"spec", "network", "layers", "objective", "display", "onnx", "__pycache__"}
"""Folders whose effect on machine code shows in a function's text.

Any other, even a new one, counts in a fingerprint.
"""
_lock = threading.RLock()


@contextmanager
def _compiling() -> Iterator[None]:
    """LLVM is not safe to share between threads, and the cycle collector would take a fifth of the time."""
    with _lock:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        except GraphcError, MemoryError, OSError:
            raise
        except Exception as error:
            raise InternalError.of(error) from error
        finally:
            if was_enabled:
                gc.enable()


@dataclass(frozen=True)
class Compilation:
    """Everything that decides a program's machine code. Each stage of compiling is done when it is first asked for."""

    function: Function
    feeds: Mapping[str, Feed]
    weights: Mapping[str, Shape]
    moments: Mapping[str, Shape]
    capacity: int | None
    target: Target
    profiled: bool = False

    @cached_property
    def fingerprint(self) -> str:
        settings = self.feeds, self.weights, self.moments, self.capacity, self.profiled
        return fingerprint(f"{self.function}\n{settings}", self.target)

    @cached_property
    def pass_results(self) -> list[PassResult]:
        """The function, and what each pass makes of it."""
        with _compiling():
            from graphc_compiler.cpu.pipeline import run_pipeline

            return run_pipeline(self.function, self.feeds, self.capacity, self.target)

    @property
    def plan(self) -> Plan:
        plan: Plan = self.pass_results[-1].program
        return plan

    @cached_property
    def source(self) -> ModuleSource:
        """Only a plan that the verifier has proved becomes code."""
        from graphc_compiler.cpu.emit.module_source import ModuleSource
        from graphc_compiler.cpu.verify import verify_plan

        verify_plan(self.plan)
        function, size = self.function, Element.FLOAT32.size
        offsets = {
            "weights": pack(self.weights, size)[0],
            "moments": pack(self.moments, size)[0],
            "totals": pack({name: total.shape for name, total in function.totals.items()}, size, alignment=size)[0],
            "data": {name: number for number, name in enumerate(self.feeds)},
            "output": {name: number for number, name in enumerate(function.outputs, len(self.feeds))},
        }
        return ModuleSource(self.plan, offsets, profiled=self.profiled)

    def module(self) -> dict[str, Any]:
        """The globals that running the source leaves."""
        names: dict[str, Any] = {"__name__": "graphc_generated"}
        exec(compile(self.source.text, "<graphc>", "exec", dont_inherit=True), names)
        return names

    def listing(self, language: str) -> str:
        """`python` gives the generated module, and `llvm` and `asm` give its kernels."""
        from graphc_compiler.cpu.language import llvm

        with _compiling():
            if language == "python":
                return self.source.text
            return llvm.listing(str(self.module()["library"]), self.target, assembly=language == "asm")

    def build(self) -> Program:
        with _compiling():
            from graphc_compiler.cpu.emit.numba_bridge import link

            binary = link(self.module())
        plan, function, data = self.plan, self.function, self.function.inputs("data")
        arena = plan.arena
        return Program(
            binary,
            inputs=tuple(Port(name, data[name].shape[1:], feed.dtype) for name, feed in self.feeds.items()),
            outputs=tuple(Port(name, x.shape[1:], x.dtype) for name, x in function.outputs.items()),
            totals=tuple(Port(name, x.shape, x.dtype) for name, x in function.totals.items()),
            capacity=self.capacity,
            chunk=plan.partition.chunk,
            slots=plan.partition.slots,
            order_padding=plan.partition.order_length,
            arena_size=arena.size,
            local_size=ALIGNMENT + plan.local.size,
            tables=tuple((offset, buffer.contents) for buffer, offset in arena.offsets.items() if buffer.contents),
            parallel=plan.partition.parallel,
            fixed_cycles=int(plan.cycles(chunked=False)),
            chunk_cycles=int(plan.cycles(chunked=True)),
            probes=tuple(self.source.probes),
        )


def build_launcher(target: Target) -> Binary:
    from graphc_compiler.cpu.threads import launcher

    with _compiling():
        return launcher.build_launcher(target)


def build_peak(target: Target, chains: int) -> Binary:
    from graphc_compiler.cpu.emit import peak

    with _compiling():
        return peak.build_peak(target, chains)


def fingerprint(text: str, target: Target) -> str:
    return hashlib.sha256(f"{_toolchain()}\n{target}\n{text}".encode()).hexdigest()


@cache
def _toolchain() -> str:
    """Changes with the back end's source, and with the release of Numba or llvmlite, without importing either."""
    files = [Path(frame.__file__), Path(program.__file__)]
    for folder, subfolders, names in Path(__file__).parent.walk():
        subfolders[:] = sorted(set(subfolders) - _NOT_BACK_END)
        files += sorted(folder / name for name in names if name.endswith(".py"))
    for package in ("numba", "llvmlite"):
        spec = importlib.util.find_spec(package)
        files += [Path(spec.origin).with_name("_version.py")] if spec and spec.origin else []
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
