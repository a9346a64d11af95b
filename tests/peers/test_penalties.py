import numpy as np
import pytest
import torch

import graphc as gc
from graphc_compiler.layers.scope import layer
from graphc_compiler.spec import parse_spec
from support.models import blobs, fit
from support.penalties import PENALTIES, Penalized, nodes


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setattr(layer, "kinds", dict(layer.kinds))
    layer("penalized")(Penalized)


@pytest.mark.parametrize("rows", [50, 70_000], ids=["few rows", "more than a pass takes at once"])
def test_a_shared_weight_is_penalized_once_and_an_activation_at_every_use(rows):
    spec = parse_spec({"nodes": nodes("all"), "train": {"loss": "categorical_cross_entropy"}}, "net")
    model, (x, labels) = gc.Model(spec), blobs(rows)
    scale = torch.ones(4, dtype=torch.float64, requires_grad=True)
    first = torch.tanh(torch.tensor(x) * scale)
    second = torch.tanh(first * scale)
    logits = second @ torch.tensor(model.params["dense_0"]["kernel"], dtype=torch.float64)
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor(labels)) + 0.1 * (scale * scale).sum()
    expected = expected + sum(penalty(y).mean() for penalty in PENALTIES.values() for y in (first, second))
    expected.backward()

    loss, gradients = model.value_and_grad(x, labels)
    assert loss == pytest.approx(expected.item(), rel=1e-4)
    np.testing.assert_allclose(gradients["a"]["scale"], scale.grad, rtol=1e-4)
    if rows < 100:
        fit(model, x, labels, optimizer={"sgd": 1.0}, batch_size="full", epochs=1)
        np.testing.assert_allclose(1 - model.params["a"]["scale"], scale.grad, rtol=1e-4)
