"""Small networks that between them use every built-in layer, with rows and weights for them."""

import numpy as np

from graphc_compiler.spec import parse_spec

ROWS = 8
VOCABULARY = 11
ROW, STEPS, IMAGE, VOLUME = [19], [7, 6], [9, 8, 4], [5, 4, 6, 2]


def on(shape, *nodes):
    return [{"input": {"shape": shape}}, *nodes]


def on_two(first, second, kind, **options):
    inputs = [{"input": {"name": name, "shape": shape}} for name, shape in (("a", first), ("b", second))]
    return [*inputs, {kind: {"from": ["a", "b"], **options}}]


def on_text(*nodes, padded=True):
    text = {"input": {"shape": [6], "dtype": "int32", "padded": padded}}
    return [text, {"embedding": {"size": 8, "vocab_size": VOCABULARY}}, *nodes]


def each_of(*kinds):
    """Many elementwise layers in one program, which compiles as fast as one."""
    nodes = [{kind: {"name": kind, "from": "x"}} for kind in kinds]
    return [{"input": {"name": "x", "shape": ROW}}, *nodes, {"concatenate": {"from": list(kinds)}}]


CASES = {
    "piecewise": each_of("linear", "relu", "relu6", "leaky_relu", "hard_sigmoid", "hard_silu", "hard_tanh", "softsign"),
    "smooth": each_of(
        "elu", "celu", "selu", "gelu", "silu", "mish", "sigmoid", "log_sigmoid", "tanh", "softplus", "exp"
    ),
    "softmaxes": each_of("softmax", "log_softmax", "log_sumexp"),
    "activation options": on(STEPS, {"celu": 0.5}, {"gelu": {"approximate": True}}, {"softmax": {"axis": 1}}),
    "dense": on(STEPS, {"dense": 5}, "flatten", {"dense": {"units": 3, "use_bias": False}}),
    "bilinear": on_two([5], [7], "bilinear", units=3),
    "bilinear over steps": on_two([4, 3], [4, 2], "bilinear", units=5),
    "add": on_two(STEPS, [1, 6], "add"),
    "subtract": on_two(ROW, ROW, "subtract"),
    "multiply": on_two(STEPS, [7, 1], "multiply"),
    "concatenate": on_two(STEPS, [2, 6], "concatenate", axis=1),
    "reshape and transpose": on(IMAGE, {"reshape": {"shape": [6, -1, 3]}}, {"transpose": [2, 3, 1]}, "transpose"),
    "split": on(STEPS, {"split": {"pieces": 3, "index": 1}}, {"split": {"pieces": [2, 5], "index": 1, "axis": 1}}),
    "pad": on(IMAGE, {"pad": 1}, {"pad": {"padding": [[0, 2], 1], "value": 0.5}}),
    "dropouts": on(IMAGE, {"dropout": 0.3}, {"spatial_dropout": 0.4}, {"alpha_dropout": 0.2}),
    "conv": on(IMAGE, {"conv": 5}),
    "conv of one channel": on([12, 12, 1], {"conv": {"filters": 6, "kernel_size": 5}}),
    "conv to one channel": on(IMAGE, {"conv": {"filters": 1, "kernel_size": 1}}),
    "conv same": on(IMAGE, {"conv": {"filters": 17, "kernel_size": [3, 4], "padding": "same"}}),
    "conv strided": on(IMAGE, {"conv": {"filters": 3, "strides": [2, 3], "padding": "same", "use_bias": False}}),
    "conv causal": on(STEPS, {"conv": {"filters": 4, "dilation": 2, "padding": "causal"}}),
    "conv 3-d": on(VOLUME, {"conv": {"filters": 3, "kernel_size": 2, "padding": [1, 0, 2], "dilation": [1, 2, 1]}}),
    "conv in groups": on(IMAGE, {"conv": {"filters": 6, "groups": 2}}),
    "conv depthwise": on(IMAGE, {"conv": {"filters": 4, "groups": 4, "padding": "same"}}),
    "conv depthwise, doubled": on(STEPS, {"conv": {"filters": 12, "groups": 6, "strides": 2}}),
    "conv_transpose": on([4, 3, 5], {"conv_transpose": {"filters": 3, "strides": 2}}),
    "conv_transpose cropped": on(STEPS, {"conv_transpose": {"filters": 2, "strides": 3, "padding": 1, "dilation": 2}}),
    "conv_transpose same": on(
        [4, 3, 5], {"conv_transpose": {"filters": 3, "kernel_size": [5, 2], "strides": [2, 3], "padding": "same"}}
    ),
    "max_pool": on(IMAGE, "max_pool"),
    "max_pool with ties": on(IMAGE, "hard_tanh", {"dropout": 0.5}, {"max_pool": {"kernel_size": 3, "strides": 2}}),
    "max_pool same": on(STEPS, {"max_pool": {"kernel_size": 3, "strides": 2, "padding": "same"}}),
    "avg_pool": on(VOLUME, "avg_pool"),
    "avg_pool padded": on(IMAGE, {"avg_pool": {"kernel_size": 3, "strides": 1, "padding": 1}}),
    "avg_pool uncounted": on(IMAGE, {"avg_pool": {"kernel_size": 3, "padding": 1, "count_padding": False}}),
    "global_avg_pool": on(IMAGE, "global_avg_pool"),
    "global_max_pool": on(IMAGE, "global_max_pool"),
    "adaptive_avg_pool": on(IMAGE, {"adaptive_avg_pool": [3, 6]}),
    "adaptive_max_pool": on(IMAGE, {"adaptive_max_pool": [4, 2]}),
    "resize nearest": on(IMAGE, {"resize": [18, 6]}),
    "resize bilinear": on(IMAGE, {"resize": {"size": [6, 16], "method": "bilinear"}}),
    "resize bicubic": on(IMAGE, {"resize": {"size": [13, 4], "method": "bicubic"}}),
    "resize area": on(STEPS, {"resize": {"size": 10, "method": "area"}}),
    "batch_norm": on(ROW, "batch_norm"),
    "batch_norm of images": on(IMAGE, {"batch_norm": {"momentum": 0.3, "epsilon": 0.01}}),
    "batch_norm frozen": on(ROW, {"batch_norm": {"frozen": True}}),
    "layer_norm": on(STEPS, "layer_norm"),
    "rms_norm": on(ROW, "rms_norm"),
    "feature_selection": on(STEPS, "feature_selection"),
    "numeric_embedding": on([3], {"numeric_embedding": {"size": 2, "bins": 4, "waves": 3}}),
    "numeric_embedding of some": on([5], {"numeric_embedding": {"size": 3, "bins": 2, "waves": 0, "numbers": 2}}),
    "instance_norm": on(IMAGE, "instance_norm"),
    "group_norm": on(IMAGE, {"group_norm": 2}),
    "embeddings": on_text("positional_embedding", {"positional_embedding": {"learned": False}}, padded=False),
    "lstm": on(STEPS, {"lstm": 5}),
    "lstm both ways": on(STEPS, {"lstm": {"units": 16, "bidirectional": True, "return_sequences": True}}),
    "gru": on(STEPS, {"gru": {"units": 17, "return_sequences": True}}),
    "gru both ways": on(STEPS, {"gru": {"units": 3, "bidirectional": True, "use_bias": False}}),
    "attention": on(STEPS, {"attention": 2}),
    "attention causal": on(STEPS, {"attention": {"heads": 3, "causal": True, "use_bias": False}}),
    "attention across": on_two(STEPS, [4, 5], "attention", dropout=0.25),
    "padded lstm": on_text({"lstm": {"units": 4, "bidirectional": True}}),
    "padded gru": on_text({"gru": {"units": 4, "return_sequences": True}}, "global_max_pool"),
    "padded attention": on_text("positional_embedding", {"attention": 2}, "layer_norm", "global_avg_pool"),
    "padded conv": on_text({"conv": {"filters": 4, "padding": "same"}}, "global_max_pool"),
    "padded group_norm": on_text({"group_norm": 2}, "tanh", "global_avg_pool"),
}


def network_of(name):
    return parse_spec({"nodes": CASES[name]}, name).network


def random_rows(tensor, rng):
    shape = (ROWS, *tensor.shape[1:])
    if tensor.dtype == "float32":
        return 2 * rng.standard_normal(shape, np.float32)
    lengths = np.arange(ROWS) % (shape[1] + 1)  # from all padding to none
    return rng.integers(1, VOCABULARY, shape, np.int32) * (np.arange(shape[1]) < lengths[:, None])


def random_weight(name, shape, rng):
    return rng.uniform(0.5, 2, shape) if name.endswith("variance") else rng.normal(0, 0.4, shape)
