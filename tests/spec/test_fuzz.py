"""Whatever it is fed, the reader gives a spec or a SpecError. GRAPHC_FUZZ sets how many cases each test tries."""

import json
import os
import re
from pathlib import Path

import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from graphc_compiler import display
from graphc_compiler.definition import options_of
from graphc_compiler.layers.scope import layer
from graphc_compiler.network import InputFacts
from graphc_compiler.spec import SpecError, parse_spec
from graphc_compiler.spec.lints import lint
from graphc_compiler.spec.schema.sections import DATA, SPEC, TRAIN
from support.specs import outline, spec_of

fuzz = settings(
    max_examples=int(os.environ.get("GRAPHC_FUZZ", "100")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

RICH = """\
name: rich
vars: {width: 4, act: relu}
blocks:
  residual:
    vars: {units: $width}
    nodes:
      - dense: {units: $units, activation: $act}
      - dense: &update {name: update, units: $width, kernel_initializer: {normal: 0.1}}
      - add: {from: [in, update]}
nodes:
  - input: {name: x, shape: [6, 4]}
  - residual: {name: first, repeat: 2}
  - residual: {share: first, frozen: true}
  - activation: {function: leaky_relu, alpha: 0.1}
  - flatten
  - input: extra
  - concatenate: {name: both, from: [flatten_0, extra]}
  - dense: {name: y, units: auto, activation: softmax}
outputs: [y, both]
data: {train: a.csv, target: {y: label}, text: {note: {max_length: 5}}, missing: [-200], validation: 0.2}
train:
  optimizer: {adam: 1e-3}
  losses: {y: {loss: hinge, weight: 2}, both: huber}
  metrics: [accuracy, {top_k_accuracy: 2}]
  early_stopping: {patience: 2}
"""
SEEDS = [
    RICH,
    *re.findall(r"^=== .*?\n(.*?)^--- prints", Path(__file__).with_name("messages.txt").read_text(), re.M | re.S),
]
WORDS = sorted(
    {
        *layer.kinds,
        *(name for definition in layer.kinds.values() for name in options_of(definition)),
        *(key for section in (SPEC, DATA, TRAIN) for key in section["properties"]),
    }
)
COMMON = re.findall(r"[$\w]+", RICH)

words = st.sampled_from(COMMON) | st.sampled_from(WORDS)
scalars = words | st.integers(-2, 5) | st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3), max_leaves=4
)
fragments = words | st.sampled_from(
    [*"\t\n\r :-[]{},#&*!|>'\"$?%\0\ufeff\x85é", ": ", "- ", "<<: ", "*update", "---\n", "!!str "]
)


def exercise(read):
    try:
        spec = read()
        for view in (display.table, display.mermaid, display.dot, display.to_json):
            assert view(spec).replace("\n", "").isprintable()
        assert all(map(str, lint(spec)))
    except SpecError as failure:
        assert failure.diagnostics and str(failure).replace("\n", "").isprintable()
        return
    assert outline(spec_of(spec.to_yaml().encode())) == outline(spec)
    assert outline(parse_spec(json.loads(json.dumps(spec.to_json())), "model")) == outline(spec)
    try:
        facts = {name: InputFacts((3,), vocab_size=5) for name in spec.network.inputs}
        network = spec.resolve(facts, dict.fromkeys(spec.network.outputs, 2)).network
    except SpecError:
        return
    assert network.trace(training=True).outputs.keys() == network.outputs.keys()


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@fuzz
@given(
    st.sampled_from(SEEDS) | st.just(RICH),
    st.lists(st.tuples(st.integers(0, 999), st.integers(0, 8), fragments), max_size=3),
)
def test_edited_text(text, edits):
    for position, length, fragment in edits:
        position %= len(text) + 1
        text = text[:position] + fragment + text[position + length :]
    exercise(lambda: spec_of(text.encode()))


@fuzz
@given(st.lists(st.tuples(st.integers(0, 999), st.none() | words, values), min_size=1, max_size=3))
def test_edited_values(edits):
    document = yaml.safe_load(RICH.replace("1e-3", "0.001"))
    for position, other_key, value in edits:
        parent, key = (everywhere := list(places(document)))[position % len(everywhere)]
        parent[other_key if other_key and isinstance(parent, dict) else key] = value
    exercise(lambda: parse_spec(document, "model"))


@st.composite
def any_node(draw):
    kind = draw(st.sampled_from(sorted(layer.kinds)))
    small = (
        st.integers(-1, 4)
        | st.lists(st.integers(0, 3), max_size=3)
        | st.booleans()
        | st.sampled_from(["same", "causal", "auto"])
    )
    options = draw(st.dictionaries(st.sampled_from(list(options_of(layer.kinds[kind]))), small, max_size=2))
    required = {name: 2 for name, field in options_of(layer.kinds[kind]).items() if "MISSING" in repr(field.default)}
    return {kind: required | options | draw(st.sampled_from([{}, {"from": ["x", "x"]}]))}


@fuzz
@given(
    st.none() | st.lists(st.integers(1, 4), min_size=1, max_size=4),
    st.sampled_from([None, "int32"]),
    st.lists(any_node(), max_size=2),
)
def test_any_layer_on_any_shape(shape, dtype, nodes):
    exercise(lambda: parse_spec({"nodes": [{"input": {"name": "x", "shape": shape, "dtype": dtype}}, *nodes]}, "model"))


@fuzz
@given(
    st.sampled_from(SEEDS) | st.just(RICH),
    st.sampled_from(["", "nodes.", "train.", "blocks.residual.nodes."]),
    st.lists(words | st.just("dense_0"), min_size=1, max_size=3),
    st.lists(fragments, max_size=3),
)
def test_overrides(text, start, path, value):
    exercise(lambda: spec_of(text, f"{start}{'.'.join(path)}={''.join(value)}"))
