"""Forecasters: windows that are scaled by their own level, known columns, backtests and intervals."""

import numpy as np
import pandas as pd
import pytest

import graphc as gc
from graphc_runtime.data import InputSignature, OutputSignature, Preprocessing, Signature, prepare
from graphc_runtime.errors import GraphcError
from support.commands import graphc
from support.tables import from_init, predicted, signature, trained_from_init

QUARTERS = np.array([1.3, 0.7, 1.1, 0.9])


def dated(values, freq="QS", **columns):
    return pd.DataFrame(
        {
            "date": pd.date_range(
                end="2020-01-01 09:00" if freq == "bh" else "2020-01-01", periods=len(values), freq=freq
            ),
            "y": values,
            **columns,
        }
    )


def windows(frame, model=None, **section):
    return prepare({"target": "y", "horizon": 4, **section}, model or signature(), x=frame)


def plain(frame, horizon=4, **section):
    """The forecasts of a network that corrects nothing."""
    fitted = windows(frame, **section).preprocessing
    header, *rows = predicted(fitted, frame, lambda x: np.zeros((len(x), 4)), horizon=horizon)
    return np.array([row[header.index("prediction")] for row in rows], float)


def panel(count, seed=0):
    """Seasonal walks of 3 to 60 quarters, whose levels span twelve powers of ten."""
    rng = np.random.default_rng(seed)

    def walk(length):
        moves = rng.normal(0.02, 0.03, length + 4)
        return 10 ** rng.uniform(-4, 8) * np.exp(moves.cumsum()) * np.resize(QUARTERS, length + 4)

    walks = [walk(length) for length in rng.integers(3, 60, count)]
    history = pd.concat([dated(each[:-4], item=f"s{n}") for n, each in enumerate(walks)], ignore_index=True)
    return history, np.concatenate([each[-4:] for each in walks])


@pytest.fixture(scope="module")
def forecaster(tmp_path_factory):
    history, future = panel(300)
    return (
        trained_from_init(tmp_path_factory.mktemp("panel"), history, "y", "series=item", "horizon=4"),
        history,
        future,
    )


@pytest.mark.parametrize("size", [1e-9, 1, -50, 1e12])
def test_a_forecast_starts_from_the_last_level_and_season(size):
    np.testing.assert_allclose(plain(dated(size * np.tile(QUARTERS, 6)), 10), size * np.resize(QUARTERS, 10), rtol=0.01)


@pytest.mark.parametrize(
    "values", [[0] * 20, [7] * 20, [3, -1, 4, -1, 5, -9, 2, 6], [5, 0, 0, 1, 0, 0], [1, 2, np.nan, 4, np.nan, 6]]
)
def test_with_no_season_it_starts_from_the_last_value(values):
    np.testing.assert_allclose(plain(dated(values, "YS")), values[-1], atol=1e-6)


def test_large_readings_keep_their_digits():
    assert plain(dated(1e9 + np.arange(20), "YS"))[0] == pytest.approx(1e9 + 19, abs=0.01)


@pytest.mark.parametrize(
    ("freq", "season", "window"),
    [("YS", 1, 12), ("QS", 4, 32), ("MS", 12, 36), ("W", 52, 156), ("D", 7, 56), ("B", 5, 40), ("h", 24, 192),
     ("bh", 8, 64)],
)  # fmt: skip
def test_the_season_and_window_come_from_the_dates(freq, season, window):
    fitted = windows(dated(np.arange(250.0), freq)).preprocessing
    assert (fitted.forecaster.season, fitted.window) == (season, window)


def test_windows_are_padded_and_keep_to_their_series():
    frame = pd.concat([dated([1, 2, 3, 4, 5, 6], item="a"), dated([100, 200, 300], item="b")])
    train = windows(frame, series="item", window=3).train
    np.testing.assert_array_equal(train.baselines.actual[-3:, :2, 0], [[6, np.nan], [200, 300], [300, np.nan]])
    assert train.inputs["x"][-3:, :, 1].tolist() == [[0, 0, 0], [1, 1, 0], [1, 0, 0]]
    np.testing.assert_allclose(train.baselines.decode(train.targets["out"])[0, :, 0], [2, 3, 4, 5], rtol=1e-5)


def counted_values(split):
    rows = split.row_numbers()
    return set(split.baselines.actual[rows, :, 0][split.weights[rows] > 0].tolist())


def test_no_held_out_step_is_a_training_target():
    frame = pd.concat([dated(np.arange(40), item="a"), dated(np.arange(100, 120), item="b")[:-2]])
    data = windows(frame, series="item", test=2, backtest=3)
    assert (counted_values(data.test), max(counted_values(data.train) - set(range(100, 120)))) == ({38, 39}, 37)
    assert counted_values(data.backtest["test"]) == {35, 36, 37, 115, 116, 117}
    assert counted_values(data.backtest["train"]) == {*range(1, 35), *range(101, 115)}


def test_one_model_forecasts_series_of_any_length_and_scale(forecaster):
    model, history, future = forecaster
    found = model.forecast(history)
    assert list(found) == ["step", "prediction", "item", "date"]
    assert found["date"][:4].tolist() == ["2020-04-01", "2020-07-01", "2020-10-01", "2021-01-01"]
    assert np.median(abs(found["prediction"] / future - 1)) < 0.04  # the walk's own noise gives 0.03
    assert model.backtest["backtest"]["smape"] < 0.7 * model.backtest["seasonal naive"]["smape"]


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_their_share_of_new_values(forecaster, coverage):
    model, history, future = forecaster
    found = model.forecast(history, interval=coverage)
    is_covered = (found["lower"] <= future) & (future <= found["upper"])
    assert [is_covered[half].mean() for half in (future < 100, future >= 100)] == pytest.approx(
        [coverage] * 2, abs=0.07
    )


def test_any_horizon_goes_on_from_the_models_own(forecaster):
    model, history, _ = forecaster
    short, own, long = (model.forecast(history, n)["prediction"].reshape(-1, n) for n in (2, 4, 7))
    assert (short == own[:, :2]).all() and (long[:, :4] == own).all()
    series = history[history.item == "s0"]
    longer = dated([*series.y, *own[0]], item="s0")
    np.testing.assert_allclose(model.forecast(longer, 3)["prediction"], long[0, 4:], rtol=1e-4)
    with pytest.raises(GraphcError, match="up to 4 steps ahead"):
        model.forecast(history, 7, interval=0.9)


def test_a_saved_forecaster_predicts_and_is_scored_beside_the_last_season(forecaster, tmp_path):
    model, history, _ = forecaster
    model.save(path := tmp_path / "model.safetensors")
    np.testing.assert_array_equal(*(each.forecast(history, interval=0.8)["upper"] for each in (model, gc.load(path))))
    dated([10, 20, 30, 40, 12, 20], item="new").to_csv(data := tmp_path / "new.csv", index=False)
    scores = graphc("evaluate", path, data, "--json").json
    errors = [10, 20, 30, 2, 10, 20, 2, 0, 10, 2, 0, 2, 0, 0]  # from five origins, by the last season or value
    assert scores["baseline"]["mae"] == pytest.approx(np.mean(errors))
    rows = graphc("predict", path, data).stdout.split()
    assert float(rows[-1]) == pytest.approx(model.predict(data)[-1, 0])


def test_a_damaged_forecaster_is_refused():
    saved = windows(dated(np.arange(20))).preprocessing.to_json()
    with pytest.raises(GraphcError, match="damaged"):
        Preprocessing.from_json({**saved, "forecaster": {**saved["forecaster"], "horizon": 5}})


def promotions():
    rng, parts = np.random.default_rng(0), []
    for shop, size in enumerate([3, 80, 5000] * 3):
        promo = rng.random(207) < 0.2
        sales = size * np.where(promo, 1.5, 1) * rng.normal(1, 0.03, 207)
        parts.append(dated(sales, "D", shop=shop, promo=np.where(promo, "yes", "no")))
    frame = pd.concat(parts)
    return frame.assign(y=frame.y.where(frame.index < 200)), frame.y[frame.index >= 200].to_numpy()


@pytest.mark.filterwarnings("error")
def test_known_columns_are_read_from_the_rows_of_the_future(tmp_path):
    frame, future = promotions()
    model = trained_from_init(tmp_path, frame, "y", "series=shop", "horizon=7", "known=promo")
    assert np.mean(abs(model.forecast(frame)["prediction"] / future - 1)) < 0.05  # blind to promotions: 0.1
    assert len(model.forecast(frame[frame.index < 203], 3)["step"]) == 27
    with pytest.raises(GraphcError, match="lacks the known column `promo` at step 4 of the forecast for `0`"):
        model.forecast(frame[frame.index < 203])


def test_a_window_alone_does_no_worse_than_the_last_value(tmp_path):
    walk = 100 + np.random.default_rng(0).normal(0.1, 1, 400).cumsum()
    model = from_init(tmp_path, dated(walk, "D"), "y", "window=10", "test=100")
    model.fit(progress=False)
    assert model.evaluate()["mae"] < 1.03 * np.abs(np.diff(walk[-101:])).mean()


@pytest.mark.parametrize(
    ("section", "model", "message"),
    [
        ({"horizon": 30}, None, "no series of more than 20 rows"),
        ({"horizon": None, "window": 3, "known": ["x"]}, None, "`data.known` needs `data.horizon`"),
        ({"known": ["x"]}, None, "no input reads the future of `x`"),
        ({"known": ["y"]}, None, "`y`, which is the target"),
        ({"target": "label"}, None, "is for quantities"),
        ({}, signature(units=3), "4 steps of 1 column need 4 values"),
        ({}, Signature((InputSignature("x"),), (OutputSignature("out", keeps_units=True),)), "may be negative"),
    ],
)
def test_what_cannot_be_forecast_is_refused(section, model, message):
    with pytest.raises(GraphcError, match=message):
        windows(dated(np.arange(20), x=np.arange(20) % 3, label=list("ab") * 10), model, **section)


def test_a_gap_is_counted_once():
    summary = "\n".join(windows(dated(np.arange(30)).drop([9, 10])).summary)
    assert "2 missing steps" in summary and "filled:" not in summary


def test_a_time_that_does_not_order_the_split_gets_a_note():
    data = prepare({"target": "y", "time": "date", "test": 0.2}, signature(), x=dated(np.arange(30), x=np.arange(30)))
    assert "`data.split: ordered`" in "".join(data.summary)
