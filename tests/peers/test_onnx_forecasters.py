"""Exported models of series, against `predict`."""

import numpy as np
import pandas as pd
import pytest

from support.exports import Exported, assert_close
from support.tables import trained_from_init


def sales(shift=0):
    rng, days = np.random.default_rng(0), pd.date_range("2020", periods=120)
    promo, heat = (rng.random(120) < 0.3) * 1.0, rng.normal(20, 5, 120)
    y = 50 + 20 * (days.day_of_week == 5) + 15 * promo + rng.normal(0, 2, 120) + shift
    y[[40, 41, 42, 90]] = heat[[50, 51]] = np.nan
    return pd.DataFrame({"date": days, "y": y, "promo": promo, "heat": heat})


@pytest.mark.parametrize("normalize", ["robust", "window"])
def test_a_missing_cell_takes_the_value_before_it(tmp_path, normalize):
    frame = sales()
    model = trained_from_init(tmp_path, frame, "y", "window=14", f"normalize={normalize}", epochs=3)
    exported = Exported(model, tmp_path)
    inputs = exported.encode(frame)
    starts_with_values = ~np.isnan(inputs["features"][:, 0]).any(1)
    assert_close(
        exported({"features": inputs["features"][starts_with_values]}), model.predict(frame)[starts_with_values]
    )


@pytest.mark.parametrize("shift", [0, -55])
@pytest.mark.parametrize("rows", [1, 5, 60, 100])
def test_a_forecaster_takes_a_padded_window_and_the_known_future(tmp_path, shift, rows):
    frame = sales(shift)
    model = trained_from_init(tmp_path, frame, "y", "horizon=4", "known=promo", "backtest=0", epochs=3)
    exported = Exported(model, tmp_path)
    past, future = exported.metadata["inputs"]["features"], exported.metadata["inputs"]["future"]
    window = frame[:rows].reindex(range(rows - past["window"], rows))[[each["name"] for each in past["columns"]]]
    inputs = {"features": window, "future": frame[rows : rows + future["horizon"]][["promo"]]}
    expected = model.forecast(frame.assign(y=frame.y[:rows]))["prediction"]
    assert_close(exported({name: x.to_numpy(np.float32)[None] for name, x in inputs.items()}), expected[None])
