"""Loop variables, and the addresses that are made from them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from graphc_compiler.ir.tensor import BATCH


class Argument(StrEnum):
    """A number that a kernel is given each time it is called. Generated code has a parameter of this name."""

    ROWS = "rows"
    """How many rows this call is to compute."""
    FIRST_ROW = "first_row"
    """The position of the first of them in the batch."""
    SLOTS = "slots"
    """How many slots of a partial buffer this batch has filled."""
    STARTS_SLOT = "starts_slot"
    """Whether these are the first rows of their slot, which then holds nothing yet."""


class Limit(NamedTuple):
    """A loop's length at run time: `factor` times an argument."""

    argument: Argument
    factor: int = 1


@dataclass(frozen=True, eq=False)
class Axis:
    """A loop variable, which counts from 0 up to its extent."""

    extent: int
    limit: Limit | None = None
    """Where the loop may stop short of its extent."""
    owned: bool = False
    """Whether each value stands for a part of a weight that one thread keeps in its cache. Threads divide this axis."""


ROWS = Axis(BATCH)
"""The rows that a kernel is called on. Its extent is not known until a target has chosen how to cut the batch."""
SLOTS = Axis(0)
"""The slots of a partial buffer. The target chooses their number too."""
TIME = Axis(0)
"""The step of the TimeLoop around a kernel."""


class Affine(NamedTuple):
    """An address or index: a sum of axes, each times its stride, plus an offset."""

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

    def shifted(self, distance: int) -> Affine:
        return Affine(self.terms, self.offset + distance)
