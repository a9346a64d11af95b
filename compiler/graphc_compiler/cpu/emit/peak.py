"""A loop of nothing but fused multiply-adds: the limit that kernels are measured against."""

from graphc_compiler.cpu.language.library import KernelLibrary
from graphc_compiler.cpu.language.loops import loop, vectors
from graphc_compiler.cpu.language.pointers import Float32
from graphc_compiler.cpu.language.values import Value
from graphc_compiler.cpu.target import Target
from graphc_runtime.execution.program import Binary


def build_peak(target: Target, chains: int) -> Binary:
    """Exports a function that, `count` times, does an FMA on each of some vectors, which LLVM keeps in registers."""

    def multiply_add(count: Value, values: Float32) -> None:
        for tile in vectors(chains * target.lanes, chains):
            for _ in loop(2**62, until=count):
                for i in tile:
                    values[i] = values[i] * 0.5 + 1.0

    library = KernelLibrary(target)
    library.routine(multiply_add)
    return library.binary()
