"""One table means the same by every route."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphc_runtime.data import is_frame
from graphc_runtime.data.containers import CellFormat, TextColumn
from graphc_runtime.data.containers.table import column_of_array
from graphc_runtime.data.readers import ReadOptions, TableSource, delimited, json_records, parquet
from support.routes import DECLARING, ROUTES, Typed, cells_of, plain, typed_tables
from support.tables import written


def shrink_blocks(patch):
    patch.setattr(delimited, "BLOCK", 24)
    patch.setattr(parquet, "CELLS", 6)
    patch.setattr(json_records, "RECORDS", 2)


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(typed_tables(), st.booleans(), st.booleans())
def test_every_route_gives_the_same_table(tmp_path_factory, typed, in_blocks, verbatim):
    options = ReadOptions(targets=("y",), verbatim=tuple(typed) * verbatim, usual_missing=False)
    for route, write in ROUTES.items():
        with pytest.MonkeyPatch.context() as patch:
            if in_blocks:
                shrink_blocks(patch)
            table = TableSource(write(typed, tmp_path_factory.getbasetemp())).whole(options)
        assert table.names == tuple(typed), route
        assert table.categorical == (("category",) if "category" in typed and route in DECLARING else ()), route
        for name, column in typed.items():
            cells = ["" if value is None else str(plain(value)).removesuffix(".0") for value in column.values]
            assert table.labels(name).cells().tolist() == cells, route
            np.testing.assert_array_equal(table.parsed(name), CellFormat(usual_missing=False).numbers(cells), route)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("kind", "usual", "last"), [("identifier", 7, 2**53 + 1), ("code", "1185", "01185")])
def test_digits_that_a_float_would_lose_can_come_late(tmp_path, monkeypatch, route, kind, usual, last):
    monkeypatch.setattr(delimited, "BLOCK", 256)
    typed = {"x": Typed(kind, [usual] * 300 + [None, last]), "y": Typed("float", [0.5] * 302)}
    table = TableSource(ROUTES[route](typed, tmp_path)).whole(ReadOptions())
    assert table["x"].cells()[[0, -2, -1]].tolist() == [str(usual), "", str(last)]
    assert not isinstance(table["y"], TextColumn)


@pytest.mark.parametrize("cell", ["007", '"007"', " 007", str(-(2**53) - 1)])
@pytest.mark.parametrize("text", ["a", "01/02/2024", '"b,05"', '5" nail'])
@pytest.mark.parametrize("position", [0, 2])
def test_a_late_code_changes_only_its_own_column(tmp_path, cell, text, position):
    last = ["1", text, "1", "0.05"]
    last[position] = cell
    content = "a,t,b,y\n" + f"1,{text},1,0.05\n" * 200 + ",".join(last) + "\n"
    table = TableSource(written(tmp_path, content)).whole(ReadOptions())
    assert [isinstance(column, TextColumn) for column in table.columns] == [position == 0, True, position == 2, False]
    assert table.columns[position].cells()[-1] == cell.strip('"')


def pandas_routes(frame, folder):
    frame.to_parquet(folder / "frame.parquet")
    return [frame, folder / "frame.parquet", pa.Table.from_pandas(frame)]


@pytest.mark.parametrize(
    ("series", "cells"),
    [
        (pd.PeriodIndex(["2024Q2", None], freq="Q"), ["2024-04-01", ""]),
        (
            pd.to_datetime(["2024-01-31 00:00:00.0", "2024-01-31 00:00:00.25"]).as_unit("ns"),
            ["2024-01-31", "2024-01-31T00:00:00.250000"],
        ),
        (
            pd.to_datetime(["2024-01-31", "2024-07-31"]).tz_localize("Europe/Oslo"),
            ["2024-01-31T00:00:00+01:00", "2024-07-31T00:00:00+02:00"],
        ),
        (pd.to_timedelta(["1.5s", None]), ["1.5", ""]),
        (pd.array([2**64 - 1, None], "UInt64"), [str(2**64 - 1), ""]),
        (pd.array([2**61 + 1, None], "int64[pyarrow]"), [str(2**61 + 1), ""]),
        (pd.array([0.1, None], "Float32"), ["0.1", ""]),
        (pd.array([0.1, None], "float[pyarrow]"), ["0.1", ""]),
        (pd.Categorical(np.float32([0.1, np.nan])), ["0.1", ""]),
        (pd.array([False, None], "boolean"), ["False", ""]),
        (np.float16([0.1, np.nan]), ["0.1", ""]),
        ([Decimal("1.50"), Decimal(2**61 + 1)], ["1.5", str(2**61 + 1)]),
        ([dt.time(9, 30), None], ["09:30:00", ""]),
    ],
)
def test_pandas_types(tmp_path, series, cells):
    for source in pandas_routes(pd.DataFrame({"x": series}), tmp_path):
        assert cells_of(source) == {"x": cells}


@pytest.mark.parametrize(
    ("index", "columns"),
    [
        (pd.RangeIndex(5, 7), {}),
        (pd.Index([9, 4]), {"__index_level_0__": ["9", "4"]}),
        (pd.Index(["a", "b"], name="X"), {"__index_level_0__": ["a", "b"]}),
        (pd.period_range("2024-01", periods=2, freq="M", name="month"), {"month": ["2024-01-01", "2024-02-01"]}),
        (
            pd.MultiIndex.from_arrays([["a", "b"], [3, 1]], names=["shop", None]),
            {"shop": ["a", "b"], "__index_level_1__": ["3", "1"]},
        ),
    ],
)
def test_a_pandas_index_is_listed_apart(tmp_path, index, columns):
    for source in pandas_routes(pd.DataFrame({"x": [1, 2]}, index), tmp_path):
        assert cells_of(source) == {"x": ["1", "2"], **columns}
        assert TableSource(source).whole(ReadOptions()).index == tuple(columns)


def test_a_float32_is_the_number_that_it_prints_as():
    random = np.random.default_rng(0)
    bits = random.integers(0, 0x7F80_0000, 20_000, np.uint32).view(np.float32)
    numbers = np.concatenate([bits, np.float32(random.normal(size=20_000)), np.float32(10.0 ** np.arange(-30, 30))])
    np.testing.assert_array_equal(column_of_array(numbers), numbers.astype(str).astype(float))


def test_objects_of_mixed_types_keep_their_own_spelling():
    cells = [True, 1, 1.5, np.float32(0.1), np.int64(2**61 + 1), "NA", None, pd.NA, pd.NaT, np.nan]
    spelled = ["True", "1", "1.5", "0.1", str(2**61 + 1), "NA", "", "", "", ""]
    assert column_of_array(np.array(cells, object)).cells().tolist() == spelled


def test_a_masked_cell_is_missing():
    assert cells_of(np.ma.array([(1,), (2,)], [("x", "i4")], mask=[(True,), (False,)])) == {"x": ["", "2"]}


def test_only_an_array_with_names_is_a_frame():
    assert is_frame(np.zeros(2, [("a", "f8")]))
    assert not is_frame(np.zeros((2, 2)))
    assert not is_frame(pa.array([1]))
