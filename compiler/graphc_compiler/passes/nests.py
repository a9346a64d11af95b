"""A kernel with its loops chosen: what the code generator writes out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from graphc_compiler.passes.kernels import Affine, Axis, Buffer, Instruction, Kernel


@dataclass(frozen=True)
class Loop:
    axis: Axis
    copies: int = 1
    """How many values, or vectors, one turn of the loop handles."""
    vector: bool = False
    shared: bool = False
    """Whether threads divide its turns among them."""
    skipping: Instruction | None = None
    """A load. The loop visits only the positions where it is not zero."""
    block_of: tuple[Axis, Affine] | None = None
    """The longer axis that this one is a part of, and where the part starts."""
    portion: int = 0
    """Unless zero, it takes only this many turns whenever it is reached, and goes on from there the next time."""
    carry_every: int = 0
    """Unless zero, the sums move from their registers into float64 after so many turns, or blocks if it skips."""
    start: Axis = field(default_factory=lambda: Axis(0))
    """Stands for the first position of the current turn."""

    def size(self, lanes: int) -> int:
        """The values of one turn."""
        return self.copies * (lanes if self.vector else 1)

    def turns(self, lanes: int) -> int:
        return -(-self.axis.extent // self.size(lanes))

    def terms(self, lanes: int) -> int:
        """How many values it adds to each register of a sum. Every vector of a turn has a register of its own."""
        return self.turns(lanes) if self.vector else self.axis.extent


@dataclass(frozen=True, eq=False, kw_only=True)
class Nest(Kernel):
    outer: tuple[Loop, ...]
    inner: tuple[Loop, ...] = ()
    cycles: float
    ways: int = 1
    """How many registers each of its vectors spans."""
    prefetches: tuple[int, ...] = ()
    """Loads after the inner loop that should start before it."""
    preludes: tuple[Nest, ...] = ()
    """Nests that fill private buffers for this one, inside the first `depth` of its outer loops."""
    depth: int = 0
    queued: bool = False
    """Whether threads take the turns of its first loop as they come free, in place of equal shares."""

    @property
    def chunked(self) -> bool:
        return not self.whole

    @property
    def shared(self) -> bool:
        return any(loop.shared for loop in self.outer)

    def family(self, around: tuple[Loop, ...] = ()) -> Iterator[tuple[Nest, tuple[Loop, ...]]]:
        """Its preludes, however deep, and itself, each with all the loops around its body."""
        for prelude in self.preludes:
            yield from prelude.family(around + self.outer[: self.depth])
        yield self, around + self.outer + self.inner

    @cached_property
    def reads(self) -> list[Buffer]:
        return [i.buffer for nest, _ in self.family() for i in nest.body if i.buffer and i.op != "store"]

    @property
    def reduced(self) -> list[str]:
        """The operations whose results it sums, or takes the greatest of."""
        return [nest.body[i.args[0]].op for nest, _ in self.family() for i in nest.body if i.reduces]

    @property
    def flops(self) -> int:
        """Counting only the multiplies and adds of a reduction, skipped or not."""
        points = math.prod(axis.extent for axis in (*self.axes, *self.summed))
        own = points * sum(1 + (self.body[i.args[0]].op == "multiply") for i in self.body if i.reduces)
        return own + sum(prelude.flops for prelude in self.preludes)
