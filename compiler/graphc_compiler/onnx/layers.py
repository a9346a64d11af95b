"""The layers that ONNX has operators for. Runtimes have fast kernels for these, and viewers show them by name."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphc_compiler.ir import BATCH, Origin, Tensor, constant, permute, table, tracing, where
from graphc_compiler.ir.views import View, view
from graphc_compiler.layers import catalog as layers
from graphc_compiler.layers.scope import Layer, Trace, Weight
from graphc_compiler.layers.sequences import masked
from graphc_compiler.layers.windows import Framing, Windows, space_of
from graphc_compiler.network import tracer
from graphc_compiler.onnx import recurrent
from graphc_compiler.onnx.graph import operator
from graphc_compiler.spec.nodes import Node
from graphc_runtime.typing import Shape


@dataclass(frozen=True)
class Call:
    """A layer as it was applied."""

    inputs: Sequence[Tensor]
    mask: Tensor | None
    """The first input's."""
    weights: dict[str, Tensor]
    shape: Shape
    """The result's."""

    @property
    def x(self) -> Tensor:
        return self.inputs[0]

    def given(self, *names: str) -> list[Tensor]:
        return [self.weights[name] for name in names if name in self.weights]


type Rule = Callable[[Any, Call], Tensor | None]
"""None leaves the layer to its primitives, as where it has a padding mask that ONNX's operator would ignore."""

# By exact class, since a subclass may have another `forward`.
RULES: dict[type[Layer], Rule] = {}


def apply_layer(trace: Trace, node: Node, layer: Layer, inputs: Sequence[Tensor]) -> list[Weight]:
    """Traces a layer as usual, which gives its weights, shape and mask, and then lets a rule replace its value."""
    used = tracer.apply(trace, node, layer, inputs)
    if layer.slides and trace.masks.get(node.inputs[0]) in trace.gapped:
        return used
    if (rule := RULES.get(type(layer))) and (inputs[0].dtype == "float32" or isinstance(layer, layers.Embedding)):
        weights = {weight.name: weight.tensor for weight in used}
        with tracing(Origin(node.name)):
            y = rule(layer, Call(inputs, trace.masks.get(node.inputs[0]), weights, trace.values[node.name].shape))
        if y is not None:
            trace.values[node.name] = y
    return used


def _rule[R: Rule](*classes: type[Layer]) -> Callable[[R], R]:
    def register(rule: R) -> R:
        RULES.update(dict.fromkeys(classes, rule))
        return rule

    return register


def _elementwise(kind: str, call: Call, **attributes: Any) -> Tensor:
    """Where the inputs are transposed alike it runs before that, which leaves no Transpose between convolutions."""
    first = call.x
    if isinstance(first.op, View) and first.op.map.inverse(shape := first.inputs[0].shape):
        bases = [x.inputs[0] for x in call.inputs if x.op == first.op and x.inputs[0].shape == shape]
        if len(bases) == len(call.inputs):
            return view(operator(kind, shape, *bases, **attributes), first.op.map)
    return operator(kind, call.shape, *call.inputs, **attributes)


RULES |= {
    layers.Add: lambda _, call: _elementwise("Add", call) if len(call.inputs) == 2 else None,
    layers.ReLU: lambda _, call: _elementwise("Relu", call),
    layers.LeakyReLU: lambda layer, call: _elementwise("LeakyRelu", call, alpha=float(layer.alpha)),
    layers.ELU: lambda layer, call: _elementwise("Elu", call, alpha=float(layer.alpha)),
    layers.CELU: lambda layer, call: _elementwise("Celu", call, alpha=float(layer.alpha)),
    layers.SELU: lambda _, call: _elementwise("Selu", call),
    layers.GELU: lambda layer, call: _elementwise("Gelu", call, approximate="tanh" if layer.approximate else "none"),
    layers.HardSigmoid: lambda _, call: _elementwise("HardSigmoid", call, alpha=1 / 6),
    layers.HardSiLU: lambda _, call: _elementwise("HardSwish", call),
    layers.Softsign: lambda _, call: _elementwise("Softsign", call),
}


@_rule(layers.Softmax, layers.LogSoftmax)
def _softmax(layer: layers.Softmax | layers.LogSoftmax, call: Call) -> Tensor | None:
    if layer.steps_mask(call.x, call.mask) is not None:
        return None
    kind = "Softmax" if isinstance(layer, layers.Softmax) else "LogSoftmax"
    return operator(kind, call.shape, call.x, axis=layer.axis)


def _channels_first(kind: str, shape: Shape, x: Tensor, *others: Tensor, **attributes: Any) -> Tensor:
    """An operator over (batch, channels, *space), on values that are (batch, *space, channels)."""
    x = permute(x, (0, -1, *range(1, x.rank - 1)))
    y = operator(kind, (BATCH, shape[-1], *shape[1:-1]), x, *others, **attributes)
    return permute(y, (0, *range(2, y.rank), 1))


def _geometry(windows: Windows, space: Sequence[int]) -> dict[str, Any]:
    before, after = zip(*windows.margins(space), strict=True)
    return {"kernel_shape": windows.sizes, "strides": windows.strides, "pads": before + after}


@_rule(layers.Dense)
def _dense(layer: layers.Dense, call: Call) -> Tensor | None:
    return operator("Gemm", call.shape, call.x, *call.given("kernel", "bias")) if call.x.rank == 2 else None


@_rule(layers.Embedding)
def _embedding(layer: layers.Embedding, call: Call) -> Tensor:
    """An index out of range is an error, as it is in `predict`. Gather alone counts negative ones from the end."""
    kernel = call.weights["kernel"]
    return operator("Gather", call.shape, kernel, where(call.x < 0, kernel.shape[0], call.x))


@_rule(layers.Conv, layers.ConvTranspose)
def _conv(layer: layers.Conv | layers.ConvTranspose, call: Call) -> Tensor:
    x, taps = call.x, range(call.x.rank - 2)
    windows = Windows.over(x, layer.kernel_size, layer.strides, layer.padding, layer.dilation)
    if isinstance(layer, layers.Conv):
        framing = Framing(windows, x, call.mask)
        kind, x, kernel = "Conv", framing.frame(x), permute(call.weights["kernel"], (-1, -2, *taps))
        attributes = _geometry(framing.windows, space_of(x)) | {"group": layer.groups}
    else:
        kind, x, kernel = "ConvTranspose", masked(x, call.mask), permute(call.weights["kernel"], (-2, -1, *taps))
        attributes = _geometry(windows, np.multiply(space_of(x), windows.strides).tolist())
        if layer.padding == "same":
            attributes["output_padding"] = np.subtract(windows.strides, windows.spans).clip(0).tolist()
    return _channels_first(kind, call.shape, x, kernel, *call.given("bias"), dilations=windows.dilations, **attributes)


@_rule(layers.MaxPool, layers.AvgPool)
def _pool(layer: layers.MaxPool | layers.AvgPool, call: Call) -> Tensor | None:
    if call.mask is not None:
        return None
    windows = Windows.over(call.x, layer.kernel_size, layer.strides or layer.kernel_size, layer.padding)
    geometry = _geometry(windows, space_of(call.x))
    if isinstance(layer, layers.MaxPool):
        return _channels_first("MaxPool", call.shape, call.x, **geometry)
    return _channels_first("AveragePool", call.shape, call.x, count_include_pad=int(layer.count_padding), **geometry)


@_rule(layers.GlobalMaxPool, layers.GlobalAvgPool)
def _global_pool(layer: Layer, call: Call) -> Tensor | None:
    if call.mask is not None:
        return None
    kind = "GlobalMaxPool" if isinstance(layer, layers.GlobalMaxPool) else "GlobalAveragePool"
    return _channels_first(kind, (BATCH, *[1] * (call.x.rank - 2), call.shape[-1]), call.x).reshape(call.shape)


@_rule(layers.Resize)
def _resize(layer: layers.Resize, call: Call) -> Tensor | None:
    """Runtimes interpolate only images, and find the nearest value exactly only at a whole factor."""
    factors = np.divide(call.shape[1:-1], space_of(call.x))
    if call.mask is not None or call.x.rank != 4 or layer.method == "area" or (factors % 1).any():
        return None
    attributes = {
        "nearest": {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
        "bilinear": {"mode": "linear"},
        "bicubic": {"mode": "cubic"},
    }[layer.method]
    region, scales = table([0, 0, 0, 0, 1, 1, 1, 1]), table([1, 1, *factors])
    return _channels_first("Resize", call.shape, call.x, region, scales, **attributes)


@_rule(layers.BatchNorm)
def _batch_norm(layer: layers.BatchNorm, call: Call) -> Tensor:
    weights = call.given("gamma", "beta", "mean", "variance")
    return _channels_first("BatchNormalization", call.shape, call.x, *weights, epsilon=float(layer.epsilon))


@_rule(layers.LayerNorm)
def _layer_norm(layer: layers.LayerNorm, call: Call) -> Tensor:
    weights = call.given("gamma", "beta")
    return operator("LayerNormalization", call.shape, call.x, *weights, epsilon=float(layer.epsilon))


@_rule(layers.InstanceNorm)
def _instance_norm(layer: layers.InstanceNorm, call: Call) -> Tensor | None:
    if call.mask is not None:
        return None
    weights = call.given("gamma", "beta")
    return _channels_first("InstanceNormalization", call.shape, call.x, *weights, epsilon=float(layer.epsilon))


@_rule(layers.GroupNorm)
def _group_norm(layer: layers.GroupNorm, call: Call) -> Tensor | None:
    """Each group as an instance. GroupNormalization subtracts two squares, which loses a small variance."""
    if call.mask is not None:
        return None
    x = permute(call.x, (0, -1, *range(1, call.x.rank - 1)))
    groups = x.reshape((BATCH, layer.groups, math.prod(x.shape[1:]) // layer.groups))
    one, zero = constant(1, (layer.groups,)), constant(0, (layer.groups,))
    y = operator("InstanceNormalization", groups.shape, groups, one, zero, epsilon=float(layer.epsilon))
    return permute(y.reshape(x.shape), (0, *range(2, x.rank), 1)) * call.weights["gamma"] + call.weights["beta"]


@_rule(layers.LSTM, layers.GRU)
def _recurrent(layer: layers.LSTM | layers.GRU, call: Call) -> Tensor:
    return recurrent.translate(layer, call.x, call.mask, call.weights, call.shape)
