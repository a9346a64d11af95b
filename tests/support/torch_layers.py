"""Each layer in PyTorch, as a function of the layer's options, its weights by name, and its inputs."""

import functools
import math
import operator

import torch
from torch.nn import functional as F

from graphc_compiler.ir import BATCH, random_uniform
from graphc_compiler.ir.composites import stream_number
from graphc_compiler.ir.interpreter import interpret

REFERENCES = {
    "linear": lambda o, w, x: x,
    "exp": lambda o, w, x: x.exp(),
    "leaky_relu": lambda o, w, x: F.leaky_relu(x, o.alpha),
    "elu": lambda o, w, x: F.elu(x, o.alpha),
    "celu": lambda o, w, x: F.celu(x, o.alpha),
    "gelu": lambda o, w, x: F.gelu(x, approximate="tanh" if o.approximate else "none"),
    "softmax": lambda o, w, x: x.softmax(o.axis),
    "log_softmax": lambda o, w, x: x.log_softmax(o.axis),
    "log_sumexp": lambda o, w, x: x.logsumexp(o.axis, keepdim=True),
    "add": lambda o, w, *xs: sum(xs),
    "subtract": lambda o, w, *xs: functools.reduce(operator.sub, xs),
    "multiply": lambda o, w, *xs: math.prod(xs),
    "concatenate": lambda o, w, *xs: torch.cat(xs, o.axis),
    "flatten": lambda o, w, x: x.flatten(1),
    "reshape": lambda o, w, x: x.reshape(len(x), *o.shape),
    "transpose": lambda o, w, x: x.permute(0, *o.axes or range(x.ndim - 1, 0, -1)),
    "split": lambda o, w, x: (x.chunk if isinstance(o.pieces, int) else x.split)(o.pieces, o.axis)[o.index],
    "dense": lambda o, w, x: F.linear(x, w["kernel"].T, w.get("bias")),
    "bilinear": lambda o, w, a, b: F.bilinear(a, b, w["kernel"], w.get("bias")),
    "embedding": lambda o, w, x: F.embedding(x, w["kernel"]),
    "layer_norm": lambda o, w, x: F.layer_norm(x, x.shape[-1:], w["gamma"], w["beta"], o.epsilon),
    "rms_norm": lambda o, w, x: F.rms_norm(x, x.shape[-1:], w["gamma"], o.epsilon),
    "feature_selection": lambda o, w, x: x * w["factors"],
}
for kind, name in {
    **{kind: kind for kind in "relu relu6 selu silu mish sigmoid tanh softplus softsign".split()},  # noqa: SIM905
    "log_sigmoid": "logsigmoid",
    "hard_sigmoid": "hardsigmoid",
    "hard_silu": "hardswish",
    "hard_tanh": "hardtanh",
}.items():
    REFERENCES[kind] = lambda o, w, x, name=name: getattr(F, name)(x)


def _numeric_embedding(o, w, x):
    def clipped(x):
        return x * torch.rsqrt(1 + x**2 / 4)

    numbers = (x @ w["picks"] if "picks" in w else x)[..., None]
    pieces = ((numbers - w["starts"]) * w["slopes"]).clamp(0, 1) - w["means"]
    vectors = clipped(numbers) * w["kernel"] + w["bias"] + torch.einsum("bnk,nkc->bnc", pieces, w["rises"])
    if o.waves:
        turns = numbers * w["frequencies"] + w["phases"]
        rest = turns - turns.round()
        vectors = vectors + torch.einsum("bnk,nkc->bnc", 8 * rest * (1 - 2 * rest.abs()), w["heights"])
    level = w.noise((len(x), 1, 1))
    vectors = vectors * (w.noise(numbers.shape, draw=1) >= 3 * o.dropout * w.training * level**2)
    return torch.cat([vectors.relu().flatten(1), *([clipped(x) * w["others"]] if "picks" in w else [])], 1)


REFERENCES["numeric_embedding"] = _numeric_embedding


class Weights(dict):
    """One node's weights, and what else it knows of the step."""

    def __init__(self, arrays, node, training, step):
        super().__init__(arrays)
        self.node, self.training, self.step = node, training, step

    def noise(self, shape, draw=0):
        taken = {stream_number(self.node)} if draw else set()
        noise = random_uniform((BATCH, *shape[1:]), stream_number(self.node, taken))
        values = interpret([noise], {"data": {"rows": range(shape[0])}, "scalar": {"step": self.step}})
        return torch.tensor(values[noise])

    def dropped(self, shape, rate):
        return self.noise(shape) < rate * self.training


def reference(*kinds, channels_first=False):
    def register(function):
        def moved(o, w, x):
            return function(o, w, x.movedim(-1, 1)).movedim(1, -1)

        REFERENCES.update(dict.fromkeys(kinds, moved if channels_first else function))
        return function

    return register


def spatial(name, x):
    return getattr(F, f"{name}{x.ndim - 2}d")


def each(value, x):
    return [value] * (x.ndim - 2) if isinstance(value, int) else list(value)


def padded(x, padding, size, stride, dilation=1, value=0.0):
    pairs = []
    for axis, (n, k, s, d) in enumerate(zip(x.shape[2:], *(each(v, x) for v in (size, stride, dilation)), strict=True)):
        total = max((math.ceil(n / s) - 1) * s + (k - 1) * d + 1 - n, 0)
        named = {"valid": (0, 0), "same": (total // 2, total - total // 2), "causal": ((k - 1) * d, 0)}
        pairs.append(named[padding] if isinstance(padding, str) else (each(padding, x)[axis],) * 2)
    return F.pad(x, [width for pair in reversed(pairs) for width in pair], value=value)


@reference("conv", channels_first=True)
def conv(o, w, x):
    kernel = w["kernel"].movedim((-1, -2), (0, 1)).contiguous()
    x = padded(x, o.padding, o.kernel_size, o.strides, o.dilation)
    return spatial("conv", x)(x, kernel, w.get("bias"), o.strides, 0, o.dilation, o.groups)


@reference("conv_transpose", channels_first=True)
def conv_transpose(o, w, x):
    kernel = w["kernel"].movedim((-2, -1), (0, 1)).contiguous()
    if o.padding == "same":  # by definition, the input gradient of a convolution that pads the same way
        image = x.new_zeros(len(x), o.filters, *(n * s for n, s in zip(x.shape[2:], each(o.strides, x), strict=True)))
        image.requires_grad_()
        wide = padded(image, "same", o.kernel_size, o.strides, o.dilation)
        y = spatial("conv", x)(wide, kernel, None, o.strides, 0, o.dilation)
        bias = w.get("bias", x.new_zeros(o.filters)).reshape(-1, *[1] * (x.ndim - 2))
        return torch.autograd.grad(y, image, x, create_graph=True)[0] + bias
    padding = 0 if o.padding == "valid" else o.padding
    return spatial("conv_transpose", x)(x, kernel, w.get("bias"), o.strides, padding, dilation=o.dilation)


@reference("max_pool", channels_first=True)
def max_pool(o, w, x):
    strides = o.strides or o.kernel_size
    return spatial("max_pool", x)(padded(x, o.padding, o.kernel_size, strides, value=-math.inf), o.kernel_size, strides)


@reference("avg_pool", channels_first=True)
def avg_pool(o, w, x):
    strides = o.strides or o.kernel_size
    if isinstance(o.padding, str) or x.ndim == 5:  # in three dimensions, PyTorch wants the window to fit unpadded
        mean, share = (
            spatial("avg_pool", x)(padded(each, o.padding, o.kernel_size, strides), o.kernel_size, strides)
            for each in (x, torch.ones_like(x))
        )
        return mean if o.count_padding else mean / share
    return spatial("avg_pool", x)(x, o.kernel_size, strides, o.padding, count_include_pad=o.count_padding)


@reference("adaptive_avg_pool", "adaptive_max_pool", channels_first=True)
def adaptive_pool(o, w, x):
    return spatial(o.kind, x)(x, o.output_size)


@reference("global_avg_pool", "global_max_pool", channels_first=True)
def global_pool(o, w, x):
    return spatial(o.kind.replace("global", "adaptive"), x)(x, 1).flatten(1)


@reference("resize", channels_first=True)
def resize(o, w, x):
    linear = {3: "linear", 4: "bilinear", 5: "trilinear"}[x.ndim]
    return F.interpolate(x, o.size, mode=linear if o.method == "bilinear" else o.method)


@reference("pad", channels_first=True)
def pad(o, w, x):
    pairs = [(width, width) if isinstance(width, int) else width for width in each(o.padding, x)]
    return F.pad(x, [width for pair in reversed(pairs) for width in pair], value=o.value)


@reference("batch_norm", channels_first=True)
def batch_norm(o, w, x):
    training = w.training and not o.frozen
    return F.batch_norm(x, w["mean"], w["variance"], w["gamma"], w["beta"], training, o.momentum, o.epsilon)


@reference("instance_norm", channels_first=True)
def instance_norm(o, w, x):
    return F.instance_norm(x.contiguous(), weight=w["gamma"], bias=w["beta"], eps=o.epsilon).contiguous()


@reference("group_norm", channels_first=True)
def group_norm(o, w, x):
    return F.group_norm(x.contiguous(), o.groups, w["gamma"], w["beta"], o.epsilon)


@reference("dropout", "spatial_dropout")
def dropout(o, w, x):
    shape = x.shape if o.kind == "dropout" else (len(x), *[1] * (x.ndim - 2), x.shape[-1])
    return x * ~w.dropped(shape, o.rate) / (1 - o.rate * w.training)


@reference("alpha_dropout")
def alpha_dropout(o, w, x):
    # PyTorch draws its own noise, so read off what it makes of a dropped value, a kept 0 and a kept 1.
    zeros, ones = (F.alpha_dropout(x.new_full((1000,), value), o.rate, w.training) for value in (0, 1))
    return torch.where(w.dropped(x.shape, o.rate), zeros.min(), x * (ones.max() - zeros.max()) + zeros.max())


@reference("positional_embedding")
def positional_embedding(o, w, x):
    _, steps, width = x.shape
    if o.learned:
        return x + w["kernel"][:steps]
    angles = torch.outer(torch.arange(steps).double(), 10_000 ** -(torch.arange(0, width, 2).double() / width))
    return x + torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width]


@reference("lstm", "gru")
def recurrent(o, w, x):
    build = getattr(torch.nn, o.kind.upper())
    module = build(x.shape[-1], o.units, batch_first=True, bidirectional=o.bidirectional).double()
    names = {"weight_ih": "kernel", "weight_hh": "recurrent_kernel", "bias_ih": "bias", "bias_hh": "recurrent_bias"}
    weights = {}
    for key, parameter in module.named_parameters():
        ours = "reverse_" * key.endswith("reverse") + names[key.partition("_l0")[0]]
        weights[key] = w[ours].t().contiguous() if ours in w else torch.zeros_like(parameter)
    outputs, state = torch.func.functional_call(module, weights, x)
    return outputs if o.return_sequences else torch.cat(list(state[0] if o.kind == "lstm" else state), -1)


@reference("attention")
def attention(o, w, x, memory=None):
    def project(name, source):
        return F.linear(source, w[f"{name}_kernel"].T, w.get(f"{name}_bias"))

    memory = x if memory is None else memory
    projected = project("query", x), project("key", memory), project("value", memory)
    query, key, value = (y.unflatten(-1, (o.heads, -1)).transpose(1, 2) for y in projected)
    if o.dropout:
        scores = query @ key.mT / math.sqrt(key.shape[-1])
        weights = scores.masked_fill(torch.ones_like(scores).triu(1).bool() & o.causal, -math.inf).softmax(-1)
        mixed = (weights * ~w.dropped(weights.shape, o.dropout) / (1 - o.dropout * w.training)) @ value
    else:
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=o.causal)
    return project("output", mixed.transpose(1, 2).flatten(2))


def apply_pytorch(network, inputs, weights, training, step):
    values = dict(inputs)
    for name, node in network.nodes.items():
        own = {key.rpartition(".")[2]: x for key, x in weights.items() if key.rpartition(".")[0] == node.owner}
        if name not in values:
            sources = [values[source] for source in node.inputs]
            values[name] = REFERENCES[node.layer.kind](node.layer, Weights(own, name, training, step), *sources)
    return values[name]
