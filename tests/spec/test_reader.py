import pickle

import pytest
import yaml

from graphc_compiler.spec import SpecError, load_spec, parse_spec
from support.specs import errors_of, outline, spec_of

PLAIN = """\
name: café
nodes:
  - input: {shape: [4]}  # four
  - dense: 3
train:
  epochs: 2
"""


@pytest.mark.parametrize(("text", "value"), [("1e-3", 1e-3), ("1.0e3", 1e3), (".5", 0.5), ("010", 10), ("0x10", 16)])
def test_numbers_follow_yaml_1_2(text, value):
    expected = {"optimizer": {"adam": {"learning_rate": value}}}
    assert spec_of(f"nodes: [input]\ntrain: {{optimizer: {{adam: {text}}}}}").train == expected
    assert spec_of("nodes: [input]", f"train.optimizer.learning_rate={text}").train == expected


def test_names_keep_their_written_text_wherever_the_spec_goes():
    names = ["no", "on", "NO", "010", "1:30", "1.10", "1e3", "True", "null", "2024-13-01", "7", "$price"]
    spec = spec_of(f"""
        nodes:
          - input: {{name: 007, shape: [1]}}
          - relu: {{from: 007}}
        data:
          features: [{", ".join(names[:-1])}, $$price]
          positive: 1.0
        train: {{class_weights: {{01: 2, true: 1}}}}
    """)
    for copy in (spec, spec_of(spec.to_yaml()), parse_spec(spec.to_json(), "model"), pickle.loads(pickle.dumps(spec))):
        assert copy.data == {"features": names, "positive": "1.0"}
        assert copy.train == {"class_weights": {"01": 2, "true": 1}}
        assert copy.network.nodes["relu_0"].inputs == ("007",)
    assert yaml.safe_load(spec.to_yaml()) == spec.to_json()
    assert spec.replace(data={"target": "$price"}).data == {"target": "$price"}


def test_a_duplicate_key_gives_both_lines():
    (found,) = errors_of("nodes: [input]\ntrain:\n  epochs: 5\n  seed: 1\n  epochs: 50")
    assert [label.span.line + 1 for label in found.labels] == [5, 3]


def test_a_merge_can_be_overridden():
    spec = spec_of("""
        nodes:
          - input: {shape: [2]}
          - dense: &hidden {units: 8, activation: relu}
          - dense: {<<: *hidden, units: 3}
    """)
    assert spec.network.graph.nodes["relu_1"]["shape"] == (3,)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(encoding, newline):
    assert spec_of(PLAIN.replace("\n", newline).encode(encoding)).to_json() == spec_of(PLAIN).to_json()
    (found,) = errors_of(PLAIN.replace("3", "0").replace("\n", newline).encode(encoding))
    assert str(found.span).endswith("spec.yaml:4:12")
    assert "4 |   - dense: 0\n" in str(found)


def test_another_encoding_is_refused_at_its_place():
    (found,) = errors_of(PLAIN.encode("cp1252"))
    assert str(found.span).endswith(":1:10")
    assert "UTF-8" in found.help


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "absent.yaml", tmp_path):
        with pytest.raises(SpecError, match="cannot read the spec"):
            load_spec(path)


def test_what_yaml_cannot_know_is_settled_by_the_schema():
    spec = spec_of("""
        nodes: [input: {shape: 4}]
        data: {missing: -200, ignore: id, validation: null}
        train: {epochs: 1e3, metrics: auc, losses: {input_0: {huber: 2}}}
    """)
    assert spec.network.inputs["input_0"].shape == (4,)
    assert spec.data == {"missing": ["-200"], "ignore": ["id"]}
    assert spec.train == {"epochs": 1000, "metrics": ["auc"], "losses": {"input_0": {"loss": {"huber": {"delta": 2}}}}}
    assert type(spec.train["epochs"]) is int


def test_each_spelling_means_the_same():
    spellings = [
        "leaky_relu: 0.2",
        "leaky_relu: {alpha: 0.2}",
        "activation: {leaky_relu: 0.2}",
        "activation: {function: leaky_relu, alpha: 0.2}",
    ]
    expected = outline(spec_of("nodes: [input, dense: {units: 2, activation: {leaky_relu: 0.2}}]"))[0][-1]
    for spelling in spellings:
        assert outline(spec_of(f"nodes: [input, dense: 2, {spelling}]"))[0][-1] == expected
