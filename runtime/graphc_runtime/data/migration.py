"""Brings the preprocessing that a file of format version 1 holds up to today's, with the same meaning."""

from collections.abc import Mapping
from typing import Any

_ADDED_TO_ENCODERS: dict[str, dict[str, Any]] = {
    "number": {"trained": None, "limits": None, "curve": None, "is_date": False},
    "words": {"rules": "word_characters"},
}


def migrated(saved: Mapping[str, Any]) -> Mapping[str, Any]:
    """Takes and gives plain JSON. That of a later version is returned as it is."""
    if "conversions" in saved:
        return saved
    inputs = {
        name: {
            **each,
            "encoders": [encoder | _ADDED_TO_ENCODERS.get(encoder["kind"], {}) for encoder in each["encoders"]],
            "trained": None,
        }
        for name, each in saved["inputs"].items()
    }
    targets = {name: each | {"is_multilabel": False, "flag_labels": None} for name, each in saved["targets"].items()}
    reading = saved["reading"] and saved["reading"] | {"sheet": None, "usual_missing": True, "durations_as_ticks": True}
    added = dict.fromkeys(("series", "date_order", "spacing", "weight", "group")) | {"conversions": {}}
    return {**saved, "inputs": inputs, "targets": targets, "reading": reading, **added}
