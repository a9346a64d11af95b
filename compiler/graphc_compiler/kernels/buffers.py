"""The memory that kernels load and store."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from graphc_compiler.kernels.indexing import ROWS, Affine
from graphc_runtime.execution.program import Element

type Space = Literal[
    "weights", "moments", "data", "order", "output", "totals", "scalars", "persistent", "scratch", "private"
]
"""Where a buffer lives. The runtime owns the first seven, and the compiler places the rest.

Persistent memory keeps its values from step to step, scratch memory does not, and each thread has its own private
memory.
"""


class Layout(NamedTuple):
    """How a batched buffer lies in memory. All distances are in values."""

    row_stride: int
    feature_stride: int
    chunk_stride: int
    size: int
    """Of all the chunks of a batch, padding included."""
    segment: int = 0
    segment_stride: int = 0
    """Unless zero, each row is cut into segments of `segment` values, which start this far apart."""

    def address(self, position: Affine) -> Affine:
        """From a position within a row. With segments, each axis must stay within one or step by whole ones."""

        def stretched(distance: int) -> int:
            if not self.segment_stride:
                return distance * self.feature_stride
            return distance + int(distance / self.segment) * (self.segment_stride - self.segment)

        terms = {(axis, stretched(stride)) for axis, stride in position.terms}
        return Affine(frozenset({*terms, (ROWS, self.row_stride)}), stretched(position.offset))


@dataclass(frozen=True, eq=False)
class Buffer:
    name: str
    """What generated code calls it. A name that a user chose never stands here."""
    element: Element
    size: int
    """The values in one row if it is batched, in one slot if it is partial, and otherwise in all."""
    batched: bool = False
    space: Space = "scratch"
    key: str = ""
    """Which of the runtime's arrays it is, in a space that the runtime owns."""
    width: int = 1
    """The length of the tensor's last axis, if a row has several axes."""
    partial: bool = False
    """Whether it holds a reduction over rows as several partial results, each in a slot of its own."""
    density: float = 1
    """The share of its values that are expected not to be zero."""
    transposed: bool = False
    """Whether it must be laid out by features, with the rows of each feature side by side."""
    contents: bytes = b""
    """The values of a constant."""
    layout: Layout | None = None
    """Until a batched buffer has one, an address is a row-major position within the current row."""

    @property
    def nbytes(self) -> int:
        """Of `size` values."""
        return self.size * self.element.size


ROW_ORDER = Buffer("order", Element.INT32, 1, batched=True, space="order")
"""For each row of the batch, its number in the data, less ORDER_OFFSET."""
ORDER_OFFSET = Buffer("order_offset", Element.INT32, 1, space="scalars", key="order_offset")
LAST_ROW = Buffer("last_row", Element.INT32, 1, space="scalars", key="last_row")
"""The number of the data's last row."""
