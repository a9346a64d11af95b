"""Well-known architectures, whole but on small inputs: a training step against PyTorch's."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import graphc as gc
from support.torch_layers import apply_pytorch

MODELS = Path(__file__).parent / "models"


def weights_of(model):
    return {f"{node}.{name}": array.copy() for node, arrays in model.params.items() for name, array in arrays.items()}


def pytorch_step(network, arrays, x, y, dtype):
    weights = {key: torch.tensor(array, dtype=dtype) for key, array in arrays.items()}
    trained = {
        key: weights[key].requires_grad_() for key, weight in network.shape_trace.weights.items() if weight.trainable
    }
    inputs = {"x": torch.tensor(x, dtype=dtype if x.dtype.kind == "f" else torch.int64)}
    loss = F.cross_entropy(apply_pytorch(network, inputs, weights, True, 0).flatten(0, -2), torch.tensor(y).flatten())
    found = torch.autograd.grad(loss, list(trained.values()))
    return loss.item(), {key: gradient.double().numpy() for key, gradient in zip(trained, found, strict=True)}


def check(name, side, rows):
    model, generator = gc.load(MODELS / f"{name}.yaml", {"vars.side": side}), np.random.default_rng(0)
    network = model.spec.network
    (source,), (output,) = network.placeholders().values(), network.trace().outputs.values()
    shape = (rows, *source.shape[1:])
    x = (
        generator.integers(0, 5000, shape, np.int32)
        if source.dtype == "int32"
        else generator.standard_normal(shape, "f")
    )
    y = generator.integers(0, output.shape[-1], (rows, *output.shape[1:-1]))
    before = weights_of(model)
    loss, exact = pytorch_step(network, before, x, y, torch.float64)
    # Fifty layers of relu and batch norm magnify rounding. PyTorch's float32 shows how much, on weights an ulp apart.
    nudged = [{key: array * (1 + n * 2**-23) for key, array in before.items()} for n in (-1, 0, 1)]
    singles = [pytorch_step(network, arrays, x, y, torch.float32)[1] for arrays in nudged]

    options = {"loss": "categorical_cross_entropy", "batch_size": rows, "shuffle": False, "progress": False}
    # So large a rate keeps the gradient's digits in the difference of the weights.
    history = model.fit(x, y, optimizer=gc.SGD(1024), epochs=1, **options)
    assert history["loss"][0] == pytest.approx(loss, rel=1e-4)
    ours = {key: (before[key].astype(np.float64) - array) / 1024 for key, array in weights_of(model).items()}
    floor = 1e-6 * max(map(np.linalg.norm, exact.values()))
    for key, gradient in exact.items():
        error, *theirs = (np.linalg.norm(found[key] - gradient) for found in (ours, *singles))
        assert error <= 1e-4 * np.linalg.norm(gradient) + 4 * max(theirs) + floor, key

    model.params = {node: {key: before[f"{node}.{key}"] for key in arrays} for node, arrays in model.params.items()}
    losses = model.fit(x, y, optimizer=gc.SGD(0.003), epochs=5, **options)["loss"]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(("name", "side"), [("resnet_50", 64), ("mobilenet_v2", 64), ("u_net", 32), ("gpt", 32)])
def test_a_step_matches_pytorch_and_training_lowers_the_loss(name, side):
    check(name, side, rows=4)
