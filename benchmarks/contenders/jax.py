"""JAX with Optax: a jitted step, or a whole epoch in one `lax.scan`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from benchmarks.contenders import jax_layers
from benchmarks.job import Job, Node, Runner, Unsupported, evaluate

LOSSES: dict[str, Callable[[Array, Array], Array]] = {
    "mean_squared_error": optax.squared_error,
    "mean_absolute_error": lambda p, t: jnp.abs(p - t),
    "huber": optax.huber_loss,
    "log_cosh": optax.log_cosh,
    "poisson": lambda p, t: p - t * jnp.log(p + 1e-8),
    "cosine_similarity": optax.cosine_distance,
    "binary_cross_entropy": optax.sigmoid_binary_cross_entropy,
    "categorical_cross_entropy": optax.softmax_cross_entropy_with_integer_labels,
    "kl_divergence": lambda p, t: optax.kl_divergence(jax.nn.log_softmax(p), t),
    "hinge": lambda p, t: optax.hinge_loss(p, 2 * t - 1),
    "categorical_hinge": optax.losses.multiclass_hinge_loss,
    "soft_margin": lambda p, t: jax.nn.softplus((1 - 2 * t) * p),
    "margin_ranking": lambda p, t: jax.nn.relu((1 - 2 * t) * (p[:, :1] - p[:, 1:])),
}


def _auc(p: Any, t: Any) -> Any:
    positives, ranks = t.sum(), np.flatnonzero(t.ravel()[p.ravel().argsort()])
    return (ranks.sum() - positives * (positives - 1) / 2) / (positives * (t.size - positives))


# NumPy scores a whole epoch's outputs at once, so a metric adds next to nothing to the step.
METRICS: dict[str, Callable[[Any, Any], Any]] = {
    "accuracy": lambda p, t: (p.argmax(-1) == t).mean(),
    "top_k_accuracy": lambda p, t: ((p > np.take_along_axis(p, t[..., None], -1)).sum(-1) < 5).mean(),
    "precision": lambda p, t: (t * (p > 0)).sum() / max((p > 0).sum(), 1),
    "recall": lambda p, t: (t * (p > 0)).sum() / t.sum(),
    "specificity": lambda p, t: ((1 - t) * (p <= 0)).sum() / (1 - t).sum(),
    "f1": lambda p, t: 2 * (t * (p > 0)).sum() / ((p > 0).sum() + t.sum()),
    "auc": _auc,
    "mae": lambda p, t: np.abs(p - t).mean(),
    "mse": lambda p, t: np.square(p - t).mean(),
    "rmse": lambda p, t: np.square(p - t).mean() ** 0.5,
    "r2": lambda p, t: 1 - np.square(p - t).mean() / t.var(),
}


def _optimizer(job: Job) -> optax.GradientTransformation:
    o = job.optimizer_options
    match job.optimizer:
        case "sgd":
            return optax.sgd(o.learning_rate, o.momentum or None, o.nesterov)
        case "adamw":
            return optax.adamw(o.learning_rate, weight_decay=o.weight_decay)
        case "rmsprop":
            return optax.rmsprop(o.learning_rate, o.decay, o.epsilon, eps_in_sqrt=False)
        case "adagrad":
            return optax.adagrad(o.learning_rate, o.initial_accumulator_value, o.epsilon**2)
    return getattr(optax, job.optimizer)(o.learning_rate)


def prepare(job: Job, scan: bool = False) -> Runner:
    if scan and jax.default_backend() == "cpu" and any(node.kind.startswith("conv") for node in job.nodes):
        raise Unsupported  # XLA runs a convolution inside a loop many times more slowly
    optimizer, shuffler = _optimizer(job), np.random.default_rng(0)
    drops = [node.name for node in job.nodes if node.kind.endswith("dropout")]

    def forward(weights: Any, x: Array, key: Array | None = None) -> Array:
        def apply(node: Node, *inputs: Array) -> Array:
            own = jax.random.fold_in(key, drops.index(node.name)) if key is not None and node.name in drops else key
            return jax_layers.apply(node, weights[node.name], own, *inputs)

        return evaluate(job.nodes, x, apply)

    def loss_of(weights: Any, x: Array, y: Array, key: Array) -> tuple[Array, Array | None]:
        outputs = forward(weights, x, key)
        return LOSSES[job.loss](outputs, y).mean(), outputs if job.metric else None

    def step(data: tuple[Array, Array], state: Any, rows: Array) -> Any:
        weights, moments, count = state
        x, y = (array.at[rows].get(mode="promise_in_bounds") for array in data)
        key = jax.random.key(count if drops else 0)
        result, gradients = jax.value_and_grad(loss_of, has_aux=True)(weights, x, y, key)
        updates, moments = optimizer.update(gradients, moments, weights)
        return (optax.apply_updates(weights, updates), moments, count + 1 if drops else None), result

    def epoch(data: tuple[Array, Array], state: Any, batches: Array) -> Any:
        return jax.lax.scan(partial(step, data), state, batches)

    weights = jax.tree.map(jnp.array, {node.name: node.weights for node in job.nodes})
    state = weights, optimizer.init(weights), jnp.int32(0) if drops else None
    data, advance = jax.device_put((job.x, job.y)), jax.jit(epoch if scan else step, donate_argnums=1)
    jitted = jax.jit(forward)

    def train(epochs: int) -> float:
        nonlocal state
        for _ in range(epochs):
            batches = shuffler.permutation(len(job.x)).astype(np.int32).reshape(-1, job.batch_size)
            for rows in [batches] if scan else batches:
                state, (loss, outputs) = advance(data, state, rows)
            if job.metric:
                METRICS[job.metric](np.asarray(outputs), job.y[rows])
        return float(np.asarray(loss).mean())

    return Runner(train, lambda x: np.asarray(jitted(state[0], x)))
