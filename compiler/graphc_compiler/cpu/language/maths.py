"""exp, log and their relatives on whole vectors, to within a few units in the last place.

Each polynomial is a minimax fit of the relative error over the stated interval, lowest power first.
"""

import math
from collections.abc import Sequence

from graphc_compiler.cpu.language.values import F32, I32, Numeric, Value, equal, lift, maximum, minimum, to_float, where

# ln 2 in two parts, the first short enough that a small integer times it is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23
"""Adding it leaves the nearest integer in a float's low bits."""

# (exp(r) - 1 - r) / r² for |r| <= ln(2) / 2
_EXP = (0.49999997, 0.16666543, 0.0416672, 0.00836658, 0.001388251)
# (log(1 + f) - f) / f² for 1 + f between the square roots of 1/2 and 2
_LOG = (-0.4999999, 0.3333395, -0.25001752, 0.19962044, -0.16570602, 0.14918424, -0.14306916, 0.08732588)
# log(1 + t) / t for t in [0, 1]
_LOG1P = (
    1.0,
    -0.49999902,
    0.33329964,
    -0.24954134,
    0.19675939,
    -0.15305592,
    0.106036544,
    -0.05695953,
    0.01985146,
    -0.0032440247,
)
# f(x) / x as a ratio of polynomials in x², up to the limit where f rounds to 1
_TANH = (
    (1.0, 0.13400467, 0.003518745, 2.0993852e-05, 1.389766e-08),
    (1.0, 0.46733788, 0.025964897, 0.00033236496, 7.9965383e-07),
    9.0,
)
_ERF = (
    (1.1283791, 0.18790013, 0.05248002, 0.003674032, 0.0002856766, 2.108256e-06),
    (1.0, 0.49985504, 0.11312996, 0.014785097, 0.0011455246, 3.8731763e-05),
    4.0,
)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def _clip(x: Numeric, low: float, high: float) -> Value:
    return minimum(maximum(x, low), high)


def _reduce_exp(number: Numeric) -> tuple[Value, Value]:
    """r and 2ⁿ⁻¹, where x = r + n ln 2. That is finite up to the largest result, and 0 below the least."""
    x = _clip(number, -87.6, 89.0)
    rounded = x * math.log2(math.e) + (_ROUNDER + 126)
    n = rounded - (_ROUNDER + 126)
    return x - n * _LN2_HIGH - n * _LN2_LOW, (rounded.convert("bitcast", I32) << 23).convert("bitcast", F32)


def exp(x: Numeric) -> Value:
    r, half_scale = _reduce_exp(x)
    return _polynomial(r, [2 * coefficient for coefficient in (1, 1, *_EXP)]) * half_scale


def expm1(x: Numeric) -> Value:
    r, half_scale = _reduce_exp(x)
    half = (_polynomial(r, _EXP) * (r * r) + r) * half_scale + (half_scale - 0.5)
    return half + half


def log(number: Numeric) -> Value:
    x = lift(number)
    bits = x.convert("bitcast", I32)
    exponent_bits = (bits - 0x3F3504F3) & -(2**23)  # measured from the square root of 1/2
    f = (bits - exponent_bits).convert("bitcast", F32) - 1
    n = to_float(exponent_bits) * 2.0**-23
    result = n * _LN2_HIGH + (f + (_polynomial(f, _LOG) * (f * f) + n * _LN2_LOW))
    return where((x > 0) & (x < math.inf), result, where(equal(x, 0), -math.inf, where(x < 0, math.nan, x)))


def log1p(number: Numeric) -> Value:
    x = lift(number)
    near = 1 + x
    rounding = (x - (near - 1)) / near
    return log(near) + where(equal(rounding, rounding), rounding, 0.0)


def _odd_ratio(number: Numeric, above: Sequence[float], below: Sequence[float], limit: float) -> Value:
    x = lift(number)
    square = minimum(x * x, limit * limit)  # past the limit the ratio only grows, and is clipped
    return _clip(x * _polynomial(square, above) / _polynomial(square, below), -1, 1)


def tanh(x: Numeric) -> Value:
    return _odd_ratio(x, *_TANH)


def erf(x: Numeric) -> Value:
    return _odd_ratio(x, *_ERF)


def sigmoid(x: Numeric) -> Value:
    return 1 / (1 + exp(-lift(x)))


def softplus(x: Numeric) -> Value:
    t = exp(-abs(lift(x)))
    return maximum(x, 0.0) + t * _polynomial(t, _LOG1P)


def sqrt(x: Numeric) -> Value:
    return lift(x).call("sqrt")


def mix(counter: Numeric, key: Numeric) -> Value:
    """The IR's hash of two integers."""
    bits = (lift(counter) * (0x9E3779B1 - 2**32)) ^ key
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = (bits ^ (bits >> shift)) * (factor - 2**32)
    return bits ^ (bits >> 16)


def unit_interval(bits: Numeric) -> Value:
    return to_float(lift(bits) & 0xFFFFFF) * 2.0**-24
