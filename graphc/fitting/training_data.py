"""Reads everything that training takes from files, so that the rest of it can run on any machine."""

from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from graphc.config import TrainConfig
from graphc.fitting.transfer import Pretrained
from graphc.state import ModelState
from graphc_runtime.data import Dataset, prepare


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset
    pretrained: Pretrained | None
    """The model that `init_from` names."""
    provenance: dict[str, Any]


def read_training_data(state: ModelState, config: TrainConfig, **source: Any) -> TrainingData:
    """`source` holds arguments of `prepare`, such as `x`. A fitted or pretrained model keeps its encodings."""
    spec, pretrained = state.spec, Pretrained(config.init_from) if config.init_from else None
    fitted, signature = (pretrained or state).preprocessing, state.signature(config)
    dataset = prepare(spec.data, signature, folder=spec.folder, fitted=fitted, new_targets=bool(pretrained), **source)
    provenance: dict[str, Any] = {"data": _source_name(source.get("x")), "rows": len(dataset.train)}
    if (validation := source.get("validation")) is not None:  # splitting again needs only the number of rows held out
        provenance["validation"] = np.array(validation).item() if isinstance(validation, Real) else 0
    return TrainingData(dataset, pretrained, provenance)


def _source_name(x: Any) -> str | None:
    """None stands for the spec's own source. Of a path only the file's name is kept, since models are shared."""
    return None if x is None else Path(x).name if isinstance(x, str | Path) else "given in Python"
