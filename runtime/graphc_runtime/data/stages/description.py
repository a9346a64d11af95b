"""What the second stage finds out about the data. Nothing in it depends on which rows are for training."""

from collections import Counter

import numpy as np
from msgspec import Struct, field

from graphc_runtime.data.columns.features import Features
from graphc_runtime.data.containers import NamedArrays, Table
from graphc_runtime.data.preprocessing import Preprocessing
from graphc_runtime.data.series import Timeline
from graphc_runtime.data.splits.identity import Rows
from graphc_runtime.data.targets import TargetEncoding
from graphc_runtime.typing import Array, Arrays


class Description(Struct, frozen=True):
    data: Table | NamedArrays
    """A table's dates and amounts are plain numbers by now, and a series has a row for each step of its `timeline`."""
    draft: Preprocessing
    """The preprocessing so far. It has no scaling, no encoders for columns, and no autoencoder's target."""
    reproduced: dict[str, str]
    """For each output of an autoencoder, the input that it should reproduce."""
    examples: Array
    """The rows that can be examples: those with every target, some weight and, in a series, a window before them."""
    identity: Rows
    """What tells one row from another."""
    classes: Array | None
    """This, and the next three, have a value for every row, if they apply."""
    weights: Array | None
    groups: Array | None
    times: Array | None
    timeline: Timeline | None = None
    features: Features | None = None
    """For a table, unless an earlier fit has chosen them."""
    values: Arrays = {}
    """For arrays, each target as it was given, with its padded steps overwritten."""
    masks: Arrays = {}
    """For arrays, the steps that are not padding in each output that is a sequence."""
    skipped: Counter[str] = field(default_factory=Counter)


def row_classes(encoded: Arrays, targets: dict[str, TargetEncoding]) -> Array | None:
    """The class of each row, from the first target that has one. Of several labels, a row takes its rarest."""
    for name, array in encoded.items():
        if targets[name].classes and array.ndim == 1:
            return array
        if targets[name].classes and array.ndim == 2 and targets[name].dtype == "float32" and array.shape[1] > 1:
            return np.asarray(array.argmax(-1))
        if targets[name].is_multilabel and array.ndim == 2:
            flags = array > 0.5
            rarest_first = np.argsort(flags.sum(0), kind="stable")
            return np.where(flags.any(1), flags[:, rarest_first].argmax(1), len(rarest_first))
    return None
