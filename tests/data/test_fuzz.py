"""Whatever a file holds, it is read or refused with a GraphcError. $GRAPHC_FUZZ sets the number of cases."""

import gzip
import io
import os
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphc_runtime.data import prepare
from graphc_runtime.data.readers import delimited
from graphc_runtime.data.readers.array_files import read_array
from graphc_runtime.errors import GraphcError, GraphcWarning
from support.tables import predicted, signature, written

fuzz = settings(max_examples=int(os.environ.get("GRAPHC_FUZZ", 150)), derandomize=True, deadline=None, database=None)

CELLS = st.sampled_from(
    [
        *("", " ", "0", "1", "2", "-3.5", "1,5", "1,234", "1e39", "1e-320", "inf", "NA", "a", "b", "x", "y", "é", "²"),
        *('"', '"a,b"', '"a\nb"', "=1", "\x1b", "2024-01-02", "01/02/2024", "2024-13-45", "10:30", "Total", "True"),
        *("#", "# a", "007", "2019", str(2**61 + 1)),
    ]
)
SECTIONS = st.fixed_dictionaries(
    {"target": st.sampled_from(["y", "x", ["x", "y"], None])},
    optional={
        "task": st.sampled_from(["classification", "regression"]),
        "validation": st.sampled_from([0.3, 1]),
        "normalize": st.sampled_from(["minmax", "none"]),
        "window": st.integers(1, 2),
        "text": st.just(["x"]),
    },
)
DIALECTS = st.sampled_from(
    [{}] * 6
    + [{"decimal": ","}, {"quote": ""}, {"delimiter": " "}, {"missing": [0, "a"]}, {"column_names": ["x", "y"]}]
)


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


TABLE = {"x": [1.5, 2.0, 4.0], "c": ["a", "b", "a"], "y": [1, 2, 3]}
FILES = {
    "csv": pl.DataFrame(TABLE).write_csv().encode(),
    "utf-16": pl.DataFrame(TABLE).write_csv().encode("utf-16"),
    "spaces": b'# note\n x  c y\n1.5 "a b" 1\n2\tb 2\n4 b 3\n',
    "json": pl.DataFrame(TABLE).write_json().encode(),
    "json lines": pl.DataFrame(TABLE).write_ndjson().encode(),
    "arff": b"@relation r\n@attribute x date yyyy\n@attribute y {'a b',b}\n@data\n2001,'a b'\n?,b\n",
    "pandas' parquet": saved(pd.DataFrame(TABLE, pd.period_range("2024", periods=3, freq="M")).to_parquet),
    "parquet": saved(pl.DataFrame(TABLE).write_parquet),
    "xlsx": saved(pd.DataFrame(TABLE).to_excel),
    "npz": saved(lambda file: np.savez(file, x=np.eye(3), y=np.arange(3))),
    "npy": saved(lambda file: np.save(file, np.eye(3))),
}


@st.composite
def tables(draw):
    width, delimiter = draw(st.integers(1, 3)), draw(st.sampled_from(",;\t "))
    columns = [st.sampled_from(draw(st.lists(CELLS, min_size=1, max_size=4))) for _ in range(width)]
    rows = draw(st.lists(st.tuples(*columns), max_size=7))
    return "\n".join(map(delimiter.join, [["y", "x", "z"][:width], *rows]))


@st.composite
def damaged(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        content = (
            content[:start] + draw(st.binary(max_size=2)) + content[start + draw(st.sampled_from([0, 1, 2, 99])) :]
        )
    return content


def train_and_predict(path, section):
    with suppress(GraphcError), warnings.catch_warnings(action="ignore", category=GraphcWarning):
        data = prepare(section, signature(), x=path)
        target = data.preprocessing.targets["out"]
        assert data.train.inputs["x"].shape[1:] == data.preprocessing.inputs["x"].shape
        assert len(predicted(data.preprocessing, path, lambda x: np.zeros((len(x), target.width)))) > len(data.train)


@fuzz
@given(tables(), SECTIONS, DIALECTS, st.sampled_from([2**20] * 4 + [8]))
def test_tables(tmp_path_factory, content, section, dialect, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK", block)
        train_and_predict(written(tmp_path_factory.getbasetemp(), content), section | dialect)


@fuzz
@given(st.sampled_from(list(FILES)).flatmap(lambda kind: damaged(FILES[kind])))
def test_damaged_files(tmp_path_factory, content):
    train_and_predict(written(tmp_path_factory.getbasetemp(), content), {"target": "y"})


@fuzz
@given(damaged(b"\0\0\x08\x02\0\0\0\x02\0\0\0\x03abcdef"), st.sampled_from([bytes, gzip.compress]))
def test_idx(tmp_path_factory, content, pack):
    with suppress(GraphcError):
        array = read_array(written(tmp_path_factory.getbasetemp(), pack(content)))
        assert array.tobytes() == content[4 + 4 * array.ndim :]
