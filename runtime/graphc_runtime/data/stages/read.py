"""The first stage: opens the sources that the settings name, and reads the training data."""

from collections.abc import Callable
from copy import replace
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from graphc_runtime.data.containers import NamedArrays, Table
from graphc_runtime.data.datasets import IMAGES, open_dataset
from graphc_runtime.data.readers import DataSource, ReadOptions, TableSource, open_source
from graphc_runtime.data.readers.sources import TargetNames, as_arrays, attach_targets
from graphc_runtime.data.row_weights import with_sample_weight
from graphc_runtime.data.settings import is_size
from graphc_runtime.data.stages.requirements import Requirements
from graphc_runtime.errors import GraphcError


class RawData(Struct, frozen=True):
    train: Table | NamedArrays
    """The data to split, with any `y` and `sample_weight` attached."""
    target_names: TargetNames
    reading: ReadOptions | None
    """How a table was read, with the delimiter and decimal mark that were detected."""
    held_out: dict[str, tuple[DataSource, Any, Any]]
    """The `x`, `y` and `sample_weight` of each split that has data of its own."""


def read(
    required: Requirements,
    folder: Path,
    x: Any,
    y: Any,
    sample_weight: Any,
    validation: Any,
    opened: dict[str, DataSource],
) -> RawData:
    """The spec's paths are relative to `folder`, and those in `x` and `validation` to the working directory."""
    settings = required.settings

    def once(key: object, open_it: Callable[[], DataSource]) -> DataSource:
        if repr(key) not in opened:
            opened[repr(key)] = open_it()
        return opened[repr(key)]

    if x is not None:
        source = once("x", partial(open_source, x))
    elif settings.train is not None:
        source = once(("train", settings.train), partial(open_source, settings.train, folder))
    elif settings.dataset:
        source = once(("dataset", settings.dataset), partial(open_dataset, settings.dataset, "train"))
    else:
        advice = "name it in `data.train` or `data.dataset`, or pass it in"
        raise GraphcError(f"there is no data to train on\nhelp: {advice}")

    held_out = {}
    for name, held in (("validation", settings.validation), ("test", settings.test)):
        if held is not None and not is_size(held):
            is_pair = isinstance(held, tuple | list) and len(held) == 2
            is_triple = isinstance(held, tuple) and len(held) == 3
            held_x, held_y, held_weights = held if is_triple else (*held, None) if is_pair else (held, None, None)
            key, base = (name, Path()) if held is validation else ((name, held), folder)
            held_out[name] = once(key, partial(open_source, held_x, base)), held_y, held_weights
    if settings.dataset in IMAGES and x is None and settings.test is None:
        held_out["test"] = once(("t10k", settings.dataset), partial(open_dataset, settings.dataset, "t10k")), None, None

    # A model that was fitted before takes any data as the kind that it knows, a table or arrays.
    earlier, names = required.earlier, settings.targets(required.signature)
    if isinstance(source, TableSource) and (earlier is None or earlier.reading):
        options = _read_options(required, names, y)
        table = source.whole(options)
    elif earlier and earlier.reading:
        table, options = earlier.as_table(source), earlier.reading
    else:
        return RawData(with_sample_weight(as_arrays(source, y, names), sample_weight), names, None, held_out)

    for output in required.signature.outputs:
        if not names[output.name] and (old := required.earlier_target(output)):
            names[output.name] = (old.input,) if old.input else old.columns
    decimal = table.cell_format.decimal
    reading = ReadOptions(table.delimiter, decimal, options.quote, options.missing, options.column_names)
    reading = replace(
        reading, sheet=options.sheet, usual_missing=options.usual_missing, durations_as_ticks=options.durations_as_ticks
    )
    table, attached = attach_targets(table, y, names)
    return RawData(with_sample_weight(table, sample_weight), attached, reading, held_out)


def _read_options(required: Requirements, target_names: TargetNames, y: Any) -> ReadOptions:
    settings, inputs = required.settings, required.signature.inputs
    fed = [name for node in inputs for name in node.columns or ()]
    embedded = [name for node in inputs if node.dtype == "int32" for name in node.columns or ()]
    classifiers = [output.name for output in required.signature.outputs if required.task(output) == "classification"]
    labels = [name for output in classifiers for name in target_names[output]]
    typed = *settings.numeric, *settings.categorical, *settings.dates, *settings.text
    roles = *settings.weight_and_group, *settings.time, *settings.series, *settings.known
    options = ReadOptions(
        settings.delimiter,
        settings.decimal,
        settings.quote,
        settings.missing,
        settings.column_names,
        features=(*settings.features, *settings.ignore, *typed, *roles, *fed),
        targets=(y,) if isinstance(y, str) else tuple(name for names in target_names.values() for name in names),
        verbatim=(*settings.categorical, *settings.text, *settings.series, *embedded, *labels),
        sheet=settings.sheet,
        usual_missing=settings.usual_missing,
    )
    if required.earlier is None:
        return options
    old = required.earlier.read_options()
    options = replace(options, durations_as_ticks=old.durations_as_ticks)
    missing = tuple(dict.fromkeys(old.missing + options.missing))
    return replace(
        options,
        missing=missing,
        usual_missing=old.usual_missing and options.usual_missing,
        verbatim=old.verbatim + options.verbatim,
    )
