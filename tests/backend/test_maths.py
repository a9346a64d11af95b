"""The vector functions against NumPy in float64."""

import math

import numpy as np
import pytest

from graphc.engine import Engine
from graphc_compiler import ir
from graphc_compiler.ir.elementwise import RULES
from graphc_runtime.execution.store import Store

ULPS = {"exp": 2, "expm1": 2, "log": 2, "log1p": 3, "tanh": 6, "erf": 6, "sigmoid": 4, "softplus": 4, "sqrt": 0.5}
SMALLEST = 2.0**-124
"""Results near the subnormals are flushed to zero."""


@pytest.fixture(scope="module")
def compute():
    x = ir.placeholder("data", "x", (ir.BATCH, 8))
    engine = Engine(ir.Function({name: getattr(ir, name)(x) for name in ULPS}), Store({}))
    return lambda values: {name: y.ravel() for name, y in engine.run({"x": values.reshape(-1, 8)}).outputs.items()}


def exact(name, values):
    with np.errstate(all="ignore"):
        return RULES[name].evaluate(values.astype(np.float64))


@pytest.mark.parametrize("name", ULPS)
def test_accurate_to_a_few_units_in_the_last_place(compute, name):
    generator = np.random.default_rng(0)
    every_size = generator.integers(0, 2**32, 200_000, np.uint32).view(np.float32)
    values = np.concatenate([every_size, *(generator.uniform(-r, r, 100_000).astype("f") for r in (1, 10, 100))])
    values[~(np.abs(values) > SMALLEST)] = 1
    expected = exact(name, values)
    usual = (np.abs(expected) > SMALLEST) & (np.abs(expected) < np.finfo("f").max)
    errors = np.abs(compute(values)[name][usual] - expected[usual]) / np.spacing(np.abs(expected[usual]).astype("f"))
    assert errors.max() <= ULPS[name]


@pytest.mark.parametrize("name", ULPS)
def test_limits_and_special_values(compute, name):
    values = np.float32([0, -1, math.inf, -math.inf, math.nan, 200, -200, 3e38])
    with np.errstate(over="ignore"):
        expected = exact(name, values).astype("f")
    np.testing.assert_allclose(compute(values)[name], expected, rtol=1e-6, atol=0)
