"""Padding must not reach a result: not its embedding, its amount, or the side that it is on."""

import numpy as np
import pytest

from graphc_compiler.ir import Function, gradients
from graphc_compiler.spec import parse_spec
from support.objectives import run
from support.texts import OVER_TEXTS

TEXTS = [[3, 1, 4, 1, 5], [2], [], [6, 5]]
CONV = {"conv": {"filters": 3, "strides": 2}}


def outcome(nodes, length, *, left=False, padding_vector=0.0):
    """The output, the parameters' gradients, and the state after a step."""
    text = {"input": {"name": "x", "shape": [length], "dtype": "int32", "padded": True}}
    network = parse_spec({"nodes": [text, {"embedding": {"size": 4, "vocab_size": 7}}, *nodes]}, "test").network
    trace, weights = network.trace(training=True), network.initial_weights(0)
    weights["embedding_0.kernel"] *= 100
    weights["embedding_0.kernel"][0] = padding_vector
    x = np.array([np.pad(np.int32(row), (length - len(row), 0)[:: 1 if left else -1]) for row in TEXTS])
    (y,) = trace.outputs.values()
    trainable = {name: weight.tensor for name, weight in trace.weights.items() if weight.trainable}
    totals = dict(zip(trainable, gradients(y * y, list(trainable.values())), strict=True))
    result = run(Function({"y": y}, totals, trace.updates), {"x": x}, weights)
    return {**result.outputs, **result.totals, **{old.op.name: weights[old.op.name] for old in trace.updates}}


def assert_same(first, second):
    for name, value in first.items():
        assert np.isfinite(value).all()
        np.testing.assert_allclose(value, second[name], atol=1e-9, err_msg=name)


@pytest.mark.parametrize(
    "nodes",
    [
        [CONV, "global_avg_pool"],
        [CONV, "max_pool", {"gru": 3}],
        ["avg_pool", "global_max_pool"],
        [{"pad": 2}, {"dense": 3}, "global_avg_pool"],
        [{"split": {"pieces": 2, "index": 0}}, {"transpose": [1, 2]}, "global_avg_pool"],
        ["batch_norm", "tanh", "global_avg_pool"],
        ["instance_norm", "tanh", "global_max_pool"],
        [{"attention": {"heads": 2, "causal": True}}, {"lstm": 3}],
    ],
)
def test_neither_the_paddings_vector_nor_its_length_matters(nodes):
    assert_same(outcome(nodes, 10), outcome(nodes, 16, padding_vector=50.0))


@pytest.mark.parametrize(
    "nodes",
    [
        [{"lstm": {"units": 3, "bidirectional": True}}],
        [{"gru": {"units": 3, "return_sequences": True}}, "global_avg_pool"],
        [{"attention": {"heads": 2, "causal": True}}, "global_max_pool"],
    ],
)
def test_padding_may_come_first(nodes):
    assert_same(outcome(nodes, 6), outcome(nodes, 6, left=True, padding_vector=50.0))


@pytest.mark.parametrize("name", [name for name in OVER_TEXTS if name not in ("conv of two axes", "bicubic")])
def test_texts_shorter_than_a_window_do_not_depend_on_their_padding_either(name):
    nodes = [*OVER_TEXTS[name], "global_max_pool"]
    right = outcome(nodes, 6)
    assert_same(right, outcome(nodes, 11, left=True, padding_vector=50.0))
    assert not right["y"][TEXTS.index([])].any()


def test_a_text_shorter_than_the_window_gets_one_window():
    vectors = outcome(["global_avg_pool"], 6)["y"]
    pooled = outcome([{"avg_pool": 5}, "global_max_pool"], 6, left=True)["y"]
    np.testing.assert_allclose(pooled, vectors)
