"""A row of weight 2 counts as two rows do, in every loss and metric, and one of weight 0 as none."""

import numpy as np
import pandas as pd
import pytest

import graphc as gc
from support.commands import graphc
from support.models import LINE, bits, blobs, classifier, fit, line, plane, write_spec

COUNTS = np.random.default_rng(1).integers(0, 4, 100)


def repeated(*arrays):
    return [array.repeat(COUNTS, axis=0) for array in arrays]


@pytest.mark.parametrize(
    ("make", "data", "metrics"),
    [(line, plane(), ["rmse", "mae", "r2"]), (classifier, blobs(), ["accuracy", "f1", "auc"])],
)
def test_scores_and_gradients_are_those_of_repeated_rows(make, data, metrics):
    model = make()
    fit(model, *data, epochs=1, metrics=metrics)
    assert model.evaluate(*data, sample_weight=COUNTS) == pytest.approx(model.evaluate(*repeated(*data)), rel=1e-5)
    (_, ours), (_, theirs) = model.value_and_grad(*data, sample_weight=COUNTS), model.value_and_grad(*repeated(*data))
    np.testing.assert_allclose(ours["dense_0"]["kernel"], theirs["dense_0"]["kernel"], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("keys", [{}, {"class_weights": "balanced"}])
def test_full_batches_train_as_repeated_rows_do(keys):
    models = [gc.Model(gc.Input(shape=[4]) >> gc.Dense(3, activation="softmax")) for _ in "ab"]
    keys = {**keys, "optimizer": gc.SGD(0.1), "batch_size": "full"}
    losses = fit(models[0], *blobs(), sample_weight=COUNTS * 1e6, **keys), fit(models[1], *repeated(*blobs()), **keys)
    np.testing.assert_allclose(losses[0]["loss"], losses[1]["loss"], rtol=1e-5)


def test_weights_count_even_in_batches_of_one_row():
    x, y, model = np.zeros((100, 2)), np.arange(100) % 2, line()
    fit(model, x, 10.5 * y, sample_weight=1 + 8 * y, batch_size=1, optimizer=gc.SGD(0.01), schedule="cosine", epochs=20)
    assert model.params["dense_0"]["bias"][0] == pytest.approx(9.45, abs=0.1)


@pytest.fixture
def frame():
    x, y = plane()
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "w": COUNTS, "y": y + (COUNTS == 3)})


def test_a_column_of_weights_is_no_feature_and_equals_sample_weight(tmp_path, frame):
    frame.to_csv(tmp_path / "data.csv", index=False)
    spec = write_spec(tmp_path, LINE, data={"train": "data.csv", "target": "y", "weight": "w", "test": 0.2})
    scores = graphc("train", spec, "-o", tmp_path / "model", "--json").json
    from_column, passed = gc.load(tmp_path / "model"), gc.Model(line().spec, data={"test": 0.2})
    fit(passed, frame[["a", "b"]], frame.y, sample_weight=frame.w)
    assert bits(from_column) == bits(passed)
    assert from_column.evaluate()["rmse"] == pytest.approx(scores["test"]["rmse"])
    errors = from_column.predict(frame[["a", "b"]]).ravel() - frame.y
    found = graphc("evaluate", tmp_path / "model", tmp_path / "data.csv", "--json").json["rmse"]
    assert found == pytest.approx(np.average(errors**2, weights=COUNTS) ** 0.5, rel=1e-5)


def test_validation_data_can_have_weights():
    model, held = line(), plane(seed=2)
    history = fit(model, *plane(), validation=(*held, COUNTS), epochs=1)
    assert history["val_loss"][0] == pytest.approx(model.evaluate(*repeated(*held))["loss"], rel=1e-5)


def test_sweeps_and_ensembles_use_the_weights():
    x, y = plane()
    y, weights = np.where(COUNTS, y, 1e3), COUNTS
    keys = {"optimizer": gc.SGD(0.1), "workers": 1, "progress": False}
    result = gc.sweep(line(), x, y, sample_weight=weights, seeds=2, folds=2, epochs=30, **keys)
    assert result.leaderboard[0].mean["rmse"] < 0.1
    assert result.best.evaluate(x, y + (COUNTS == 1), sample_weight=weights)["rmse"] == pytest.approx(
        np.average(COUNTS == 1, weights=COUNTS) ** 0.5, abs=0.01
    )


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (
            np.where(np.arange(100) == 4, -1, 1),
            "row 4: a weight must be a finite number of 0 or more, but this one is -1",
        ),
        (np.where(np.arange(100) == 4, np.nan, 1), "row 4.* is missing"),
        (np.zeros(100), "every weight in `sample_weight` is zero"),
        (np.ones(99), "100 rows, but `sample_weight` has 99"),
        (np.ones((100, 2)), "one number for each row"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(gc.GraphcError, match=message):
        fit(line(), *plane(), sample_weight=weights)
