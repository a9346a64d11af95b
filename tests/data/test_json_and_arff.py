"""The text formats that name their own columns."""

import json

import pytest

from graphc_runtime.data.readers import ReadOptions, TableSource, arff, json_records
from graphc_runtime.errors import GraphcError
from support.routes import cells_of
from support.tables import written

RECORDS = [{"x": 1.5, "c": "é"}, {"c": 2, "x": None}, {"x": float("nan"), "c": True}, {"late": "007"}]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
ARFF = r"""% A comment, with 'one quote
@RELATION 'the weather'

@attribute 'wind speed' REAL % knots
@ATTRIBUTE "kind"	{ 'a, b', "it's",
  50% }
@attribute grade{1,2,3}
@attribute day date "dd/MM/yyyy HH:mm"
@attribute note string
@data
1.5, 'a, b', 1, "02/01/2024 00:00", 'don\'t % stop'
% between rows
?,"it's",3,'03/01/2024 09:30','?' % a remark

2	50%	?	?	x
"""


@pytest.fixture(autouse=True, params=["whole", "in blocks"])
def blocks(request, monkeypatch):
    if request.param == "in blocks":
        for module, name in [(json_records, "RECORDS"), (json_records, "_PIECE"), (arff, "CELLS"), (arff, "_PIECE")]:
            monkeypatch.setattr(module, name, 1)


@pytest.mark.parametrize(
    "content",
    [LINES, LINES.replace("\n", "\r\n\r\n").encode("utf-16"), json.dumps(RECORDS), json.dumps(RECORDS, indent=2)],
)
def test_json(tmp_path, content):
    expected = {"x": ["1.5", "", "", ""], "c": ["é", "2", "True", ""], "late": ["", "", "", "007"]}
    assert cells_of(written(tmp_path, content)) == expected


def test_a_model_passes_over_nested_values_that_it_does_not_read(tmp_path):
    assert cells_of(written(tmp_path, '{"x": 1, "tags": []}'), features=("x",), stated=False)["x"] == ["1"]


def test_arff(tmp_path):
    path = written(tmp_path, ARFF)
    assert cells_of(path) == {
        "wind speed": ["1.5", "", "2"],
        "kind": ["a, b", "it's", "50%"],
        "grade": ["1", "3", ""],
        "day": ["2024-01-02", "2024-01-03T09:30:00", ""],
        "note": ["don't % stop", "?", "x"],
    }
    table = TableSource(path).whole(ReadOptions())
    assert (table.categorical, table.lines.tolist()) == (("grade",), [11, 13, 15])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES + '{"x": {"a": 1}}\n', "line 5: key `x` holds a list or an object"),
        (LINES + '{"x": 1, "c"\n', "line 5: not valid JSON"),
        (LINES + '{"x": 1,}\n' + LINES, "line 5: not valid JSON"),
        (LINES + "7\n", "line 5: `7` is not a record"),
        ("[[1, 2], [3, 4]]", "is not a record"),
        (json.dumps(RECORDS)[:-1], "no closing"),
        ("[]", "is empty"),
        (ARFF + "{0 1, 2 3}\n", "line 16: this is sparse ARFF"),
        (ARFF + "1,a\n", "line 16: 2 cells in a table of 5 columns"),
        ("@relation r\n@attribute bag relational\n", "line 2: cannot read"),
    ],
)
def test_errors(tmp_path, content, message):
    with pytest.raises(GraphcError, match=message):
        cells_of(written(tmp_path, content))
