"""Every primitive's gradient, against finite differences."""

import numpy as np
import pytest

from graphc_compiler import ir
from graphc_compiler.ir import BATCH, elementwise
from graphc_compiler.ir.tensor import Primitive, topological_order
from support.gradients import assert_gradients, values_of

ROW = (BATCH, 5)
INDICES = ir.table([[2, 0], [2, 1]], "int32")

# A function of tensors, and their shapes.
CASES = {
    "add": (lambda a, b: a + b, ROW, (5,)),
    "subtract": (lambda a, b: a - b, ROW, (BATCH, 1)),
    "multiply": (lambda a, b: a * b * a, ROW, ()),
    "divide": (lambda a, b: a / (b * b + 1), ROW, ROW),
    "negative": (lambda x: -x, ROW),
    "absolute": (abs, ROW),
    "maximum": (ir.maximum, ROW, ROW),
    "minimum": (ir.minimum, ROW, ROW),
    "sqrt": (lambda x: ir.sqrt(x * x + 0.5), ROW),
    "exp": (ir.exp, ROW),
    "expm1": (ir.expm1, ROW),
    "log": (lambda x: ir.log(x * x + 0.5), ROW),
    "log1p": (lambda x: ir.log1p(x * x), ROW),
    "tanh": (ir.tanh, ROW),
    "sigmoid": (ir.sigmoid, ROW),
    "softplus": (ir.softplus, ROW),
    "erf": (ir.erf, ROW),
    "where": (lambda a, b: ir.where(a < b, a * b, b), ROW, ROW),
    "sum": (lambda x: x.sum((1, 3)), (BATCH, 2, 3, 4)),
    "mean over rows": (lambda x: x - x.mean(0), ROW),
    "max": (lambda x: x.max((1, 3), keepdims=True), (BATCH, 2, 3, 4)),
    "contract": (lambda a, b: ir.contract("...i,io->...o", a, b), (BATCH, 2, 3), (3, 4)),
    "batched contract": (lambda a, b: ir.contract("bqhd,bkhd->bhqk", a, b), (BATCH, 2, 3, 4), (BATCH, 5, 3, 4)),
    "merge axes": (lambda x: x.reshape((BATCH, 4, 3)), (BATCH, 2, 6)),
    "permute": (lambda x: ir.permute(x, (0, 3, 1, 2)), (BATCH, 2, 3, 4)),
    "slice": (lambda x: ir.slice_axis(x, 1, 1, None, 2), ROW),
    "reverse": (lambda x: ir.slice_axis(x, 1, None, None, -1), ROW),
    "pad": (lambda x: ir.pad(x, [(0, 0), (2, 1)], 3.0), ROW),
    "concat": (lambda a, b: ir.concat([a, b, a], 1), ROW, (BATCH, 2)),
    "window": (lambda x: ir.window(x, (2, 3), (2, 1), (1, 2)), (BATCH, 5, 7, 2)),
    "unwindow": (lambda x: ir.unwindow(x, (7,), (2,), (1,)), (BATCH, 3, 3, 2)),
    "gather": (lambda table: ir.gather(table, INDICES), (4, 3)),
    "scatter_add": (lambda values: ir.scatter_add(values, INDICES, 4), (2, 2, 3)),
    "softmax": (ir.softmax, ROW),
    "log_softmax": (ir.log_softmax, ROW),
    "log_sum_exp": (ir.log_sum_exp, ROW),
}


@pytest.mark.parametrize("name", CASES)
def test_gradient_matches_finite_differences(name):
    assert_gradients(*CASES[name])


def test_every_primitive_with_a_gradient_has_a_case():
    results = [
        function(*(ir.placeholder("data", "x", shape) for shape in shapes)) for function, *shapes in CASES.values()
    ]
    covered = {tensor.op for tensor in topological_order(results)}
    differentiable = {kind for kind in Primitive.__subclasses__() if kind.gradient is not Primitive.gradient}
    assert {kind for kind in differentiable if kind.__module__.startswith(ir.__name__)} <= set(map(type, covered))
    assert {elementwise.Elementwise(name) for name, rule in elementwise.RULES.items() if rule.gradients} <= covered


def gradient_at(function, values):
    x = ir.placeholder("data", "x", (BATCH, len(values)))
    return values_of(ir.gradients(function(x), [x]), {x: np.array([values])})[0][0].tolist()


def test_relu_and_abs_are_flat_at_zero():
    assert gradient_at(lambda x: ir.maximum(x, 0), [-1, 0, 1]) == [0, 0, 1]
    assert gradient_at(abs, [-1, 0, 1]) == [-1, 0, 1]


def test_the_first_of_equal_maxima_takes_the_gradient():
    assert gradient_at(lambda x: x.max(1), [1, 3, 3, 2]) == [0, 1, 0, 0]


def test_no_gradient_passes_a_stop_or_a_comparison():
    x = ir.placeholder("data", "x", ROW)
    assert ir.gradients(ir.stop_gradient(x) + ir.to_float(x > 0), [x]) == [None]
