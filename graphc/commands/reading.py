"""Reads a spec for the commands that only look at a network, without importing what running one needs."""

from collections.abc import Sequence
from pathlib import Path

from graphc_compiler.spec import Spec, load_spec
from graphc_runtime.storage.model_file import is_model_file


def read_spec(path: Path, overrides: Sequence[str]) -> Spec:
    """From YAML, or the one inside a model file."""
    if is_model_file(path):
        from graphc.state.serialization import read_model

        return read_model(path, overrides).spec
    return load_spec(path, overrides)
