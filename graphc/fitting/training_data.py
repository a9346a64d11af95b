"""Reads everything that training takes from files, so that the rest of it can run on any machine."""

from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from graphc.config import TrainConfig
from graphc.fitting.transfer import Pretrained
from graphc.state import ModelState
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
    version_1_preprocessing: Any = None
    """As a checkpoint of format version 1 stores it, if this run resumes one."""


def read_training_data(
    state: ModelState, config: TrainConfig, resumed: Path | None = None, **source: Any
) -> TrainingData:
    """`source` holds arguments of `prepare`, such as `x`. A fitted or pretrained model keeps its encodings.

    `resumed` is the checkpoint that the run will go on from.
    """
    spec, pretrained = state.spec, Pretrained(config.init_from) if config.init_from else None
    start, stored = pretrained or state, _version_1_preprocessing(resumed) if resumed else None
    has_weights = not start.preprocessing and (bool(pretrained) or state.has_assigned_weights())
    earlier: dict[str, Any] = {"fitted": start.preprocessing, "new_targets": bool(pretrained), "seen": start.seen}
    if stored:  # it can go on exactly only with the encodings and the split that it began with
        earlier = {"fitted": Preprocessing.from_json(stored), "splitting": "as version 1"}
    dataset = prepare(
        spec.data, state.signature(config), folder=spec.folder, has_weights=has_weights, **earlier, **source
    )
    provenance: dict[str, Any] = {"data": _source_name(source.get("x")), "rows": len(dataset.train)}
    if (validation := source.get("validation")) is not None:  # splitting again needs only the number of rows held out
        provenance["validation"] = np.array(validation).item() if isinstance(validation, Real) else 0
    return TrainingData(dataset, pretrained, provenance, has_weights or bool(start.preprocessing), stored)


def _version_1_preprocessing(checkpoint: Path) -> Any:
    if not checkpoint.is_file():
        return None
    with model_file.read(checkpoint, "checkpoint") as (saved, _):
        model = saved.get("model", {})
        return None if model.get("seen") else model.get("preprocessing")


def _source_name(x: Any) -> str | None:
    """None stands for the spec's own source. Of a path only the file's name is kept, since models are shared."""
    return None if x is None else Path(x).name if isinstance(x, str | Path) else "given in Python"
