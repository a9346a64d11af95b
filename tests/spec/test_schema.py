import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from graphc.recipes.writing import SCHEMA
from graphc_compiler.spec import load_spec
from support.commands import graphc


@pytest.fixture(scope="module")
def validator():
    return jsonschema.Draft202012Validator(graphc("schema").json)


def test_the_copy_in_the_package_is_current():
    # In a process of its own, since other tests register layers.
    printed = subprocess.run([sys.executable, "-m", "graphc", "schema"], capture_output=True, check=True).stdout
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SCHEMA.write_bytes(printed)
    is_current = SCHEMA.read_bytes().splitlines() == printed.splitlines()
    assert is_current, "write it anew with UPDATE_SNAPSHOTS=1 pytest tests/spec/test_schema.py"


def test_it_is_a_valid_schema(validator):
    validator.check_schema(validator.schema)


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("specs/*.yaml")), ids=lambda path: path.name)
def test_it_accepts_the_specs_that_ship(validator, path):
    validator.validate(load_spec(path).to_json())


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("nodes: [input, relu, flatten: {}, dense: auto, dense: {share: dense_0}, activation: softmax]", True),
        ("nodes: [input: x, activation: {function: elu, alpha: 2}, add: {from: [x, elu_0]}, reshape: [1, -1]]", True),
        ("{vars: {n: 1}, blocks: {b: [relu]}, nodes: [input, dense: $n, b: {repeat: $n}]}", True),
        (
            "{nodes: [input], train: {optimizer: {adam: 0.1}, metrics: auc, losses: {a: huber}}, data: {positive: 1}}",
            True,
        ),
        ("nodes: [input, dense: 0]", False),
        ("nodes: [input, dens: 3]", False),
        ("nodes: [input, dense: {unit: 3}]", False),
        ("nodes: [input, dense: {units: 3, activation: rellu}]", False),
        ("nodes: [input, dropout: 1.0]", False),
        ("{nodes: [input], train: {optimizer: {adam: {lr: 0.1}}}}", False),
        ("{nodes: [input], data: {split: random}}", False),
        ("name: no nodes", False),
    ],
)
def test_it_tells_right_from_wrong(validator, text, valid):
    assert validator.is_valid(yaml.safe_load(text)) == valid
