"""Converts a preprocessing's JSON between format version 1 and today's. Each added field keeps version 1's meaning."""

from collections.abc import Callable, Mapping
from typing import Any

type _Json = Mapping[str, Any]

_ADDED: dict[str, _Json] = {
    "whole": {"series": None, "date_order": None, "spacing": None, "conversions": {}, "weight": None, "group": None},
    "input": {"trained": None},
    "target": {"is_multilabel": False, "flag_labels": None},
    "reading": {"sheet": None, "usual_missing": True, "durations_as_ticks": True},
    "number": {"trained": None, "limits": None, "curve": None, "is_date": False},
    "words": {"rules": "word_characters"},
}


def migrated(saved: _Json) -> _Json:
    """That of a later version is returned as it is."""
    return saved if "conversions" in saved else _each_part(saved, lambda part, added: {**part, **added})


def as_version_1(saved: _Json) -> _Json:
    """Without the added fields, as the fingerprint in an old checkpoint was taken."""
    return _each_part(saved, lambda part, added: {key: value for key, value in part.items() if key not in added})


def _each_part(saved: _Json, change: Callable[[_Json, _Json], _Json]) -> _Json:
    def changed_input(encoding: _Json) -> _Json:
        encoders = [change(each, _ADDED.get(each["kind"], {})) for each in encoding["encoders"]]
        return change({**encoding, "encoders": encoders}, _ADDED["input"])

    parts = {
        "inputs": {name: changed_input(each) for name, each in saved["inputs"].items()},
        "targets": {name: change(each, _ADDED["target"]) for name, each in saved["targets"].items()},
        "reading": saved["reading"] and change(saved["reading"], _ADDED["reading"]),
    }
    return change({**saved, **parts}, _ADDED["whole"])
