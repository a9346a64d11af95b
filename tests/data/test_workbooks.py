"""Which sheet is read, and cells whose values are not where they seem."""

import zipfile

import openpyxl
import pytest

from graphc_runtime.data.readers import ReadOptions, TableSource, workbook
from graphc_runtime.errors import GraphcError
from support.routes import cells_of
from support.tables import written

OLD, NEW = [["x", "y"], [1, 2]], [["x", "y"], [3, 4]]


def saved(folder, hidden=(), merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def edited(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(old, new))
    return path


@pytest.mark.parametrize(
    ("book", "options", "x"),
    [
        ({"Old": OLD, "New": NEW}, {"sheet": "new"}, "3"),
        ({"Old": OLD, "New": NEW, "hidden": ["Old"]}, {}, "3"),
        ({"Old": OLD, "New": NEW, "hidden": ["Old"]}, {"sheet": "Old"}, "1"),
        ({"Old": OLD, "New": NEW}, {"stated": False}, "1"),
        ({"Old": OLD, "New": NEW}, {"stated": False, "sheet": "New"}, "3"),
        ({"Empty": [], "New": NEW}, {"stated": False, "sheet": "Gone"}, "3"),
        ({"Old": OLD, "Copy": OLD}, {}, "1"),
        ({"Notes": [["column", "meaning"], ["y", "the price"], ["x", "the size"]], "New": NEW}, {}, "3"),
    ],
)
def test_the_choice_of_sheet(tmp_path, book, options, x):
    assert cells_of(saved(tmp_path, **book), targets=("y",), **options)["x"] == [x]


@pytest.mark.parametrize(
    ("sheet", "message"),
    [(None, r"`Old` and `New` fit equally well\n.*data\.sheet"), ("Nwe", r"no sheet `Nwe`\n.*: Old, New")],
)
def test_a_sheet_that_cannot_be_chosen(tmp_path, sheet, message):
    with pytest.raises(GraphcError, match=message):
        cells_of(saved(tmp_path, Old=OLD, New=NEW), targets=("y",), sheet=sheet)


def test_only_a_workbook_has_sheets(tmp_path):
    path = written(tmp_path, "x\n1\n")
    assert cells_of(path, sheet="New", stated=False) == {"x": ["1"]}
    with pytest.raises(GraphcError, match="not a workbook"):
        cells_of(path, sheet="New")


@pytest.mark.parametrize("threads_from", [0, 2**30])
def test_merged_cells(tmp_path, monkeypatch, threads_from):
    monkeypatch.setattr(workbook, "_WORTH_THREADS", threads_from)
    rows = [["Sales"], ["shop", "a", "b"], ["north", 1, 2], [None, 3], [], ["south", 5, 6]]
    path = saved(tmp_path, merged=["A1:C1", "A3:A4", "B4:C4"], Data=rows)
    assert cells_of(path) == {"shop": ["north", "north", "south"], "a": ["1", "3", "5"], "b": ["2", "3", "6"]}
    table = TableSource(path).whole(ReadOptions())
    assert (table.skipped, table.lines.tolist()) == ({"title line": 1, "empty row": 1}, [3, 4, 6])


@pytest.mark.parametrize("targets", [(), ("y",)])
def test_a_header_of_two_rows(tmp_path, targets):
    path = saved(tmp_path, merged=["A1:B1", "C1:C2"], Data=[["Size", None, "y"], ["w", "h"], [1, 2, 3]])
    assert cells_of(path, targets=targets) == {"w": ["1"], "h": ["2"], "y": ["3"]}


def test_a_note_merged_across_the_table_is_no_class(tmp_path):
    path = saved(tmp_path, merged=["A3:B3"], Data=[["x", "y"], ["a", "b"], ["Provisional"]])
    assert cells_of(path)["y"] == ["b", ""]


def test_a_formula_needs_a_stored_value(tmp_path):
    path = saved(tmp_path, Data=[["=TODAY()"], ["x", "y"], [1, 2], [3, "=A4*2"]])
    assert cells_of(path, features=("x",), stated=False)["x"] == ["1", "3"]
    with pytest.raises(GraphcError, match=r"cell B4: its formula has no stored value\nhelp: open"):
        cells_of(path)
    with pytest.raises(GraphcError, match="cell B4"):  # as XlsxWriter saves it
        cells_of(edited(path, b"</f><v />", b"</f><v>0</v>"))
    assert cells_of(edited(path, b"A4*2</f><v>0", b"A4*2</f><v>6"))["y"] == ["2", "6"]


def test_a_formula_may_give_empty_text(tmp_path):
    path = edited(saved(tmp_path, Data=[["x", "y"], [1, '=""']]), b'<c r="B2">', b'<c r="B2" t="str">')
    assert cells_of(path) == {"x": ["1"], "y": [""]}


def test_numbers_stored_as_text_decide_the_decimal_mark(tmp_path):
    table = TableSource(saved(tmp_path, Data=[["x", "y"], ["1,5", 0.5], [2.25, 1]])).whole(ReadOptions())
    assert (table.numbers("x").tolist(), table.numbers("y").tolist()) == ([1.5, 2.25], [0.5, 1])


def test_notes_above_a_header_do_not_break_a_tie(tmp_path):
    noted = [["a", "long", "note"], ["x", "y", "u", "v"], [1, 2, 3, 4]]
    with pytest.raises(GraphcError, match="fit equally well"):
        cells_of(saved(tmp_path, Old=noted, New=NEW), targets=("y",))
