import math

import numpy as np
import pytest

from graphc_compiler.layers.initializers import initializer

SHAPE = (3, 3, 40, 100)
FAN_IN, FAN_OUT = 360, 900


def draw(spelling, shape=SHAPE):
    return initializer.build(spelling)(np.random.default_rng(0), shape)


@pytest.mark.parametrize(
    ("family", "variance"), [("glorot", 2 / (FAN_IN + FAN_OUT)), ("he", 2 / FAN_IN), ("lecun", 1 / FAN_IN)]
)
@pytest.mark.parametrize(("distribution", "reach"), [("uniform", math.sqrt(3)), ("normal", 2 / 0.8796)])
def test_variance_and_range(family, variance, distribution, reach):
    values = draw(f"{family}_{distribution}")
    assert values.var() == pytest.approx(variance, rel=0.03)
    assert abs(values).max() == pytest.approx(reach * math.sqrt(variance), rel=0.01)


@pytest.mark.parametrize(
    ("spelling", "mean", "std"),
    [
        ("zeros", 0, 0),
        ("ones", 1, 0),
        ({"full": 0.5}, 0.5, 0),
        ("uniform", 0, 0.01 / math.sqrt(3)),
        ({"uniform": {"low": -10, "high": 2}}, -4, math.sqrt(12)),
        ({"normal": {"std": 2, "mean": 1}}, 1, 2),
        ({"variance_scaling": {"scale": 4, "mode": "fan_out"}}, 0, 2 / 30),
    ],
)
def test_mean_and_spread(spelling, mean, std):
    values = draw(spelling)
    assert (values.mean(), values.std()) == pytest.approx((mean, std), abs=0.02 * std)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (2, 2, 3), (4,)])
def test_orthogonal(shape):
    matrix = draw({"orthogonal": 2}, shape).reshape(-1, shape[-1])
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2)


def test_identity_passes_the_centre_of_a_window():
    np.testing.assert_array_equal(draw("identity", (2, 3)), np.eye(2, 3))
    np.testing.assert_array_equal(draw("identity", (3, 2, 2)), [np.zeros((2, 2)), np.eye(2), np.zeros((2, 2))])
