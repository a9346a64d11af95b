"""Short ways to prepare data for a model of one input, `x`, and one output, `out`."""

import csv
import io
import os
from pathlib import Path

import numpy as np
import pytest

from graphc_runtime.data import InputSignature, OutputSignature, Signature, prepare, write_predictions


def signature(shape=None, units=None, task=None, **input_options):
    return Signature(
        (InputSignature("x", shape, **input_options),), (OutputSignature("out", (units,) if units else None, task),)
    )


def written(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def prepared(folder, content, model=None, **section):
    """The data set of a file that holds `content`, whose target is `y` unless another is named."""
    return prepare({"target": "y", **section}, model or signature(), x=written(folder, content))


def rows_of(split):
    """The input and the target of each of a split's rows."""
    return split.inputs["x"][split.row_numbers()], split.targets["out"][split.row_numbers()]


def predicted(preprocessing, source, network, **options):
    """The rows of CSV that come from a function of the input's array."""
    text = io.StringIO()
    write_predictions(
        text, preprocessing, source, lambda split: {"out": np.float32(network(split.inputs["x"]))}, **options
    )
    return list(csv.reader(io.StringIO(text.getvalue())))


def real_data(name):
    if "GRAPHC_DATA" not in os.environ:
        pytest.skip("GRAPHC_DATA is not set")
    return Path(os.environ["GRAPHC_DATA"], name)
