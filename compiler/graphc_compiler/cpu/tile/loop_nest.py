"""A kernel with its loops chosen: what the verifier proves and the emitter writes out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.indexing import Affine, Axis
from graphc_compiler.kernels.instructions import Instruction
from graphc_compiler.kernels.kernel import Kernel


@dataclass(frozen=True)
class Loop:
    axis: Axis
    unroll: int = 1
    """How many values, or vectors, one iteration handles."""
    vector: bool = False
    parallel: bool = False
    """Whether threads divide its iterations among them."""
    nonzeros_of: Instruction | None = None
    """A load. The loop visits only the positions where that gives a value other than zero."""
    block_of: tuple[Axis, Affine] | None = None
    """The longer axis that this one is a block of, and where the block starts."""
    resumes_after: int = 0
    """Unless zero, the loop stops after so many iterations, and goes on from there when it is next reached."""
    carry_every: int = 0
    """Unless zero, sums move from their registers into float64 after so many iterations, or blocks of non-zeros."""
    start: Axis = field(default_factory=lambda: Axis(0))
    """In an address, stands for the first position of the current iteration."""

    def step(self, lanes: int) -> int:
        """The values that one iteration handles."""
        return self.unroll * (lanes if self.vector else 1)

    def iterations(self, lanes: int) -> int:
        return -(-self.axis.extent // self.step(lanes))

    def terms(self, lanes: int) -> int:
        """How many values it adds to each register of a sum. Every vector of an iteration has its own register."""
        return self.iterations(lanes) if self.vector else self.axis.extent


@dataclass(frozen=True, eq=False, kw_only=True)
class LoopNest(Kernel):
    outer: tuple[Loop, ...]
    inner: tuple[Loop, ...] = ()
    """The loops over `axes` and over `summed`, outermost first."""
    cycles: float
    """An estimate, for one call."""
    interleave: int = 1
    """How many vectors go through each operation side by side."""
    prefetches: tuple[int, ...] = ()
    """Loads of the epilogue to prefetch before the inner loops."""
    prologues: tuple[LoopNest, ...] = ()
    """Nests that prepare for this one, as by packing an operand. They run inside its first `depth` outer loops."""
    depth: int = 0
    dynamic: bool = False
    """Whether threads take the iterations of its first loop as they come free, and not in fixed shares."""

    @property
    def parallel(self) -> bool:
        return any(loop.parallel for loop in self.outer)

    def walk(self, around: tuple[Loop, ...] = ()) -> Iterator[tuple[LoopNest, tuple[Loop, ...]]]:
        """Its prologues, however deep, and then itself, each with all the loops around its body."""
        for prologue in self.prologues:
            yield from prologue.walk(around + self.outer[: self.depth])
        yield self, around + self.outer + self.inner

    @cached_property
    def reads(self) -> list[Buffer]:
        return [i.buffer for nest, _ in self.walk() for i in nest.body if i.buffer and i.op != "store"]

    @property
    def reduced(self) -> list[str]:
        """The operations whose results it sums, or takes the greatest of."""
        return [nest.body[i.args[0]].op for nest, _ in self.walk() for i in nest.body if i.reduces]

    @property
    def flops(self) -> int:
        """Counts only the multiplications and additions of reductions, skipped or not."""
        points = math.prod(axis.extent for axis in (*self.axes, *self.summed))
        own = points * sum(1 + (self.body[i.args[0]].op == "multiply") for i in self.body if i.reduces)
        return own + sum(prologue.flops for prologue in self.prologues)
