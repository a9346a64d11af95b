import numpy as np
import pytest

from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.network import InputFacts
from graphc_compiler.spec import SpecError, parse_spec
from support.specs import errors_of, outline, run, spec_of

RESIDUAL = """
    vars: {width: 4}
    blocks:
      residual:
        vars: {units: $width}
        nodes:
          - dense: {units: $units, activation: relu}
          - dense: {name: update, units: $width}
          - add: {from: [in, update]}
    nodes:
      - input: {name: x, shape: [$width]}
"""
X = np.random.default_rng(0).normal(size=(5, 4))


def residual(x, weights, prefix):
    hidden = np.maximum(x @ weights[f"{prefix}/dense_0.kernel"], 0)
    return x + hidden @ weights[f"{prefix}/update.kernel"]


def test_nodes_read_the_one_above_or_what_from_names_in_any_order():
    spec = spec_of("""
        nodes:
          - subtract: {name: difference, from: [hidden, x]}
          - input: {name: x, shape: [4]}
          - dense: {name: hidden, units: 4, activation: tanh}
          - concatenate: {name: both, from: [difference, x, x]}
        outputs: [both, hidden]
    """)
    hidden = np.tanh(X @ spec.network.initial_weights(0)["hidden.kernel"])
    result = run(spec, x=X)
    np.testing.assert_allclose(result["hidden"], hidden)
    np.testing.assert_allclose(result["both"], np.hstack([hidden - X, X, X]))
    graph = spec.network.graph
    assert list(graph.predecessors("difference")) == ["tanh_0", "x"]
    assert (graph.nodes["both"]["op"], graph.nodes["both"]["shape"]) == ("concatenate", (12,))


def test_unnamed_nodes_are_numbered_by_kind_around_names_that_are_taken():
    spec = spec_of(
        "nodes: [input, dense: {units: 2, activation: relu}, relu, dense: 2, dense: {name: dense_1, units: 2}]"
    )
    assert list(spec.network.nodes) == ["input_0", "dense_0", "relu_0", "relu_1", "dense_2", "dense_1"]


def test_a_repeat_has_fresh_weights_each_time():
    spec = spec_of(RESIDUAL + "      - residual: {repeat: 2, units: 7}")
    weights = spec.network.initial_weights(0)
    assert weights["residual_0/0/dense_0.kernel"].shape == (4, 7)
    assert not np.array_equal(weights["residual_0/0/update.kernel"], weights["residual_0/1/update.kernel"])
    expected = residual(residual(X, weights, "residual_0/0"), weights, "residual_0/1")
    np.testing.assert_allclose(run(spec, x=X)["residual_0"], expected)


def test_a_shared_block_takes_its_owners_variables_and_weights():
    spec = spec_of(RESIDUAL + "      - residual: {name: first, units: 3}\n      - residual: {share: first}")
    weights = spec.network.initial_weights(0)
    assert {key.partition("/")[0] for key in weights} == {"first"}
    np.testing.assert_allclose(run(spec, x=X)["residual_0"], residual(residual(X, weights, "first"), weights, "first"))


def test_blocks_nest_and_take_several_inputs():
    spec = spec_of("""
        blocks:
          step: [multiply: {from: [in, in_1]}]
          twice: [step: {repeat: 2, from: [in, in_1]}]
        nodes:
          - input: {name: a, shape: [4]}
          - input: {name: b, shape: [4]}
          - twice: {repeat: 2, from: [a, b]}
    """)
    assert "twice_0/1/step_0/0/multiply_0" in spec.network.nodes
    np.testing.assert_allclose(run(spec, a=X, b=X + 1)["twice_0"], X * (X + 1) ** 4)


@pytest.mark.parametrize(("body", "sources"), [("add: {from: [in, in_1]}", "x"), ("relu", "[x, x]")])
def test_a_block_is_given_as_many_inputs_as_it_reads(body, sources):
    (found,) = errors_of(f"blocks: {{b: [{body}]}}\nnodes: [input: x, b: {{from: {sources}}}]")
    assert found.code == "input-count"


def test_a_shared_layer_is_a_copy_unless_it_has_options_of_its_own():
    spec = spec_of("""
        nodes:
          - input: {name: x, shape: [4]}
          - dense: {name: a, units: 4, activation: relu, use_bias: false, l1: 0.5, l2: 0.25}
          - dense: {share: a}
          - dense: {share: a, units: 4}
    """)
    (kernel,) = (weights := spec.network.initial_weights(0)).values()
    np.testing.assert_allclose(run(spec, x=X)["dense_1"], np.maximum(np.maximum(X @ kernel, 0) @ kernel, 0) @ kernel)
    (penalty,) = [sum(spec.network.trace(training=True).penalties)]
    expected = 0.5 * abs(kernel).sum() + 0.25 * (kernel**2).sum()
    assert interpret([penalty], {"weight": weights})[penalty] == pytest.approx(expected)


def test_frozen_reaches_every_node_of_a_block_and_all_that_share():
    spec = spec_of(
        RESIDUAL
        + """\
      - residual: {frozen: true}
      - dense: {name: a, units: 4, l2: 1}
      - dense: {share: a, frozen: true}
      - dense: {name: head, units: 1}
    """
    )
    trace = spec.network.trace(training=True)
    assert [key for key, weight in trace.weights.items() if weight.trainable] == ["head.kernel", "head.bias"]
    assert not trace.penalties


def test_nodes_that_share_running_statistics_update_them_in_turn():
    spec = spec_of("nodes: [input: {name: x, shape: [4]}, batch_norm: {name: a}, batch_norm: {share: a, from: x}]")
    trace = spec.network.trace(training=True)
    values = interpret(trace.updates.values(), {"data": {"x": X}, "weight": spec.network.initial_weights(0)})
    (mean,) = [values[new] for old, new in trace.updates.items() if "mean" in old.op.name]
    np.testing.assert_allclose(mean, (1 - 0.9**2) * X.mean(0))


def test_adding_a_layer_leaves_the_other_weights_as_they_were():
    before, after = (
        spec_of(f"nodes: [input: {{shape: [4]}}, {extra} dense: {{name: a, units: 4}}]").network
        for extra in ("", "dense: 4,")
    )
    np.testing.assert_array_equal(before.initial_weights(1)["a.kernel"], after.initial_weights(1)["a.kernel"])
    assert not np.array_equal(after.initial_weights(1)["a.kernel"], after.initial_weights(1)["dense_0.kernel"])
    assert not np.array_equal(after.initial_weights(1)["a.kernel"], after.initial_weights(2)["a.kernel"])


@pytest.mark.parametrize(
    ("ending", "head"),
    [("softmax", "softmax"), ("sigmoid, linear", "sigmoid"), ("log_softmax: 2", "log_softmax"), ("softmax: 1", None)],
)
def test_logits_are_found_behind_the_last_activation(ending, head):
    network = spec_of(f"nodes: [input: {{shape: [2, 4]}}, dense: 3, {ending}]").network
    trace = network.trace()
    assert list(network.final_activations.values()) == [head]
    assert list(trace.logits.values()) == ([(head, trace.values["dense_0"])] if head else [])


def test_dropout_acts_only_in_training_and_anew_at_each_step():
    spec, ones = spec_of("nodes: [input: {name: x, shape: [1000]}, dropout: 0.25]"), np.ones((8, 1000))
    first, second = (run(spec, training=True, step=step, x=ones)["dropout_0"] for step in (0, 1))
    assert set(np.unique(first)) == {0, 4 / 3}
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert (first != second).any()
    np.testing.assert_array_equal(run(spec, x=ones)["dropout_0"], ones)


def test_flatten_and_reshape_keep_the_order_of_values():
    spec = spec_of("nodes: [input: {name: x, shape: [4]}, reshape: [-1, 2], flatten]\noutputs: [reshape_0, flatten_0]")
    result = run(spec, x=X)
    np.testing.assert_array_equal(result["reshape_0"], X.reshape(5, 2, 2))
    np.testing.assert_array_equal(result["flatten_0"], X)


OPEN = """
    nodes:
      - input: words
      - embedding: 4
      - global_avg_pool: {name: text}
      - input: numbers
      - concatenate: {name: both, from: [text, numbers]}
      - dense: {name: kind, units: auto, activation: softmax}
      - dense: {name: twin, share: kind, from: both}
      - dense: {name: price, units: auto, from: both}
    outputs: [twin, price]
"""


def test_the_data_fills_in_what_the_spec_leaves_open():
    spec = spec_of(OPEN)
    assert not spec.network.complete
    assert spec.network.index_limits == {"words": None}
    with pytest.raises(SpecError, match="not known until data is read"):
        spec.network.trace()
    facts = {"words": InputFacts((7,), "int32", vocab_size=50, padded=True), "numbers": InputFacts((2,))}
    resolved = spec.resolve(facts, {"twin": 3, "price": 1})
    trace = resolved.network.trace()
    assert {name: tensor.shape[1:] for name, tensor in trace.outputs.items()} == {"twin": (3,), "price": (1,)}
    assert resolved.network.final_activations == {"twin": "softmax", "price": None}
    assert resolved.network.index_limits == {"words": 50}
    assert trace.masks["embedding_0"] is not None
    assert outline(parse_spec(resolved.to_json(), "model")) == outline(resolved)


def test_shared_embeddings_take_the_largest_vocabulary_and_auto_passes_through_a_sum():
    spec = spec_of("""
        nodes:
          - input: a
          - embedding: {name: table, size: 2}
          - dense: {name: left, units: auto}
          - input: b
          - embedding: {share: table}
          - dense: {name: right, units: auto}
          - add: {from: [left, right]}
    """)
    facts = {"a": InputFacts((3,), "int32", vocab_size=9), "b": InputFacts((3,), "int32", vocab_size=5)}
    network = spec.resolve(facts, {"add_0": 4}).network
    assert network.index_limits == {"a": 9, "b": 9}
    assert network.shapes["add_0"][1:] == (3, 4)


def test_a_mismatch_that_the_data_reveals_points_into_the_spec():
    spec = spec_of("nodes:\n  - input: x\n  - reshape: [28, 28, 1]\n  - conv: {filters: 2, kernel_size: 3}\n")
    with pytest.raises(SpecError, match=r"cannot reshape \(batch, 10\)(.|\n)*spec.yaml:3:14"):
        spec.resolve({"x": InputFacts((10,))}, {})


def test_one_written_node_cannot_take_two_sizes_from_the_data():
    spec = spec_of("""
        blocks: {head: [dense: auto]}
        nodes: [input: {name: x, shape: [4]}, head: {name: a}, head: {name: b, from: x}]
        outputs: [a, b]
    """)
    assert spec.resolve({"x": InputFacts((4,))}, {"a": 2, "b": 2}).network.complete
    with pytest.raises(SpecError, match="not alike for each use"):
        spec.resolve({"x": InputFacts((4,))}, {"a": 2, "b": 3})


@pytest.mark.parametrize(
    "text",
    [
        "vars: {out: {units: auto, activation: tanh}}\nnodes: [input: x, dense: $out]",
        "vars: {out: {dense: auto}, first: {name: x}}\nnodes: [input: $first, $out]",
        "vars: {size: 3}\nnodes: [input: {name: x, dtype: int32}, embedding: $size, dense: auto]",
        "nodes: [input: x, dense: {name: a, units: auto, activation: tanh}, dense: {share: a, from: x}]",
        "nodes: [input: x, dense: {name: a, units: auto}, dense: {share: a, units: auto, from: x}]",
        "blocks: {head: [dense: auto]}\nnodes: [input: x, head: {name: a}, head: {share: a, from: x}]",
        "blocks: {head: {nodes: {dense: auto}}}\nnodes: [input: x, head]",
    ],
)
def test_a_sized_spec_is_written_as_it_is_held(text):
    spec = spec_of(text)
    before = spec.to_json()
    resolved = spec.resolve({"x": InputFacts((np.int64(4),), vocab_size=9)}, dict.fromkeys(spec.network.outputs, 2))
    assert repr(outline(spec_of(resolved.to_yaml()))) == repr(outline(resolved))
    assert [node.kind for node in resolved.network.nodes.values()] == [n.kind for n in spec.network.nodes.values()]
    assert resolved.reading is spec.reading
    assert spec.to_json() == before


def test_a_sized_spec_keeps_its_variables():
    spec = spec_of("vars: {size: 3}\nnodes: [input: x, embedding: $size]")
    resolved = spec.resolve({"x": InputFacts((4,), "int32", vocab_size=9)}, {})
    assert resolved.overridden(["vars.size=5"]).network.types["embedding_0"].weights == {"kernel": (9, 5)}


def test_a_recorded_parameter_is_checked_once_the_sizes_are_known():
    spec = spec_of("nodes: [input: x, reshape: [2, 2], dense: 2]\ntrain: {record: [dense_0.kernel, dense_0.gamma]}")
    with pytest.raises(SpecError, match=r"no parameter `dense_0.gamma`\n.*spec.yaml:2:34"):
        spec.resolve({"x": InputFacts((4,))}, {})


@pytest.mark.parametrize("name", ["dense: 2", "flatten", "resize: 2", "attention", "layer_norm"])
def test_a_size_that_a_spec_could_not_state_is_refused(name):
    spec = spec_of(f"nodes: [input: x, {name}]")
    with pytest.raises(SpecError, match=r"`shape` must be a whole number of at least 1.*\n.*spec.yaml:1:9"):
        spec.resolve({"x": InputFacts((0, 0))}, {})


def test_equal_layers_are_traced_once_with_the_weights_of_a_whole_trace():
    network = spec_of(
        "nodes: [input: {shape: [4]}, dense: 4, batch_norm, dense: 4, batch_norm: {frozen: true}, batch_norm,"
        " dense: {share: dense_0}, dense: {share: dense_0}, dense: 2, dense: 4]"
    ).network
    quick, traced = (
        [(key, weight.node, weight.tensor.shape, weight.trainable) for key, weight in trace.weights.items()]
        for trace in (network.shape_trace, network.trace(training=True))
    )
    assert quick == traced
