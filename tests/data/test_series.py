"""The order of a series, its gaps, and several series in one table."""

import numpy as np
import pandas as pd
import pytest

from graphc_runtime.data import Fold, prepare
from graphc_runtime.errors import GraphcError, GraphcWarning
from support.tables import predicted, rows_of, signature, trained_from_init

DAYS = pd.date_range("2015-01-01", periods=60)
HOURS = pd.date_range("2015-01-01", periods=60, freq="h")
MONTHS = pd.date_range("2015-01-01", periods=60, freq="MS")


def series(frame, window=2, fold=None, **section):
    return prepare({"target": "y", "window": window, "normalize": "none", **section}, signature(), x=frame, fold=fold)


def examples(split):
    x, y = rows_of(split)
    return np.hstack([x[..., 0], y]).astype(int).tolist()


def next_integer(windows):
    return windows[:, -1, :1] + 1


TIMES = {
    **{form: {"Date": DAYS.strftime(form)} for form in ("%F %T UTC", "%b %d %Y", "%d%b%Y", "%Y年%m月%d日", "%Y%m%d")},
    **{form: {"Month": MONTHS.strftime(form)} for form in ("%b-%y", "%YM%m", "%Y%m", "%B %Y", "%m/%Y")},
    "fiscal years": {"season": [f"{year}-{(year + 1) % 100:02}" for year in range(1960, 2020)]},
    "two-digit years": {"date": pd.date_range("1966", periods=60, freq="MS").strftime("%d-%b-%y")},
    "French": {"mois": [f"{month} {year}" for year in range(2000, 2020) for month in ("févr.", "juin", "oct.")]},
    "German": {"Jahr": MONTHS.year, "Monat": MONTHS.month},
    "short names": {"YR": MONTHS.year, "MON": MONTHS.month},
    "an event's Unix time": {"created_at": 1_400_000_000_000 + 86_400_000 * np.arange(60)},
    "quarters": {"period": pd.period_range("2000", periods=60, freq="Q").astype(str)},
    "weeks": {"week": pd.date_range("2015", periods=60, freq="7D").strftime("%G-W%V")},
    "a zone's name": {"at": HOURS.strftime("%a %b %d %T PDT %Y")},
    "seconds": {"time": np.arange(60) * 0.5},
    "Unix time": {"time": 1_700_000_000_000 + 60_000 * np.arange(60)},
    "date and hour": {"hr": HOURS.hour, "dteday": HOURS.strftime("%F")},
    "date and clock": {"Date": HOURS.strftime("%m/%d/%Y"), "Time": HOURS.strftime("%I:%M %p")},
    "year and month's name": {"Month": MONTHS.strftime("%B"), "Year": MONTHS.year},
    "parts": {"year": 2015, "month": 1, "day": 1, "hour": np.arange(60) // 20, "minute": np.arange(60) % 20 * 3},
}


@pytest.mark.parametrize("kind", TIMES)
def test_rows_that_are_newest_first_are_put_in_order(kind):
    data = series(pd.DataFrame(TIMES[kind]).assign(y=range(60))[::-1].reset_index(drop=True))
    assert (examples(data.train), data.preprocessing.columns) == ([[n, n + 1, n + 2] for n in range(58)], ("y",))


@pytest.mark.parametrize("index", [DAYS.date, DAYS.strftime("%F"), DAYS.tz_localize("Europe/Oslo")])
def test_an_index_of_dates_orders_the_rows(index):
    assert examples(series(pd.DataFrame({"y": range(60)}, index)[::-1]).train)[0] == [0, 1, 2]


def test_a_model_finds_the_time_wherever_new_data_keeps_it():
    fitted = series(pd.DataFrame({"y": range(60)}, DAYS)).preprocessing
    new = pd.DataFrame({"day": DAYS.strftime("%F"), "y": range(60)})[::-1]
    assert predicted(fitted, new, next_integer, horizon=1)[1] == ["1", "60", "2015-03-02"]


def test_a_duration_named_time_is_a_feature():
    frame = pd.DataFrame({"time": np.random.default_rng(0).random(60), "y": range(60)})
    assert series(frame).preprocessing.columns == ("time", "y")


def test_a_time_that_cannot_be_read_is_named():
    frame = pd.DataFrame({"date": [f"{day} stycznia 2015" for day in range(1, 31)], "y": range(30)})
    with pytest.raises(GraphcError, match=r"`date` seems to tell the time(.|\n)*`data.time`"):
        series(frame)
    assert "no column tells the time" in "".join(series(frame, ignore=["date"]).summary)


def test_the_spec_can_name_the_time():
    frame = pd.DataFrame({"shipped": DAYS[::-1], "n": np.arange(60) * 3, "y": range(60)}).sample(frac=1, random_state=0)
    assert examples(series(frame, time="n", ignore=["shipped"]).train)[0] == [0, 1, 2]


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (pd.bdate_range("2015-01-01", periods=62), "2015-03-30"),
        (pd.date_range("2015-01-05 09:00", periods=120, freq="bh"), "2015-01-26 09:00:00"),
        (pd.date_range("2015-01-31", periods=61, freq="ME"), "2020-02-29"),
        (pd.date_range("2015-01-01", periods=60, freq="QS"), "2030-01-01"),
        (pd.date_range("1960", periods=60, freq="YS"), "2020-01-01"),
        (DAYS[DAYS.weekday.isin([0, 2, 4])], "2015-03-02"),
        (pd.date_range("2015", periods=60, freq="7D"), "2016-02-25"),
    ],
)
def test_regular_gaps_are_steps(times, following):
    frame = pd.DataFrame({"date": times, "y": range(len(times))})
    data = series(frame)
    assert examples(data.train) == [[n, n + 1, n + 2] for n in range(len(times) - 2)]
    assert predicted(data.preprocessing, frame, next_integer, horizon=1)[1] == ["1", str(len(times)), following]


@pytest.mark.parametrize("times", [DAYS, pd.bdate_range("2015", periods=60), MONTHS, np.arange(60) * 10])
def test_a_short_gap_is_filled_and_a_long_one_breaks_the_windows(times):
    frame = pd.DataFrame({"time": times, "y": range(60)}).drop([10, *range(30, 40)])
    data = series(frame)
    found = {example[-1]: example[:-1] for example in examples(data.train)}
    assert (found[11], found[12], found[42], found.keys() & {10, 40, 41}) == ([9, 9], [9, 11], [40, 41], set())
    assert "1 missing step in 1 gap, filled from the row before, 1 long gap" in "".join(data.summary)
    with pytest.warns(GraphcWarning, match="1 missing step"):
        rows = predicted(data.preprocessing, frame, next_integer, keep=["y"])
    assert [dict(rows)[y] for y in ("11", "41", "42")] == ["10", "", "42"]


def test_events_at_uneven_times_are_each_a_step():
    times = pd.Timestamp("2015") + pd.to_timedelta(np.random.default_rng(0).exponential(500, 60).cumsum(), "s")
    data = series(pd.DataFrame({"at": times, "y": range(60)}))
    assert (len(data.train), "the times are uneven" in "".join(data.summary)) == (58, True)


def shops(names, rows=30):
    """Interleaved, and of different lengths. Shop `n` sells `1000 * n` plus the day's number."""
    parts = (
        pd.DataFrame({"date": DAYS[n:rows], "shop": name, "y": 1000 * n + np.arange(n, rows)})
        for n, name in enumerate(names)
    )
    return pd.concat(parts).sort_values("date", ignore_index=True, kind="stable")


@pytest.mark.parametrize("names", [list("abcdefgh"), range(1, 9)])
def test_series_that_are_not_declared_are_refused(names):
    with pytest.raises(GraphcError, match=r"8 series, one for each `shop`(.|\n)*`data.series`"):
        series(shops(names))


STEPS = np.arange(60)
PANELS = {
    "no key": {"date": DAYS[STEPS // 3]},
    "staggered": {"date": DAYS, "kind": np.resize(list("abc"), 60)},
    "no time": {"store": STEPS % 3},
    "a clock each": {"specimen": STEPS // 20, "reading": STEPS % 20},
}


@pytest.mark.parametrize("kind", PANELS)
def test_what_may_be_several_series_gets_a_warning(kind):
    with pytest.warns(GraphcWarning, match="`data.series`"):
        series(pd.DataFrame(PANELS[kind]).assign(y=100 * (STEPS % 3) + STEPS))


@pytest.mark.filterwarnings("error")
def test_a_weekday_is_no_series():
    series(pd.DataFrame({"date": DAYS, "weekday": DAYS.day_name(), "promo": STEPS % 2, "y": 99 * DAYS.day_of_week}))


@pytest.mark.parametrize("cells", [[f"tydzień {n}, 2015" for n in STEPS], 900 - STEPS])
def test_a_column_that_might_tell_the_time_gets_a_warning(cells):
    with pytest.warns(GraphcWarning, match=r"`kiedy`.*oldest first\n.*`data.time`"):
        series(pd.DataFrame({"kiedy": cells, "y": STEPS}))


def test_a_forecast_keeps_the_century_of_training():
    frame = pd.DataFrame(TIMES["two-digit years"]).assign(y=STEPS)
    assert predicted(series(frame).preprocessing, frame[:9], next_integer, horizon=1)[1][-1] == "1966-10-01"


def test_series_told_apart_by_two_columns_and_timed_by_two_are_refused():
    grid = pd.MultiIndex.from_product(
        [[2020, 2021], range(1, 13), [1, 2], [7, 8, 9]], names=["year", "month", "a", "b"]
    )
    with pytest.raises(GraphcError, match="6 series, one for each `a` and `b`"):
        series(grid.to_frame(index=False).assign(y=range(len(grid))))


@pytest.mark.parametrize("fold", [None, Fold(0, 2)])
@pytest.mark.parametrize("has_dates", [True, False])
def test_windows_keep_to_one_series_and_the_latest_of_all_are_held_out(fold, has_dates):
    frame = shops([5, 3, 9]) if has_dates else shops([5, 3, 9]).drop(columns="date")
    data = series(frame, series="shop", test=0.2, fold=fold)
    train, later = (np.array(examples(split)) for split in (data.train, data.fold or data.test))
    assert (np.diff(np.vstack([train, later])) == 1).all()
    assert (train[:, -1] % 1000).max() < (later[:, -1] % 1000).min()
    assert set(later[:, -1] // 1000) == {0, 1, 2}


def test_each_series_gets_its_own_predictions_and_forecast():
    frame = shops(["b", "a"])
    fitted = series(frame, series="shop").preprocessing
    rows = predicted(fitted, frame, next_integer, keep=["y"])[1:]
    assert [y for y, prediction in rows if prediction != y] == ["0", "1", "1001", "1002"]
    assert predicted(fitted, frame, next_integer, horizon=2) == [
        ["step", "prediction", "shop", "date"],
        ["1", "30", "b", "2015-01-31"],
        ["2", "31", "b", "2015-02-01"],
        ["1", "1030", "a", "2015-01-31"],
        ["2", "1031", "a", "2015-02-01"],
    ]
    with pytest.raises(GraphcError, match="1 row for `a`, but a forecast needs the last 2"):
        predicted(fitted, frame[:3], next_integer, horizon=1)


def test_a_missing_cell_takes_no_value_from_another_series():
    frame = shops(["a", "b"]).astype({"y": float})
    frame.loc[frame.y == 1001, "y"] = np.nan
    data = series(frame, series="shop")
    assert examples(data.train)[28] == [int(data.preprocessing.encoders[0].fill), 1002, 1003]


def test_init_keeps_the_week_in_step_across_gaps(tmp_path):
    days = pd.date_range("2021-01-01", periods=400)
    kept = np.random.default_rng(0).random(400) > 0.2
    kept[-14:] = True
    frame = pd.DataFrame({"date": days, "y": 10 + 90 * (days.weekday == 5)})[kept]
    model = trained_from_init(tmp_path, frame, "y", "window=7", "task=regression")
    np.testing.assert_allclose(model.predict(frame[-14:]).ravel(), frame.y[-7:], atol=15)
