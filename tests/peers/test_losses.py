import numpy as np
import pytest
import torch
from torch.nn import functional as F

from graphc_compiler.objective import Objective, loss
from support.objectives import head, of_inputs, run, scores, two_layers

ROWS = 11
rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, 3))
VALUES = rng.normal(size=(ROWS, 4))
LABELS = rng.integers(0, 4, ROWS)
BITS = rng.integers(0, 2, ROWS)
SHARES = rng.dirichlet(np.ones(4), ROWS)
WEIGHTS = [0.5, 1.0, 2.0, 4.0]


def column(y):
    return y.double()[:, None]


def categorical_hinge(p, y):
    rivals = p.scatter(1, y[:, None], -torch.inf).amax(1)
    return F.relu(1 + rivals - p.gather(1, y[:, None])[:, 0]).mean()


def pinball(*quantiles):
    levels = torch.tensor(quantiles, dtype=torch.float64).repeat_interleave(4)
    return lambda p, y: torch.maximum(levels * (d := y.repeat(1, len(quantiles)) - p), (levels - 1) * d).mean()


def tweedie(p, y):
    return 2 * (y**0.7 / (-0.3 * 0.7) + y * p**-0.3 / 0.3 + p**0.7 / 0.7).mean()


def weighted(**options):
    return lambda p, y: F.cross_entropy(p, y, torch.tensor(WEIGHTS).double(), **options)


# The spelling, the output's width, the target, PyTorch's loss, and class weights.
CASES = [
    ("mean_squared_error", 4, VALUES, F.mse_loss, None),
    ("mean_absolute_error", 4, VALUES, F.l1_loss, None),
    ({"huber": 0.7}, 4, VALUES, lambda p, y: F.huber_loss(p, y, delta=0.7), None),
    ("log_cosh", 4, VALUES, lambda p, y: torch.cosh(p - y).log().mean(), None),
    ("poisson", 4, abs(VALUES), lambda p, y: F.poisson_nll_loss(p, y, log_input=False), None),
    ({"quantile": 0.9}, 4, VALUES, pinball(0.9), None),
    ({"quantile": [0.1, 0.5, 0.7]}, 12, VALUES, pinball(0.1, 0.5, 0.7), None),
    ("gaussian", 8, VALUES, lambda p, y: F.gaussian_nll_loss(p[:, :4], y, p[:, 4:] ** 2, full=True), None),
    ({"tweedie": 1.3}, 4, VALUES.clip(0), tweedie, None),
    ("cosine_similarity", 4, VALUES, lambda p, y: F.cosine_embedding_loss(p, y, torch.ones(len(y))), None),
    ("binary_cross_entropy", 1, BITS, lambda p, y: F.binary_cross_entropy_with_logits(p, column(y)), None),
    ("binary_cross_entropy", 4, SHARES, F.binary_cross_entropy_with_logits, None),
    (
        {"binary_cross_entropy": 0.2},
        1,
        BITS,
        lambda p, y: F.binary_cross_entropy_with_logits(p, column(y) * 0.8 + 0.1),
        None,
    ),
    (
        "binary_cross_entropy",
        1,
        BITS,
        lambda p, y: F.binary_cross_entropy_with_logits(p, column(y), pos_weight=torch.tensor(3.0)),
        [1, 3],
    ),
    (
        "binary_cross_entropy",
        4,
        1.0 * (VALUES > 0),
        lambda p, y: F.binary_cross_entropy_with_logits(p, y, pos_weight=torch.tensor(WEIGHTS)),
        WEIGHTS,
    ),
    ("categorical_cross_entropy", 4, LABELS, F.cross_entropy, None),
    ("categorical_cross_entropy", 4, SHARES, F.cross_entropy, None),
    ({"categorical_cross_entropy": 0.1}, 4, LABELS, lambda p, y: F.cross_entropy(p, y, label_smoothing=0.1), None),
    ("categorical_cross_entropy", 4, LABELS, weighted(), WEIGHTS),
    ("categorical_cross_entropy", 4, np.eye(4)[LABELS], lambda p, y: weighted()(p, y.argmax(1)), WEIGHTS),
    ({"categorical_cross_entropy": 0.1}, 4, LABELS, weighted(label_smoothing=0.1), WEIGHTS),
    ("kl_divergence", 4, SHARES, lambda p, y: F.kl_div(p.log_softmax(1), y, reduction="batchmean"), None),
    ("kl_divergence", 4, np.eye(4)[LABELS], F.cross_entropy, None),
    ("kl_divergence", 4, LABELS, F.cross_entropy, None),
    ("hinge", 1, BITS, lambda p, y: F.relu(1 - p * (2 * column(y) - 1)).mean(), None),
    ("hinge", 4, np.sign(VALUES), lambda p, y: F.relu(1 - p * y).mean(), None),
    (
        "hinge",
        4,
        2 * np.eye(4)[LABELS] - 1,
        lambda p, y: (F.relu(1 - p * y).mean(1) * torch.tensor(WEIGHTS)[y.argmax(1)]).mean(),
        WEIGHTS,
    ),
    ("categorical_hinge", 4, LABELS, categorical_hinge, None),
    ("soft_margin", 4, np.sign(VALUES), F.soft_margin_loss, None),
    ({"margin_ranking": 0.5}, 2, BITS, lambda p, y: F.margin_ranking_loss(*p.T, 2 * y - 1, margin=0.5), None),
]


def test_every_loss_has_a_case():
    built_in = {kind for kind, cls in loss.kinds.items() if cls.__module__.startswith("graphc_compiler.")}
    assert {loss.build(case[0]).kind for case in CASES} == built_in


@pytest.mark.parametrize(("spelling", "width", "y", "reference", "class_weights"), CASES)
def test_value_and_gradient_match_pytorch(spelling, width, y, reference, class_weights):
    trace, weights = two_layers(X, width)
    weights["net.bias"] += 9 * (loss.build(spelling).kind in ("poisson", "gaussian", "tweedie"))
    objective = Objective(trace, [head(y, spelling, class_weights=class_weights)])
    totals = run(objective.value_and_grad(), {"x": X, "y": y}, weights).totals

    hidden, kernel, bias = leaves = [torch.tensor(array, requires_grad=True) for array in weights.values()]
    expected = reference(torch.tanh(torch.tensor(X) @ hidden) @ kernel + bias, torch.tensor(y))
    assert totals["loss"] / ROWS == pytest.approx(expected.item(), rel=1e-6)
    for name, gradient in zip(weights, torch.autograd.grad(expected, leaves), strict=True):
        np.testing.assert_allclose(totals[name] / ROWS, gradient, rtol=1e-5, atol=1e-7)
    assert scores(objective, {"x": X, "y": y}, weights, batch_size=4)["loss"] == pytest.approx(expected.item())


def test_a_label_for_each_step_of_a_sequence():
    x, y = rng.normal(size=(5, 7, 4)), rng.integers(0, 4, (5, 7))
    found = scores(of_inputs(x, y, "categorical_cross_entropy", ["accuracy"], class_weights=WEIGHTS), {"x": x, "y": y})
    assert found["loss"] == pytest.approx(weighted()(torch.tensor(x).mT, torch.tensor(y)).item())
    assert found["accuracy"] == pytest.approx((x.argmax(-1) == y).mean())
