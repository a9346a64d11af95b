"""docs/layers.md is generated from the definitions. Run with UPDATE_SNAPSHOTS=1 to write it anew."""

import json
import os
from pathlib import Path

from graphc_compiler import limits
from graphc_compiler.layers.activations import activations
from graphc_compiler.layers.initializers import initializer
from graphc_compiler.layers.scope import Layer, layer
from graphc_compiler.spec.schema.generation import describe, options_schema

DOCS = Path(__file__).parents[2] / "docs"
SPECS_PAGE = (DOCS / "specs.md").read_text()

INTRODUCTION = """\
# Layers

<!-- Generated from the definitions: UPDATE_SNAPSHOTS=1 pytest tests/spec/test_docs.py -->

Each layer has a name in specs and a class in Python. Its first option can stand alone, as in `dense: 10` or
`gc.Dense(10)`. Every node also takes `name`, `from`, `share` and `frozen`: see [Specs](specs.md).
[How the layers behave](layer-behavior.md) gives parameter shapes, padding and masks.
"""


def own_options(definition):
    schema = options_schema(definition)
    common = options_schema(Layer)["properties"]
    for name, option in schema["properties"].items():
        if option != common.get(name):
            default = f"`{json.dumps(option['default']).replace(chr(34), '')}`" if "default" in option else ""
            yield name, option, "required" if name in schema.get("required", ()) else default


def layer_section(kind, definition):
    rows = [
        f"| `{name}` | {describe(option)} | {default} | {option['description']} |"
        for name, option, default in own_options(definition)
    ]
    table = ["| Option | Value | Default | Meaning |", "|---|---|---|---|", *rows, ""] if rows else []
    return [f"## {kind}", "", f"`gc.{definition.__name__}`. {options_schema(definition)['description']}", "", *table]


def family_table(family):
    lines = ["| Name | Meaning | Options |", "|---|---|---|"]
    for kind, definition in family.kinds.items():
        options = [
            f"`{name}` ({'; '.join(filter(None, [describe(option), default]))}): {option['description']}"
            for name, option, default in own_options(definition)
        ]
        lines.append(f"| `{kind}` | {options_schema(definition)['description']} | {'<br>'.join(options)} |")
    return lines


def layers_page():
    layers = {kind: cls for kind, cls in sorted(layer.kinds.items()) if kind not in activations.kinds}
    layers = {kind: cls for kind, cls in layers.items() if cls.__module__.startswith("graphc_compiler.")}
    contents = ", ".join(f"[{kind}](#{kind})" for kind in [*layers, "activations", "initializers"])
    return "\n".join(
        [
            INTRODUCTION,
            contents,
            "",
            *(line for kind, definition in layers.items() for line in layer_section(kind, definition)),
            "## Activations",
            "",
            "An activation is a node (`- relu`, `- leaky_relu: 0.2`, `- activation: {function: elu, alpha: 2}`) or the",
            '`activation` option of a layer. In Python it is `gc.Activation("relu")`, or a class such as `gc.ReLU()`.',
            "",
            *family_table(activations),
            "",
            "## Initializers",
            "",
            "Written as in `kernel_initializer: he_normal` or `kernel_initializer: {normal: {std: 0.1}}`.",
            "A kernel's fan-in and fan-out are its last two axes, each times the size of its window.",
            "",
            *family_table(initializer),
            "",
        ]
    )


def test_the_layer_reference_is_current():
    if os.environ.get("UPDATE_SNAPSHOTS"):
        (DOCS / "layers.md").write_text(layers_page())
    assert (DOCS / "layers.md").read_text() == layers_page()


def test_the_manual_states_each_limit():
    for name in filter(str.isupper, vars(limits)):
        assert f"| {getattr(limits, name):,} |" in SPECS_PAGE
