"""The back end from outside: a request, its fingerprint, and what each stage makes of it.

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

from graphc_compiler.ir import Function
from graphc_compiler.target import Target
from graphc_runtime.errors import GraphcError, InternalError
from graphc_runtime.execution import frame, program
from graphc_runtime.execution.program import ALIGNMENT, Binary, Feed, Port, Program, pack
from graphc_runtime.typing import Shape

if TYPE_CHECKING:
    from graphc_compiler.codegen.source import ModuleSource
    from graphc_compiler.passes.pipeline import Plan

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
class Request:
    """Everything that decides a program's machine code."""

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
    def plan(self) -> Plan:
        with _compiling():
            from graphc_compiler.passes.pipeline import make_plan

            return make_plan(self.function, self.feeds, self.capacity, self.target)

    @cached_property
    def source(self) -> ModuleSource:
        """Only a plan that the verifier has proved becomes code."""
        from graphc_compiler.codegen.source import ModuleSource
        from graphc_compiler.verifier import verify

        verify(self.plan)
        function = self.function
        offsets = {
            "weights": pack(self.weights, 4)[0],
            "moments": pack(self.moments, 4)[0],
            "totals": pack({name: total.shape for name, total in function.totals.items()}, 4, alignment=4)[0],
            "data": {name: number for number, name in enumerate(self.feeds)},
            "output": {name: number for number, name in enumerate(function.outputs, len(self.feeds))},
        }
        return ModuleSource(self.plan, offsets, profiled=self.profiled)

    def module(self) -> dict[str, Any]:
        """The globals that running the source leaves."""
        names: dict[str, Any] = {"__name__": "graphc_generated"}
        exec(compile(self.source.text, "<graphc>", "exec", dont_inherit=True), names)
        return names

    def emit(self, stage: str) -> str:
        """One of `ir`, `python`, and for the kernels `llvm` and `asm`."""
        from graphc_compiler.codegen import machine

        with _compiling():
            if stage in ("ir", "python"):
                return str(self.function) if stage == "ir" else self.source.text
            return machine.listing(str(self.module()["library"]), self.target, assembly=stage == "asm")

    def build(self) -> Program:
        with _compiling():
            from graphc_compiler.codegen.driver import link

            binary = link(self.module())
        plan, function, data = self.plan, self.function, self.function.inputs("data")
        arena = plan.memory.arena
        return Program(
            binary,
            inputs=tuple(Port(name, data[name].shape[1:], feed.dtype) for name, feed in self.feeds.items()),
            outputs=tuple(Port(name, x.shape[1:], x.dtype) for name, x in function.outputs.items()),
            totals=tuple(Port(name, x.shape, x.dtype) for name, x in function.totals.items()),
            capacity=self.capacity,
            chunk=plan.partition.chunk,
            slots=plan.partition.slots,
            spare_rows=plan.partition.order_length,
            arena_size=arena.size,
            local_size=ALIGNMENT + plan.memory.local.size,
            tables=tuple((offset, buffer.contents) for buffer, offset in arena.offsets.items() if buffer.contents),
            parallel=plan.partition.parallel,
            fixed_cycles=int(plan.cycles(chunked=False)),
            chunk_cycles=int(plan.cycles(chunked=True)),
            probes=tuple(self.source.probes),
        )


def build_support(target: Target) -> Binary:
    from graphc_compiler.codegen import support

    with _compiling():
        return support.build_support(target)


def build_peak(target: Target, chains: int) -> Binary:
    from graphc_compiler.codegen import peak

    with _compiling():
        return peak.build_peak(target, chains)


def fingerprint(text: str, target: Target) -> str:
    return hashlib.sha256(f"{_toolchain()}\n{target}\n{text}".encode()).hexdigest()


@cache
def _toolchain() -> str:
    """Changes with the back end's source, and with the release of Numba or llvmlite, without importing either."""
    here = Path(__file__).parent
    files = [Path(__file__), Path(frame.__file__), Path(program.__file__)]
    files += sorted(file for folder in ("ir", "passes", "verifier", "codegen") for file in (here / folder).glob("*.py"))
    for package in ("numba", "llvmlite"):
        spec = importlib.util.find_spec(package)
        files += [Path(spec.origin).with_name("_version.py")] if spec and spec.origin else []
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
