"""Each layer in JAX, as a function of its node, its weights and its inputs."""

import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from benchmarks.job import Node

type Weights = dict[str, Array]

FUNCTIONS: dict[str, Callable[..., Array]] = {
    "linear": lambda x: x,
    "exp": jnp.exp,
    "gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "softsign": jax.nn.soft_sign,
    "log_sumexp": lambda x: jax.nn.logsumexp(x, -1, keepdims=True),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "concatenate": lambda *xs: jnp.concatenate(xs, -1),
    "flatten": lambda x: x.reshape(len(x), -1),
    "global_avg_pool": lambda x: x.mean(_space(x)),
    "global_max_pool": lambda x: x.max(_space(x)),
}


def apply(node: Node, w: Weights, key: Array | None, *inputs: Array) -> Array:
    """`key` seeds dropout, and is None in prediction."""
    o, x = node.options, inputs[0]
    match node.kind:
        case "dense":
            return x @ w["kernel"] + w["bias"]
        case "bilinear":
            return jnp.einsum("bi,uij,bj->bu", x, w["kernel"], inputs[1]) + w["bias"]
        case "embedding":
            return w["kernel"].at[x].get(mode="promise_in_bounds")
        case "positional_embedding":
            return x + w["kernel"]
        case "conv" | "conv_transpose":
            return _convolve(node, w["kernel"], x) + w["bias"]
        case "max_pool" | "avg_pool":
            return _pool(node, x)
        case "adaptive_max_pool" | "adaptive_avg_pool":
            return _pool_to_size(jnp.max if "max" in node.kind else jnp.mean, o.output_size, x)
        case "batch_norm" | "layer_norm" | "group_norm" | "instance_norm":
            return _standardize(node, w, x, training=key is not None) * w["gamma"] + w["beta"]
        case "rms_norm":
            return x * lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + o.epsilon) * w["gamma"]
        case "dropout" | "spatial_dropout" | "alpha_dropout":
            return x if key is None else _drop(node, key, x)
        case "lstm" | "gru":
            outputs = [_recur(node, w, x, prefix) for prefix in (["", "reverse_"] if o.bidirectional else [""])]
            return jnp.concatenate(outputs, -1)
        case "attention":
            return _attend(node, w, x, inputs[-1])
        case "reshape":
            return x.reshape(-1, *o.shape)
        case "transpose":
            return x.transpose(0, *o.axes)
        case "split":
            return lax.split(x, o.pieces, o.axis)[o.index]
        case "pad":
            return jnp.pad(x, [(0, 0), *((n, n) for n in node.per_axis("padding")), (0, 0)])
        case "resize":
            return jax.image.resize(x, (len(x), *node.per_axis("size"), x.shape[-1]), o.method, antialias=False)
    return (FUNCTIONS.get(node.kind) or getattr(jax.nn, node.kind))(*inputs)


def _space(x: Array) -> tuple[int, ...]:
    return tuple(range(1, x.ndim - 1))


def _convolve(node: Node, kernel: Array, x: Array) -> Array:
    axes, strides, dilation = "DHW"[5 - x.ndim :], node.per_axis("strides"), node.per_axis("dilation")
    layout = f"N{axes}C", f"{axes}IO", f"N{axes}C"
    if node.kind == "conv":
        return lax.conv_general_dilated(x, kernel, strides, node.padding(), None, dilation, layout, node.options.groups)
    padding = [(size - 1 - crop,) * 2 for size, (crop, _) in zip(kernel.shape, node.padding(), strict=False)]
    return lax.conv_transpose(x, jnp.flip(kernel, range(len(axes))), strides, padding, dilation, layout)


def _pool(node: Node, x: Array) -> Array:
    size, strides, greatest = node.per_axis("kernel_size"), node.per_axis("strides"), node.kind == "max_pool"
    axes = list(zip(x.shape[1:-1], size, strict=True))
    if size == strides and node.options.padding == "valid" and all(n % k == 0 for n, k in axes):
        tiles = x.reshape(len(x), *(part for n, k in axes for part in (n // k, k)), -1)  # beats reduce_window
        return (jnp.max if greatest else jnp.mean)(tiles, range(2, tiles.ndim - 1, 2))
    window = (1, *size, 1), (1, *strides, 1), [(0, 0), *node.padding(), (0, 0)]
    if greatest:
        return lax.reduce_window(x, -math.inf, lax.max, *window)
    return lax.reduce_window(x, 0.0, lax.add, *window) / math.prod(size)


def _pool_to_size(reduce: Callable[..., Array], size: int, x: Array) -> Array:
    for axis in _space(x):
        bounds = [(i * x.shape[axis] // size, math.ceil((i + 1) * x.shape[axis] / size)) for i in range(size)]
        x = jnp.stack([reduce(lax.slice_in_dim(x, *pair, axis=axis), axis) for pair in bounds], axis)
    return x


def _standardize(node: Node, w: Weights, x: Array, training: bool) -> Array:
    epsilon = node.options.epsilon
    if node.kind == "batch_norm" and not training:
        return (x - w["mean"]) * lax.rsqrt(w["variance"] + epsilon)
    if node.kind == "group_norm":
        groups = x.reshape(*x.shape[:-1], node.options.groups, -1)
        return jax.nn.standardize(groups, (*_space(x), x.ndim), epsilon=epsilon).reshape(x.shape)
    axes = {"batch_norm": (0, *_space(x)), "layer_norm": (-1,), "instance_norm": _space(x)}[node.kind]
    return jax.nn.standardize(x, axes, epsilon=epsilon)


def _drop(node: Node, key: Array, x: Array) -> Array:
    rate = node.options.rate
    shape = (len(x), *(1 for _ in _space(x)), x.shape[-1]) if node.kind == "spatial_dropout" else x.shape
    kept = jax.random.bernoulli(key, 1 - rate, shape)
    if node.kind != "alpha_dropout":
        return jnp.where(kept, x / (1 - rate), 0)
    floor = -1.7580993408473766  # of selu
    return (jnp.where(kept, x, floor) - rate * floor) * ((1 - rate) * (1 + rate * floor**2)) ** -0.5


def _recur(node: Node, w: Weights, x: Array, prefix: str) -> Array:
    def lstm(state: tuple[Array, ...], incoming: Array) -> Any:
        admit, forget, new, show = jnp.split(incoming + state[0] @ w[prefix + "recurrent_kernel"], 4, -1)
        cell = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(new)
        output = jax.nn.sigmoid(show) * jnp.tanh(cell)
        return (output, cell), output

    def gru(state: tuple[Array, ...], incoming: Array) -> Any:
        own = jnp.split(state[0] @ w[prefix + "recurrent_kernel"] + w[prefix + "recurrent_bias"], 3, -1)
        reset, update, new = jnp.split(incoming, 3, -1)
        new = jnp.tanh(new + jax.nn.sigmoid(reset + own[0]) * own[2])
        output = new + jax.nn.sigmoid(update + own[1]) * (state[0] - new)
        return (output,), output

    zeros = jnp.zeros((len(x), node.options.units))
    step, start = (lstm, (zeros, zeros)) if node.kind == "lstm" else (gru, (zeros,))
    incoming = x.swapaxes(0, 1) @ w[prefix + "kernel"] + w[prefix + "bias"]
    last, outputs = lax.scan(step, start, incoming, reverse=bool(prefix))
    return outputs.swapaxes(0, 1) if node.options.return_sequences else last[0]


def _attend(node: Node, w: Weights, x: Array, memory: Array) -> Array:
    def heads(role: str, source: Array) -> Array:
        projected = source @ w[f"{role}_kernel"] + w[f"{role}_bias"]
        return projected.reshape(*source.shape[:2], node.options.heads, -1).swapaxes(1, 2)

    query = heads("query", x)
    scores = query / math.sqrt(query.shape[-1]) @ heads("key", memory).mT
    if node.options.causal:
        scores = jnp.where(jnp.tri(x.shape[1], dtype=bool), scores, -math.inf)
    mixed = jax.nn.softmax(scores) @ heads("value", memory)
    return mixed.swapaxes(1, 2).reshape(x.shape) @ w["output_kernel"] + w["output_bias"]
