"""The CSV of predictions."""

import numpy as np
import pytest

from graphc_runtime.data import predictions, prepare
from graphc_runtime.data.csv_writer import cell
from graphc_runtime.data.readers import delimited
from graphc_runtime.errors import GraphcError, GraphcWarning
from support.tables import predicted, prepared, signature, written


def test_a_classifier_gives_a_label_and_every_probability(tmp_path):
    fitted = prepared(tmp_path, "x,y\n0.25,no\n0.75,yes\n", normalize="none").preprocessing
    assert predicted(fitted, tmp_path / "data.csv", lambda x: x) == [
        ["prediction", "probability_no", "probability_yes"],
        ["no", "0.75", "0.25"],
        ["yes", "0.25", "0.75"],
    ]


@pytest.mark.parametrize("block", [200, 2**20])
def test_streaming_keeps_the_order_and_the_kept_cells_and_warns_once(tmp_path, monkeypatch, block):
    fitted = prepared(tmp_path, "x,c,y\n1,a,1\n2,a,2\n90,a,3\n", normalize="none").preprocessing
    monkeypatch.setattr(delimited, "BLOCK", block)
    monkeypatch.setattr(predictions, "_VALUES_AT_ONCE", 14)
    ids = [f"{row:05}" if row % 7 else "NA" for row in range(100)]
    new = written(tmp_path, "id,x,c\n" + "".join(f"{ids[row]},{row},new{row}\n" for row in range(100)))
    with pytest.warns(GraphcWarning, match="100 rows") as caught:
        rows = predicted(fitted, new, lambda x: x[:, :1], keep=["ID"])
    assert rows == [["id", "prediction"], *([ids[row], str(row)] for row in range(100))]
    assert len(caught) == 1


def test_a_row_with_no_target_has_no_loss(tmp_path):
    fitted = prepared(tmp_path, "x,y\n1,10\n2,\n3,30\n4,50\n", normalize="none").preprocessing
    rows = predicted(fitted, tmp_path / "data.csv", lambda x: x, losses=lambda split: split.targets["out"][split.rows])
    assert rows == [["prediction", "loss"], ["1", "10"], ["2", ""], ["3", "30"], ["4", "50"]]


def test_arrays_stream_too(tmp_path, monkeypatch):
    monkeypatch.setattr(predictions, "_VALUES_AT_ONCE", 4)
    x = np.arange(10.0).reshape(5, 2)
    np.savez(tmp_path / "new.npz", x=x, name=list("abcde"))
    rows = predicted(prepare({}, signature(), x=x, y=x).preprocessing, tmp_path / "new.npz", lambda x: x, keep=["name"])
    assert rows[0] == ["name", "prediction_0", "prediction_1"]
    assert rows[1:] == [[name, str(2 * row), str(2 * row + 1)] for row, name in enumerate("abcde")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("=1+1", "'=1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("-2+3", "'-2+3"),
        (" =cmd", "' =cmd"),
        ("a;=1", '"a;=1"'),
        ('say "hi",\nthen go', '"say ""hi"",\nthen go"'),
        ("\x1b[2J", r"\x1b[2J"),
        ("-1.5e3", "-1.5e3"),
        ("+7", "+7"),
        ("-", "-"),
        ("100%s", "100%s"),
    ],
)
def test_text_stays_text_and_numbers_stay_numbers(text, expected):
    assert cell(text) == expected


def test_labels_and_names_are_guarded(tmp_path):
    fitted = prepared(tmp_path, "=x,y\n0,=evil()\n1,-1\n", categorical=["y"], normalize="none").preprocessing
    rows = predicted(fitted, tmp_path / "data.csv", lambda x: x, keep=["=x"])
    assert [row[:2] for row in rows] == [["'=x", "prediction"], ["0", "-1"], ["1", "'=evil()"]]


def test_a_horizon_needs_a_series(tmp_path):
    fitted = prepared(tmp_path, "x,y\n1,10\n2,20\n3,30\n").preprocessing
    with pytest.raises(GraphcError, match=r"trained with `data\.horizon` or `data\.window`"):
        predicted(fitted, tmp_path / "data.csv", lambda x: x, horizon=2)
