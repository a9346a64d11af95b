"""From a spec's `data` section, or from arrays and frames, to splits that a model can train on."""

import warnings
from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from graphc_runtime.data import datasets
from graphc_runtime.data.containers import DataSplit, Table
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.readers import DataSource
from graphc_runtime.data.series.examples import backtest_steps
from graphc_runtime.data.settings import DataSettings, Fold
from graphc_runtime.data.signature import Signature
from graphc_runtime.data.splits.assign import are_too_lopsided
from graphc_runtime.data.splits.copies import count_trained_on
from graphc_runtime.data.splits.seen import SeenRows, UnrecordedRows
from graphc_runtime.data.stages.describe_arrays import describe_arrays
from graphc_runtime.data.stages.describe_table import describe_table
from graphc_runtime.data.stages.encode import backtest_parts, encode
from graphc_runtime.data.stages.fit import fit
from graphc_runtime.data.stages.read import read
from graphc_runtime.data.stages.requirements import Requirements
from graphc_runtime.data.stages.split import TOO_FEW_OF_A_CLASS, recorded_split, split, split_as_version_1
from graphc_runtime.data.summary import summarize
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.typing import Array

_VALIDATION = 0.1


@dataclass(frozen=True)
class Dataset:
    preprocessing: Preprocessing
    summary: list[str]
    """Lines that tell the user what was decided."""
    seen: SeenRows | None
    """The model's record of its rows, once it has trained on these."""
    validation_can_choose: bool
    """False if the validation rows cannot tell a good epoch from a bad one, as when they lack a class."""
    train: DataSplit
    validation: DataSplit | None = None
    test: DataSplit | None = None
    fold: DataSplit | None = None
    """The rows that a round of cross-validation is scored on."""
    backtest: dict[str, DataSplit] = field(default_factory=dict)
    """For a forecaster, the training rows again: the latest of each series as `test`, and the rest as `train`."""
    member_folds: tuple[Array, ...] = ()
    """For each member of an ensemble that has no validation rows, the training rows that it leaves out."""

    @cached_property
    def held_out(self) -> DataSplit | None:
        """The validation rows, or else those of the members' folds, one after another."""
        return replace(self.train, rows=np.concatenate(self.member_folds)) if self.member_folds else self.validation


def prepare(
    section: Mapping[str, Any],
    signature: Signature,
    *,
    folder: Path = Path(),
    x: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    validation: Any = None,
    fitted: Preprocessing | None = None,
    new_targets: bool = False,
    has_weights: bool = False,
    seen: SeenRows | UnrecordedRows | None = None,
    splitting: Literal["anew", "as recorded", "as version 1"] = "anew",
    fold: Fold | None = None,
    members: int = 0,
    opened: dict[str, DataSource] | None = None,
) -> Dataset:
    """`x`, `y`, `sample_weight` and `validation` replace what the section names, whose paths are relative to `folder`.

    `fitted` is reused instead of being learned again; with `new_targets`, only its inputs and their scaling are. No row
    that the model has `seen` in training is held out. Calls that share the dict `opened`, and have the same `x` and
    `validation`, read each source once. Without validation rows, so many `members` get a fold each.
    """
    settings = settings_of(section, x, y, validation, fitted, fold)
    if members and settings.validation is None:
        # Rows in order of time can be validated only on the latest.
        rotates = members > 1 and not settings.is_ordered
        settings = replace(settings, member_folds=members) if rotates else replace(settings, validation=_VALIDATION)
    required = Requirements(settings, signature, fitted, not new_targets, has_weights)

    raw = read(required, folder, x, y, sample_weight, validation, {} if opened is None else opened)
    data = raw.train
    description = (
        describe_table(data, raw, required) if isinstance(data, Table) else describe_arrays(data, raw, required)
    )
    if splitting == "as recorded":
        assert fitted and seen
        chosen, preprocessing = recorded_split(description, seen), fitted
    else:
        chosen = (
            split(description, settings, seen) if splitting == "anew" else split_as_version_1(description, settings)
        )
        preprocessing = fit(description, chosen.rows["train"], required)
    splits = encode(description, chosen.rows, preprocessing, is_refit=fitted is not None)
    for name, given in raw.held_out.items():
        splits[name], identity = preprocessing.encode_and_identify(*given, targets=True)
        rows = preprocessing.table_rows(splits[name])
        if (
            identity
            and chosen.seen
            and (count := count_trained_on(identity, rows, chosen.seen, len(description.examples)))
        ):
            message = f"{count:,} of the {len(rows):,} {name} rows are copies of training rows, so its score flatters"
            warnings.warn(f"{message} the model\nhelp: remove them, or set `data.{name}` to a share", GraphcWarning, 2)

    is_lopsided = "validation" in raw.held_out and _is_lopsided(splits["validation"])
    why_no_choice = TOO_FEW_OF_A_CLASS if is_lopsided else chosen.why_no_choice
    source = settings.dataset if x is None and settings.dataset else data.source
    summary = summarize(source, description, preprocessing, splits, settings, chosen.notes, why_no_choice)
    backtest = {}
    if description.timeline and preprocessing.forecaster and not fitted and not fold:
        usual = backtest_steps(preprocessing.forecaster.horizon, description.timeline)
        count = usual if settings.backtest is None else settings.backtest
        backtest = backtest_parts(description, splits["train"], chosen.rows["train"], count)
    return Dataset(
        fitted if fitted and preprocessing == fitted else preprocessing,
        summary,
        chosen.seen,
        not why_no_choice,
        backtest=backtest,
        member_folds=tuple(chosen.member_folds),
        **splits,
    )


def _is_lopsided(split: DataSplit) -> bool:
    """Whether nearly all rows have a single class, for every output."""
    labels = (each[split.row_numbers()] for each in split.targets.values())
    return all(each.dtype == np.int32 and are_too_lopsided(each.ravel()) for each in labels)


def settings_of(
    section: Mapping[str, Any],
    x: Any = None,
    y: Any = None,
    validation: Any = None,
    fitted: Preprocessing | None = None,
    fold: Fold | None = None,
) -> DataSettings:
    """The section, with what the call, an earlier fit and a named data set add to it."""
    settings = DataSettings.of(section)
    if validation is not None:
        settings = replace(settings, validation=validation)
    if fold:
        settings = replace(settings, fold=fold, validation=settings.validation if fold.keeps_validation else None)
    if fitted and fitted.reading:
        _require_same_horizon(settings, fitted)
        settings = replace(settings, window=fitted.window)
    if settings.dataset in datasets.TABLES and not settings.target and y is None:
        settings = replace(settings, target=datasets.TABLES[settings.dataset])
    if settings.dataset in datasets.IMAGES and not settings.target and x is None:
        settings = replace(settings, task=settings.task or "classification")
    return settings


def _require_same_horizon(settings: DataSettings, fitted: Preprocessing) -> None:
    earlier = fitted.forecaster.horizon if fitted.forecaster else "none"
    if settings.horizon and settings.horizon != earlier:
        raise GraphcError(f"`data.horizon` is {settings.horizon:,}, but the earlier model's is {earlier}")
