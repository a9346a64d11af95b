"""Specs: documents, in YAML or built in Python, that describe a network, its data and its training.

A document is read once, in this order:

1. `document/` parses YAML, or `builder` records Python's nodes, as values that know where they were written.
2. `overrides` applies each `--set`.
3. `reading` checks the document against `schema/`, turns its `nodes/` into a network, and checks their `consistency`.
4. `spec` holds the result. Sizes from the data and new sections change what it holds, and not the document.

`writing` makes a document of what a Spec holds, and `lints` warns of what is valid but unlikely to be meant.
"""

import graphc_compiler.layers.catalog  # noqa: F401 (registers the built-in layers)
from graphc_compiler.diagnostics import SpecError
from graphc_compiler.spec.builder import build_spec, check_data, check_train
from graphc_compiler.spec.schema.sections import train_with_defaults
from graphc_compiler.spec.spec import Spec, load_spec, parse_spec

__all__ = ["Spec", "SpecError", "build_spec", "load_spec", "parse_spec"]
__all__ += ["check_data", "check_train", "train_with_defaults"]
