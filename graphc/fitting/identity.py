"""Fingerprints of what decides a run's course, by which a checkpoint or a sweep's trial is known again."""

from collections.abc import Iterable
from typing import Any

from graphc.core.programs import feed
from graphc.core.state import State
from graphc_compiler.definition import spell
from graphc_runtime.data import Dataset
from graphc_runtime.storage.model_file import fingerprint
from graphc_runtime.typing import Arrays

STRETCHES = range(32)
"""The data is hashed in this many parts, so that several processes can share the reading."""

_FREE_TO_CHANGE = ("epochs", "threads")


def identity(state: State, dataset: Dataset, data_digests: list[str]) -> dict[str, str]:
    """A fingerprint of each thing that a resumed run must keep, under the name that a user knows it by."""
    network = state.spec.network
    # Only the options that were given count, so that a later release can add one and still resume this run.
    nodes = [repr((name, spell(n.layer), n.inputs, n.owner, n.frozen)) for name, n in network.nodes.items()]
    parts: dict[str, Any] = {
        "`nodes`": nodes,
        "`outputs`": network.outputs,
        **{f"`data.{key}`": part for key, part in state.spec.data.items()},
        **{f"`train.{key}`": part for key, part in state.settings.section.items() if key not in _FREE_TO_CHANGE},
        "the data": [dataset.preprocessing.to_json(), data_digests],
    }
    return {name: fingerprint(part, {}) for name, part in parts.items()}


def digests(dataset: Dataset, stretches: Iterable[int] = STRETCHES) -> list[str]:
    """Of the training and validation rows. An array that both use is read once."""
    arrays = {}
    for number, split in enumerate(filter(None, [dataset.train, dataset.validation])):
        arrays[f"rows {number}"] = split.row_numbers()
        for name, array in feed(split).items():
            if not any(array is known for known in arrays.values()):
                arrays[f"{number} {name}"] = array
    return [fingerprint(None, _stretch(arrays, number)) for number in stretches]


def _stretch(arrays: Arrays, number: int) -> Arrays:
    count = len(STRETCHES)
    return {name: x[len(x) * number // count : len(x) * (number + 1) // count] for name, x in arrays.items()}
