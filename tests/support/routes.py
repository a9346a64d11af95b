"""Draws typed tables, and hands one to graphc by each route that a user might take.

A table is a dict from names to `Typed` columns. `ROUTES[route](table, folder)` gives a frame, or the path of a file.
"""

import csv
import datetime as dt
import json
from typing import NamedTuple

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import strategies as st

from graphc_runtime.data.containers import as_text
from graphc_runtime.data.readers import ReadOptions, TableSource


def cells_of(source, **options):
    """The text of each column of a file or a frame."""
    table = TableSource(source).whole(ReadOptions(**options))
    return {name: as_text(table[name], table.cell_format.decimal).cells().tolist() for name in table.names}


class Typed(NamedTuple):
    kind: str
    values: list
    """Python's objects, with None for a missing cell."""


ZONE = dt.timezone(dt.timedelta(hours=5, minutes=30))
_DAYS = st.dates(dt.date(1990, 1, 1), dt.date(2040, 1, 1))
_MOMENTS = st.builds(dt.datetime.combine, _DAYS, st.sampled_from([dt.time(), dt.time(9, 30), dt.time(23, 59, 59)]))

KINDS = {
    "float": (st.integers(-(10**9), 10**9).map(lambda n: n / 10**4), pa.float64()),
    "float32": (st.integers(-99_999, 99_999).map(lambda n: n / 1000), pa.float32()),
    "integer": (st.integers(-1000, 1000), pa.int64()),
    "identifier": (st.integers(0, 9) | st.integers(2**61, 2**61 + 9), pa.int64()),
    "code": (st.sampled_from(["1185", "20", "01185", "007"]), pa.string()),
    "text": (st.sampled_from(["a", "b c", "NA", 'so, "he" said', "Zürich", "很好", "two\nlines"]), pa.string()),
    "flag": (st.booleans(), pa.bool_()),
    "date": (_DAYS, pa.date32()),
    "moment": (_MOMENTS, pa.timestamp("us")),
    "zoned": (_MOMENTS.map(lambda moment: moment.replace(tzinfo=ZONE)), pa.timestamp("us", "Asia/Kolkata")),
    "duration": (st.integers(0, 10**6).map(lambda n: dt.timedelta(seconds=n / 2)), pa.duration("ms")),
    "category": (st.integers(1, 4), pa.int64()),
}
"""The values of each kind of column, and their type. Only the `DECLARING` routes can say that one is a `category`."""
DECLARING = ("pandas", "pandas' parquet", "arrow", "arrow batch", "parquet")


@st.composite
def typed_tables(draw, kinds=tuple(KINDS), min_rows=1, max_rows=8):
    """Columns named after their kinds, and a last one, `y`, of floats with no gaps."""
    rows = draw(st.integers(min_rows, max_rows))
    table = {}
    for kind in draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=5, unique=True)):
        cells = KINDS[kind][0] | st.none() if draw(st.booleans()) else KINDS[kind][0]
        table[kind] = Typed(kind, draw(st.lists(cells, min_size=rows, max_size=rows)))
    return table | {"y": Typed("float", draw(st.lists(KINDS["float"][0], min_size=rows, max_size=rows)))}


def plain(value):
    """A value as a format with no dates holds it."""
    if isinstance(value, dt.date):
        return value.isoformat().removesuffix("T00:00:00")
    return value.total_seconds() if isinstance(value, dt.timedelta) else value


def _rows(table, convert):
    return [list(map(convert, row)) for row in zip(*(column.values for column in table.values()), strict=True)]


def to_csv(table, folder):
    with (path := folder / "table.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(table), *_rows(table, plain)])
    return path


def to_json_lines(table, folder):
    records = (dict(zip(table, row, strict=True)) for row in _rows(table, plain))
    (path := folder / "table.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def to_workbook(table, folder):
    def stored(value):  # Excel has neither time zones nor long integers
        is_text = getattr(value, "tzinfo", None) or (isinstance(value, int) and value > 2**53)
        return str(plain(value)) if is_text else value

    book = openpyxl.Workbook()
    for row in [list(table), *_rows(table, stored)]:
        book.active.append(row)
    book.save(path := folder / "table.xlsx")
    return path


def to_arrow(table, folder=None):
    arrays = {name: pa.array(column.values, KINDS[column.kind][1]) for name, column in table.items()}
    categories = {name: arrays[name].dictionary_encode() for name, column in table.items() if column.kind == "category"}
    return pa.table(arrays | categories)


def to_pandas(table, folder=None):
    def series(column):
        if column.kind in ("integer", "identifier", "category"):
            whole = pd.Series(column.values, dtype="Int64" if None in column.values else "int64")
            return whole.astype("category") if column.kind == "category" else whole
        return pa.array(column.values, KINDS[column.kind][1]).to_pandas()

    return pd.DataFrame({name: series(column) for name, column in table.items()})


def to_polars(table, folder=None):
    return pl.DataFrame({name: pa.array(column.values, KINDS[column.kind][1]) for name, column in table.items()})


def to_structured_array(table, folder=None):
    arrays = [
        np.array(column.values, object) if None in column.values else to_pandas({name: column})[name].to_numpy()
        for name, column in table.items()
    ]
    return np.rec.fromarrays(arrays, names=list(table))


def to_parquet(table, folder):
    pq.write_table(to_arrow(table), path := folder / "table.parquet")
    return path


def to_pandas_parquet(table, folder):
    to_pandas(table).to_parquet(path := folder / "pandas.parquet")
    return path


ROUTES = {
    "csv": to_csv,
    "json lines": to_json_lines,
    "workbook": to_workbook,
    "parquet": to_parquet,
    "pandas' parquet": to_pandas_parquet,
    "pandas": to_pandas,
    "polars": to_polars,
    "arrow": to_arrow,
    "arrow batch": lambda table, folder: to_arrow(table).to_batches()[0],
    "structured array": to_structured_array,
}
