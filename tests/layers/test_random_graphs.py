"""Random networks of every kind of layer: a compiled training step must agree with the interpreter."""

import math
import random

import pytest

from graphc_compiler.spec import parse_spec
from graphc_runtime.errors import GraphcError
from support.compiled import check, descent

SIZES = [1, 2, 3, 5, 8, 16, 17, 33]
JOINS = ["add", "multiply", "concatenate", "attention"]
PLAIN = [
    *("relu", "gelu", "tanh", "softmax", "flatten", "transpose", "dropout", "spatial_dropout", "alpha_dropout"),
    *("batch_norm", "layer_norm", "rms_norm", "instance_norm", "global_avg_pool", "global_max_pool"),
    "positional_embedding",
]


def random_layer(rng, shape):
    def per_axis(*choices):
        return [rng.choice(choices) for _ in shape[1:]] or 1

    size, flag = rng.choice(SIZES), rng.random() < 0.5
    divisor = rng.choice([n for n in range(1, shape[-1] + 1) if shape[-1] % n == 0])
    window = {
        "kernel_size": per_axis(1, 2, 3),
        "strides": per_axis(1, 1, 2),
        "padding": rng.choice(["valid", "same", 1]),
    }
    recurrent = {"units": size, "return_sequences": flag, "bidirectional": rng.random() < 0.3}
    return rng.choice(
        [
            *((kind, {}) for kind in rng.sample(PLAIN, 6)),
            ("dense", {"units": size}),
            ("conv", {"filters": size, "dilation": per_axis(1, 1, 2), **window}),
            ("conv", {"filters": divisor * rng.choice([1, 2]), "groups": divisor, **window}),
            ("conv_transpose", {"filters": size, **window}),
            (rng.choice(["max_pool", "avg_pool"]), window),
            (rng.choice(["adaptive_max_pool", "adaptive_avg_pool"]), {"output_size": per_axis(1, 2, 3)}),
            ("resize", {"size": per_axis(2, 6, 10), "method": "bilinear" if flag else "nearest"}),
            ("group_norm", {"groups": divisor}),
            ("lstm", recurrent),
            ("gru", recurrent),
            ("attention", {"heads": divisor, "causal": flag}),
            ("pad", {"padding": per_axis(0, 1, [0, 2])}),
            ("split", {"pieces": divisor, "index": rng.randrange(divisor)}),
            ("reshape", {"shape": [-1, divisor]}),
            *((kind, {}) for kind in rng.sample(JOINS, 3)),
        ]
    )


def random_network(seed, depth=5):
    """Grown a node at a time, by trying layers until one fits."""
    rng = random.Random(seed)
    shape = [*(rng.randint(2, 9) for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))), rng.choice(SIZES)]
    if len(shape) == 2 and rng.random() < 0.5:
        text = {"input": {"shape": shape[:1], "dtype": "int32", "padded": True}}
        nodes = [text, {"embedding": {"name": "n0", "size": shape[1], "vocab_size": 3}}]
    else:
        nodes = [{"input": {"shape": shape}}, {"dense": {"name": "n0", "units": rng.choice(SIZES)}}]
    network, count = parse_spec({"nodes": nodes}, "test").network, 1
    while count <= depth:
        kind, options = random_layer(rng, network.shapes[f"n{count - 1}"][1:])
        joined = [f"n{rng.randrange(count)}"] * (kind in JOINS and not options)
        node = {kind: {"name": f"n{count}", "from": [f"n{count - 1}", *joined], **options}}
        try:
            grown = parse_spec({"nodes": [*nodes, node]}, "test").network
        except GraphcError:
            continue
        if math.prod(grown.shapes[f"n{count}"][1:]) < 20_000:
            network, nodes, count = grown, [*nodes, node], count + 1
    return network, nodes, rng.choice([5, 16, 37])


@pytest.mark.parametrize("seed", range(8))
def test_a_training_step_matches_the_interpreter(seed):
    network, nodes, batch_size = random_network(seed)
    print(nodes, batch_size)  # shown on failure
    trace = network.trace(training=True)
    (output,) = trace.outputs.values()
    check(descent(output, trace.updates), batch_size, tolerance=1e-3)  # norms magnify rounding
