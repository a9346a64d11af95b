"""A table gives one result however it was saved, or an error that names the place."""

import csv
import datetime
import decimal
import gzip
import io
import subprocess
import sys
import zipfile
from contextlib import nullcontext

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from graphc_runtime.data import prepare
from graphc_runtime.data.containers import parse_number
from graphc_runtime.data.readers import ReadOptions, TableSource, delimited, parquet
from graphc_runtime.errors import GraphcError
from support.routes import cells_of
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
    "utf-32": CLEAN.encode("utf-32"),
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


@pytest.fixture(params=["whole", "in blocks"])
def blocks(request, monkeypatch):
    if request.param == "in blocks":
        monkeypatch.setattr(delimited, "BLOCK", 64)


def assert_clean(data):
    inputs, targets = rows_of(data.train)
    assert (inputs.tolist(), targets.tolist()) == (INPUTS, TARGETS)
    assert data.preprocessing.inputs["x"].encoders[1].values == ("Oslo", "São Paulo", "Zürich")


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it(tmp_path, blocks, way):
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


def test_codes_keep_their_zeros_whichever_way_they_are_parsed(tmp_path, blocks):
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
        ("x,y\n1,2,3\n4\n", "line 2: 3 cells in a table of 2 columns"),
        ("x,y\n1,2\n\n12kg,3\n4,5\n", "line 4, column `x`: `12kg` is not a finite number"),
        ("x,y\n1,2\ninf,3\n4,5\n", "line 3, column `x`: `inf`"),
        ("x,y\n1,2\n1e60,3\n4,5\n", "line 3, column `x`: `1e60` is too large|`1e\\+60` is too large"),
        ('x,z,y\n1,"two\nlines",2\n#DIV/0!,a,3\n4,a,5\n', "line 4, column `x`"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells in a table of 2 columns"),
        ("x,y\n1,2\n6,7\nSource: us\n", "line 4: 1 cell in a table of 2 columns"),
        ('x,y\n1,2\n"3,4\n6,7\n', "line 3: a quoted cell does not end"),
        ("1,2\n3,4\n5,6\n", "no header"),
        ("y,y,x\n1,2,3\n4,5,7\n2,2,2\n", "columns 1 and 2 are both named `y`"),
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
def test_errors_name_the_place_and_the_cause(tmp_path, blocks, content, message):
    with pytest.raises(GraphcError, match=message):
        prepared(tmp_path, content)


@pytest.mark.parametrize(("decimal", "first"), [(",", 1.234), (".", 1234)])
def test_an_option_settles_an_ambiguous_number(tmp_path, decimal, first):
    data = prepared(tmp_path, "x;y\n1,234;1\n2,500;2\n3,750;4\n", decimal=decimal, normalize="none")
    assert data.train.inputs["x"][0, 0] == np.float32(first)


@pytest.mark.parametrize("cell", ["", "-", "1,2", "1,23,4", "1.2.3", "e5", "12kg", "(1", "1_0", "--1", "-1-"])
def test_not_numbers(cell):
    assert parse_number(cell) is None


def test_every_line_is_accounted_for(tmp_path, blocks):
    summary = prepared(tmp_path, "Report\nx,y\n1,2\n\n,\n3,NA\n4,5\n6,9\n").summary
    assert "skipped:    1 title line, 2 empty rows, 1 row with no target" in summary


def test_a_late_marker_or_word_in_a_large_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 2**17)
    rows = "x,y\n" + "".join(f"{row}.5,{row}\n" for row in range(30_000))
    assert prepared(tmp_path, rows + "NA,1\n").preprocessing.inputs["x"].encoders[0].filled == 1
    with pytest.raises(GraphcError, match="line 30002, column `x`: `oops`"):
        prepared(tmp_path, rows + "oops,1\n")


def test_categories_that_first_appear_late_in_a_large_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 2**17)
    rows = np.arange(40_000)
    frame = pd.DataFrame({"few": rows // 15_000, "more": (rows // 6000) ** 3 % 7, "many": rows * (rows > 30_000) % 50})
    frame = "it's]; " + frame.astype(str)
    table = TableSource(written(tmp_path, frame.to_csv(index=False))).whole(ReadOptions(features=("few", "many")))
    assert {name: table[name].cells().tolist() for name in frame} == frame.to_dict("list")


def test_unbalanced_quotes_in_tab_separated_text_swallow_no_rows(tmp_path, blocks):
    path = written(tmp_path, 'a\t"Hello\nb\tthere"\na\t"so" it goes\n')
    table = TableSource(path).whole(ReadOptions(column_names=("y", "text")))
    assert table["text"].cells().tolist() == ['"Hello', 'there"', '"so" it goes']


CELLS = st.text(st.sampled_from("ab1 ,;\"\n\té='"), max_size=5).map(lambda text: f"<{text}>")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(-1e30, 1e30), CELLS), min_size=1, max_size=12), st.sampled_from([50, 2**20]))
def test_what_python_writes_is_read_back(tmp_path_factory, rows, block):
    text = io.StringIO()
    csv.writer(text).writerows([("number", "text"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK", block)
        table = TableSource(written(tmp_path_factory.getbasetemp(), text.getvalue())).whole(
            ReadOptions(targets=("text",))
        )
    assert list(zip(table.numbers("number"), table["text"].cells(), strict=True)) == rows


UTFS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
WINDOWS_1252 = bytes(range(0x80, 0x100)).decode("cp1252", "ignore").replace("\xa0", "")


@pytest.mark.parametrize("encoding", [*UTFS, "cp1252"])
def test_a_short_file_with_one_accent(tmp_path, encoding):
    for letter in WINDOWS_1252:
        for name, cell in [("x", letter), ("x", f"a{letter}b"), (f"x{letter}", "a")]:
            assert cells_of(written(tmp_path, f"{name}\n{cell}".encode(encoding))) == {name: [cell]}


def test_an_accent_can_come_late_and_in_either_encoding(tmp_path, blocks):
    content = b"city\n" + b"Oslo\n" * 5000 + "Zürich\n".encode("cp1252") + "Zürich\n".encode()
    assert cells_of(written(tmp_path, content))["city"][-3:] == ["Oslo", "Zürich", "Zürich"]


@pytest.mark.parametrize("mark", ".,")
@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.text("0015+-.,eE_ x", max_size=6)
    | st.sampled_from(["1_000", "+-5", "-nan", "Nan", "nan(1)", "Infinity", "1e999", "0x10", " NA", "$5", "\u0661"])
)
def test_a_cell_is_the_same_number_whatever_surrounds_it(tmp_path_factory, mark, cell):
    """Plain neighbours send a cell to the parser's own converter, and a currency sign sends it to `parse_number`."""
    number = parse_number(cell, mark)
    expected = np.nan if cell.strip() in ("", "NA") else np.inf if number is None else number
    for neighbour in ("1", "$1"):
        content = "x;y\n" + f"{neighbour};1\n" * 40 + f"{cell};1\n"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(delimited, "BLOCK", 64)
            table = TableSource(written(tmp_path_factory.getbasetemp(), content)).whole(ReadOptions(";", mark))
        np.testing.assert_equal(table.parsed("x")[-1], expected)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["a", "b,c", '"', '""', '"d\ne"', '"f,"', " ", ",", "\n", "\n"]), max_size=14).map("".join)
)
def test_rows_and_their_lines_are_those_of_pythons_csv_in_blocks_of_any_size(tmp_path_factory, body):
    assume('" ' not in body)  # Python refuses spaces after a closing quote
    content = f"x,y\nfirst,row\n{body}\n"
    reader, expected, line = csv.reader(io.StringIO(content), skipinitialspace=True, strict=True), [], 1
    try:
        for cells in reader:
            if "".join(cells).strip() and line > 1:
                if len(cells) < 2 or "".join(cells[2:]).strip():
                    raise csv.Error
                expected.append((line, cells[0].strip(), cells[1].strip()))
            line = reader.line_num + 1
    except csv.Error:
        expected = None
    for block in (5, 2**20):
        source = TableSource(written(tmp_path_factory.getbasetemp(), content))
        with pytest.MonkeyPatch.context() as patch, nullcontext() if expected else pytest.raises(GraphcError):
            patch.setattr(delimited, "BLOCK", block)
            table = source.whole(ReadOptions(",", ".", targets=("x", "y")))
            columns = (map(str.strip, table[name].cells()) for name in "xy")
            assert list(zip(table.lines, *columns, strict=True)) == expected


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('x y\n  1   "a b"  \n2 §\n', {"delimiter": " "}),
        ('x§y\n1§a b\n2§"§"\n', {"delimiter": "§"}),
        ("x,y\n1,«a b«\n2,§\n", {"quote": "«"}),
    ],
)
def test_unusual_delimiters_and_quotes(tmp_path, content, options):
    assert cells_of(written(tmp_path, content), **options) == {"x": ["1", "2"], "y": ["a b", "§"]}


def test_parquets_types_are_spelled_as_in_csv(tmp_path):
    day = datetime.datetime(2024, 1, 31, 9, 30)
    columns = {
        "flag": ([True, None], "True"),
        "date": ([day.date(), None], "2024-01-31"),
        "moment": (pl.Series([day, None], dtype=pl.Datetime("ns")), "2024-01-31T09:30:00"),
        "time": ([day.time(), None], "09:30:00"),
        "price": ([decimal.Decimal("1.25"), None], "1.25"),
        "kind": (pl.Series(["a", None], dtype=pl.Categorical), "a"),
        "list": ([[1, 2], None], "[1, 2]"),
        "id": ([2**61 + 1, None], str(2**61 + 1)),
        "nothing": ([None, None], ""),
    }
    frame = pl.DataFrame({name: values for name, (values, _) in columns.items()})
    frame.write_parquet(path := tmp_path / "data.parquet")
    assert cells_of(path, verbatim=("id",)) == {name: [cell, ""] for name, (_, cell) in columns.items()}
    frame[:0].write_parquet(path)
    assert cells_of(path) == {name: [] for name in columns}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_names_are_neither_sql_nor_patterns(tmp_path, blocks, suffix):
    name = "x\"); drop table t; --'"
    frame = pl.DataFrame({name: [1.0, 2.0, 4.0], "y": [1, 2, 3]})
    getattr(frame, f"write_{suffix}")(tmp_path / "plain")
    path = (tmp_path / "plain").rename(tmp_path / f"it's [1]*.{suffix}")
    written(tmp_path, "z,y\n9,9\n", f"it's 1.{suffix}")
    data = prepare({"target": "y", "normalize": "none"}, signature(), x=path)
    assert data.preprocessing.columns == (name,)
    assert data.train.inputs["x"].ravel().tolist() == [1, 2, 4]


def test_a_url_is_refused():
    with pytest.raises(GraphcError, match="not a local file"):
        prepare({"train": "file:///data.parquet", "target": "y"}, signature())


def test_small_tables_and_arrays_import_no_heavy_library():
    script = """
import sys, numpy as np
from graphc_runtime.data import *
model = Signature((InputSignature("x"),), (OutputSignature("out"),))
prepare({"dataset": "iris", "test": 30}, model)
prepare({}, model, x=np.ones((4, 2)), y=np.arange(4))
print(sorted({"pyarrow.compute", "pandas", "polars", "pooch", "python_calamine", "chardet"} & set(sys.modules)))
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
@pytest.mark.parametrize("block", [2**16, 2**30])
def test_real_files_match_pandas_told_their_dialect(monkeypatch, name, options, block):
    monkeypatch.setattr(delimited, "BLOCK", block)
    expected = pd.read_csv(real_data(name), **options)
    expected = expected.dropna(how="all").dropna(how="all", axis=1)
    table = TableSource(real_data(name)).whole(ReadOptions(column_names=tuple(options.get("names", ()))))
    assert list(table.names) == list(expected.columns)
    for column, values in expected.items():
        if values.dtype.kind in "if":
            np.testing.assert_allclose(table.numbers(column), values, rtol=1e-14)
        else:
            assert [cell.strip() for cell in table[column].cells()] == values.fillna("").str.strip().tolist()
