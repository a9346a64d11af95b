"""Moves a product past the operation that reads it, so that the product's large result is never stored."""

from functools import partial

from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.function import Function
from graphc_compiler.ir.recurrence import TimeSlice
from graphc_compiler.ir.reductions import Contract, Reduce
from graphc_compiler.ir.rewrites.simplify import broadcast_axes, rewrite, without_axes
from graphc_compiler.ir.tensor import Tensor
from graphc_compiler.ir.views import View


def sink_products(function: Function, widest_in_loop: int) -> Function:
    """`widest_in_loop` is the most input features that a product may have, to move into a loop over time."""
    return rewrite(function, partial(into_loop, widest=widest_in_loop), partial(past_sum, settled=set()))


def into_loop(x: Tensor, widest: int) -> Tensor | None:
    """A dense layer that widens a narrow sequence for a loop to read is computed in the loop, a step at a time."""
    if not isinstance(x.op, TimeSlice) or not _widens(x.inputs[0], widest):
        return None
    sequence, step = x.inputs[0], x.op
    if isinstance(product := sequence.op, Contract):
        narrow, weight = sequence.inputs
        left, result = (term.replace(product.result[1], "") for term in (product.left, product.result))
        return Contract(left, product.right, result)(step(narrow), weight)
    wide, offset = sequence.inputs
    return step(wide) + without_axes(offset, [1])


def _widens(x: Tensor, widest: int) -> bool:
    """Whether `x` is a dense layer, with or without a bias, that at least doubles the features of each step."""
    match x.op:
        case Elementwise(name="add"):
            return 1 in broadcast_axes(x.inputs[1]) and _widens(x.inputs[0], widest)
        case Contract(left, right, result) if left[:2] == result[:2] and not set(left[:2]) & set(right):
            return x.inputs[0].row_size <= min(widest * x.shape[1], x.row_size // 2)
    return False


def past_sum(x: Tensor, settled: set[Tensor]) -> Tensor | None:
    """The sum of a dense layer over positions, as in global pooling, is that layer of the sum.

    The layer may be one term of an addition, such as a bias or a residual. The other terms are stored anyway, so they
    go into `settled`, which keeps this rule from being applied to their sums in turn.
    """
    if not isinstance(x.op, Reduce) or x.op.kind != "sum" or not x.batched or x.inputs[0] in settled:
        return None
    axes, terms = x.op.axes, list(x.inputs)
    for _ in range(2):
        terms = [part for term in terms for part in (term.inputs if term.op == Elementwise("add") else [term])]
    for term in reversed(terms):
        if (product := _product_of_sum(term, axes)) is not None:
            terms.remove(term)
            settled.update(terms)
            return sum((other.sum(axes) for other in terms), product)
    return None


def _product_of_sum(x: Tensor, axes: tuple[int, ...]) -> Tensor | None:
    if not isinstance(product := x.op, Contract):
        return None
    (rows, weight), positions = x.inputs, [product.result[axis] for axis in axes]
    if weight.batched or isinstance(rows.op, View) or set(positions) & set(product.right):
        return None
    left, result = ("".join(each for each in term if each not in positions) for term in (product.left, product.result))
    return Contract(left, product.right, result)(rows.sum([*map(product.left.index, positions)]), weight)
