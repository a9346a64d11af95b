import json
import re
import subprocess
import sys

import pytest

import graphc as gc
from graphc_compiler.display import dot, mermaid, table, to_json
from graphc_compiler.spec import parse_spec
from support.commands import graphc
from support.names import HOSTILE, shown
from support.specs import spec_of

MNIST = """\
name: mnist
nodes:
  - input: {name: images, shape: [784]}
  - dense: {units: 128, activation: relu}
  - dense: 10
  - activation: softmax
"""
BLOCKS = """
    blocks:
      inner: [dense: 4]
      residual: [inner: {repeat: 2}, add: {from: [in, inner_0]}]
    nodes:
      - input: {name: x, shape: [4]}
      - residual: {repeat: 3}
      - dense: {name: a, units: 4, frozen: true}
      - dense: {share: a}
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "mnist.yaml").write_text(MNIST)
    return tmp_path / "mnist.yaml"


def test_the_table(path):
    assert graphc("display", path).stdout.splitlines() == [
        "mnist",
        "",
        "Layer           Inputs   Output shape  Options     Parameters    FLOPs",
        "--------------  -------  ------------  ----------  ----------  -------",
        "images (input)           (batch, 784)                       0        0",
        "dense_0         images   (batch, 128)  units: 128     100,480  200,832",
        "relu_0          dense_0  (batch, 128)                       0      128",
        "dense_1         relu_0   (batch, 10)   units: 10        1,290    2,570",
        "softmax_0       dense_1  (batch, 10)                        0       51",
        "",
        "Parameters: 101,770 (407,080 bytes)",
        "FLOPs: 203,581 to predict one example",
        "Training memory: about 1.8 MB, with adam and batches of 32",
    ]


def test_the_batch_and_the_optimizer_decide_training_memory(path):
    assert "(64, 128)" in graphc("display", path, "--batch", 64).stdout
    summary = graphc("display", path, "--format", "json", "--batch", 64, "--set", "train.optimizer=sgd").json
    assert summary["training_bytes"] == 4 * (2 * 101_770 + 64 * (784 + 2 * (128 + 128 + 10 + 10)))
    assert summary["nodes"][1]["weights"] == {"kernel": [784, 128], "bias": [128]}


def test_a_model_file_shows_as_its_spec_does(path):
    gc.load(path).save(path.with_suffix(".safetensors"))
    assert graphc("display", path.with_suffix(".safetensors")).stdout == graphc("display", path).stdout


def test_sizes_that_wait_for_data_are_marked():
    spec = spec_of("nodes: [input, dense: 8, relu, dense: 4, dense: auto]")
    nodes = json.loads(to_json(spec))["nodes"]
    assert [node["shape"] for node in nodes] == [[None], [8], [8], [4], [None]]
    assert [node["parameters"] for node in nodes] == [0, None, 0, 36, None]
    assert "(batch, ?)" in table(spec)


def test_shared_weights_count_once():
    summary = json.loads(to_json(spec_of(BLOCKS)))
    assert (summary["parameters"], summary["trainable_parameters"]) == (7 * 20, 6 * 20)


def test_a_loop_counts_every_step():
    short, long = (json.loads(to_json(spec_of(f"nodes: [input: {{shape: [{n}, 8]}}, lstm: 16]"))) for n in (10, 20))
    assert long["flops"] == pytest.approx(2 * short["flops"], rel=0.01)
    assert short["flops"] == pytest.approx(10 * 2 * (8 + 16) * 4 * 16, rel=0.15)


def test_mermaid_boxes_blocks_and_folds_repeats():
    assert mermaid(spec_of(BLOCKS)).splitlines() == [
        "graph TD",
        '  n0[/"x (input)<br>(batch, 4)"/]',
        '  subgraph b0["residual_0 (residual) x 3"]',
        '    subgraph b1["inner_0 (inner) x 2"]',
        '      n1["dense_0 (dense)<br>(batch, 4)"]',
        "    end",
        '    n2["add_0 (add)<br>(batch, 4)"]',
        "  end",
        '  n3["a (dense)<br>(batch, 4)<br>frozen"]',
        '  n4["dense_0 (dense)<br>(batch, 4)<br>shares a<br>frozen"]',
        "  n0 --> n1",
        "  n0 --> n2",
        "  n1 --> n2",
        "  n2 --> n3",
        "  n3 --> n4",
    ]


def test_dot_has_the_same_boxes_and_edges():
    text = dot(spec_of(BLOCKS))
    assert text.count("subgraph cluster_") == 2
    assert re.findall(r"(\w+) -> (\w+)", text) == re.findall(r"(\w+) --> (\w+)", mermaid(spec_of(BLOCKS)))


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(name):
    spec = parse_spec({"name": name, "nodes": [{"input": {"name": name, "shape": [1]}}]}, "model")
    (label,) = re.fullmatch(r'graph TD\n  n0\[/"((?:[\w ().]|#\d+;)*)<br>\(batch, 1\)"/\]', mermaid(spec)).groups()
    assert re.sub(r"#(\d+);", lambda match: chr(int(match[1])), label.replace("#8288;", "")) == f"{shown(name)} (input)"
    string = r'"(?:[^"\\\n]|\\[\\"n])*"'
    assert re.fullmatch(rf"digraph {string} {{\n.*\n  n0 \[label={string}, shape=parallelogram\];\n}}", dot(spec))
    assert f"{shown(name)} (input)" in table(spec)
    assert table(spec).replace("\n", "").isprintable()
    assert json.loads(to_json(spec))["nodes"][0]["name"] == name


def test_check_goes_through_every_spec_and_can_answer_in_json(path):
    (bad := path.with_name("bad.yaml")).write_text("nodes:\n  - input\n  - dense: 0\n")
    outcome = graphc("check", bad, path)
    assert (outcome.status, outcome.stdout) == (1, f"{bad}: 1 error\n{path}: ok\n")
    (found,) = json.loads(graphc("check", bad, "--json").stdout)["diagnostics"]
    assert (found["file"], found["line"], found["column"], found["code"]) == (str(bad), 3, 12, "invalid-value")


def test_what_is_slow_to_import_is_imported_only_where_needed(path):
    script = f"""
import contextlib, sys
from graphc.commands import main
from graphc_compiler.spec import load_spec
load_spec({str(path)!r}).network.trace()
for arguments in (["check", {str(path)!r}], ["display", {str(path)!r}], ["schema"]):
    with contextlib.suppress(SystemExit):
        main(arguments)
assert not {{"networkx", "numba", "llvmlite", "duckdb"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
