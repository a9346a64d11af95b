"""Rules for `simplify` that move a product past what reads it, so that its result is never made whole."""

from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.recurrence import Step
from graphc_compiler.ir.reductions import Contract, Reduce
from graphc_compiler.ir.tensor import Tensor
from graphc_compiler.ir.views import View
from graphc_compiler.passes.partition import row_size
from graphc_compiler.passes.simplify import repeats, without

_NARROW, _ENOUGH_ROWS = 32, 8
"""A wider product, or one of fewer rows, does better with all of time as its rows."""


def into_loop(x: Tensor, capacity: int | None) -> Tensor | None:
    """A product that widens a narrow sequence is taken a step at a time."""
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


def past_sum(x: Tensor, settled: set[Tensor]) -> Tensor | None:
    """The sum of a dense layer over positions, as in global pooling, is that layer of the sum.

    It looks through a bias and a residual. Their other terms are needed whole, so it adds them to `settled`.
    """
    if not isinstance(x.op, Reduce) or x.op.kind != "sum" or not x.batched or x.inputs[0] in settled:
        return None
    axes, terms = x.op.axes, list(x.inputs)
    for _ in range(2):
        terms = [part for term in terms for part in (term.inputs if term.op == Elementwise("add") else [term])]
    for term in reversed(terms):
        if (product := _of_sum(term, axes)) is not None:
            terms.remove(term)
            settled.update(terms)
            return sum((other.sum(axes) for other in terms), product)
    return None


def _of_sum(x: Tensor, axes: tuple[int, ...]) -> Tensor | None:
    if not isinstance(product := x.op, Contract):
        return None
    (rows, weight), positions = x.inputs, [product.result[axis] for axis in axes]
    if weight.batched or isinstance(rows.op, View) or set(positions) & set(product.right):
        return None
    left, result = ("".join(each for each in term if each not in positions) for term in (product.left, product.result))
    return Contract(left, product.right, result)(rows.sum([*map(product.left.index, positions)]), weight)
