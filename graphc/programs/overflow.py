"""Runs a function so that no NaN or infinity goes unnoticed, even where a later relu, tanh or maximum would hide it.

Checking every value would be slow. So the usual program checks its results, and that its inputs are far too small to
overflow on the way. Only where that fails does a second program run, which checks every sum of every row.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, reduce
from operator import add

import numpy as np
from numpy.typing import NDArray

from graphc.engine import Engine
from graphc_compiler.ir import Function, Origin, Tensor, maximum, tracing
from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.leaves import Constant, ConstantArray, Placeholder
from graphc_compiler.ir.recurrence import loop_membership
from graphc_compiler.ir.reductions import Contract, Reduce
from graphc_compiler.ir.views import Place, Reshape, View
from graphc_compiler.layers.activations import Exp
from graphc_compiler.layers.scope import Trace, layer
from graphc_compiler.network import Network
from graphc_runtime.data import first_non_finite
from graphc_runtime.execution.batches import Executable, Result
from graphc_runtime.typing import Arrays

_MAGNIFIER = 2.0**84
"""Times this, an input of 2e13 overflows. That is a millionth of the smallest value whose square overflows."""
_SHRINKER = 2.0**-40
"""Times this, finite values have a finite sum."""
_SIZE = "size of the values"
_UNBOUNDED = [Elementwise(name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "divide")]


class CheckedEngine:
    """Its result is not `finite` if the data held NaN or infinity, or if any value overflowed."""

    def __init__(
        self, function: Function, network: Network, trace: Trace, bind: Callable[[Function], Executable]
    ) -> None:
        self._plain, self._risky = function, _risky(function, network, trace)
        self.function = _quickly_checked(function, trace, self._risky)
        self._use(bind)

    def on(self, bind: Callable[[Function], Executable]) -> CheckedEngine:
        """The same function, for other weights."""
        other = copy.copy(self)
        vars(other).pop("_thorough", None)
        other._use(bind)
        return other

    def _use(self, bind: Callable[[Function], Executable]) -> None:
        self._bind, self._quick = bind, bind(self.function)
        self.native = self._quick if isinstance(self._quick, Engine) else None
        """On the CPU, the engine itself, for its quick ways to predict."""

    def run(self, data: Arrays, rows: NDArray[np.int32] | None = None) -> Result:
        result = self._quick.run(data, rows)
        if result.finite or any(first_non_finite(array, name) for name, array in data.items()):
            return result
        result = self._thorough.run(data, rows)
        return replace(result, finite=bool(np.isfinite(result.outputs.pop(_SIZE)).all()) and result.finite)

    def worst_row(self, data: Arrays, rows: NDArray[np.int32] | None) -> int:
        """The first row that overflows or, if only a sum over rows does, the row with the largest values."""
        sizes = self._thorough.run(data, rows).outputs[_SIZE]
        place = int(np.where(np.isfinite(sizes), sizes, math.inf).argmax())
        return place if rows is None else int(rows[place])

    @cached_property
    def _thorough(self) -> Executable:
        return self._bind(_thoroughly_checked(self._plain, self._risky))


def _risky(function: Function, network: Network, trace: Trace) -> list[Tensor]:
    """The results of nodes that can fail on ordinary values. Built-in layers, but for `exp`, guard against that."""
    guarded, tensors = set(layer.built_in.values()) - {Exp}, function.tensors()
    unbounded = {x.origin.node for x in tensors if x.batched and x.op in _UNBOUNDED}
    risky = {
        x for name, x in trace.values.items() if name in unbounded and type(network.nodes[name].layer) not in guarded
    }
    return [x for x in tensors if x in risky and x.dtype == "float32"]


def _quickly_checked(function: Function, trace: Trace, risky: list[Tensor]) -> Function:
    """Adds a total that is not finite if anything may have overflowed. The runtime already checks every total."""
    tensors = function.tensors()
    # Finite logits give finite probabilities, but infinite ones can too.
    logits = {trace.outputs[name]: x for name, (ending, x) in trace.logits.items() if ending != "log_softmax"}
    results = [logits.get(x, x) for x in function.outputs.values() if x.dtype == "float32"]
    inputs = [x for x in tensors if _is_real_data(x)]
    if len(results) == 1 and not function.totals and _is_affine(results[0]):
        inputs = []
    masks = _masks(tensors)
    with tracing(Origin("check")):
        checks = [(x * _MAGNIFIER).sum() for x in inputs] + [
            (_unmasked(x, masks) * 0).sum() for x in dict.fromkeys(results + risky)
        ]
    return replace(function, totals={**function.totals, **({"check": reduce(add, checks)} if checks else {})})


def _thoroughly_checked(function: Function, risky: list[Tensor]) -> Function:
    """Adds an output that sums the sizes of each row's inputs, sums and results."""
    tensors = function.tensors()
    in_loops, masks = loop_membership(tensors), _masks(tensors)
    sums = [x for x in tensors if isinstance(x.op, Contract | Reduce) or _is_real_data(x)]
    summed = [source for x in function.totals.values() for source in x.inputs]
    watched = [x for x in dict.fromkeys([*sums, *summed, *risky, *function.outputs.values()]) if x not in in_loops]
    with tracing(Origin("check")):
        sizes = [
            (abs(_unmasked(x, masks)) * _SHRINKER).sum(range(1, x.rank))
            for x in watched
            if x.batched and x.dtype == "float32"
        ]
        return replace(function, outputs={**function.outputs, _SIZE: reduce(add, sizes)})


def _is_real_data(x: Tensor) -> bool:
    return isinstance(x.op, Placeholder) and x.op.role == "data" and x.dtype == "float32"


def _is_affine(x: Tensor) -> bool:
    """Whether `x` is an affine function of one input, and so cannot hide a NaN or an infinity in that input."""
    while len(rows := [source for source in x.inputs if source.batched and not _is_broadcast(source)]) == 1:
        if not isinstance(x.op, Contract | Reshape) and x.op not in (Elementwise("add"), Elementwise("multiply")):
            return False
        (x,) = rows
    return _is_real_data(x)


def _is_broadcast(x: Tensor) -> bool:
    return isinstance(x.op, Constant) or (isinstance(x.op, View) and not x.inputs[0].batched)


_KEEP_MINUS_INFINITY = ("where", "add", "subtract", "multiply", "divide", "maximum", "minimum", "stop_gradient")


def _masks(tensors: list[Tensor]) -> set[Tensor]:
    """The tensors in which a layer may have put -inf on purpose, for example to rule out a class."""
    masks: set[Tensor] = set()
    for x in tensors:
        match x.op:
            case Constant(value=number) | Place(fill=number) if number == -math.inf:
                masks.add(x)
            case ConstantArray() if np.isneginf(x.op.evaluate(x.shape)).any():
                masks.add(x)
            case Elementwise(name=name) if name not in _KEEP_MINUS_INFINITY:
                pass
            case Elementwise() | View() | Place() | Reshape() | Reduce(kind="max") if not masks.isdisjoint(x.inputs):
                masks.add(x)
    return masks


def _unmasked(x: Tensor, masks: set[Tensor]) -> Tensor:
    return maximum(x, 0) if x in masks else x
