"""Every layer's outputs, gradients and state against PyTorch, on the interpreter and as machine code."""

import numpy as np
import pytest
import torch

from graphc.engine import Engine
from graphc_compiler.ir import Function, gradients, placeholder
from graphc_compiler.layers.scope import layer
from graphc_runtime.execution.store import Store
from support.layer_cases import CASES, ROWS, network_of, random_rows, random_weight
from support.objectives import run
from support.torch_layers import apply_pytorch

BATCH_SIZE = 5


def setting(name, training):
    """A function of the output and, in training, every gradient; with data and weights for it."""
    network, rng = network_of(name), np.random.default_rng(0)
    inputs = network.placeholders()
    trace = network.trace(inputs, training=training)
    (y,) = trace.outputs.values()
    cotangent = placeholder("data", "cotangent", y.shape)
    sources = {key: x for key, x in inputs.items() if x.dtype == "float32"}
    sources |= {key: weight.tensor for key, weight in trace.weights.items() if weight.trainable}
    found = dict(zip(sources, gradients(y, list(sources.values()), cotangent), strict=True)) if training else {}
    outputs = {"y": y} | {key: x for key, x in found.items() if x.batched}
    function = Function(outputs, {key: x for key, x in found.items() if not x.batched}, trace.updates)
    data = {key: random_rows(x, rng) for key, x in {**inputs, "cotangent": cotangent}.items()}
    weights = Store({key: weight.tensor.shape for key, weight in trace.weights.items()})
    for key, array in weights.items():
        array[...] = random_weight(key, array.shape, rng)
    return network, function, data, weights


def expected_of(network, function, data, arrays, training):
    """PyTorch never sees padding: it is given each text alone, cut to its length."""
    leaves = {
        key: torch.tensor(x, dtype=torch.float64 if x.dtype.kind == "f" else torch.int64) for key, x in data.items()
    }
    weights = {key: torch.tensor(x, dtype=torch.float64) for key, x in arrays.items()}
    wanted = {key: x for key, x in (leaves | weights).items() if key in function.outputs or key in function.totals}
    for x in wanted.values():
        x.requires_grad_()
    first = next(iter(network.inputs))
    if network.inputs[first].padded:
        texts = [row[row > 0][None] for row in leaves[first]]
        nothing = torch.zeros_like(leaves["cotangent"][:1])
        parts = [apply_pytorch(network, {first: x}, weights, training, 0) if x.numel() else nothing for x in texts]
    else:
        batches = [{key: x[start:][:BATCH_SIZE] for key, x in leaves.items()} for start in range(0, ROWS, BATCH_SIZE)]
        parts = [apply_pytorch(network, batch, weights, training, step) for step, batch in enumerate(batches)]
    y = torch.cat(parts)
    found = torch.autograd.grad(y, list(wanted.values()), leaves["cotangent"]) if wanted else []
    state = {old.op.name: weights[old.op.name] for old in function.updates}
    return {key: x.detach().numpy() for key, x in {"y": y, **dict(zip(wanted, found, strict=True)), **state}.items()}


def interpreted(function, data, store):
    weights = dict(store)
    return run(function, data, weights, batch_size=BATCH_SIZE), weights, 1e-6


def compiled(function, data, store):
    return Engine(function, store, batch_size=BATCH_SIZE).run(data), store, 1e-4


def check(name, runner, training):
    network, function, data, store = setting(name, training)
    expected = expected_of(network, function, data, store, training)
    result, weights, tolerance = runner(function, data, store)
    found = {**weights, **result.outputs, **result.totals}
    assert result.rows == ROWS
    for key, value in expected.items():
        scale = max(abs(value).max(), 1)
        np.testing.assert_allclose(found[key], value, rtol=0, atol=tolerance * scale, err_msg=key)


def test_every_layer_has_a_case():
    built_in = {kind for kind, cls in layer.kinds.items() if cls.__module__.startswith("graphc_compiler.")}
    assert {node.layer.kind for name in CASES for node in network_of(name).nodes.values()} == built_in


@pytest.mark.parametrize("runner", [interpreted, compiled])
@pytest.mark.parametrize("name", CASES)
def test_training_matches_pytorch(name, runner):
    check(name, runner, training=True)


@pytest.mark.parametrize("name", CASES)
def test_inference_matches_pytorch(name):
    check(name, interpreted, training=False)


@pytest.mark.parametrize("name", ["batch_norm of images", "max_pool", "padded lstm", "padded attention"])
def test_compiled_inference_matches_pytorch(name):
    check(name, compiled, training=False)
