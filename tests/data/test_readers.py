"""A table gives one result however it was saved, or an error that names the place."""

import csv
import gzip
import io
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphc_runtime.data import prepare
from graphc_runtime.data.readers import delimited, duck, parquet
from graphc_runtime.data.readers.options import ReadOptions
from graphc_runtime.data.sources import Tables
from graphc_runtime.data.spelling import parse_number
from graphc_runtime.errors import GraphcError
from support.tables import prepared, real_data, rows_of, signature, written

CLEAN = "size,city,y\n1200.5,Zürich,1\n,São Paulo,2.25\n-3,Zürich,4\n0.125,Oslo,8\n"
INPUTS = [[1200.5, 0, 0, 1], [0.125, 0, 1, 0], [-3, 0, 0, 1], [0.125, 1, 0, 0]]
TARGETS = [[1], [2.25], [4], [8]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "currency": CLEAN.replace("1200.5", '"$1,200.50"').replace("-3", "(3)").replace("0.125", "12.5%"),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no bom": CLEAN.encode("utf-16-le"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "title": "Sales, 2024\n\nExported by the shop\n" + CLEAN,
    "padded title": "Sales;;\n;;\n" + EUROPEAN,
    "excel's hint": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("4\n", "4\n\n,,\n  \n") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , "),
    "spaces round quotes": CLEAN.replace("Oslo", ' "Oslo" '),
    "upper-case header": CLEAN.replace("size,city,y", "SIZE,City, Y "),
    "markers": CLEAN.replace("\n,", "\nN/A,"),
    "target first": "".join("{2},{0},{1}\n".format(*line.split(",")) for line in CLEAN.splitlines()),
}


@pytest.fixture(params=["python", "duckdb", "duckdb in blocks"])
def parser(request, monkeypatch):
    if request.param != "python":
        monkeypatch.setattr(delimited, "WORTH_DUCKDB", 0)
    if request.param == "duckdb in blocks":
        monkeypatch.setattr(delimited, "BLOCK", 64)


def assert_clean(data):
    inputs, targets = rows_of(data.train)
    assert (inputs.tolist(), targets.tolist()) == (INPUTS, TARGETS)
    assert data.preprocessing.inputs["x"].encoders[1].values == ("Oslo", "São Paulo", "Zürich")


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it(tmp_path, parser, way):
    assert_clean(prepared(tmp_path, SAVED[way], normalize="none"))


@pytest.mark.parametrize("kind", ["pandas", "pandas nullable", "polars", "lazy", "parquet", "xlsx"])
def test_other_formats_match_csv(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(parquet, "CELLS", 9)
    frame, polars = pd.read_csv(io.StringIO(CLEAN)), pl.read_csv(CLEAN.encode())
    polars.write_parquet(tmp_path / "data.parquet")
    with pd.ExcelWriter(tmp_path / "data.xlsx") as workbook:
        pd.DataFrame({"Notes": ["see the next sheet"]}).to_excel(workbook, sheet_name="About")
        frame.to_excel(workbook, sheet_name="Data", index=False, startrow=2, startcol=1)
    sources = {"pandas": frame, "pandas nullable": frame.convert_dtypes(), "polars": polars, "lazy": polars.lazy()}
    source = sources.get(kind, tmp_path / f"data.{kind}")
    assert_clean(prepare({"target": "y", "normalize": "none"}, signature(), x=source))


def test_an_archive_must_hold_one_file(tmp_path):
    path, section = tmp_path / "data.zip", {"target": "y", "normalize": "none"}
    pd.read_csv(io.StringIO(CLEAN)).to_csv(path, index=False)
    assert_clean(prepare(section, signature(), x=path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("test.csv", CLEAN)
    with pytest.raises(GraphcError, match=r"holds 2 files \(data, test\.csv\)"):
        prepare(section, signature(), x=path)


def test_codes_keep_their_zeros_whichever_way_they_are_parsed(tmp_path, parser):
    assert prepared(tmp_path, "x,y\n1,007\n2,010\n").preprocessing.targets["out"].classes == ("007", "010")


def test_a_workbooks_error_cell_is_not_an_empty_one(tmp_path):
    book = openpyxl.Workbook()
    for row in [["x", "y"], [1, 2], ["#DIV/0!", 3], [2, 5]]:
        book.active.append(row)
    book.save(tmp_path / "data.xlsx")
    with pytest.raises(GraphcError, match="row 3, column `x`: `#DIV/0!`"):
        prepare({"target": "y"}, signature(), x=tmp_path / "data.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "has no rows"),
        ('[{"x": 1, "y": 2}]', "is JSON"),
        ("x,y\n1,2,3\n4\n", "line 2: 3 cells in a table of 2 columns"),
        ("x,y\n1,2\n\n12kg,3\n4,5\n", "line 4, column `x`: `12kg` is not a finite number"),
        ("x,y\n1,2\ninf,3\n4,5\n", "line 3, column `x`: `inf`"),
        ("x,y\n1,2\n1e60,3\n4,5\n", "line 3, column `x`: `1e60` is too large|`1e\\+60` is too large"),
        ('x,z,y\n1,"two\nlines",2\n#DIV/0!,a,3\n4,a,5\n', "line 4, column `x`"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells in a table of 2 columns"),
        ("x,y\n1,2\n6,7\nSource: us\n", "line 4: 1 cell in a table of 2 columns"),
        ('x,y\n1,2\n"3,4\n6,7\n', "line 3: a quoted cell does not end"),
        ("1,2\n3,4\n5,6\n", "no header"),
        ("x,x,y\n1,2,3\n4,5,7\n2,2,2\n", "columns 1 and 2 are both named `x`"),
        ("x;y\n1,234;1\n2,500;2\n3,750;4\n", "`1,234` could have a decimal mark or a thousands separator"),
        (
            "x;z;y\n1,5;47.3712;1,5\n2,5;46.1;2,5\n3,5;46.1;4,5\n",
            "line 2, column `z`: .* does not have the decimal mark",
        ),
        ("shop,y\na,1\nb,2\nTotal,3\n", "line 4: the last row, `Total`, seems to sum"),
        ("x,yy\n1,2\n", "no column `y`; it has x, yy"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot read"),
        (b"PAR1\x15\x04 and no more", "as Parquet"),
        (b"PK\x03\x04 and no more", "as a workbook"),
    ],
)
def test_errors_name_the_place_and_the_cause(tmp_path, parser, content, message):
    with pytest.raises(GraphcError, match=message):
        prepared(tmp_path, content)


@pytest.mark.parametrize(("decimal", "first"), [(",", 1.234), (".", 1234)])
def test_an_option_settles_an_ambiguous_number(tmp_path, decimal, first):
    data = prepared(tmp_path, "x;y\n1,234;1\n2,500;2\n3,750;4\n", decimal=decimal, normalize="none")
    assert data.train.inputs["x"][0, 0] == np.float32(first)


@pytest.mark.parametrize("cell", ["", "-", "1,2", "1,23,4", "1.2.3", "e5", "12kg", "(1", "1_0", "--1", "-1-"])
def test_not_numbers(cell):
    assert parse_number(cell) is None


def test_every_line_is_accounted_for(tmp_path, parser):
    summary = prepared(tmp_path, "Report\nx,y\n1,2\n\n,\n3,NA\n4,5\n6,9\n").summary
    assert "skipped:    1 title line, 2 empty rows, 1 row with no target" in summary


def test_a_late_marker_or_word_in_a_large_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "WORTH_DUCKDB", 0)
    monkeypatch.setattr(delimited, "BLOCK", 2**17)
    rows = "x,y\n" + "".join(f"{row}.5,{row}\n" for row in range(30_000))
    assert prepared(tmp_path, rows + "NA,1\n").preprocessing.inputs["x"].encoders[0].filled == 1
    with pytest.raises(GraphcError, match="line 30002, column `x`: `oops`"):
        prepared(tmp_path, rows + "oops,1\n")


def test_categories_that_first_appear_late_in_a_large_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "WORTH_DUCKDB", 0)
    monkeypatch.setattr(delimited, "BLOCK", 2**17)
    rows = np.arange(40_000)
    frame = pd.DataFrame({"few": rows // 15_000, "more": (rows // 6000) ** 3 % 7, "many": rows * (rows > 30_000) % 50})
    frame = "it's]; " + frame.astype(str)
    table = Tables(written(tmp_path, frame.to_csv(index=False))).whole(ReadOptions(features=("few", "many")))
    assert {name: table[name].cells().tolist() for name in frame} == frame.to_dict("list")


def test_unbalanced_quotes_in_tab_separated_text_swallow_no_rows(tmp_path, parser):
    path = written(tmp_path, 'a\t"Hello\nb\tthere"\na\t"so" it goes\n')
    table = Tables(path).whole(ReadOptions(column_names=("y", "text")))
    assert table["text"].cells().tolist() == ['"Hello', 'there"', '"so" it goes']


CELLS = st.text(st.sampled_from("ab1 ,;\"\n\té='"), max_size=5).map(lambda text: f"<{text}>")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(-1e30, 1e30), CELLS), min_size=1, max_size=12), st.booleans())
def test_what_python_writes_is_read_back(tmp_path_factory, rows, through_duckdb):
    text = io.StringIO()
    csv.writer(text).writerows([("number", "text"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "WORTH_DUCKDB", 0 if through_duckdb else 2**20)
        patch.setattr(delimited, "BLOCK", 50)
        table = Tables(written(tmp_path_factory.getbasetemp(), text.getvalue())).whole(ReadOptions(targets=("text",)))
    assert list(zip(table.numbers("number"), table["text"].cells(), strict=True)) == rows


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_names_are_neither_sql_nor_patterns(tmp_path, parser, suffix):
    name = "x\"); drop table t; --'"
    frame = pl.DataFrame({name: [1.0, 2.0, 4.0], "y": [1, 2, 3]})
    getattr(frame, f"write_{suffix}")(tmp_path / "plain")
    path = (tmp_path / "plain").rename(tmp_path / f"it's [1]*.{suffix}")
    written(tmp_path, "z,y\n9,9\n", f"it's 1.{suffix}")
    data = prepare({"target": "y", "normalize": "none"}, signature(), x=path)
    assert data.preprocessing.columns == (name,)
    assert data.train.inputs["x"].ravel().tolist() == [1, 2, 4]


def test_a_url_is_refused_and_duckdb_loads_no_extension():
    with pytest.raises(GraphcError, match="not a local file"):
        prepare({"train": "file:///data.parquet", "target": "y"}, signature())
    query = "SELECT current_setting('autoload_known_extensions'), current_setting('autoinstall_known_extensions')"
    assert duck.connect().sql(query).fetchall() == [(False, False)]


def test_small_tables_and_arrays_import_no_heavy_library():
    script = """
import sys, numpy as np
from graphc_runtime.data import *
model = Signature((InputSignature("x"),), (OutputSignature("out"),))
prepare({"dataset": "iris", "test": 30}, model)
prepare({}, model, x=np.ones((4, 2)), y=np.arange(4))
print(sorted({"duckdb", "pandas", "polars", "pooch", "python_calamine"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("titanic/titanic.csv", {}),
        ("wine_quality/winequality-red.csv", {"sep": ";"}),
        ("air_quality/AirQualityUCI.csv", {"sep": ";", "decimal": ","}),
        ("airline_passengers/airline-passengers.csv", {}),
        ("sms_spam/sms.tsv", {"sep": "\t", "quoting": csv.QUOTE_NONE, "names": ["label", "message"]}),
    ],
)
@pytest.mark.parametrize("worth_duckdb", [0, 2**30])
def test_real_files_match_pandas_told_their_dialect(monkeypatch, name, options, worth_duckdb):
    monkeypatch.setattr(delimited, "WORTH_DUCKDB", worth_duckdb)
    expected = pd.read_csv(real_data(name), **options)
    expected = expected.dropna(how="all").dropna(how="all", axis=1)
    table = Tables(real_data(name)).whole(ReadOptions(column_names=tuple(options.get("names", ()))))
    assert list(table.names) == list(expected.columns)
    for column, values in expected.items():
        if values.dtype.kind in "if":
            np.testing.assert_allclose(table.numbers(column), values, rtol=1e-14)
        else:
            assert [cell.strip() for cell in table[column].cells()] == values.fillna("").str.strip().tolist()
