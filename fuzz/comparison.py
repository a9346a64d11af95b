"""Tells a wrong result from rounding.

Most results agree with float64 to a few parts in a million. Some cannot: a value within rounding of a kink may fall on
either side, and a sum may cancel. To measure that, the interpreter runs again in float32 with a little more noise than
rounding makes. A difference counts only if it is well beyond what such noise causes.
"""

from collections.abc import Callable, Mapping
from itertools import combinations

import numpy as np

from graphc_compiler.ir import Function, Tensor
from graphc_compiler.ir.elementwise import Elementwise
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.ir.leaves import Role
from graphc_compiler.ir.reductions import Contract, Reduce
from graphc_runtime.typing import Array

type Inputs = Mapping[Role, Mapping[str, Array | float]]
type Results = dict[str, Array]

TOLERANCE = 5e-5
"""As a share of an array's largest value, or of its largest change."""
_SUM_NOISE, _OPERATION_NOISE, _NOISY_RUNS, _MARGIN = 3e-6, 2e-7, 12, 3
_EXACT = {"maximum", "minimum", "where", "negative", "absolute", "stop_gradient", "to_float", "unit_interval"}


class Mismatch(Exception):
    """Machine code gave a wrong result."""


class Inconclusive(Exception):
    """The network overflows, or magnifies rounding so much that no result is right or wrong."""


def labelled(function: Function) -> dict[str, Tensor]:
    return (
        {f"output {name}": x for name, x in function.outputs.items()}
        | {f"total {name}": x for name, x in function.totals.items()}
        | {label_of(old): new for old, new in function.updates.items()}
    )


def label_of(stored: Tensor) -> str:
    return f"{stored.op.role} {stored.op.name}"  # type: ignore[attr-defined]  # it is an Input


def compare(function: Function, inputs: Inputs, by_engine: Mapping[str, Results]) -> bool:
    """Raises Mismatch or Inconclusive. Gives whether any difference had to be put down to rounding.

    The engines must agree with the interpreter and with each other, all within the one tolerance.
    """
    tensors = labelled(function)

    def run(real: type, disturb: Callable[[Tensor, Array], Array] | None = None) -> Results:
        values = interpret(tensors.values(), inputs, real, disturb)
        return {label: np.asarray(values[x], np.float64) for label, x in tensors.items()}

    expected = run(np.float64)
    if not all(_largest(array) < 1e37 for array in expected.values()):
        raise Inconclusive("it overflows")
    before = {f"{role} {name}": array for role in inputs for name, array in inputs[role].items()}
    scales = {label: _largest(array - before.get(label, 0)) for label, array in expected.items()}
    pairs = list(combinations({**by_engine, "the interpreter": expected}.items(), 2))
    gaps = {
        label: {
            f"{one} and {other}": _largest(a[label].astype(np.float64) - b[label]) for (one, a), (other, b) in pairs
        }
        for label in expected
    }
    errors = {label: _largest(np.array([*gaps[label].values()])) for label in expected}
    allowed = {label: TOLERANCE * scales[label] + 2**-22 * _largest(expected[label]) + 1e-30 for label in expected}
    doubtful = [label for label in expected if not errors[label] <= allowed[label]]

    spreads, generator = dict.fromkeys(expected, 0.0), np.random.default_rng(0)
    for _ in range(_NOISY_RUNS if doubtful else 0):
        for label, array in run(np.float32, lambda x, value: _disturbed(x, value, generator)).items():
            spreads[label] = max(spreads[label], np.nan_to_num(_largest(array - expected[label]), nan=np.inf))
        if sum(_MARGIN * spreads[label] > 0.2 * scales[label] > 0 for label in expected) > len(expected) / 2:
            raise Inconclusive("it magnifies rounding")
        wrong = [label for label in doubtful if not errors[label] <= allowed[label] + _margin(label) * spreads[label]]
        if not wrong:
            return True
    if doubtful:
        label = wrong[0]
        between = ", ".join(f"{gap:.2g} between {pair}" for pair, gap in gaps[label].items())
        raise Mismatch(f"{label} is off by {between}, in {scales[label]:.2g}; noise gives {spreads[label]:.2g}")
    return False


def _margin(label: str) -> float:
    """Where a gradient is nothing but rounding, an optimizer's running square has the square of its error."""
    return _MARGIN**2 if label.endswith(".square") else _MARGIN


def _largest(array: Array) -> float:
    return float(np.abs(array).max(initial=0))


def _disturbed(x: Tensor, value: Array, generator: np.random.Generator) -> Array:
    """A sum's error follows the size of its terms, for which that of its results stands in. Zeros stay exact."""
    if isinstance(x.op, Contract) or (isinstance(x.op, Reduce) and x.op.kind == "sum"):
        size = _SUM_NOISE * (np.abs(value) + np.abs(value).mean()) * (value != 0)
    elif isinstance(x.op, Elementwise) and x.dtype == "float32" and x.op.name not in _EXACT:
        size = _OPERATION_NOISE * value
    else:
        return value
    return np.asarray(value + size * (2 * generator.random(value.shape, np.float32) - 1), value.dtype)
