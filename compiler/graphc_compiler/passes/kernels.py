"""The second IR: kernels, each a set of loops around straight-line scalar code that loads and stores buffers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from graphc_compiler.ir.tensor import BATCH, Origin


@dataclass(frozen=True, eq=False)
class Axis:
    """A loop variable."""

    extent: int
    limit: tuple[str, int] | None = None
    """An argument of the kernel and a factor, whose product is how much of the extent is in use."""
    halves: bool = False
    """Whether it picks one of the two halves of a weight that threads own."""


ROWS = Axis(BATCH)
"""The rows of a chunk, or of the batch in a kernel that runs on all of it."""
TIME = Axis(0)
"""The step of the enclosing Repeat."""
SLOTS = Axis(0)
"""The partial results of a reduction over rows."""


class Affine(NamedTuple):
    """A sum of multiples of axes, and a constant."""

    terms: frozenset[tuple[Axis, int]] = frozenset()
    offset: int = 0

    @staticmethod
    def of(axis: Axis) -> Affine:
        return Affine(frozenset({(axis, 1)} if axis.extent != 1 else ()))

    @staticmethod
    def combine(parts: Iterable[tuple[Affine, int]], offset: int = 0) -> Affine:
        """The sum of each part times its factor."""
        terms: dict[Axis, int] = {}
        for part, factor in parts:
            offset += part.offset * factor
            for axis, stride in part.terms:
                terms[axis] = terms.get(axis, 0) + stride * factor
        return Affine(frozenset(term for term in terms.items() if term[1]), offset)

    @property
    def strides(self) -> dict[Axis, int]:
        return dict(self.terms)

    def substitute(self, values: Mapping[Axis, Affine]) -> Affine:
        parts = ((values[axis] if axis in values else Affine.of(axis), stride) for axis, stride in self.terms)
        return Affine.combine(parts, self.offset)


type Space = Literal[
    "weights", "moments", "data", "order", "output", "totals", "scalars", "table", "scratch", "private"
]
"""A table keeps its values from step to step; private memory is scratch that each thread has for itself."""


@dataclass(frozen=True, eq=False)
class Buffer:
    """`size` values in row-major order: for each row if it is batched, or for each slot if it is partial."""

    name: str
    dtype: str
    size: int
    batched: bool = False
    space: Space = "scratch"
    key: str = ""
    """Its name within a space that the runtime owns."""
    width: int = 1
    """The length of its last axis."""
    partial: bool = False
    density: float = 1
    """The share of its values that are expected not to be zero."""
    transposed: bool = False
    """Whether each value's rows must lie side by side, over the whole batch."""
    contents: bytes = b""

    @property
    def itemsize(self) -> int:
        return 1 if self.dtype == "uint8" else 4


class Instruction(NamedTuple):
    """`op` is an elementwise rule's name, or one of those below. `args` are the numbers of earlier instructions.

    constant `value`; argument named `value`; position `at`; sum or max over the kernel's summed axes;
    load, prefetch, store or accumulate `buffer[at]`, where a further, last argument adds its `value` times to `at`.
    """

    op: str
    args: tuple[int, ...] = ()
    buffer: Buffer | None = None
    at: Affine = Affine()
    value: float | str = 0
    dtype: str = "float32"

    @property
    def writes(self) -> bool:
        return self.op in ("store", "accumulate")

    @property
    def has_effect(self) -> bool:
        return self.writes or self.op == "prefetch"

    @property
    def reduces(self) -> bool:
        return self.op in ("sum", "max")

    @property
    def lookup(self) -> int | None:
        return self.args[-1] if self.buffer and len(self.args) > self.writes else None


class Body:
    """Instructions in order. Asking twice for the same value gives the same number."""

    def __init__(self, instructions: Iterable[Instruction] = ()) -> None:
        self.instructions = list(instructions)
        self._numbers = {instruction: number for number, instruction in enumerate(self.instructions)}

    def add(self, instruction: Instruction) -> int:
        if instruction.writes or instruction not in self._numbers:
            self._numbers[instruction] = len(self.instructions)
            self.instructions.append(instruction)
        return self._numbers[instruction]


def rewritten(
    instructions: Iterable[Instruction], rewrite: Callable[[Body, Instruction], int]
) -> tuple[Instruction, ...]:
    """`rewrite` adds to a new body whatever should stand for each instruction, and gives the number of its value."""
    body, numbers = Body(), list[int]()
    for instruction in instructions:
        numbers.append(rewrite(body, instruction._replace(args=tuple(numbers[arg] for arg in instruction.args))))
    return tuple(body.instructions)


def needed(body: Iterable[Instruction], roots: Iterable[int], *, through_reductions: bool = True) -> list[int]:
    """The numbers of `roots` and of all that they use, in order."""
    live = set(roots)
    for number, instruction in reversed(list(enumerate(body))):
        if number in live and (through_reductions or not instruction.reduces):
            live.update(instruction.args)
    return sorted(live)


def pruned(body: Sequence[Instruction], roots: Iterable[int]) -> tuple[Instruction, ...]:
    """Only `roots` and what they use."""
    kept = {old: new for new, old in enumerate(needed(body, roots))}
    return tuple(body[number]._replace(args=tuple(kept[arg] for arg in body[number].args)) for number in kept)


@dataclass(frozen=True, eq=False)
class Kernel:
    """Runs its body at every point of `axes`. What varies along the `summed` axes runs in an inner loop."""

    axes: tuple[Axis, ...]
    summed: tuple[Axis, ...]
    body: tuple[Instruction, ...]
    origins: tuple[Origin, ...]
    whole: bool = False
    """Whether it takes all rows at once, so that threads can divide its weights and not its rows."""

    @cached_property
    def reads(self) -> list[Buffer]:
        return [i.buffer for i in self.body if i.buffer and i.op != "store"]

    @cached_property
    def writes(self) -> list[Buffer]:
        return [i.buffer for i in self.body if i.buffer and i.writes]

    @property
    def chunked(self) -> bool:
        """Whether it runs on one chunk of rows at a time."""
        return not self.whole and ROWS in (*self.axes, *self.summed)

    @property
    def writes_output(self) -> bool:
        """Outputs belong to the caller, so they have no spare rows to round a tile up into."""
        return any(buffer.space == "output" for buffer in self.writes)

    def substitute(self, values: Mapping[Axis, Affine]) -> Self:
        return replace(self, body=tuple(i._replace(at=i.at.substitute(values)) if i.at.terms else i for i in self.body))

    @cached_property
    def varying(self) -> list[frozenset[Axis]]:
        """The axes that each instruction's address and operands change along, not looking through reductions."""
        axes: list[frozenset[Axis]] = []
        for instruction in self.body:
            own = {axis for axis, _ in instruction.at.terms}
            if instruction.buffer and instruction.buffer.batched:
                own.add(ROWS)
            if not instruction.reduces:
                own.update(*[axes[arg] for arg in instruction.args])
            axes.append(frozenset(own))
        return axes

    @cached_property
    def parts(self) -> tuple[list[int], list[int]]:
        """The numbers of the instructions in the inner loop, and of those after it."""
        axes = self.varying
        stores = [number for number, instruction in enumerate(self.body) if instruction.has_effect]
        # A scatter adds once for each turn of the inner loop, even if the turns are all alike.
        scatters = [n for n in stores if self.summed and self.body[n].writes and self.body[n].lookup is not None]
        early = [number for number in stores if number in scatters or not axes[number].isdisjoint(self.summed)]
        reductions = [number for number, instruction in enumerate(self.body) if instruction.reduces]
        late = needed(self.body, set(stores).difference(early), through_reductions=False)
        return needed(self.body, early + reductions), [number for number in late if number not in reductions]


@dataclass(frozen=True, eq=False)
class Repeat[K: Kernel]:
    """Kernels that run for each step of time."""

    length: int
    reverse: bool
    items: list[K] = field(default_factory=list)

    @property
    def chunked(self) -> bool:
        return any(kernel.chunked for kernel in self.items)

    @property
    def reads(self) -> list[Buffer]:
        return [buffer for kernel in self.items for buffer in kernel.reads]

    @property
    def writes(self) -> list[Buffer]:
        return [buffer for kernel in self.items for buffer in kernel.writes]


type Item = Kernel | Repeat[Kernel]


def all_kernels[K: Kernel](items: Iterable[K | Repeat[K]]) -> Iterator[K]:
    for item in items:
        yield from item.items if isinstance(item, Repeat) else [item]


def dependencies[AnyItem: Kernel | Repeat[Any]](items: Iterable[AnyItem]) -> dict[AnyItem, list[AnyItem]]:
    """For each item, the earlier ones that it must follow: those that write what it touches or read what it writes."""
    writers: dict[Buffer, list[AnyItem]] = {}
    readers: dict[Buffer, list[AnyItem]] = {}
    result = {}
    for item in items:
        reads, writes = item.reads, item.writes
        earlier = [other for buffer in (*reads, *writes) for other in writers.get(buffer, ())]
        earlier += [other for buffer in writes for other in readers.get(buffer, ())]
        result[item] = list(dict.fromkeys(earlier))
        for buffer in reads:
            readers.setdefault(buffer, []).append(item)
        for buffer in writes:
            writers.setdefault(buffer, []).append(item)
    return result


def levels[AnyItem: Kernel | Repeat[Any]](earlier: Mapping[AnyItem, list[AnyItem]]) -> dict[AnyItem, int]:
    """How early each item can run. An odd level is a pass over the chunks, and an even one is the work between two."""
    result: dict[AnyItem, int] = {}
    for item, others in earlier.items():
        level = max((result[other] for other in others), default=0)
        result[item] = level + (level % 2 != item.chunked)
    return result
