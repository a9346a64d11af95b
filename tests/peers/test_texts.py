"""A padded text's real steps against PyTorch, which is given the text alone."""

import numpy as np
import pytest
import torch

from graphc.engine import Engine
from graphc_compiler.ir import Function, constant, gradients, to_float
from graphc_compiler.layers.sequences import masked
from graphc_compiler.spec import parse_spec
from graphc_runtime.execution.store import Store
from support.layer_cases import VOCABULARY, on_text, random_weight
from support.objectives import run
from support.texts import OVER_TEXTS
from support.torch_layers import REFERENCES, Weights

rng = np.random.default_rng(0)


def alone(network, weights, text):
    values = {"input_0": torch.tensor(text)[None]}
    for name, node in list(network.nodes.items())[1:]:
        own = {key.rpartition(".")[2]: x for key, x in weights.items() if key.rpartition(".")[0] == name}
        sources = [values[source] for source in node.inputs]
        values[name] = REFERENCES[node.kind](node.layer, Weights(own, name, False, 0), *sources)
    return values[name][0]


def check(name, steps, runner, tolerance):
    nodes = on_text(*OVER_TEXTS[name])
    nodes[0]["input"]["shape"] = [steps]
    network = parse_spec({"nodes": nodes}, name).network
    trace = network.trace()
    ((output, y),) = trace.outputs.items()
    mask = constant(1, y.shape[:2]) if trace.masks[output] is None else to_float(trace.masks[output])
    found = gradients(masked(y * y, mask > 0), [weight.tensor for weight in trace.weights.values()])
    function = Function({"y": y, "mask": mask}, dict(zip(trace.weights, found, strict=True)))
    weights = Store.of({key: random_weight(key, each.tensor.shape, rng) for key, each in trace.weights.items()})
    leaves = {key: torch.tensor(x, dtype=torch.float64, requires_grad=True) for key, x in weights.items()}

    texts = [rng.integers(1, VOCABULARY, length) for length in range(3, steps + 1)]
    placed = [(text, start) for text in texts for start in range(steps - len(text) + 1)]
    x = np.int32([np.pad(text, (start, steps - start - len(text))) for text, start in placed])
    result = runner(function, {"input_0": x}, weights)
    for (text, _), values, real in zip(placed, result.outputs["y"], result.outputs["mask"], strict=True):
        expected = alone(network, leaves, text)
        np.testing.assert_allclose(values[real > 0], expected.detach(), atol=tolerance)
        (expected * expected).sum().backward()
    for key, leaf in leaves.items():
        np.testing.assert_allclose(result.totals[key], leaf.grad, atol=tolerance * abs(leaf.grad).max().item())


@pytest.mark.parametrize("steps", [6, 11])
@pytest.mark.parametrize("name", OVER_TEXTS)
def test_a_text_gives_what_it_would_alone_wherever_its_padding_is(name, steps):
    check(name, steps, run, 1e-6)


@pytest.mark.parametrize("name", ["deep", "joined", "bicubic", "adaptive_max_pool", "positions", "avg_pool"])
def test_machine_code_agrees(name):
    check(name, 11, lambda function, data, weights: Engine(function, weights).run(data), 1e-4)
