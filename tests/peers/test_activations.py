from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from graphc_compiler.ir import BATCH, gradients, placeholder
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.layers.activations import activations
from graphc_compiler.spec import parse_spec

NAMED_OTHERWISE = {
    "linear": lambda x: x * 1,
    "exp": torch.exp,
    "hard_sigmoid": F.hardsigmoid,
    "hard_silu": F.hardswish,
    "hard_tanh": F.hardtanh,
    "log_sigmoid": F.logsigmoid,
    "softmax": partial(F.softmax, dim=-1),
    "log_softmax": partial(F.log_softmax, dim=-1),
    "log_sumexp": partial(torch.logsumexp, dim=-1, keepdim=True),
}
WITH_OPTIONS = [
    ({"leaky_relu": 0.3}, partial(F.leaky_relu, negative_slope=0.3)),
    ({"elu": 0.5}, partial(F.elu, alpha=0.5)),
    ({"celu": 0.5}, partial(F.celu, alpha=0.5)),
    ({"gelu": {"approximate": True}}, partial(F.gelu, approximate="tanh")),
    ({"softmax": {"axis": 1}}, partial(F.softmax, dim=1)),
]
CASES = [(kind, NAMED_OTHERWISE.get(kind) or getattr(F, kind)) for kind in activations.kinds] + WITH_OPTIONS


@pytest.mark.parametrize(("spelling", "reference"), CASES, ids=[str(spelling) for spelling, _ in CASES])
def test_values_and_gradients_match_pytorch(spelling, reference):
    rng = np.random.default_rng(0)
    x = rng.normal(0, 3, (4, 3, 8))
    x[0, 0] = [0, -1, 1, -3, 3, 6, -600, 600]
    trace = parse_spec({"nodes": [{"input": {"name": "x", "shape": [3, 8]}}, spelling]}, "test").network.trace()
    (result,) = trace.outputs.values()
    cotangent = rng.normal(size=(4, *result.shape[1:]))
    (gradient,) = gradients(result, [trace.values["x"]], placeholder("data", "g", (BATCH, *result.shape[1:])))
    values = interpret([result, gradient], {"data": {"x": x, "g": cotangent}})

    source = torch.tensor(x, requires_grad=True)
    (expected := reference(source)).backward(torch.tensor(cotangent))
    np.testing.assert_allclose(values[result], expected.detach(), rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(values[gradient], source.grad, rtol=1e-6, atol=1e-9)
