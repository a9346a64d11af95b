"""The record of the rows that a model has trained on, so that none of them is ever scored as held out."""

import base64
from collections.abc import Mapping
from enum import IntEnum
from typing import Any

import numpy as np
from msgspec import Struct

from graphc_runtime.typing import Array, Arrays

MOST_KEYS = 2**18
"""About how many keys each part keeps. Past that, it keeps only the lowest, which are a fair sample."""
_ALL = 2**64 - 1
_MOST_PIECES = 256
_NONE = np.empty(0, np.uint64)


class Past(IntEnum):
    """What a model has done with a row. A group of rows takes the greatest of its members'."""

    NOTHING = 0
    TESTED = 1
    VALIDATED = 2
    TRAINED = 3


class SeenRows(Struct, frozen=True):
    """Rows are known by the keys of `identity`."""

    trained: tuple[Array, ...] = ()
    """From every fit. The pieces are merged only now and then, so that a loop of short fits stays quick."""
    limit: int = _ALL
    """A key above this was not recorded, so its row may have been trained on."""
    validation: Array = _NONE
    test: Array = _NONE
    """With `validation`, from the last fit."""
    glance: int | None = None
    """Of the last fit's arrays, if it held none of their rows out. It is not saved."""

    def past(self, keys: Array) -> Array:
        past = np.where(keys > self.limit, Past.TRAINED, Past.NOTHING).astype(np.int8)
        known = {Past.TRAINED: self._merged(), Past.VALIDATED: self.validation, Past.TESTED: self.test}
        for state, ordered in known.items():
            if len(ordered):
                near = np.flatnonzero(keys <= ordered[-1])
                past[near[ordered[np.searchsorted(ordered, keys[near])] == keys[near]]] = state
        return past

    def after(self, keys: Array, parts: Arrays, glance: int | None) -> SeenRows:
        """With a fit whose `parts` are these positions in `keys`."""
        new = _lowest(keys, parts["train"], limit := min(self.limit, _limit(len(parts["train"]))))
        pieces = (*self.trained, new)
        if limit < self.limit or len(pieces) > _MOST_PIECES or sum(map(len, pieces)) > 2 * MOST_KEYS:
            merged = SeenRows(pieces)._merged()
            limit = min(limit, int(merged[MOST_KEYS]) if len(merged) > MOST_KEYS else _ALL)
            pieces = (merged[merged <= limit],)
        validation, test = (
            np.sort(_lowest(keys, parts[name], _limit(len(parts[name])))) if name in parts else _NONE
            for name in ("validation", "test")
        )
        return SeenRows(pieces, limit, validation, test, glance)

    def to_json(self) -> dict[str, Any]:
        parts = {"trained": self._merged(), "validation": self.validation, "test": self.test}
        encoded = {name: base64.b64encode(keys.astype("<u8").tobytes()).decode() for name, keys in parts.items()}
        return {**encoded, "limit": f"{self.limit:x}"}

    @staticmethod
    def from_json(saved: Mapping[str, Any]) -> SeenRows:
        trained, validation, test = (
            np.frombuffer(base64.b64decode(saved[name]), "<u8") for name in ("trained", "validation", "test")
        )
        return SeenRows((trained,), int(saved["limit"], 16) & _ALL, np.sort(validation), np.sort(test))

    def _merged(self) -> Array:
        keys = np.sort(np.concatenate([_NONE, *self.trained]))
        return np.asarray(keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]])


class UnrecordedRows(Struct, frozen=True):
    """All that a model of format version 1 knows of its rows: how many it trained on, and how they were split."""

    rows: int
    section: Mapping[str, Any]


def _limit(count: int) -> int:
    return _ALL * MOST_KEYS // max(count, MOST_KEYS)


def _lowest(keys: Array, rows: Array, limit: int) -> Array:
    return np.asarray(keys[rows if limit == _ALL else rows[(keys <= limit)[rows]]])
