import dataclasses
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import graphc as gc
from graphc_compiler.layers.scope import layer
from graphc_compiler.objective import optimizer
from graphc_compiler.objective.schedules import schedule
from graphc_compiler.spec import SpecError, build_spec, check_train
from support.specs import outline, spec_of


def same(net, text):
    built = build_spec(net)
    assert outline(built) == outline(spec_of(text)) == outline(spec_of(built.to_yaml()))


def test_a_chain_makes_the_graph_of_its_yaml():
    net = gc.Input("images", shape=[784]) >> gc.Dense(128, activation="relu") >> gc.Dense(np.int64(10))
    same(
        net >> gc.Activation("softmax"),
        "nodes: [input: {name: images, shape: [784]}, dense: {units: 128, activation: relu}, dense: 10, softmax]",
    )


def test_branches_several_inputs_and_named_outputs():
    a, b = gc.Input("a", shape=(2,)), gc.Input("b", shape=(2,))
    tower = gc.Dense(3, activation=gc.LeakyReLU(0.2), name="tower")
    joined = gc.Subtract()(tower(b), tower(a))
    same(
        {"price": joined >> gc.Dense(1, frozen=True), "kind": gc.Dense(2)(joined)},
        """
        nodes:
          - input: {name: a, shape: [2]}
          - input: {name: b, shape: [2]}
          - dense: {name: tower, units: 3, activation: {leaky_relu: {alpha: 0.2}}}
          - dense: {share: tower, from: a}
          - subtract: {from: [tower, dense_0]}
          - dense: {name: price, units: 1, frozen: true}
          - dense: {name: kind, units: 2, from: subtract_0}
        outputs: [price, kind]
        """,
    )


@gc.block
def residual(x, units=8):
    return gc.Add()(x, x >> gc.Dense(units, activation="gelu") >> gc.Dense(4))


def test_blocks_repeat_share_and_freeze():
    first = residual(repeat=2, name="first")
    head = gc.Block("head", gc.Dropout(0.1) >> gc.Dense(1), frozen=True)
    same(
        gc.Input(shape=[4]) >> first >> first >> residual(units=5, name="narrow") >> head,
        """
        blocks:
          residual:
            vars: {units: 8}
            nodes: [dense: {units: $units, activation: gelu}, dense: 4, add: {from: [in, dense_1]}]
          head: [dropout: 0.1, dense: 1]
        nodes:
          - input: {shape: [4]}
          - residual: {name: first, repeat: 2}
          - residual: {share: first}
          - residual: {name: narrow, units: 5}
          - head: {frozen: true}
        """,
    )


def test_names_that_look_like_variables_or_numbers_stay_text():
    x = gc.Input("$x", shape=[1])
    hidden = x >> gc.Dense(1, name="1e3")
    spec = build_spec([gc.Add(name="$$y")(x, hidden), hidden])
    assert spec.network.nodes["$$y"].inputs == ("$x", "1e3")
    assert list(spec.network.outputs) == ["$$y", "1e3"]
    assert outline(spec_of(spec.to_yaml())) == outline(spec)


def test_errors_point_at_the_users_line_and_expression():
    x = gc.Input(shape=[4])
    line = inspect.currentframe().f_lineno
    wide = x >> gc.Dense(8) >> gc.Dropout(1.0) >> gc.Dense(5)
    net = gc.Add()(x, wide)
    with pytest.raises(SpecError) as caught:
        build_spec(net)
    rate, mismatch = caught.value.diagnostics
    assert str(rate.span) == f"{__file__}:{line + 1}:32"
    assert " " * 32 + "^" * len("gc.Dropout(1.0)") in str(rate)
    assert str(mismatch.span).startswith(f"{__file__}:{line + 2}:")
    assert "(batch, 4)" in str(mismatch) and "(batch, 5)" in str(mismatch)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: gc.Dense(3, activaton="relu"), "did you mean `activation`"),
        (lambda x: gc.Activation("ReLU"), "did you mean `relu`"),
        (lambda x: gc.Dense(3)(np.ones(4)), "a layer is applied to nodes"),
        (lambda x: gc.Dense(3) >> gc.Dense(2), "start from an input"),
        (lambda x: x >> gc.Dense(3, kernel_initializer=np.ones), "cannot hold a value of type"),
        (lambda x: x >> gc.Block("leaky", lambda y: gc.Add()(x, y)), "reads a node from outside"),
        (lambda x: x >> (inner := gc.Dense(4)) >> gc.Block("twin", inner), "both in a block and elsewhere"),
        (lambda x: x >> gc.Input(), "reads no other node"),
        (lambda x: gc.Add()(), "was given none"),
        (lambda x: x + 1, "is applied to nodes"),
        (lambda x: gc.Embedding(1000, 64), "only `size` by position"),
        (lambda x: gc.Conv(1, 32, 3), "only `filters` and `kernel_size` by position"),
        (lambda x: gc.Dense(), "`Dense` needs `units`"),
        (lambda x: gc.Dense(3, units=4), "given `units` twice"),
        (lambda x: gc.Adam(lr=0.1), "did you mean `learning_rate`"),
        (lambda x: x >> gc.Flatten, r"gc.Flatten\(\)"),
        (lambda x: dict.fromkeys("ab", x), "two names"),
    ],
)
def test_mistakes(mistake, words):
    with pytest.raises(gc.GraphcError, match=words):
        build_spec(mistake(gc.Input(shape=[4])))


def test_operators_are_the_layers_of_those_names():
    a, b = gc.Input("a", shape=[2]), gc.Input("b", shape=[2])
    assert outline(build_spec((a - b) * a + b)) == outline(
        build_spec(gc.Add()(gc.Multiply()(gc.Subtract()(a, b), a), b))
    )


def test_a_definition_is_all_that_a_public_class_needs():
    built_in = [cls for family in (layer, optimizer, schedule) for cls in family.kinds.values()]
    built_in = [cls for cls in built_in if cls.__module__.startswith("graphc")]
    assert [getattr(gc, cls.__name__) for cls in built_in] == built_in


def test_a_definition_acts_as_a_frozen_dataclass():
    adam = gc.Adam(0.1, epsilon=1e-6)
    assert dataclasses.replace(adam, learning_rate=1) == gc.Adam(1, epsilon=1e-6) != gc.AdamW(1, epsilon=1e-6)
    assert pickle.loads(pickle.dumps(adam)) == adam
    assert repr(adam) == "Adam(learning_rate=0.1, epsilon=1e-06)"
    assert str(inspect.signature(gc.Dropout)) == "(rate=0.5, *, name=None, share=None, frozen=False)"
    with pytest.raises(dataclasses.FrozenInstanceError):
        adam.learning_rate = 1


def test_keywords_of_fit_are_checked_as_a_train_section():
    keywords = {
        "optimizer": gc.SGD(0.5),
        "metrics": ("auc",),
        "epochs": np.int32(2),
        "init_from": Path("a"),
        "seed": None,
    }
    expected = {"optimizer": {"sgd": {"learning_rate": 0.5}}, "metrics": ["auc"], "epochs": 2, "init_from": "a"}
    assert check_train(keywords) == expected
    with pytest.raises(SpecError, match=r"test_builder.py(.|\n)*did you mean `epochs`"):
        check_train({"epoch": 3})
