"""Delimited text as other programs write it: spaces, comments, short rows, no header, and old encodings."""

import gzip

import pytest

from graphc_runtime.data.readers import ReadOptions, TableSource, delimited
from graphc_runtime.errors import GraphcError
from support.routes import cells_of
from support.tables import prepared, written

NUMBERS = {"a": [-1.5, 20, 3], "b": [2, 0.25, 7], "y": [1, 0, 1]}
ROWS = "-1.5 2 1\n20 0.25 0\n3 7 1\n"


@pytest.fixture(autouse=True, params=[2**20, 64])
def blocks(request, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", request.param)


@pytest.mark.parametrize("targets", [(), ("y",)])
@pytest.mark.parametrize(
    "content",
    [
        "a b y\n" + ROWS,
        "     a     b  y\n  -1.5     2  1\n    20  0.25  0  \n     3     7  1",
        "a b\ty\n-1.5 2\t1\n20 0.25\t0\n3 7\t1\n",
        "a\tb y\n-1.5 \t2 1\n20\t\t0.25\t0\n\t3 7 1\t\n",
        '"a"\t"b" "y"\n' + ROWS,
        "a b y\n" + ROWS.replace(".", ","),
        "Results of 2024, by shop\n\na b y\n" + ROWS,
        '# made by me\n#\n# a, "b\na b y\n' + ROWS,
        "# a b y\n" + ROWS,
        "#a b y\n# - - -\n" + ROWS,
        "# x, z, w\n# a,b,y\n" + ROWS.replace(" ", ","),
        "# one,two,three\na,b,y\n" + ROWS.replace(" ", ","),
        "# note\n" * 80 + "a b y\n" + ROWS,
        "a,b,y\n" + ROWS.replace(" ", ", ").replace("\n", ",\n"),
    ],
)
def test_spaces_and_comments(tmp_path, content, targets):
    table = TableSource(written(tmp_path, content)).whole(ReadOptions(targets=targets))
    assert {name: table.numbers(name).tolist() for name in table.names} == NUMBERS


@pytest.mark.parametrize("content", [ROWS, "# a note\n" + ROWS.replace("\n", " \n"), ROWS.replace(" ", "\t\t", 5)])
def test_spaces_with_names_given(tmp_path, content):
    table = TableSource(written(tmp_path, content)).whole(ReadOptions(column_names=("a", "b", "y")))
    assert {name: table.numbers(name).tolist() for name in table.names} == NUMBERS


@pytest.mark.parametrize("delimiter", " \t,")
def test_rs_row_names_are_an_index(tmp_path, delimiter):
    content = '"city"|"y"\n"4"|"New York"|1.5\n"2"|"Oslo"|NA\n'.replace("|", delimiter)
    path = written(tmp_path, content)
    assert cells_of(path) == {"Unnamed: 0": ["4", "2"], "city": ["New York", "Oslo"], "y": ["1.5", ""]}
    assert TableSource(path).whole(ReadOptions()).index == ("Unnamed: 0",)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("text\ngood film\nbad film\nfine text\n", ["text"]),
        ("review\nrated 5\nrated 4\nrated 1\n", ["review"]),
        ("full name\nAnn Lee\nBo Chan\n", ["full name"]),
        ("text\nit was a text\nno\nthe 3 of us\n", ["text"]),
        ("My report\nhome address,y\n12 Main,3\n14 Oak,4\n", ["home address", "y"]),
        ("home address\ty\n12 Main\t3\n14 Oak\t4\n", ["home address", "y"]),
        ("net price\ty\n1 200\t3\n1 400\t4\n", ["net price", "y"]),
        ("#,name,y\n1,a,3\n2,b,4\n", ["#", "name", "y"]),
        ("# of rooms,y\n1,3\n2,4\n", ["# of rooms", "y"]),
        ("colour,y\n#f00,3\n#0f0,4\n", ["colour", "y"]),
        ("country,2019,2020\nChad,1.5,2\nPeru,3,4\n", ["country", "2019", "2020"]),
        ("2019,2020\n1900,5\n3,4\n", ["2019", "2020"]),
        ("country,1/22/20,1/23/20\nChad,1,2\nPeru,3,4\n", ["country", "1/22/20", "1/23/20"]),
        ("0,1,2\n0.5,1,0\n2,1,1\n", ["0", "1", "2"]),
        (",0,1\n0,0.5,1\n1,2,1\n", ["Unnamed: 0", "0", "1"]),
        ("id,400,410,420\na,1,5,2\nb,3,1,2\n", ["id", "400", "410", "420"]),
        ("id,1,2\na,0.5,0.7\nb,0.1,0.9\n", ["id", "1", "2"]),
        ("colour,y\n" + "red,y\nblue,n\n" * 4, ["colour", "y"]),
        ("#name,y\na,u\nb,v\n", ["name", "y"]),
        ("#,name,y\n1,a\n2,b\n", ["#", "name", "y"]),
        ("x y\nfiat 2.5 3\nford 3.5 4\n", ["Unnamed: 0", "x", "y"]),
        ('"x" "y"\n"1" 2.5 3\n', ["Unnamed: 0", "x", "y"]),
        ("kind,y\na,u\nkind,y\nb,v\n", ["kind", "y"]),
    ],
)
def test_headers_that_stay_as_they_are(tmp_path, content, names):
    for targets in ((), (names[-1],)):
        assert list(cells_of(written(tmp_path, content), targets=targets)) == names


def test_a_model_keeps_a_name_that_starts_with_a_hash(tmp_path):
    assert list(cells_of(written(tmp_path, "#id,y\n1,2\n"), features=("#id",), stated=False)) == ["#id", "y"]


@pytest.mark.parametrize(
    ("content", "target"),
    [
        (ROWS, "1"),
        (ROWS.replace(" ", ","), "1"),
        ("1,2,3\n4,5,6\n7,8,9\n", "3"),
        ("Ann,Oslo,30,yes\nBo,Rome,41,no\nCy,Bonn,35,yes\n", "yes"),
        ("2024-01-01,a\n2024-01-02,b\n2024-01-03,c\n", "y"),
        ("red,small,yes\nblue,big,no\nred,big,yes\nblue,small,no\n", "yes"),
        ("ham\tsee you\nspam\twin now\nham\tat home\n", "ham"),
        ("Chad,2019,2020\nPeru,2001,2005\n", "2020"),
        ("0,red\n1,blue\n2,red\n", "y"),
        ("Ann,2000,a\nBo,3500,b\nCy,1500,a\n", "a"),
        ('18.0   8   130.0\t"ford torino"\n15.0   8   ?\t"buick 320"\n', "y"),
        ("?,1.5,a\n2,2.5,b\n3,1,b\n", "y"),
    ],
)
def test_a_first_row_like_the_others_is_no_header(tmp_path, content, target):
    with pytest.raises(GraphcError, match=r"no header(?s:.*)data\.column_names"):
        cells_of(written(tmp_path, content), targets=(target,))


@pytest.mark.parametrize(("first", "rows"), [("1,0,1\n", 3), ("0,1,2\n", 2)])
def test_given_names_replace_only_a_row_of_those_names(tmp_path, first, rows):
    assert len(cells_of(written(tmp_path, first + "0,0,1\n1,1,0\n"), column_names=("0", "1", "2"))["0"]) == rows


def test_a_first_row_may_start_with_a_hash(tmp_path):
    assert (
        cells_of(written(tmp_path, "#good day,a\n#bad day,b\nfine,b\n"), column_names=("x", "y"))["x"][0] == "#good day"
    )


def test_rows_that_lack_their_last_empty_cells(tmp_path):
    content = "name,x,note,y\nAnn,1\nBo,2,hi,5\nCy,3,ho\nBo\nDi,4"
    expected = {"x": ["1", "2", "3", "", "4"], "note": ["", "hi", "ho", "", ""], "y": ["", "5", "", "", ""]}
    assert cells_of(written(tmp_path, content)) == {"name": ["Ann", "Bo", "Cy", "Bo", "Di"], **expected}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("n,x,y\na,1,2\nb,3,4\nSee the notes\n", "line 4: 1 cell"),
        ("n,x,y\na,1,2\nSource: the census, 2020\nb,3,4\n", "line 3: 2 cells"),
        ("n,c,y\na,u,2\nb,v,4\nProvisional, may change\n", "line 4: 2 cells"),
        ("x,n,y\n1,two\nlines,4\n3,a,4\n", "line 3: 2 cells"),
        ("n,x,y\na,1.25,2\nb,3.5,4\nc,1.", "line 4: 2 cells(?s:.*)cut off"),
        ("n,y\nLee, Ann,3\nChan, Bo,4\n", "line 2: 3 cells"),
        ("a b y\n" + ROWS + "4 5 \n" + ROWS, "line 5: 2 cells(?s:.*)`NA`"),
        ("-1 1:0.5 3:2\n+1 2:1e-3\n-1\n", "libsvm"),
    ],
)
def test_lines_that_are_no_rows(tmp_path, content, message):
    with pytest.raises(GraphcError, match=message):
        cells_of(written(tmp_path, content), targets=("y",))


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("gbk", ["很好吃", "难吃"]),
        ("shift_jis", ["東京", "大阪"]),
        ("shift_jis", ["カメラ", "テスト"]),
        ("euc_kr", ["서울", "부산"]),
        ("big5", ["台北", "高雄"]),
        ("cp1251", ["да", "нет"]),
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 500])
def test_other_scripts_are_not_garbled(tmp_path, encoding, words, plain_rows):
    content = "x,y\n" + "a,1\n" * plain_rows + "".join(f"{word},1\n" for word in words)
    with pytest.raises(GraphcError, match="save it as UTF-8"):
        cells_of(written(tmp_path, content.encode(encoding)))


@pytest.mark.parametrize("cell", ["Größe", "ação", "été", "pää", "µg/m³", "«\xa0oui\xa0»", "€€€", "Þórður"])
def test_western_accents_side_by_side(tmp_path, cell):
    assert cells_of(written(tmp_path, f"x,y\n{cell},1\n".encode("cp1252")))["x"] == [cell]


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lines_are_counted_across_blocks(tmp_path, ending, encoding):
    content = ending.join(["x,y", *(f"é{row},{row}" for row in range(300))]).encode(encoding)
    table = TableSource(written(tmp_path, gzip.compress(content))).whole(ReadOptions())
    assert (table.lines.tolist(), table["x"].cells()[-1]) == (list(range(2, 302)), "é299")
    assert not table.skipped


def test_a_repeated_name_is_numbered(tmp_path):
    assert prepared(tmp_path, "x,x,y\n1,2,3\n4,5,7\n2,2,2\n").preprocessing.columns == ("x", "x.1")


def test_aligned_cells_may_hold_spaces(tmp_path):
    text = "   school     y\n12-15 years   1.5\n < 12 years  12.5\n 16+ years   3.5\n"
    fitted = prepared(tmp_path, text).preprocessing
    assert set(fitted.encoders[0].values) == {"12-15 years", "< 12 years", "16+ years"}
