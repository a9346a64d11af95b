"""From a spec's `data` section, or from arrays and frames, to splits that a model can train on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from graphc_runtime.data import datasets
from graphc_runtime.data.fit_arrays import fit_bundle
from graphc_runtime.data.fit_table import fit_table
from graphc_runtime.data.fitting import Earlier, Fitted
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.settings import Fold, Settings
from graphc_runtime.data.signature import DataSplit, Signature
from graphc_runtime.data.sources import Source, Tables, open_dataset, open_source, with_targets
from graphc_runtime.data.splits import is_size
from graphc_runtime.data.summary import summarize
from graphc_runtime.errors import GraphcError


@dataclass(frozen=True)
class Dataset:
    train: DataSplit
    validation: DataSplit | None
    test: DataSplit | None
    fitted: Fitted
    settings: Settings

    @property
    def preprocessing(self) -> Preprocessing:
        return self.fitted.preprocessing

    @property
    def fold(self) -> DataSplit | None:
        """The rows that a round of cross-validation is scored on."""
        return self.fitted.splits.get("fold")

    @property
    def summary(self) -> list[str]:
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        return summarize(self.fitted, {name: split for name, split in splits.items() if split}, self.settings)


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
    opened: dict[str, Source] | None = None,
) -> Dataset:
    """`x`, `y` and `validation` replace the section's own. Its paths are relative to `folder`, and theirs are not.

    `fitted` is reused instead of being learned again; with `new_targets`, only its inputs and their scaling are.
    Calls that share `opened`, and have the same `x` and `validation`, read each source once.
    """

    def once(name: object, open_it: Callable[[], Source]) -> Source:
        if opened is not None and repr(name) not in opened:
            opened[repr(name)] = open_it()
        return open_it() if opened is None else opened[repr(name)]

    settings = Settings.of(section)
    if validation is not None:
        settings = replace(settings, validation=validation)
    if fold:
        settings = replace(settings, fold=fold, validation=settings.validation if fold.keeps_validation else None)
    if settings.dataset in datasets.TABLES and not settings.target and y is None:
        settings = replace(settings, target=datasets.TABLES[settings.dataset])
    if settings.dataset in datasets.IMAGES and x is None and not settings.target:
        settings = replace(settings, task=settings.task or "classification")
    earlier = Earlier(fitted, keeps_targets=not new_targets) if fitted else None
    source = once((settings.train, settings.dataset), partial(_source, x, settings, folder))
    result = _fit(source, y, settings, signature, earlier)
    encode = result.preprocessing.encode_source
    if fitted and result.preprocessing == fitted:
        result = replace(result, preprocessing=fitted)
    if x is None and settings.dataset:
        result = replace(result, source=settings.dataset)

    splits = dict(result.splits)
    for name, held in (("validation", settings.validation), ("test", settings.test)):
        if held is not None and not is_size(held):
            held_x, held_y = held if isinstance(held, tuple | list) and len(held) == 2 else (held, None)
            opener = partial(open_source, held_x, Path() if held is validation else folder)
            splits[name] = encode(once((name, section.get(name)), opener), held_y, targets=True)
    if settings.dataset in datasets.IMAGES and x is None and settings.test is None:
        source = once(("test", settings.dataset), partial(open_dataset, settings.dataset, "t10k"))
        splits["test"] = encode(source, targets=True)
    return Dataset(splits["train"], splits.get("validation"), splits.get("test"), result, settings)


def _source(x: Any, settings: Settings, folder: Path) -> Source:
    if x is not None:
        return open_source(x)
    if settings.train is not None:
        return open_source(settings.train, folder)
    if settings.dataset:
        return open_dataset(settings.dataset, "train")
    raise GraphcError("there is no data to train on\nhelp: name it in `data.train` or `data.dataset`, or pass it in")


def _fit(source: Source, y: Any, settings: Settings, signature: Signature, earlier: Earlier | None) -> Fitted:
    """Once a model has been fitted, data of the other kind is taken for the kind that it knows."""
    old = earlier.preprocessing if earlier else None
    if old and old.reading is None:
        source = old.as_bundle(source)
    if isinstance(source, Tables):
        options = _read_options(settings, signature, y, old)
        return fit_table(source.whole(options), y, settings, signature, options, earlier)
    if old and old.reading:
        return fit_table(old.as_table(source), y, settings, signature, old.reading, earlier)
    return fit_bundle(
        with_targets(source, y, [output.name for output in signature.outputs]), settings, signature, earlier
    )


def _read_options(settings: Settings, signature: Signature, y: Any, old: Preprocessing | None) -> ReadOptions:
    options = settings.read_options(signature)
    if isinstance(y, str):
        options = replace(options, targets=(y,))
    if old is None:
        return options
    known = old.read_options()
    missing = tuple(dict.fromkeys(known.missing + options.missing))
    return replace(options, missing=missing, verbatim=known.verbatim + options.verbatim)
