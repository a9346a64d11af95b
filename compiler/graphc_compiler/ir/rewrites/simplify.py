"""Merges equal tensors, folds constants, and does work before a broadcast rather than after it."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace

import numpy as np

from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.function import Function
from graphc_compiler.ir.leaves import Constant, constant, row_count
from graphc_compiler.ir.reductions import Contract
from graphc_compiler.ir.tensor import Primitive, Tensor, tracing
from graphc_compiler.ir.views import IndexMap, Place, Reshape, View, reshape, view
from graphc_runtime.typing import Shape

_IDENTITIES = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}
_COMMUTATIVE = {"add", "multiply"}


type Rewrite = Callable[[Tensor], Tensor | None]
"""Gives a cheaper tensor of the same value, or None where it does not apply."""


def rewrite(function: Function, *rules: Rewrite) -> Function:
    """Applies the rules wherever they match, and simplifies what they make."""
    applies = any(rule(x) is not None for x in function.tensors() for rule in rules)
    return simplify(function, *rules) if applies else function


def specialize(function: Function, capacity: int | None) -> Function:
    """A batch of at most one row has exactly one, so nothing need be divided by the count of rows."""
    return rewrite(function, lambda x: constant(1) if x.op == row_count().op else None) if capacity == 1 else function


def simplify(function: Function, *extra_rules: Rewrite) -> Function:
    return rewrite_only(function, _simplified, *extra_rules)


def rewrite_only(function: Function, *rules: Rewrite) -> Function:
    """Applies the rules and merges equal tensors, but simplifies nothing else."""
    simplifier = _Simplifier(rules)
    for tensor in function.tensors():
        simplifier.visit(tensor)
    new = simplifier.simplified
    return Function(
        {name: new[value] for name, value in function.outputs.items()},
        {name: new[value] for name, value in function.totals.items()},
        {new[old]: new[value] for old, value in function.updates.items() if new[old] is not new[value]},
    )


class _Simplifier:
    def __init__(self, rules: Sequence[Rewrite]) -> None:
        self._rules = rules
        self.simplified: dict[Tensor, Tensor] = {}
        self._known: dict[tuple[Primitive, tuple[Tensor, ...]], Tensor] = {}

    def visit(self, tensor: Tensor) -> Tensor:
        """Recurses only into what a rewrite has just made, since tensors are visited inputs first."""
        if tensor not in self.simplified:
            key = tensor.op, tuple(map(self.visit, tensor.inputs))
            if key not in self._known:
                with tracing(tensor.origin):
                    rebuilt = Tensor(*key, tensor.shape, tensor.dtype)
                    better = next((found for rule in self._rules if (found := rule(rebuilt)) is not None), None)
                self._known[key] = rebuilt if better is None else self.visit(better)
            self.simplified[tensor] = result = self._known[key]
            self.simplified[result] = result
        return self.simplified[tensor]


def _simplified(x: Tensor) -> Tensor | None:
    match x.op, *(source.op for source in x.inputs):
        case View() | Reshape(), Constant(value=value):
            return constant(value, x.shape, x.dtype)
        case View(map=index_map), View():
            return view(x.inputs[0], index_map)
        case Reshape(), Reshape():
            return reshape(x.inputs[0], x.shape)
        case Elementwise(name="stop_gradient"), _:
            return x.inputs[0]
        case Elementwise(name="add"), Place(fill=0.0) as first, Place(fill=0.0) as second:
            # The gradients of several slices become one concatenation.
            return Place(x.shape, first.maps + second.maps)(*x.inputs[0].inputs, *x.inputs[1].inputs)
        case Contract() as product, *_:
            return _multiply_once(product, x)
        case Elementwise(name=name), *_:
            for rule in (_fold_constants, _drop_identity, _compute_before_broadcast, _divide_once):
                if (better := rule(name, x)) is not None:
                    return better
    return None


def _value(x: Tensor) -> float | None:
    return x.op.value if isinstance(x.op, Constant) else None


def broadcast_axes(x: Tensor) -> frozenset[int]:
    """The axes along which a tensor is known not to change."""
    if isinstance(x.op, View):
        return frozenset(axis for axis, step in enumerate(x.op.map.steps) if not step)
    return frozenset(range(x.rank) if isinstance(x.op, Constant) else ())


def _fold_constants(name: str, x: Tensor) -> Tensor | None:
    values = [_value(source) for source in x.inputs]
    if name == "where" and values[0] is not None:
        return x.inputs[1 if values[0] else 2]
    if None in values:
        return None
    with np.errstate(all="ignore"):
        return constant(x.op.evaluate((), *map(np.asarray, values)).item(), x.shape, x.dtype)


def _drop_identity(name: str, x: Tensor) -> Tensor | None:
    if name in _IDENTITIES:
        left, right = x.inputs
        if _value(right) == _IDENTITIES[name]:
            return left
        if name in _COMMUTATIVE and _value(left) == _IDENTITIES[name]:
            return right
    return None


def _compute_before_broadcast(name: str, x: Tensor) -> Tensor | None:
    repeated = frozenset.intersection(*map(broadcast_axes, x.inputs))
    if all(x.shape[axis] == 1 for axis in repeated):
        return None
    return _broadcast_along(x.op(*(without_axes(source, repeated) for source in x.inputs)), x.shape, repeated)


def without_axes(x: Tensor, axes: Container[int]) -> Tensor:
    """The slice at position 0 of each of `axes`."""
    kept = [axis for axis in range(x.rank) if axis not in axes]
    return view(x, IndexMap(tuple(x.shape[axis] for axis in kept), tuple((axis, 1) for axis in kept), (0,) * x.rank))


def _broadcast_along(x: Tensor, shape: Shape, axes: Container[int]) -> Tensor:
    own = iter(range(x.rank))
    steps = tuple(None if axis in axes else (next(own), 1) for axis in range(len(shape)))
    return view(x, IndexMap(shape, steps, (0,) * x.rank))


def _multiply_once(product: Contract, x: Tensor) -> Tensor | None:
    """An operand that repeats along an axis, as a mean's gradient does, can lose that axis before the product."""
    for side in (0, 1):
        terms, operands = [product.left, product.right], list(x.inputs)
        for axis in sorted(broadcast_axes(operands[side])):
            letter, other = terms[side][axis], 1 - side
            if operands[side].shape[axis] <= 1 or (letter in product.result and letter in terms[other]):
                continue
            operands[side] = without_axes(operands[side], [axis])
            if letter in terms[other]:
                operands[other] = operands[other].sum(terms[other].index(letter))
            left, right, result = (term.replace(letter, "") for term in (*terms, product.result))
            smaller = replace(product, left=left, right=right, result=result)(*operands)
            return _broadcast_along(smaller, x.shape, [product.result.find(letter)])
    return None


def _divide_once(name: str, x: Tensor) -> Tensor | None:
    """Division by a broadcast value becomes one division and many multiplications."""
    if name == "divide" and any(x.shape[axis] != 1 for axis in broadcast_axes(x.inputs[1])):
        return x.inputs[0] * (1 / x.inputs[1])
    return None
