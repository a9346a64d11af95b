"""PyTorch, with its own modules and fused optimizers."""

import operator
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.job import Array, Job, Node, Runner, Unsupported, evaluate

FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "linear": lambda x: x,
    "exp": torch.exp,
    "log_sigmoid": F.logsigmoid,
    "hard_sigmoid": F.hardsigmoid,
    "hard_silu": F.hardswish,
    "hard_tanh": F.hardtanh,
    "softmax": lambda x: x.softmax(-1),
    "log_softmax": lambda x: x.log_softmax(-1),
    "log_sumexp": lambda x: x.logsumexp(-1, keepdim=True),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "concatenate": lambda *xs: torch.cat(xs, -1),
    "flatten": lambda x: x.flatten(1),
    "global_avg_pool": lambda x: x.mean(tuple(range(1, x.ndim - 1))),
    "global_max_pool": lambda x: x.amax(tuple(range(1, x.ndim - 1))),
}


class Recurrent(nn.Module):
    def __init__(self, node: Node) -> None:
        super().__init__()
        o, kind = node.options, getattr(nn, node.kind.upper())
        self.cells = kind(node.input_shape[-1], o.units, batch_first=True, bidirectional=o.bidirectional)
        self.every_step = o.return_sequences
        names = {"weight_ih": "kernel", "weight_hh": "recurrent_kernel", "bias_ih": "bias", "bias_hh": "recurrent_bias"}
        for name, parameter in self.cells.named_parameters():
            source = ("reverse_" if "reverse" in name else "") + names[name.split("_l0")[0]]
            if source in node.weights:
                parameter.data.copy_(torch.tensor(node.weights[source].T))
            else:  # graphc's LSTM has one bias
                parameter.requires_grad_(False).zero_()

    def forward(self, x: Tensor) -> Tensor:
        steps, state = self.cells(x)
        last = state[0] if isinstance(state, tuple) else state
        return steps if self.every_step else last.transpose(0, 1).flatten(1)


class Attention(nn.Module):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self.heads, self.causal = node.options.heads, node.options.causal

        def joined(*roles: str) -> nn.Module:
            kernel, bias = (
                torch.cat([torch.tensor(node.weights[f"{role}_{part}"]) for role in roles], -1)
                for part in ("kernel", "bias")
            )
            return _holding(nn.Linear(*kernel.shape), kernel.T, bias)

        groups = [("query", "key", "value")] if len(node.inputs) == 1 else [("query",), ("key", "value")]
        self.projections, self.output = nn.ModuleList(joined(*roles) for roles in groups), joined("output")

    def forward(self, *inputs: Tensor) -> Tensor:
        width = inputs[0].shape[-1]
        parts = [
            part for project, x in zip(self.projections, inputs, strict=True) for part in project(x).split(width, -1)
        ]
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        return self.output(mixed.transpose(1, 2).flatten(2))


class Positions(nn.Module):
    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = nn.Parameter(table)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.table


class ChannelsFirst(nn.Module):
    """Gives a layer a view with the channels first or, if `planar`, keeps them first in memory too."""

    def __init__(self, layer: Any, planar: bool) -> None:
        super().__init__()
        self.layer, self.planar = layer, planar

    def forward(self, x: Tensor) -> Tensor:
        last = x.ndim - 1
        x = x.movedim(last, 1)
        return self.layer(x.contiguous() if self.planar else x).movedim(1, last)


class Network(nn.Module):
    def __init__(self, job: Job, planar: bool = False, sparse: bool = False) -> None:
        super().__init__()
        self.nodes, self.layers = job.nodes, {}
        for node in job.nodes:
            spatial = _spatial_layer(node, planar)
            layer = self.layers[node.name] = ChannelsFirst(spatial, planar) if spatial else _layer(node, sparse)
            if isinstance(layer, nn.Module):
                self.add_module(str(len(self.layers)), layer)

    def forward(self, x: Tensor) -> Tensor:
        return evaluate(self.nodes, x, lambda node, *inputs: self.layers[node.name](*inputs))


def _holding(module: Any, weight: Tensor, bias: Tensor | None = None) -> nn.Module:
    module.weight.data.copy_(weight)
    if bias is not None:
        module.bias.data.copy_(bias)
    return module


def _layer(node: Node, sparse: bool) -> Callable[..., Tensor]:
    o, width = node.options, node.input_shape[-1]
    w = {name: torch.tensor(array) for name, array in node.weights.items()}
    builders: dict[str, Callable[[], Any]] = {
        "dense": lambda: _holding(nn.Linear(width, o.units), w["kernel"].T, w["bias"]),
        "bilinear": lambda: _holding(nn.Bilinear(*w["kernel"].shape[1:], o.units), w["kernel"], w["bias"]),
        "embedding": lambda: _holding(nn.Embedding(o.vocab_size, o.size, sparse=sparse), w["kernel"]),
        "positional_embedding": lambda: Positions(w["kernel"]),
        "layer_norm": lambda: nn.LayerNorm(width, o.epsilon),
        "rms_norm": lambda: nn.RMSNorm(width, o.epsilon),
        "dropout": lambda: nn.Dropout(o.rate),
        "alpha_dropout": lambda: nn.AlphaDropout(o.rate),
        "lstm": lambda: Recurrent(node),
        "gru": lambda: Recurrent(node),
        "attention": lambda: Attention(node),
        "reshape": lambda: lambda x: x.reshape(-1, *o.shape),
        "transpose": lambda: lambda x: x.permute(0, *o.axes),
        "split": lambda: lambda x: x.split(list(o.pieces), o.axis)[o.index],
    }
    return builders[node.kind]() if node.kind in builders else FUNCTIONS.get(node.kind) or getattr(F, node.kind)


def _spatial_layer(node: Node, planar: bool) -> Callable[[Tensor], Tensor] | None:
    """Those that PyTorch defines with the channels first."""
    o, width, rank = node.options, node.input_shape[-1], len(node.input_shape) - 1

    def ranked(name: str) -> Any:
        return getattr(nn, f"{name}{max(rank, 1)}d")

    def window(build: Callable[..., nn.Module]) -> nn.Module:
        pairs, size, strides = node.padding(), node.per_axis("kernel_size"), node.per_axis("strides")
        if all(before == after for before, after in pairs):
            return build(size, strides, [before for before, _ in pairs])
        return nn.Sequential(ranked("ZeroPad")([n for pair in pairs[::-1] for n in pair]), build(size, strides, 0))

    def convolution(name: str, axes: tuple[int, int], **options: Any) -> nn.Module:
        def build(*window: Any) -> nn.Module:
            module = ranked(name)(width, o.filters, *window, dilation=o.dilation, **options)
            layout = {2: torch.channels_last, 3: torch.channels_last_3d}.get(rank)
            module = module.to(memory_format=layout) if layout and not planar else module
            kernel, bias = (torch.tensor(node.weights[part]) for part in ("kernel", "bias"))
            return _holding(module, kernel.movedim(axes, (0, 1)), bias)

        return window(build)

    builders: dict[str, Callable[[], Any]] = {
        "conv": lambda: convolution("Conv", (-1, -2), groups=o.groups),
        "conv_transpose": lambda: convolution("ConvTranspose", (-2, -1)),
        "max_pool": lambda: window(ranked("MaxPool")),
        "avg_pool": lambda: window(ranked("AvgPool")),
        "adaptive_avg_pool": lambda: ranked("AdaptiveAvgPool")(o.output_size),
        "adaptive_max_pool": lambda: ranked("AdaptiveMaxPool")(o.output_size),
        "batch_norm": lambda: ranked("BatchNorm")(width),
        "group_norm": lambda: nn.GroupNorm(o.groups, width),
        "instance_norm": lambda: nn.GroupNorm(width, width),  # the same values, by a faster kernel
        "spatial_dropout": lambda: ranked("Dropout")(o.rate),
        "resize": lambda: nn.Upsample(o.size, mode=o.method),
        "pad": lambda: ranked("ZeroPad")(o.padding),
    }
    return builders[node.kind]() if node.kind in builders else None


def prepare(job: Job, planar: bool = False, compiled: bool = False, device: str = "cpu") -> Runner:
    if planar and job.x.ndim < 4 and not any(node.kind == "conv_transpose" for node in job.nodes):
        raise Unsupported
    torch.set_flush_denormal(True)
    torch.set_num_threads(os.process_cpu_count())
    sparse = job.optimizer == "sgd" and job.nodes[0].kind == "embedding"
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    network = Network(job, planar, sparse).to(device)
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[job.optimizer]
    optimizer = kind(network.parameters(), job.optimizer_options.learning_rate, fused=not sparse)
    inputs, targets = torch.from_numpy(job.x).to(device), torch.from_numpy(job.y).to(device)
    targets = targets if targets.is_floating_point() else targets.long()

    def loss_of(x: Tensor, y: Tensor) -> Tensor:
        if job.loss == "mean_squared_error":
            return F.mse_loss(network(x), y)
        return F.cross_entropy(network(x).flatten(0, -2), y.flatten())

    if compiled:
        torch.compiler.reset()
        loss_of = torch.compile(loss_of, dynamic=False, mode=None if device == "cpu" else "reduce-overhead")

    def train(epochs: int) -> float:
        for _ in range(epochs):
            for rows in torch.randperm(len(inputs), device=device).view(-1, job.batch_size):
                loss = loss_of(inputs.index_select(0, rows), targets.index_select(0, rows))
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
        return loss.item()

    @torch.inference_mode()
    def predict(x: Array) -> Array:
        if network.training:
            network.eval()
        return network(torch.from_numpy(x)).numpy()

    return Runner(train, predict)
