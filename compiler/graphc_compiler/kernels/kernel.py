"""Kernels, and the programs made of them.

A program is a list of items: kernels, and loops over time that hold kernels. Running them in order is always valid.
Here, as in all of the back end, a row is one example of the batch.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from graphc_compiler.ir.reductions import Contract
from graphc_compiler.ir.tensor import Origin, Tensor
from graphc_compiler.kernels.buffers import Buffer
from graphc_compiler.kernels.indexing import ROWS, Affine, Axis
from graphc_compiler.kernels.instructions import Instruction, needed
from graphc_runtime.execution.program import Element


class ProductSize(NamedTuple):
    """The sizes of a matrix product or convolution that decide how it is best divided."""

    multiplies: int
    """Multiplications for each example."""
    weights: int
    """The number of values in the operand or result that has no batch axis; 0 where all three have one."""
    weight_bytes: int
    sums_rows: bool
    """Whether it sums over the batch, as a weight's gradient does."""

    @staticmethod
    def of(product: Tensor) -> ProductSize:
        assert isinstance(product.op, Contract)
        left, right = product.inputs
        sizes = dict(zip(product.op.left + product.op.right, left.shape + right.shape, strict=True))
        weights = max((x.row_size for x in (left, right, product) if not x.batched), default=0)
        multiplies = abs(math.prod(sizes.values()))
        return ProductSize(multiplies, weights, weights * Element(left.dtype).size, not product.batched)

    @property
    def uses_per_row(self) -> int:
        """How often one row uses each weight: once in a dense layer, and once for each position in a convolution."""
        return self.multiplies // self.weights


class BodyParts(NamedTuple):
    """Indices into a kernel's `body`, by where those instructions run."""

    inner: list[int]
    """In the loops over the summed axes."""
    epilogue: list[int]
    """After those loops."""


@dataclass(frozen=True, eq=False)
class Kernel:
    """Runs its body at every point of `axes`. What varies along the `summed` axes runs in inner loops over those."""

    axes: tuple[Axis, ...]
    summed: tuple[Axis, ...]
    """The axes that it reduces, by a sum or a maximum."""
    body: tuple[Instruction, ...]
    origins: tuple[Origin, ...]
    """The nodes of the network that it does work for."""
    chunked: bool = False
    """Whether it is called for one chunk of the batch's rows at a time. Otherwise it is called once."""
    product: ProductSize | None = None
    """Its sizes, if lowering made it from a matrix product or a convolution."""

    @cached_property
    def reads(self) -> list[Buffer]:
        return [i.buffer for i in self.body if i.buffer and i.op != "store"]

    @cached_property
    def writes(self) -> list[Buffer]:
        return [i.buffer for i in self.body if i.buffer and i.writes]

    @property
    def has_rows(self) -> bool:
        return ROWS in (*self.axes, *self.summed)

    @property
    def writes_output(self) -> bool:
        """The caller's output arrays are not padded, so such a kernel's tiles must not write past the last row."""
        return any(buffer.space == "output" for buffer in self.writes)

    def substitute(self, values: Mapping[Axis, Affine]) -> Self:
        return replace(self, body=tuple(i._replace(at=i.at.substitute(values)) if i.at.terms else i for i in self.body))

    @cached_property
    def varying(self) -> list[frozenset[Axis]]:
        """For each instruction, the axes along which its value changes. A reduction does not inherit its operand's."""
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
    def parts(self) -> BodyParts:
        effects = [number for number, instruction in enumerate(self.body) if instruction.has_effect]
        # A scatter adds once in each iteration of the inner loops, even if nothing in it varies along them.
        scatters = [n for n in effects if self.summed and self.body[n].writes and self.body[n].lookup is not None]
        inner = [n for n in effects if n in scatters or not self.varying[n].isdisjoint(self.summed)]
        reductions = [number for number, instruction in enumerate(self.body) if instruction.reduces]
        after = needed(self.body, set(effects).difference(inner), through_reductions=False)
        return BodyParts(
            needed(self.body, inner + reductions), [number for number in after if number not in reductions]
        )

    @property
    def is_one_pass(self) -> bool:
        """Whether nothing in the inner loops needs the result of those same loops."""
        after_reduction: list[bool] = []
        for instruction, axes in zip(self.body, self.varying, strict=True):
            uses_result = any(after_reduction[arg] for arg in instruction.args)
            if uses_result and (instruction.reduces or not axes.isdisjoint(self.summed)):
                return False
            after_reduction.append(instruction.reduces or uses_result)
        return True


@dataclass(frozen=True, eq=False)
class TimeLoop[K: Kernel]:
    """Kernels that run in order for each step of a sequence, as a recurrent layer's do."""

    length: int
    reverse: bool
    kernels: list[K] = field(default_factory=list)

    @property
    def chunked(self) -> bool:
        return any(kernel.chunked for kernel in self.kernels)

    @property
    def reads(self) -> list[Buffer]:
        return [buffer for kernel in self.kernels for buffer in kernel.reads]

    @property
    def writes(self) -> list[Buffer]:
        return [buffer for kernel in self.kernels for buffer in kernel.writes]


type Item[K: Kernel = Kernel] = K | TimeLoop[K]


def all_kernels[K: Kernel](items: Iterable[K | TimeLoop[K]]) -> Iterator[K]:
    for item in items:
        yield from item.kernels if isinstance(item, TimeLoop) else [item]


def map_kernels(items: Iterable[Item], change: Callable[[Kernel], Kernel]) -> list[Item]:
    return [
        replace(item, kernels=[*map(change, item.kernels)]) if isinstance(item, TimeLoop) else change(item)
        for item in items
    ]


def dependencies[AnyItem: Kernel | TimeLoop[Any]](items: Iterable[AnyItem]) -> dict[AnyItem, list[AnyItem]]:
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


def levels[AnyItem: Kernel | TimeLoop[Any]](earlier: Mapping[AnyItem, list[AnyItem]]) -> dict[AnyItem, int]:
    """How early each item can run, given its dependencies.

    Chunked items get odd levels and the others even ones. The chunked items of one level can share a loop over the
    chunks, and an unchunked item that depends on them must wait until that loop has ended.
    """
    result: dict[AnyItem, int] = {}
    for item, others in earlier.items():
        level = max((result[other] for other in others), default=0)
        result[item] = level + (level % 2 != item.chunked)
    return result
