"""Every layer in ONNX Runtime, against the interpreter. test_layers.py holds machine code to the same values."""

import numpy as np
import pytest

import graphc as gc
from graphc import ops
from graphc_compiler.ir.elementwise import RULES as FUNCTIONS
from graphc_compiler.ir.elementwise import apply
from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.layers.scope import layer
from graphc_compiler.onnx.layer_operators import TRANSLATIONS
from graphc_compiler.spec import parse_spec
from support.exports import Exported, assert_close
from support.layer_cases import CASES as SHARED_CASES
from support.layer_cases import IMAGE, STEPS, on, on_text, random_rows, random_weight
from support.texts import OVER_TEXTS

BOTH_WAYS = {"units": 3, "bidirectional": True, "return_sequences": True}
CASES = SHARED_CASES | {
    "enlarged": on(IMAGE, {"resize": [27, 8]}, "relu", {"resize": {"size": [27, 24], "method": "bilinear"}}),
    "enlarged by cubics": on(IMAGE, {"resize": {"size": [18, 24], "method": "bicubic"}}),
    "conv_transpose with gaps": on(STEPS, {"conv_transpose": {"filters": 2, "kernel_size": 2, "strides": 4}}),
    "avg_pool same": on(IMAGE, {"avg_pool": {"kernel_size": [2, 3], "strides": 2, "padding": "same"}}),
    "max_pool causal": on(STEPS, {"max_pool": {"kernel_size": 3, "strides": 1, "padding": "causal"}}),
    "residual": on(IMAGE, {"conv": 3}, "batch_norm", "relu", {"add": {"from": ["conv_0", "relu_0"]}}, "max_pool"),
    "transposed sum": on([4, 4], {"transpose": {"name": "t"}}, "gelu", {"add": {"from": ["gelu_0", "input_0"]}}),
    "shared": on(STEPS, {"conv": {"filters": 6, "name": "first"}}, {"conv": {"share": "first"}}),
    "padded lstm both ways": on_text({"lstm": BOTH_WAYS}, {"gru": BOTH_WAYS}),
    "padded pools": on_text({"max_pool": {"kernel_size": 3, "strides": 1}}, "avg_pool", {"gru": 2}),
    **{f"padded text, {name}": on_text(*nodes) for name, nodes in OVER_TEXTS.items()},
    "padded norms": on_text("instance_norm", "batch_norm", {"conv_transpose": 2}),
}
OPERATORS = {
    "conv 3-d": "Conv",
    "conv_transpose": "ConvTranspose",
    "max_pool": "MaxPool",
    "avg_pool": "AveragePool",
    "global_avg_pool": "GlobalAveragePool",
    "global_max_pool": "GlobalMaxPool",
    "batch_norm": "BatchNormalization",
    "layer_norm": "LayerNormalization",
    "instance_norm": "InstanceNormalization",
    "enlarged": "Resize",
    "lstm": "LSTM",
    "padded lstm": "LSTM",
    "gru": "GRU",
    "padded gru": "GRU",
    "dense": "Gemm",
    "softmaxes": "Softmax",
}


def model_of(name):
    return gc.Model(parse_spec({"nodes": CASES[name]}, name))


def check(model, folder):
    network, rng, weights = model.spec.network, np.random.default_rng(0), {}
    for node, arrays in model.params.items():
        for name, array in arrays.items():
            array[...] = random_weight(name, array.shape, rng)
            weights[f"{node}.{name}"] = array
    exported, outputs = Exported(model, folder), network.trace().outputs
    rows = {name: random_rows(x, rng) for name, x in network.placeholders().items()}
    shuffled = {name: rng.permuted(x, axis=1) for name, x in rows.items()}  # which puts padding anywhere
    for data in (rows, shuffled, {name: x[3:4] for name, x in rows.items()}):
        data = {name: x.astype(network.types[name].dtype) for name, x in data.items()}
        values = interpret(outputs.values(), {"data": data, "weight": weights})
        assert_close(exported(data), {name: values[y] for name, y in outputs.items()})
    empty = exported({name: x[:0] for name, x in data.items()})
    assert [y.shape for y in empty.values()] == [(0, *y.shape[1:]) for y in outputs.values()]
    return exported


def test_every_layer_has_a_case():
    built_in = {kind for kind, cls in layer.kinds.items() if cls.__module__.startswith("graphc_compiler.")}
    assert {node.kind for name in CASES for node in model_of(name).spec.network.nodes.values()} == built_in


@pytest.mark.parametrize("name", CASES)
def test_a_layer_agrees(name, tmp_path):
    operators = check(model_of(name), tmp_path).operators
    assert name not in OPERATORS or OPERATORS[name] in operators


def test_images_are_transposed_only_on_the_way_in_and_out(tmp_path):
    assert Exported(model_of("residual"), tmp_path).operators.count("Transpose") == 2


@pytest.mark.parametrize("name", CASES)
def test_its_primitives_agree_too(name, tmp_path, monkeypatch):
    """As they must for a user's subclass, which gets no operator."""
    for cls in list(TRANSLATIONS):
        monkeypatch.delitem(TRANSLATIONS, cls)
    check(model_of(name), tmp_path)


@pytest.fixture
def own_layer(monkeypatch):
    def model(function):
        monkeypatch.setattr(layer, "kinds", dict(layer.kinds))

        @gc.layer("own")
        class Own(gc.Layer):
            """A user's."""

            def forward(self, scope, x):
                return function(scope, x)

        return gc.Model(gc.Input("x", shape=STEPS) >> Own())

    return model


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - {"mix", "unit_interval"}))
def test_every_elementwise_function(name, own_layer, tmp_path):
    def function(scope, x):
        a, b = abs(x) + 0.1, ops.slice_axis(x, 1, 0, 1)
        operands = {
            "where": (b > 0, a, 2),
            "to_float": (x > 0,),
            "logical_not": (x > 0,),
            **dict.fromkeys(["logical_and", "logical_or"], (x > 0, b > 0)),
            **dict.fromkeys(["less", "less_equal", "equal"], (x, b)),
        }.get(name, (a, b)[: len(FUNCTIONS[name].gradients) or 1])
        return ops.to_float(apply(name, *operands))

    check(own_layer(function), tmp_path)


def running_total(scope, x):
    (last,), (totals,) = ops.scan(lambda state, xs: ([state[0] + xs[0]], state), [x.max(1)], [x], reverse=True)
    return totals * ops.expand_dims(last, 1)


def powers(scope, x):
    return ops.scan(lambda state, _: ([state[0] * 0.5], state), [x.sum(1)], [x])[1][0]


def histogram(scope, x):
    bins = ops.to_int(x)
    return ops.gather(ops.scatter_add(x, bins, 3) * scope.param("gain", (3,), "ones"), bins)


@pytest.mark.parametrize(
    "function",
    [
        running_total,
        powers,
        histogram,
        pytest.param(lambda _, x: ops.slice_axis(ops.slice_axis(x, 1, None, None, -2), 2, 4, 1, -1), id="backwards"),
        pytest.param(lambda _, x: x - x.mean(0) + ops.to_float(ops.iota(x.shape, 0)), id="across rows"),
        pytest.param(lambda _, x: ops.contract("bti,bsi->bts", x, x), id="gram"),
        pytest.param(lambda _, x: ops.contract("i,bti->bt", ops.table(range(6)), x), id="weights first"),
        pytest.param(lambda _, x: ops.contract("bti,ti->bt", x, x.sum(0)), id="a weight per step"),
        pytest.param(lambda _, x: ops.constant(2, x.shape), id="constant"),
    ],
)
def test_a_users_layer(function, own_layer, tmp_path):
    check(own_layer(function), tmp_path)


def test_random_predictions_are_refused(own_layer, tmp_path):
    with pytest.raises(gc.GraphcError, match="`own_0` draws random numbers"):
        own_layer(lambda scope, x: x + scope.uniform(x.shape)).export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("index", [-1, 5])
def test_an_index_out_of_range_is_refused(index, tmp_path):
    exported = Exported(gc.Model(gc.Input("x", shape=[1]) >> gc.Embedding(2, vocab_size=5)), tmp_path)
    with pytest.raises(Exception, match="out of data bounds"):
        exported({"x": np.int32([[index]])})
