"""Primitives that work on each position alone. A rule gives the NumPy function and the gradient together."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from graphc_compiler.ir import views
from graphc_compiler.ir.leaves import constant
from graphc_compiler.ir.tensor import DType, Operand, Primitive, ShapeError, Tensor
from graphc_runtime.typing import Array, Shape

_REAL: tuple[DType, ...] = ("float32",)
_NUMBER: tuple[DType, ...] = ("float32", "int32")


@dataclass(frozen=True)
class Rule:
    evaluate: Callable[..., Array]
    gradients: tuple[Callable[..., Tensor] | None, ...] = ()
    """For each input, a function of the cotangent, the result and the inputs."""
    accepts: tuple[DType, ...] = _REAL
    returns: DType | None = None
    """None for the type of the inputs."""


def mixed_bits(counter: Any, key: Any) -> Any:
    """Random bits from a counter and a key, by MurmurHash3's finalizer. `unit_interval` takes them to [0, 1).

    It uses only operators, so it serves the arrays of NumPy and of JAX alike.
    """
    bits = (counter.astype(np.uint32) * np.uint32(0x9E3779B1)) ^ key.astype(np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    return (bits ^ (bits >> 16)).astype(np.int32)


def _saturated(x: Array) -> Array:
    """Clamps to int32's range, whose largest float32 is 2**31 - 128. NaN gives the least value."""
    return np.asarray(np.fmin(np.fmax(x, -(2.0**31)), 2.0**31 - 128))


RULES: dict[str, Rule] = {
    "add": Rule(np.add, (lambda g, y, a, b: g, lambda g, y, a, b: g), _NUMBER),
    "subtract": Rule(np.subtract, (lambda g, y, a, b: g, lambda g, y, a, b: -g), _NUMBER),
    "multiply": Rule(np.multiply, (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a), _NUMBER),
    "divide": Rule(np.divide, (lambda g, y, a, b: g / b, lambda g, y, a, b: -(g / b) * y)),
    "negative": Rule(np.negative, (lambda g, y, x: -g,), _NUMBER),
    "absolute": Rule(np.abs, (lambda g, y, x: where(x > 0, g, where(x < 0, -g, 0)),)),
    # A tie goes to the second operand, so relu has gradient 0 at 0.
    # The gradient tests `y > b` and not `a > b`, so that `a` need not be kept for the backward pass.
    "maximum": Rule(
        np.maximum,
        (lambda g, y, a, b: where(y > b, g, 0), lambda g, y, a, b: where(y > b, 0, g)),
        _NUMBER,
    ),
    "minimum": Rule(
        np.minimum,
        (lambda g, y, a, b: where(y < b, g, 0), lambda g, y, a, b: where(y < b, 0, g)),
        _NUMBER,
    ),
    "sqrt": Rule(np.sqrt, (lambda g, y, x: g * 0.5 / y,)),
    "exp": Rule(np.exp, (lambda g, y, x: g * y,)),
    "expm1": Rule(np.expm1, (lambda g, y, x: g * (y + 1),)),
    "log": Rule(np.log, (lambda g, y, x: g / x,)),
    "log1p": Rule(np.log1p, (lambda g, y, x: g / (1 + x),)),
    "tanh": Rule(np.tanh, (lambda g, y, x: g * (1 - y * y),)),
    "sigmoid": Rule(lambda x: np.exp(-np.logaddexp(0, -x)), (lambda g, y, x: g * (y * (1 - y)),)),
    "softplus": Rule(partial(np.logaddexp, 0), (lambda g, y, x: g * sigmoid(x),)),
    "erf": Rule(
        np.vectorize(math.erf, otypes=[np.float64]), (lambda g, y, x: g * (2 / math.sqrt(math.pi) * exp(-(x * x))),)
    ),
    "stop_gradient": Rule(np.asarray),
    "less": Rule(np.less, accepts=_NUMBER, returns="bool"),
    "less_equal": Rule(np.less_equal, accepts=_NUMBER, returns="bool"),
    "equal": Rule(np.equal, accepts=_NUMBER, returns="bool"),
    "logical_and": Rule(np.logical_and, accepts=("bool",)),
    "logical_or": Rule(np.logical_or, accepts=("bool",)),
    "logical_not": Rule(np.logical_not, accepts=("bool",)),
    "where": Rule(
        np.where, (None, lambda g, y, c, a, b: where(c, g, 0), lambda g, y, c, a, b: where(c, 0, g)), _NUMBER
    ),
    "to_float": Rule(np.asarray, accepts=("int32", "bool"), returns="float32"),
    "to_int": Rule(_saturated, accepts=("float32", "bool"), returns="int32"),
    "mix": Rule(mixed_bits, accepts=("int32",)),
    "unit_interval": Rule(lambda bits: (bits & 0xFFFFFF) / 2**24, accepts=("int32",), returns="float32"),
}


@dataclass(frozen=True)
class Elementwise(Primitive):
    """Its inputs have the result's shape: `apply` makes broadcasting explicit."""

    name: str

    def infer(self, *inputs: Tensor) -> tuple[Shape, DType]:
        rule, values = RULES[self.name], inputs
        if self.name == "where":
            condition, *branches = inputs
            if condition.dtype != "bool":
                raise ShapeError(f"`where` needs a comparison as its condition, but got {condition.dtype}")
            values = tuple(branches)
        dtype = values[0].dtype
        if dtype not in rule.accepts or any(value.dtype != dtype for value in values):
            found = " and ".join(value.dtype for value in values)
            raise ShapeError(f"`{self.name}` needs {' or '.join(rule.accepts)} throughout, but got {found}")
        return inputs[0].shape, rule.returns or dtype

    def evaluate(self, shape: Shape, *inputs: Array) -> Array:
        return RULES[self.name].evaluate(*inputs)

    def gradient(self, result: Tensor, cotangent: Tensor, position: int) -> Tensor | None:
        gradients = RULES[self.name].gradients
        rule = gradients[position] if gradients else None
        return rule(cotangent, result, *result.inputs) if rule else None


def apply(name: str, *operands: Operand) -> Tensor:
    """Broadcast the operands together and apply a rule. A Python number takes the type of the tensor beside it."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    shape = views.broadcast_shapes(*(tensor.shape for tensor in tensors))
    dtype: DType = next((tensor.dtype for tensor in tensors if tensor.dtype != "bool"), "float32")

    def lift(operand: Operand) -> Tensor:
        if isinstance(operand, Tensor):
            return views.broadcast_to(operand, shape)
        if dtype == "int32" and not float(operand).is_integer():
            raise ShapeError(f"`{name}` of an int32 tensor and {operand} needs a cast to float32 first")
        return constant(operand, shape, dtype)

    return Elementwise(name)(*map(lift, operands))


type _Applied = Callable[..., Tensor]

maximum: _Applied = partial(apply, "maximum")
"""The greater of two values. Compiled code keeps a NaN only from the first, so write `maximum(x, 0)`."""
minimum: _Applied = partial(apply, "minimum")
sqrt: _Applied = partial(apply, "sqrt")
exp: _Applied = partial(apply, "exp")
expm1: _Applied = partial(apply, "expm1")
log: _Applied = partial(apply, "log")
log1p: _Applied = partial(apply, "log1p")
tanh: _Applied = partial(apply, "tanh")
sigmoid: _Applied = partial(apply, "sigmoid")
softplus: _Applied = partial(apply, "softplus")
erf: _Applied = partial(apply, "erf")
stop_gradient: _Applied = partial(apply, "stop_gradient")
equal: _Applied = partial(apply, "equal")
where: _Applied = partial(apply, "where")


def clip(x: Tensor, low: Operand, high: Operand) -> Tensor:
    return minimum(maximum(x, low), high)


def to_float(x: Tensor) -> Tensor:
    return x if x.dtype == "float32" else apply("to_float", x)


def to_int(x: Tensor) -> Tensor:
    """Rounds towards zero."""
    return x if x.dtype == "int32" else apply("to_int", x)
