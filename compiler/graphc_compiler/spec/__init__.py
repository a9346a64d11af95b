"""Specs: from YAML or Python to a checked network.

reader or builder -> located values -> overrides -> bodies (variables, options, edges) -> nodes -> shapes -> Spec
"""

import graphc_compiler.layers.catalog  # noqa: F401 (registers the built-in layers)
from graphc_compiler.diagnostics import SpecError
from graphc_compiler.network.network import Network
from graphc_compiler.network.sizing import InputFacts
from graphc_compiler.spec.builder import build_spec, check_data, check_train
from graphc_compiler.spec.nodes import Node
from graphc_compiler.spec.parse import Spec, load_spec, parse_spec

__all__ = [
    "InputFacts",
    "Network",
    "Node",
    "Spec",
    "SpecError",
    "build_spec",
    "check_data",
    "check_train",
    "load_spec",
    "parse_spec",
]
