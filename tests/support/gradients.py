"""Checks of derived gradients against finite differences, on the interpreter."""

import numpy as np
import pytest

from graphc_compiler.ir import BATCH, gradients, placeholder
from graphc_compiler.ir.interpreter import interpret

ROWS = 3


def values_of(results, arrays):
    inputs = {"data": {}, "weight": {}}
    for tensor, array in arrays.items():
        inputs[tensor.op.role][tensor.op.name] = array
    values = interpret(results, inputs)
    return [values[result] for result in results]


def random_input(name, shape, rng):
    tensor = placeholder("data" if BATCH in shape else "weight", name, shape)
    return tensor, rng.normal(size=[ROWS if size == BATCH else size for size in shape])


def assert_gradients(function, *shapes):
    """For each input, the slope along random directions, under a random cotangent."""
    rng = np.random.default_rng(0)
    arrays = dict(random_input(f"x{number}", shape, rng) for number, shape in enumerate(shapes))
    result = function(*arrays)
    cotangent, weights = random_input("cotangent", result.shape, rng)
    found = values_of(gradients(result, list(arrays), cotangent), {**arrays, cotangent: weights})
    for (source, array), gradient in zip(arrays.items(), found, strict=True):
        assert gradient.shape == array.shape
        for direction in 1e-6 * rng.normal(size=(2, *array.shape)):
            ahead, behind = (values_of([result], {**arrays, source: array + d})[0] for d in (direction, -direction))
            slope = ((ahead - behind) * weights).sum() / 2
            assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-13)
