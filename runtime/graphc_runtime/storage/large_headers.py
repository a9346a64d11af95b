"""Keeps a file within the 100 MB that safetensors allows for its header, by moving what is large into arrays.

The header holds the file's JSON description and an entry for each array, and either can grow too large.
"""

import json
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.typing import Arrays

MOST_BYTES = 30_000_000
"""The limit for the description, whose size quoting can double, and also for the arrays' entries."""

_BYTES_PER_ENTRY = 200  # beside its name, for a type, a shape and offsets
_DESCRIPTION, _PACKED = "description", "packed arrays"  # any other array's name has a dot or a slash


def move_out(description: Mapping[str, Any], arrays: Arrays) -> Arrays | None:
    """Arrays that hold the description too, and are few enough to list. None if all of it fits a header as it is."""
    index = None
    if len(json.dumps(list(arrays))) + _BYTES_PER_ENTRY * len(arrays) > MOST_BYTES:
        index = [(name, array.dtype.str, array.shape, array.nbytes) for name, array in arrays.items()]
        arrays = {_PACKED: np.concatenate([array.reshape(-1).view(np.uint8) for array in arrays.values()])}
    text = json.dumps([description, index]).encode()
    return {**arrays, _DESCRIPTION: np.frombuffer(text, np.uint8)} if index or len(text) > MOST_BYTES else None


def move_back(arrays: dict[str, NDArray[Any]]) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    description, index = json.loads(arrays.pop(_DESCRIPTION).tobytes())
    if index:
        parts = np.split(arrays.pop(_PACKED), list(accumulate(size for *_, size in index[:-1])))
        for (name, dtype, shape, _), part in zip(index, parts, strict=True):
            arrays[name] = part.copy().view(dtype).reshape(shape)
    return dict(description), arrays
