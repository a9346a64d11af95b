import jax
import numpy as np
import optax
import pytest
import torch

from graphc_compiler.objective import Objective, optimizer
from support.objectives import head, run, two_layers

STEPS = 12
rng = np.random.default_rng(0)
X, Y = rng.normal(size=(STEPS, 6, 3)), rng.normal(size=(STEPS, 6, 2))

PYTORCH = [
    ("sgd", "SGD", {"lr": 0.01}),
    ({"sgd": {"momentum": 0.9, "weight_decay": 0.1}}, "SGD", {"lr": 0.01, "momentum": 0.9, "weight_decay": 0.1}),
    ({"sgd": {"momentum": 0.8, "nesterov": True}}, "SGD", {"lr": 0.01, "momentum": 0.8, "nesterov": True}),
    ("adam", "Adam", {}),
    ({"adam": {"beta_1": 0, "epsilon": 0.1}}, "Adam", {"betas": (0.0, 0.999), "eps": 0.1}),
    ({"adam": {"beta_2": 0.9, "weight_decay": 0.1}}, "Adam", {"betas": (0.9, 0.9), "weight_decay": 0.1}),
    ("adamw", "AdamW", {}),
    ("radam", "RAdam", {}),
    ({"radam": {"beta_2": 0.5}}, "RAdam", {"betas": (0.9, 0.5)}),
    (
        {"radam": {"beta_1": 0.7, "beta_2": 0.9, "epsilon": 0.1, "weight_decay": 0.1}},
        "RAdam",
        {"betas": (0.7, 0.9), "eps": 0.1, "weight_decay": 0.1},
    ),
    ({"adamw": {"epsilon": 0.1, "weight_decay": 0.3}}, "AdamW", {"eps": 0.1, "weight_decay": 0.3}),
    (
        {"rmsprop": {"decay": 0.8, "epsilon": 0.1, "weight_decay": 0.1}},
        "RMSprop",
        {"alpha": 0.8, "eps": 0.1, "weight_decay": 0.1},
    ),
    ({"adagrad": {"epsilon": 0.1, "weight_decay": 0.1}}, "Adagrad", {"eps": 0.1, "weight_decay": 0.1}),
    ("rmsprop", "RMSprop", {}),
    ({"rmsprop": {"momentum": 0.5, "centered": True}}, "RMSprop", {"momentum": 0.5, "centered": True}),
    ("adagrad", "Adagrad", {}),
    ({"adagrad": {"initial_accumulator_value": 0.1}}, "Adagrad", {"initial_accumulator_value": 0.1}),
]
OPTAX = [
    ("adabelief", optax.adabelief(1e-3)),
    ({"adabelief": {"beta_1": 0.7, "beta_2": 0.9, "epsilon": 1e-3}}, optax.adabelief(1e-3, 0.7, 0.9, 1e-3)),
    ("yogi", optax.yogi(0.01)),
    ({"yogi": {"beta_1": 0.7, "beta_2": 0.9, "epsilon": 0.1}}, optax.yogi(0.01, 0.7, 0.9, 0.1)),
    ({"lamb": {"beta_1": 0.7, "beta_2": 0.9, "epsilon": 0.1}}, optax.lamb(0.01, 0.7, 0.9, 0.1)),
    ({"lamb": {"weight_decay": 0.1}}, optax.lamb(0.01, weight_decay=0.1)),
]


def trajectory(spelling, real=np.float64, **clipping):
    """The weights at the start and after each step."""
    trace, weights = two_layers(X[0], 2)
    chosen = optimizer.build(spelling)
    step = Objective(trace, [head(Y[0], "mean_squared_error")]).training(chosen, **clipping)
    moments = {name: np.full(moment.shape, moment.initial) for name, moment in step.moments.items()}
    yield list(weights.values())
    for number, (x, y) in enumerate(zip(X, Y, strict=True)):
        run(step.function, {"x": x, "y": y}, weights, moments, real=real, step=number, rate=chosen.learning_rate)
        yield list(weights.values())


def error(weights, x, y, tanh):
    hidden, kernel, bias = weights
    return ((tanh(x @ hidden) @ kernel + bias - y) ** 2).mean()


def follow_pytorch(path, name, options, clip=lambda weights: None, tolerance=1e-10):
    weights = [torch.tensor(array, requires_grad=True) for array in next(path)]
    reference = getattr(torch.optim, name)(weights, **options)
    for x, y, found in zip(X, Y, path, strict=True):
        reference.zero_grad()
        error(weights, torch.tensor(x), torch.tensor(y), torch.tanh).backward()
        clip(weights)
        reference.step()
        for ours, theirs in zip(found, weights, strict=True):
            np.testing.assert_allclose(ours, theirs.detach(), rtol=0, atol=tolerance)


def test_every_optimizer_has_a_case():
    assert {optimizer.build(case[0]).kind for case in PYTORCH + OPTAX} == set(optimizer.kinds)


@pytest.mark.parametrize(("real", "tolerance"), [(np.float64, 1e-10), (np.float32, 5e-6)])
@pytest.mark.parametrize(("spelling", "name", "options"), PYTORCH)
def test_each_step_matches_pytorch(spelling, name, options, real, tolerance):
    follow_pytorch(trajectory(spelling, real), name, options, tolerance=tolerance)


@pytest.mark.parametrize(("spelling", "reference"), OPTAX)
def test_each_step_matches_optax(spelling, reference):
    @jax.jit
    def step(weights, state, x, y):
        updates, state = reference.update(jax.grad(error)(weights, x, y, jax.numpy.tanh), state, weights)
        return optax.apply_updates(weights, updates), state

    path = trajectory(spelling)
    with jax.enable_x64():
        weights = next(path)
        state = reference.init(weights)
        for x, y, found in zip(X, Y, path, strict=True):
            weights, state = step(weights, state, x, y)
            for ours, theirs in zip(found, weights, strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)


@pytest.mark.parametrize("limit", [0.5, 1e3])
def test_clipping_matches_pytorch(limit):
    by_norm, by_value = torch.nn.utils.clip_grad_norm_, torch.nn.utils.clip_grad_value_
    follow_pytorch(trajectory("sgd", clip_norm=limit), "SGD", {"lr": 0.01}, lambda weights: by_norm(weights, limit))
    follow_pytorch(trajectory("sgd", clip_value=limit), "SGD", {"lr": 0.01}, lambda weights: by_value(weights, limit))
