"""Reads everything that training takes from files, so that the rest of it can run on any machine."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from graphc.config import TrainConfig
from graphc.fitting.transfer import Pretrained
from graphc.state import ModelState
from graphc.state.typical import record_of
from graphc_runtime.data import Dataset, Preprocessing, prepare
from graphc_runtime.storage import model_file


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset
    pretrained: Pretrained | None
    """The model that `init_from` names."""
    provenance: dict[str, Any]
    is_warm_start: bool
    """Whether the weights that training starts from are worth keeping if it finds none better."""
    resumes_version_1: bool
    """Whether the run goes on from a checkpoint of format version 1, and so keeps that version's split."""


def read_training_data(
    state: ModelState, config: TrainConfig, resumed: Path | None = None, **source: Any
) -> TrainingData:
    """`source` holds arguments of `prepare`, such as `x`. A fitted or pretrained model keeps its encodings.

    `resumed` is the checkpoint that the run will go on from.
    """
    spec, pretrained = state.spec, Pretrained(config.init_from, config.members) if config.init_from else None
    start, old = pretrained or state, _version_1_model(resumed) if resumed else None
    has_weights = not start.preprocessing and (bool(pretrained) or state.has_assigned_weights())
    earlier: dict[str, Any] = {"fitted": start.preprocessing, "new_targets": bool(pretrained), "seen": start.seen}
    if old is not None:  # it can go on exactly only with the encodings and the split that it began with
        stored = old.get("preprocessing")
        earlier = {"fitted": stored and Preprocessing.from_json(stored), "splitting": "as version 1"}
    if "members" in config.section and config.wants_held_out_rows:
        earlier["members"] = config.members
    dataset = prepare(
        spec.data, state.signature(config), folder=spec.folder, has_weights=has_weights, **earlier, **source
    )
    provenance: dict[str, Any] = {"data": _source_name(source.get("x")), "rows": len(dataset.train)}
    provenance |= record_of(dataset, state, config)
    if (validation := source.get("validation")) is not None:  # splitting again needs only the number of rows held out
        provenance["validation"] = np.array(validation).item() if isinstance(validation, Real) else 0
    return TrainingData(dataset, pretrained, provenance, has_weights or bool(start.preprocessing), old is not None)


def _version_1_model(checkpoint: Path) -> Mapping[str, Any] | None:
    """What such a checkpoint says of its model, which in the earliest is nothing. None for a later version."""
    if not checkpoint.is_file():
        return None
    with model_file.read(checkpoint, "checkpoint") as (saved, _):
        return None if saved.get("model", {}).get("seen") else dict(saved.get("model", {}))


def _source_name(x: Any) -> str | None:
    """None stands for the spec's own source. Of a path only the file's name is kept, since models are shared."""
    return None if x is None else Path(x).name if isinstance(x, str | Path) else "given in Python"
