"""From a spec's `data` section, or from arrays and frames, to splits that a model can train on."""

from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphc_runtime.data import datasets
from graphc_runtime.data.containers import DataSplit
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.readers import DataSource
from graphc_runtime.data.settings import DataSettings, Fold
from graphc_runtime.data.signature import Signature
from graphc_runtime.data.stages.describe import describe
from graphc_runtime.data.stages.encode import encode
from graphc_runtime.data.stages.fit import fit
from graphc_runtime.data.stages.read import read
from graphc_runtime.data.stages.requirements import Requirements
from graphc_runtime.data.stages.split import split
from graphc_runtime.data.summary import summarize


@dataclass(frozen=True)
class Dataset:
    preprocessing: Preprocessing
    summary: list[str]
    """Lines that tell the user what was decided."""
    train: DataSplit
    validation: DataSplit | None = None
    test: DataSplit | None = None
    fold: DataSplit | None = None
    """The rows that a round of cross-validation is scored on."""


def prepare(
    section: Mapping[str, Any],
    signature: Signature,
    *,
    folder: Path = Path(),
    x: Any = None,
    y: Any = None,
    validation: Any = None,
    fitted: Preprocessing | None = None,
    new_targets: bool = False,
    fold: Fold | None = None,
    opened: dict[str, DataSource] | None = None,
) -> Dataset:
    """`x`, `y` and `validation` replace what the section names. Only the section's paths are relative to `folder`.

    `fitted` is reused instead of being learned again; with `new_targets`, only its inputs and their scaling are.
    Calls that share the dict `opened`, and have the same `x` and `validation`, read each source once.
    """
    settings = _settings(section, x, y, validation, fitted, fold)
    required = Requirements(settings, signature, fitted, keeps_targets=not new_targets)

    raw = read(required, folder, x, y, validation, {} if opened is None else opened)
    description = describe(raw, required)
    rows = split(description.examples, description.classes, settings)
    preprocessing = fit(description, rows["train"], required)
    splits = encode(description.data, rows, preprocessing, is_refit=fitted is not None)
    splits |= {name: preprocessing.encode_source(*data, targets=True) for name, data in raw.held_out.items()}

    source = settings.dataset if x is None and settings.dataset else raw.train.source
    summary = summarize(source, description, preprocessing, splits, settings)
    return Dataset(fitted if fitted and preprocessing == fitted else preprocessing, summary, **splits)


def _settings(
    section: Mapping[str, Any], x: Any, y: Any, validation: Any, fitted: Preprocessing | None, fold: Fold | None
) -> DataSettings:
    """The section, with what the call, an earlier fit and a named data set add to it."""
    settings = DataSettings.of(section)
    if validation is not None:
        settings = replace(settings, validation=validation)
    if fold:
        settings = replace(settings, fold=fold, validation=settings.validation if fold.keeps_validation else None)
    if fitted and fitted.reading:
        settings = replace(settings, window=fitted.window)
    if settings.dataset in datasets.TABLES and not settings.target and y is None:
        settings = replace(settings, target=datasets.TABLES[settings.dataset])
    if settings.dataset in datasets.IMAGES and not settings.target and x is None:
        settings = replace(settings, task=settings.task or "classification")
    return settings
