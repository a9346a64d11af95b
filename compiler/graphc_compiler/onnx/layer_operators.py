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
from graphc_compiler.layers.windows import RaggedWindows, Windows, space_of
from graphc_compiler.network import Node, tracer
from graphc_compiler.onnx import recurrent_operators
from graphc_compiler.onnx.graph import operator
from graphc_runtime.typing import Shape


@dataclass(frozen=True)
class LayerCall:
    """One application of a layer: what it read, and the `shape` of its result."""

    inputs: Sequence[Tensor]
    mask: Tensor | None
    """The padding mask of the first input."""
    weights: dict[str, Tensor]
    shape: Shape

    @property
    def x(self) -> Tensor:
        return self.inputs[0]

    def given(self, *names: str) -> list[Tensor]:
        return [self.weights[name] for name in names if name in self.weights]


type LayerTranslation = Callable[[Any, LayerCall], Tensor | None]
"""Gives the layer's result, or None to keep its primitives, as when ONNX's operator would ignore a padding mask."""

# By exact class, since a subclass may have another `forward`.
TRANSLATIONS: dict[type[Layer], LayerTranslation] = {}


def apply_layer(trace: Trace, node: Node, layer: Layer, inputs: Sequence[Tensor]) -> list[Weight]:
    """Traces a layer as usual, which gives its weights, shape and mask, and then puts an operator in its place."""
    used = tracer.apply(trace, node, layer, inputs)
    if layer.reads_neighbors and trace.masks.get(node.inputs[0]) in trace.masks_with_gaps:
        return used
    if (translation := TRANSLATIONS.get(type(layer))) and (
        inputs[0].dtype == "float32" or isinstance(layer, layers.Embedding)
    ):
        weights = {weight.name: weight.tensor for weight in used}
        with tracing(Origin(node.name)):
            y = translation(
                layer, LayerCall(inputs, trace.masks.get(node.inputs[0]), weights, trace.values[node.name].shape)
            )
        if y is not None:
            trace.values[node.name] = y
    return used


def _translates[R: LayerTranslation](*classes: type[Layer]) -> Callable[[R], R]:
    def register(translation: R) -> R:
        TRANSLATIONS.update(dict.fromkeys(classes, translation))
        return translation

    return register


def _elementwise(kind: str, call: LayerCall, **attributes: Any) -> Tensor:
    """If all inputs are transposed alike, the operator goes first, so that Transposes between convolutions cancel."""
    first = call.x
    if isinstance(first.op, View) and first.op.map.inverse(shape := first.inputs[0].shape):
        bases = [x.inputs[0] for x in call.inputs if x.op == first.op and x.inputs[0].shape == shape]
        if len(bases) == len(call.inputs):
            return view(operator(kind, shape, *bases, **attributes), first.op.map)
    return operator(kind, call.shape, *call.inputs, **attributes)


TRANSLATIONS |= {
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


@_translates(layers.Softmax, layers.LogSoftmax)
def _softmax(layer: layers.Softmax | layers.LogSoftmax, call: LayerCall) -> Tensor | None:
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


@_translates(layers.Dense)
def _dense(layer: layers.Dense, call: LayerCall) -> Tensor | None:
    return operator("Gemm", call.shape, call.x, *call.given("kernel", "bias")) if call.x.rank == 2 else None


@_translates(layers.Embedding)
def _embedding(layer: layers.Embedding, call: LayerCall) -> Tensor:
    """An index out of range is an error, as it is in `predict`. Gather alone counts negative ones from the end."""
    kernel = call.weights["kernel"]
    return operator("Gather", call.shape, kernel, where(call.x < 0, kernel.shape[0], call.x))


@_translates(layers.Conv, layers.ConvTranspose)
def _conv(layer: layers.Conv | layers.ConvTranspose, call: LayerCall) -> Tensor:
    x, taps = call.x, range(call.x.rank - 2)
    windows = Windows.over(x, layer.kernel_size, layer.strides, layer.padding, layer.dilation)
    if isinstance(layer, layers.Conv):
        ragged = RaggedWindows(windows, x, call.mask)
        kind, x, kernel = "Conv", ragged.align(x), permute(call.weights["kernel"], (-1, -2, *taps))
        attributes = _geometry(ragged.windows, space_of(x)) | {"group": layer.groups}
    else:
        kind, x, kernel = "ConvTranspose", masked(x, call.mask), permute(call.weights["kernel"], (-2, -1, *taps))
        attributes = _geometry(windows, np.multiply(space_of(x), windows.strides).tolist())
        if layer.padding == "same":
            attributes["output_padding"] = np.subtract(windows.strides, windows.spans).clip(0).tolist()
    return _channels_first(kind, call.shape, x, kernel, *call.given("bias"), dilations=windows.dilations, **attributes)


@_translates(layers.MaxPool, layers.AvgPool)
def _pool(layer: layers.MaxPool | layers.AvgPool, call: LayerCall) -> Tensor | None:
    if call.mask is not None:
        return None
    windows = Windows.over(call.x, layer.kernel_size, layer.strides or layer.kernel_size, layer.padding)
    geometry = _geometry(windows, space_of(call.x))
    if isinstance(layer, layers.MaxPool):
        return _channels_first("MaxPool", call.shape, call.x, **geometry)
    return _channels_first("AveragePool", call.shape, call.x, count_include_pad=int(layer.count_padding), **geometry)


@_translates(layers.GlobalMaxPool, layers.GlobalAvgPool)
def _global_pool(layer: Layer, call: LayerCall) -> Tensor | None:
    if call.mask is not None:
        return None
    kind = "GlobalMaxPool" if isinstance(layer, layers.GlobalMaxPool) else "GlobalAveragePool"
    return _channels_first(kind, (BATCH, *[1] * (call.x.rank - 2), call.shape[-1]), call.x).reshape(call.shape)


@_translates(layers.Resize)
def _resize(layer: layers.Resize, call: LayerCall) -> Tensor | None:
    """Only for images and whole factors: runtimes interpolate nothing else, or pick other nearest values."""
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


@_translates(layers.BatchNorm)
def _batch_norm(layer: layers.BatchNorm, call: LayerCall) -> Tensor:
    weights = call.given("gamma", "beta", "mean", "variance")
    return _channels_first("BatchNormalization", call.shape, call.x, *weights, epsilon=float(layer.epsilon))


@_translates(layers.LayerNorm)
def _layer_norm(layer: layers.LayerNorm, call: LayerCall) -> Tensor:
    weights = call.given("gamma", "beta")
    return operator("LayerNormalization", call.shape, call.x, *weights, epsilon=float(layer.epsilon))


@_translates(layers.InstanceNorm)
def _instance_norm(layer: layers.InstanceNorm, call: LayerCall) -> Tensor | None:
    if call.mask is not None:
        return None
    weights = call.given("gamma", "beta")
    return _channels_first("InstanceNormalization", call.shape, call.x, *weights, epsilon=float(layer.epsilon))


@_translates(layers.GroupNorm)
def _group_norm(layer: layers.GroupNorm, call: LayerCall) -> Tensor | None:
    """By InstanceNormalization, since GroupNormalization subtracts two squares and so loses a small variance."""
    if call.mask is not None:
        return None
    x = permute(call.x, (0, -1, *range(1, call.x.rank - 1)))
    groups = x.reshape((BATCH, layer.groups, math.prod(x.shape[1:]) // layer.groups))
    one, zero = constant(1, (layer.groups,)), constant(0, (layer.groups,))
    y = operator("InstanceNormalization", groups.shape, groups, one, zero, epsilon=float(layer.epsilon))
    return permute(y.reshape(x.shape), (0, *range(2, x.rank), 1)) * call.weights["gamma"] + call.weights["beta"]


@_translates(layers.LSTM, layers.GRU)
def _recurrent(layer: layers.LSTM | layers.GRU, call: LayerCall) -> Tensor:
    return recurrent_operators.translate(layer, call.x, call.mask, call.weights, call.shape)
