"""Specs from text, and their networks run in the interpreter."""

import tempfile
import textwrap
from pathlib import Path

import pytest

from graphc_compiler.ir.interpreter import interpret
from graphc_compiler.spec import SpecError, load_spec


def spec_of(text, *overrides):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "spec.yaml")
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return load_spec(path, overrides)


def errors_of(text, *overrides):
    with pytest.raises(SpecError) as caught:
        spec_of(text, *overrides)
    return caught.value.diagnostics


def outline(spec):
    """Everything that decides what a network computes."""
    network = spec.network
    nodes = [(node.name, node.layer, node.inputs, node.owner, node.frozen) for node in network.nodes.values()]
    return nodes, network.outputs, spec.data, spec.train


def run(spec, weights=None, training=False, step=0, **data):
    """Each output's values."""
    trace = spec.network.trace(training=training)
    given = {"data": data, "weight": weights or spec.network.initial_weights(0), "scalar": {"step": step}}
    values = interpret(trace.outputs.values(), given)
    return {name: values[tensor] for name, tensor in trace.outputs.items()}
