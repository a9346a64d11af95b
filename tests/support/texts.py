"""Layers over padded texts, each of which must treat a text as it would alone."""

import numpy as np


def tagged_texts(rows=60):
    """Texts of up to 6 tokens, with padding on either side, and a label for each step."""
    rng = np.random.default_rng(0)
    start, stop = np.sort(rng.integers(0, 7, (2, rows, 1)), axis=0)
    start[7], stop[7] = 1, 4
    tokens = rng.integers(1, 9, (rows, 6), np.int32) * ((start <= np.arange(6)) & (np.arange(6) < stop))
    return tokens, rng.choice(3, (rows, 6), p=[0.6, 0.3, 0.1])


def conv(**options):
    return {"conv": {"filters": 3, **options}}


def transposed(**options):
    return {"conv_transpose": {"filters": 3, **options}}


JOINED = {"concatenate": {"from": ["embedding_0", "embedding_0"], "axis": 1}}
OVER_TEXTS = {
    "conv valid": [conv()],
    "conv dilated": [conv(kernel_size=2, dilation=2)],
    "conv of an even size": [conv(kernel_size=4, padding="same")],
    "conv strided": [conv(strides=2)],
    "conv strided past its window": [conv(kernel_size=2, strides=5, padding="same")],
    "conv strided same": [conv(kernel_size=5, strides=3, padding="same")],
    "conv strided causal": [conv(strides=2, dilation=2, padding="causal")],
    "conv with wide margins": [conv(strides=2, padding=3)],
    "conv of two axes": [{"reshape": [-1, 4, 2]}, conv(kernel_size=[3, 2], strides=[2, 1])],
    "max_pool": ["max_pool"],
    "max_pool same": [{"max_pool": {"kernel_size": 3, "strides": 2, "padding": "same"}}],
    "max_pool in place": [{"max_pool": {"kernel_size": 3, "strides": 1, "padding": 1}}],
    "avg_pool": [{"avg_pool": 3}],
    "avg_pool counted": [{"avg_pool": {"kernel_size": 3, "strides": 2, "padding": 1}}],
    "avg_pool uncounted": [{"avg_pool": {"kernel_size": 3, "strides": 2, "padding": 1, "count_padding": False}}],
    "conv_transpose": [transposed()],
    "conv_transpose same": [transposed(strides=2, padding="same")],
    "conv_transpose cropped": [transposed(strides=3, padding=1, dilation=2)],
    "pad": [{"pad": {"padding": [[2, 1]], "value": 0.5}}],
    **{method: [{"resize": {"size": 6, "method": method}}] for method in ("nearest", "bilinear", "area")},
    "bicubic": [{"reshape": [-1, 4, 2]}, {"resize": {"size": [6, 3], "method": "bicubic"}}],
    "adaptive_avg_pool": [{"adaptive_avg_pool": 4}],
    "adaptive_max_pool": [{"adaptive_max_pool": 4}],
    "positions": [{"positional_embedding": {"learned": False}}],
    "softmax over steps": [{"softmax": {"axis": 1}}],
    "log_softmax over steps": [{"log_softmax": {"axis": 1}}],
    "log_sumexp over steps": [{"log_sumexp": {"axis": 1}}],
    "joined": [JOINED, "tanh", conv(padding="same"), {"pad": 1}, "max_pool"],
    "deep": [conv(padding="same", strides=2), transposed(strides=2), "max_pool", {"pad": 1}, conv()],
}
