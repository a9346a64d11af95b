"""Free text, and windows over a series."""

import pandas as pd
import pytest

from graphc_runtime.data import prepare
from graphc_runtime.errors import GraphcError, GraphcWarning
from support.tables import predicted, prepared, rows_of, signature, written

TEXTS = 'message,y\nThe cat the HAT,a\n" ",b\nthe cat sat on the mat,b\n'
SERIES = "day,y\n2024-01-03,3\n2024-01-01,1\n2024-01-02,2\n2024-01-04,4\n2024-01-05,5\n2024-01-06,6\n"
SHOPS = "day,shop,y\n2024-01-01,a,1\n2024-01-02,a,2\n2024-01-01,b,70\n2024-01-02,b,80\n"


def next_integer(windows):
    return windows[:, -1, -1:] + 1


def test_words_become_indices_by_frequency(tmp_path):
    data = prepared(tmp_path, TEXTS, text={"message": {"max_length": 5, "vocab_size": 5}})
    encoding = data.preprocessing.inputs["x"]
    assert (encoding.dtype, encoding.shape, encoding.index_count, encoding.padding) == ("int32", (5,), 5, True)
    assert data.train.inputs["x"].tolist() == [[2, 3, 2, 4, 0], [0] * 5, [2, 3, 1, 1, 2]]


def test_held_out_words_are_unknown(tmp_path):
    data = prepared(tmp_path, TEXTS, text=["message"], validation=1, split="ordered")
    assert data.preprocessing.inputs["x"].encoders[0].vocabulary == ("the", "cat", "hat")


def test_a_float_input_takes_a_flag_for_each_word(tmp_path):
    data = prepared(tmp_path, TEXTS, signature(dtype="float32"), text={"message": {"vocab_size": 5}})
    assert data.train.inputs["x"].tolist() == [[1, 1, 1], [0, 0, 0], [1, 1, 0]]


def test_a_list_of_texts_can_be_predicted(tmp_path):
    fitted = prepared(tmp_path, TEXTS, text={"message": {"max_length": 3}}).preprocessing
    assert fitted.encode(["the\0dog", "cat"]).inputs["x"].tolist() == [[2, 1, 0], [3, 0, 0]]


def test_windows_hold_the_rows_before_their_target(tmp_path):
    data = prepared(tmp_path, SERIES, window=2, test=1, normalize="none")
    inputs, targets = rows_of(data.train)
    assert (inputs[..., 0].tolist(), targets.ravel().tolist()) == ([[1, 2], [2, 3], [3, 4]], [3, 4, 5])
    assert [array.ravel().tolist() for array in rows_of(data.test)] == [[4, 5], [6]]


def test_a_series_is_scaled_without_its_future(tmp_path):
    fitted = prepared(tmp_path, SERIES.replace(",6", ",1000"), window=2, test=1).preprocessing
    assert (fitted.inputs["x"].offset, fitted.targets["out"].offset) == ((3,), (4,))


@pytest.mark.parametrize(
    "days",
    [
        ["13/01/2024", "01/02/2024", "02/02/2024", "01/03/2024"],
        ["1/13/2024", "2/1/2024", "2/2/2024", "3/1/2024"],
        ["1/13/2024 9:00 AM", "1/13/2024 11:00 AM", "1/13/2024 1:00 PM", "1/14/2024 8:00 AM"],
        ["13.01.2024 09:00", "13.01.2024 23:30", "01.02.2024 00:00", "01.02.2024 00:10"],
        ["Nov 2023", "Dec 2023", "Jan 2024", "Feb 2024"],
        ["2024-01-01T09:00Z", "2024-01-01T12:00+02:00", "2024-01-01T11:00Z", "2024-01-02T00:00Z"],
    ],
)
def test_dates_put_the_rows_in_order(tmp_path, days):
    content = "day,y\n" + "".join(f"{days[row]},{row}\n" for row in (3, 1, 0, 2))
    assert rows_of(prepared(tmp_path, content, window=1, normalize="none").train)[1].ravel().tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("header", "moments"),
    [
        ("YEAR", ["999", "2022", "2023", "2024"]),
        ("date", ["20231231", "20240101", "20240102", "20240201"]),
        ("Date", ["45291", "45292", "45292.5", "45400"]),
        ("timestamp", ["1700000000", "1700000060", "1700000120", "1700000180"]),
        ("year,quarter", ["2023,3", "2023,4", "2024,1", "2024,2"]),
        ("month,year", ["11,2023", "12,2023", "1,2024", "2,2024"]),
    ],
)
def test_dates_kept_as_numbers_order_the_rows_and_are_no_features(tmp_path, header, moments):
    content = f"{header},y\n" + "".join(f"{moments[row]},{row}\n" for row in (3, 2, 1, 0))
    x, y = rows_of(prepared(tmp_path, content, window=1, normalize="none").train)
    assert (x.ravel().tolist(), y.ravel().tolist()) == ([0, 1, 2], [1, 2, 3])


def test_a_year_that_does_not_tell_rows_apart_is_a_feature(tmp_path):
    fitted = prepared(tmp_path, "year,y\n2024,1\n2024,2\n2023,3\n", window=1).preprocessing
    assert (fitted.times, fitted.inputs["x"].shape) == ((), (1, 2))


def test_a_row_with_no_year_is_named_in_prediction(tmp_path):
    fitted = prepared(tmp_path, "year,y\n2021,1\n2022,2\n2023,3\n", window=1).preprocessing
    with pytest.raises(GraphcError, match="line 3, column `year`"):
        predicted(fitted, written(tmp_path, "year,y\n2021,1\n,2\n2023,3\n"), next_integer)


@pytest.mark.parametrize(
    ("content", "section", "message"),
    [
        (SHOPS, {"window": 1}, "2 series, one for each `shop`"),
        (SERIES, {"window": 6}, "too few for a window of 6"),
        (SERIES, {"window": 2, "split": "shuffled"}, "needs `split: ordered`"),
        (SERIES.replace("2024-01-04", "soon"), {"window": 2}, "line 5, column `day`: `soon` is not a date"),
        ("day,y\n02/03/2024,1\n01/02/2024,2\n02/01/2024,3\n", {"window": 1}, "the day or the month first"),
    ],
)
def test_refusals(tmp_path, content, section, message):
    with pytest.raises(GraphcError, match=message):
        prepared(tmp_path, content, **section)


def test_rows_of_one_date_can_be_said_to_follow_one_another(tmp_path):
    data = prepared(tmp_path, SHOPS, window=1, categorical=["shop"], normalize="none")
    assert rows_of(data.train)[1].ravel().tolist() == [70, 2, 80]


def test_predictions_stay_beside_their_rows(tmp_path):
    fitted = prepared(tmp_path, SERIES, window=2, normalize="none").preprocessing
    rows = predicted(fitted, tmp_path / "data.csv", next_integer, keep=["y"])
    assert rows[1:] == [["3", "3"], ["1", ""], ["2", ""], ["4", "4"], ["5", "5"], ["6", "6"]]


def test_a_forecast_feeds_on_its_own_predictions(tmp_path):
    fitted = prepared(tmp_path, SERIES, window=2, normalize="none").preprocessing
    rows = predicted(fitted, tmp_path / "data.csv", next_integer, horizon=3)
    assert rows == [["step", "prediction", "day"], *([f"{n}", f"{6 + n}", f"2024-01-0{6 + n}"] for n in (1, 2, 3))]


def test_a_forecast_says_which_features_it_held_still(tmp_path):
    fitted = prepared(tmp_path, "rain,y\n5,1\n6,2\n4,3\n", window=1, normalize="none").preprocessing
    with pytest.warns(GraphcWarning, match="held at the last value: rain"):
        rows = predicted(fitted, written(tmp_path, "rain,y\n10,1\n"), lambda x: x.sum(-1), horizon=2)
    assert rows[1:] == [["1", "11"], ["2", "21"]]


def test_a_gap_takes_the_value_before_it_and_is_no_target(tmp_path):
    values = pd.Series([1, 2, None, None, 50, 60, None])
    data = prepared(tmp_path, values.rename("y").to_csv(), window=1, normalize="none")
    assert data.train.inputs["x"].ravel().tolist() == values.ffill()[:-1].tolist()
    assert rows_of(data.train)[1].ravel().tolist() == [2, 50, 60]
    assert predicted(data.preprocessing, tmp_path / "data.csv", next_integer, horizon=1)[1] == ["1", "61"]


@pytest.mark.parametrize("dates", [pd.date_range, pd.period_range])
def test_a_frames_dates_can_be_its_index(dates):
    frame = pd.DataFrame({"y": [0, 1, 2, 3]}, dates("2024-01-01", periods=4, freq="D")).iloc[[2, 0, 3, 1]]
    data = prepare({"target": "y", "window": 1, "normalize": "none"}, signature(), x=frame)
    assert rows_of(data.train)[1].ravel().tolist() == [1, 2, 3]
