"""Hashes of what decides a run's results. They tell whether a checkpoint or a sweep's trial can be reused."""

from collections.abc import Iterable
from typing import Any

from graphc.programs import feed
from graphc.state import ModelState
from graphc_compiler.definition import config_of
from graphc_runtime.data import Dataset
from graphc_runtime.storage.model_file import fingerprint
from graphc_runtime.typing import Arrays

PIECES = range(32)
"""The data is hashed in this many pieces, so that several processes can share the reading."""

_FREE_TO_CHANGE = ("epochs", "threads", "device", "log")


def run_fingerprints(state: ModelState, preprocessing: Any, of_data: list[str]) -> dict[str, str]:
    """A fingerprint of each thing that a resumed run must keep, under the name that a user knows it by.

    `preprocessing` is in the form that the checkpoint stores.
    """
    network = state.spec.network
    # Only the options that were given count, so that a later release can add one and still resume this run.
    nodes = [repr((name, config_of(n.layer), n.inputs, n.owner, n.frozen)) for name, n in network.nodes.items()]
    parts: dict[str, Any] = {
        "`nodes`": nodes,
        "`outputs`": network.outputs,
        **{f"`data.{key}`": part for key, part in state.spec.data.items()},
        **{f"`train.{key}`": part for key, part in state.config.section.items() if key not in _FREE_TO_CHANGE},
        "the data": [preprocessing, of_data],
    }
    return {name: fingerprint(part, {}) for name, part in parts.items()}


def data_fingerprints(dataset: Dataset, pieces: Iterable[int] = PIECES) -> list[str]:
    """A hash for each of these pieces of the training and validation data. An array that both use is read once."""
    arrays = {}
    for number, split in enumerate(filter(None, [dataset.train, dataset.validation])):
        arrays[f"rows {number}"] = split.row_numbers()
        for name, array in feed(split).items():
            if not any(array is known for known in arrays.values()):
                arrays[f"{number} {name}"] = array
    return [fingerprint(None, _piece(arrays, number)) for number in pieces]


def _piece(arrays: Arrays, number: int) -> Arrays:
    count = len(PIECES)
    return {name: x[len(x) * number // count : len(x) * (number + 1) // count] for name, x in arrays.items()}
