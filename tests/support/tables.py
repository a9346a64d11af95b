"""Short ways to prepare data for a model of one input, `x`, and one output, `out`."""

import csv
import io
import os
from pathlib import Path

import numpy as np
import pytest

import graphc as gc
from graphc_runtime.data import InputSignature, OutputSignature, Signature, prepare, write_predictions
from support.commands import graphc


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


def from_init(folder, frame, target, *settings):
    """The untrained model of the spec that `graphc init` writes for a frame, with these `data` settings."""
    frame.to_csv(folder / "data.csv", index=False)
    targets = [word for name in np.atleast_1d(target) for word in ("--target", name)]
    options = [word for setting in settings for word in ("--set", f"data.{setting}")]
    outcome = graphc("init", folder / "data.csv", *targets, *options, "-o", folder / "spec.yaml", "--force")
    assert outcome.status == 0, outcome.stderr
    return gc.load(folder / "spec.yaml")


def trained_from_init(folder, frame, target, *settings, **train):
    model = from_init(folder, frame, target, *settings)
    model.fit(progress=False, **train)
    return model
