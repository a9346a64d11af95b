"""Random options for each kind of layer. They need not fit the input: a layer that refuses them is drawn again."""

from collections.abc import Callable
from typing import Any

from fuzz.own_layers import STEPS
from fuzz.sizes import Sizes
from graphc_compiler.layers.activations import activations
from graphc_runtime.typing import Shape

type Options = dict[str, Any]
type Draw = Callable[[Sizes, Shape, int], Options]
"""From the shape of one example, and the greatest width."""


def _affine(draw: Sizes) -> Options:
    penalties = {name: 1e-3 for name in ("l1", "l2") if draw.chance(0.06)}
    return penalties | ({"use_bias": False} if draw.chance(0.25) else {})


def _axis(draw: Sizes, shape: Shape) -> int:
    return draw.choice([len(shape), draw.randint(1, len(shape))])


def _conv(draw: Sizes, shape: Shape, widest: int) -> Options:
    axes, channels = len(shape) - 1, shape[-1]
    options = {"filters": draw.size(min(widest, 256)), **_affine(draw)}
    if draw.chance(0.4):  # by far the commonest in real networks
        return options | {"kernel_size": 3, "padding": draw.choice(["same", "same", "valid"])}
    if draw.chance(0.3):
        groups = draw.choice([channels, draw.divisor(channels)])
        options |= {"groups": groups, "filters": groups * draw.choice([1, 1, 2, 3])}
    return options | {
        "kernel_size": draw.per_axis(axes, 1, 1, 2, 3, 3, 4, 5, 7),
        "strides": draw.per_axis(axes, 1, 1, 2, 3),
        "dilation": draw.per_axis(axes, 1, 1, 1, 2),
        "padding": draw.choice(["valid", "same", "causal", draw.per_axis(axes, 0, 1, 2)]),
    }


def _conv_transpose(draw: Sizes, shape: Shape, widest: int) -> Options:
    return _affine(draw) | {
        "filters": draw.size(min(widest, 128)),
        "kernel_size": draw.per_axis(len(shape) - 1, 1, 2, 3, 4),
        "strides": draw.per_axis(len(shape) - 1, 1, 2, 2, 3),
        "dilation": draw.choice([1, 1, 2]),
        "padding": draw.choice(["valid", "same", 1]),
    }


def _pool(draw: Sizes, shape: Shape, widest: int) -> Options:
    strides = {"strides": draw.per_axis(len(shape) - 1, 1, 2, 3)} if draw.chance(0.5) else {}
    padding = draw.choice(["valid", "valid", "same", 1])
    return {"kernel_size": draw.per_axis(len(shape) - 1, 2, 2, 3, 4), "padding": padding, **strides}


def _new_space(draw: Sizes, shape: Shape) -> list[int]:
    return [draw.choice([draw.size(2 * length), draw.divisor(length), 2 * length]) for length in shape[:-1]]


def _recurrent(draw: Sizes, shape: Shape, widest: int) -> Options:
    flags = {"return_sequences": draw.chance(0.5), "bidirectional": draw.chance(0.2), "use_bias": draw.chance(0.8)}
    return {"units": draw.size(min(widest, 512)), **flags}


def _attention(draw: Sizes, shape: Shape, widest: int) -> Options:
    flags = {"causal": draw.chance(0.4), "use_bias": draw.chance(0.7), "dropout": draw.choice([0, 0, 0.2])}
    return {"heads": draw.divisor(shape[-1]), **flags}


def _numeric_embedding(draw: Sizes, shape: Shape, widest: int) -> Options:
    numbers = min(draw.choice([shape[-1], draw.randint(1, shape[-1])]), 40)
    sizes = {"size": draw.choice([1, 3, 8]), "bins": draw.choice([1, 5, 32]), "waves": draw.choice([0, 3, 8])}
    return sizes | {"numbers": numbers, "dropout": draw.choice([0, 0.2]), "l1": draw.choice([0, 1e-3])}


def _reshape(draw: Sizes, shape: Shape, widest: int) -> Options:
    *leading, last = shape
    return {"shape": draw.choice([[*leading, draw.divisor(last), -1], [-1, last], [-1, draw.divisor(last)]])}


def _split(draw: Sizes, shape: Shape, widest: int) -> Options:
    axis = _axis(draw, shape)
    first = draw.size(shape[axis - 1])
    return {"axis": axis, "index": draw.randint(0, 1), "pieces": [first, max(shape[axis - 1] - first, 1)]}


def _nothing(draw: Sizes, shape: Shape, widest: int) -> Options:
    return {}


def _rate(draw: Sizes, shape: Shape, widest: int) -> Options:
    return {"rate": draw.choice([0.1, 0.5])}


ON_ANY: dict[str, Draw] = {
    "dense": lambda draw, shape, widest: {"units": draw.size(widest), **_affine(draw)},
    "batch_norm": lambda draw, shape, widest: {"frozen": draw.chance(0.1)},
    "layer_norm": _nothing,
    "rms_norm": _nothing,
    "feature_selection": lambda draw, shape, widest: {"l1": draw.choice([0, 1e-3])},
    "numeric_embedding": _numeric_embedding,
    "group_norm": lambda draw, shape, widest: {"groups": draw.divisor(shape[-1])},
    "dropout": _rate,
    "alpha_dropout": _rate,
    "reshape": _reshape,
    "split": _split,
    "slope": lambda draw, shape, widest: {"units": draw.size(widest)},
    "formula": lambda draw, shape, widest: {"steps": draw.sample(sorted(STEPS), draw.randint(1, 3))},
}
ON_SPACE: dict[str, Draw] = {
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "max_pool": _pool,
    "avg_pool": lambda draw, shape, widest: _pool(draw, shape, widest) | {"count_padding": draw.chance(0.5)},
    "global_avg_pool": _nothing,
    "global_max_pool": _nothing,
    "adaptive_avg_pool": lambda draw, shape, widest: {"output_size": _new_space(draw, shape)},
    "adaptive_max_pool": lambda draw, shape, widest: {"output_size": _new_space(draw, shape)},
    "resize": lambda draw, shape, widest: {
        "size": _new_space(draw, shape),
        "method": draw.choice(["nearest", "bilinear", "bicubic", "area"]),
    },
    "instance_norm": _nothing,
    "spatial_dropout": _rate,
    "flatten": _nothing,
    "transpose": lambda draw, shape, widest: {"axes": draw.sample(range(1, len(shape) + 1), len(shape))},
    "pad": lambda draw, shape, widest: {
        "padding": [[draw.randint(0, 2), draw.randint(0, 3)] for _ in shape[:-1]],
        "value": draw.choice([0, 0.5]),
    },
}
ON_SEQUENCE: dict[str, Draw] = {
    "lstm": _recurrent,
    "gru": _recurrent,
    "attention": _attention,
    "positional_embedding": lambda draw, shape, widest: {"learned": draw.chance(0.5)},
}
ON_TWO: dict[str, Draw] = {
    "add": _nothing,
    "subtract": _nothing,
    "multiply": _nothing,
    "concatenate": lambda draw, shape, widest: {"axis": _axis(draw, shape)},
    "bilinear": lambda draw, shape, widest: {"units": draw.size(min(widest, 64)), **_affine(draw)},
    "attention": _attention,
}
ACTIVATIONS: dict[str, Draw] = dict.fromkeys([*(cls.kind for cls in activations.built_in.values())], _nothing) | {  # type: ignore[attr-defined]
    "gelu": lambda draw, shape, widest: {"approximate": draw.chance(0.5)},
    **dict.fromkeys(("softmax", "log_softmax", "log_sumexp"), lambda draw, shape, widest: {"axis": _axis(draw, shape)}),
}
