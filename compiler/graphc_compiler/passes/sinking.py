"""Moves a product that widens a narrow sequence into the loop that reads it, so its result is never stored whole."""

from __future__ import annotations

from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.loops import Step
from graphc_compiler.ir.reductions import Contract
from graphc_compiler.ir.tensor import Tensor
from graphc_compiler.passes.partition import row_size
from graphc_compiler.passes.simplify import repeats, without

_NARROW, _ENOUGH_ROWS = 32, 8
"""A wider product, or one of fewer rows, does better with all of time as its rows."""


def into_loop(x: Tensor, capacity: int | None) -> Tensor | None:
    """A rule for `simplify`."""
    if not isinstance(x.op, Step) or (capacity or _ENOUGH_ROWS) < _ENOUGH_ROWS or not _widens(x.inputs[0]):
        return None
    sequence, step = x.inputs[0], x.op
    if isinstance(product := sequence.op, Contract):
        narrow, weight = sequence.inputs
        left, result = (term.replace(product.result[1], "") for term in (product.left, product.result))
        return Contract(left, product.right, result)(step(narrow), weight)
    wide, offset = sequence.inputs
    return step(wide) + without(offset, [1])


def _widens(x: Tensor) -> bool:
    """Whether it is such a product, perhaps with a bias."""
    match x.op:
        case Elementwise(name="add"):
            return 1 in repeats(x.inputs[1]) and _widens(x.inputs[0])
        case Contract(left, right, result) if left[:2] == result[:2] and not set(left[:2]) & set(right):
            return row_size(x.inputs[0]) <= min(_NARROW * x.shape[1], row_size(x) // 2)
    return False
