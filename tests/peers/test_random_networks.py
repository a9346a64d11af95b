"""The fuzzer trusts the interpreter, so here its networks and their gradients meet float64 PyTorch."""

import numpy as np
import pytest
import torch

from fuzz.case import options_of
from fuzz.drawing import draw_case
from fuzz.subject import Subject
from graphc_compiler.ir import gradients, placeholder
from graphc_compiler.ir.interpreter import interpret
from support.torch_layers import apply_pytorch

ROWS = 3


def has_a_twin_in_pytorch(case):
    """Padded text has tests of its own, and PyTorch is bicubic only in two dimensions."""
    options = [options_of(node) for node in case.nodes]
    is_special = any(each.get("padded") or each.get("method") == "bicubic" for each in options)
    return not is_special and len(options) < 20 and not any("slope" in node or "formula" in node for node in case.nodes)


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_values_and_gradients(first):
    for case in filter(has_a_twin_in_pytorch, map(draw_case, range(first, first + 50))):
        subject = Subject(case)
        network, arrays = subject.network, subject.initial_weights
        trace, generator = network.trace(training=True), np.random.default_rng(0)
        y = trace.values[case.outputs[-1]]
        # Dense values, since PyTorch chooses otherwise among tied maxima.
        data = {
            name: generator.normal(size=(ROWS, *x.shape[1:])) if x.dtype == "float32" else subject.data(ROWS)[name]
            for name, x in network.placeholders().items()
        }
        data["cotangent"] = generator.normal(size=(ROWS, *y.shape[1:]))
        trained = {key: weight.tensor for key, weight in trace.weights.items() if weight.trainable}
        found = dict(
            zip(trained, gradients(y, [*trained.values()], placeholder("data", "cotangent", y.shape)), strict=True)
        )
        found = {key: x for key, x in found.items() if x is not None}
        values = interpret([y, *found.values()], {"data": data, "weight": arrays})

        weights = {key: torch.tensor(x, dtype=torch.float64, requires_grad=key in found) for key, x in arrays.items()}
        inputs = {key: torch.tensor(x.copy()) for key, x in data.items()}
        expected = apply_pytorch(network, inputs, weights, True, 0)
        slopes = torch.autograd.grad(expected, [weights[key] for key in found], inputs["cotangent"])
        for x, theirs in zip([y, *found.values()], [expected.detach(), *slopes], strict=True):
            tolerance = 1e-5 * max(theirs.abs().max().item(), 1)
            np.testing.assert_allclose(values[x], theirs, rtol=0, atol=tolerance, err_msg=case.to_yaml())
