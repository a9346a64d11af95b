import pickle

import pytest

from graphc_compiler.spec import SpecError, train_with_defaults
from support.specs import errors_of, outline, spec_of

SPEC = """
    vars: {width: 8}
    blocks:
      wide: {vars: {units: 16}, nodes: [dense: {units: $units, activation: relu}]}
    nodes:
      - input: {name: in.put, shape: [4]}
      - dense: &shared {units: $width}
      - activation: leaky_relu
      - dense: *shared
      - wide: 32
      - dense: 3
    train: {optimizer: {sgd: 0.1}}
"""


@pytest.mark.parametrize(
    ("assignment", "old", "new"),
    [
        ("vars.width=5", "width: 8", "width: 5"),
        ("nodes.dense_1.units=5", "*shared", "5"),
        ("nodes.dense_2.activation=softmax", "dense: 3", "dense: {units: 3, activation: softmax}"),
        (
            "nodes.dense_2.kernel_initializer.normal.std=2",
            "dense: 3",
            "dense: {units: 3, kernel_initializer: {normal: 2}}",
        ),
        ("nodes.in.put.shape=[2, 3]", "[4]", "[2, 3]"),
        ("nodes.in.put.shape.0=6", "[4]", "[6]"),
        ("nodes.leaky_relu_0.alpha=0.5", "activation: leaky_relu", "leaky_relu: 0.5"),
        ("nodes.leaky_relu_0.function=tanh", "activation: leaky_relu", "tanh"),
        ("nodes.wide_0.repeat=2", "wide: 32", "wide: {units: 32, repeat: 2}"),
        ("blocks.wide.nodes.dense_0.activation=null", ", activation: relu", ""),
        ("train.optimizer=adam", "{sgd: 0.1}", "adam"),
        ("train.optimizer={adam: 1e-3}", "{sgd: 0.1}", "{adam: 0.001}"),
        ("train.optimizer.adam.learning_rate=1e-3", "{sgd: 0.1}", "{adam: 0.001}"),
        ("train.optimizer.sgd=1", "0.1", "1"),
        ("train.optimizer.momentum=0.9", "0.1", "{learning_rate: 0.1, momentum: 0.9}"),
        ("train.epochs=$width", "{optimizer", "{epochs: 8, optimizer"),
        ("data.positive=>50K", "train:", "data: {positive: '>50K'}\n    train:"),
        ("data.target=no", "train:", "data: {target: 'no'}\n    train:"),
        ("data.train=C:\\a #1.csv", "train:", "data: {train: 'C:\\a #1.csv'}\n    train:"),
    ],
)
def test_an_override_equals_an_edit(assignment, old, new):
    overridden = spec_of(SPEC, assignment)
    assert outline(overridden) == outline(spec_of(SPEC.replace(old, new))) != outline(spec_of(SPEC))
    assert outline(spec_of(overridden.to_yaml())) == outline(overridden)


@pytest.mark.parametrize(
    ("assignment", "column", "words"),
    [
        ("train.epoch=3", 1, "did you mean `epochs`"),
        ("train.epochs=many", 14, "must be a whole number"),
        ("vars.widht=3", 1, "did you mean `width`"),
        ("nodes.dense_7.units=3", 1, "there is no node `dense_7`"),
        ("nodes.dense_0.unit=3", 1, "did you mean `units`"),
        ("nodes.dense_0=3", 1, "name the option"),
        ("train.metrics=[auc", 15, "not valid YAML"),
        ("epochs=3", 1, "set `train.epochs`"),
        ("width=3", 1, "set `vars.width`"),
        ("dense_0.units=3", 1, "set `nodes.dense_0.units`"),
        ("train.epochs", 1, "expected KEY=VALUE"),
    ],
)
def test_a_bad_override_is_pointed_at(assignment, column, words):
    (found,) = errors_of(SPEC, assignment)
    assert f"--set:1:{column}" in map(str, (label.span for label in found.labels))
    assert words in str(found)
    assert assignment in str(found)


def test_a_replaced_section_is_checked_and_reads_back():
    spec = spec_of(SPEC)
    replaced = spec.replace(train={"optimizer": {"adam": 0.1}, "record": "dense_0.bias"}, data={"target": "$price"})
    assert replaced.network is spec.network
    assert outline(spec_of(replaced.to_yaml())) == outline(replaced)
    with pytest.raises(SpecError, match="there is no parameter"):
        spec.replace(train={"record": ["dense_9.bias"]})


def test_what_a_replaced_section_leaves_alone_keeps_its_variables_and_its_place():
    spec = spec_of(SPEC, "train.batch_size=$width", "train.early_stopping=true")
    replaced = spec.replace(train={**spec.train, "early_stopping": 1})
    assert replaced.span("train", "optimizer") == spec.span("train", "optimizer")
    assert replaced.span("train", "early_stopping").line is None
    assert repr(replaced.overridden(["vars.width=5"]).train) == repr({**replaced.train, "batch_size": 5})


def test_a_pickled_spec_is_a_plain_document():
    spec = spec_of(SPEC).replace(train={"epochs": 2})
    packed = pickle.dumps(spec)
    assert (packed.count(b"graphc"), b"pathlib" in packed) == (1, False)
    copy = pickle.loads(packed)
    assert (outline(copy), copy.to_json(), copy.folder) == (outline(spec), spec.to_json(), spec.folder)


def test_defaults_fill_in_only_what_a_train_section_leaves_out():
    expected = {"optimizer": "adam", "batch_size": 32, "epochs": 3, "seed": 0, "shuffle": True}
    assert train_with_defaults({"epochs": 3}) == expected
