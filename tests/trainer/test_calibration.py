"""What a model learns from held-out rows: its confidence, its threshold and its intervals."""

import csv
import io

import numpy as np
import pytest

import graphc as gc
from support.commands import graphc
from support.models import blobs, classifier, fit, line, plane


def coins(rows, seed, bias=0.0):
    """Each label is a draw from a known probability, which only the first of 20 features tells."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 20)).astype(np.float32)
    return x, (rng.random(rows) < 1 / (1 + np.exp(bias - 1.5 * x[:, 0]))).astype(np.int32)


def flexible(units, activation, **data):
    hidden = gc.Input("x", shape=[20]) >> gc.Dense(32, activation="relu")
    return gc.Model(hidden >> gc.Dense(units, activation=activation), data=data)


@pytest.mark.parametrize(
    ("units", "activation", "keys"),
    [(2, "softmax", {"validation": 0.3}), (1, "sigmoid", {"validation": 0.3}), (2, "softmax", {"members": 5})],
)
def test_an_overfitted_classifier_is_as_sure_as_it_is_right(units, activation, keys):
    def overconfidence(**more):
        model, (x, y) = flexible(units, activation), coins(20_000, 1)
        fit(model, *coins(2000, 0), epochs=40, optimizer={"adam": 0.01}, **keys, **more)
        probabilities = model.predict_probabilities(x)
        return probabilities.max(1).mean() - (probabilities.argmax(1) == y).mean()

    assert overconfidence() > 0.09
    assert abs(overconfidence(calibrate=True)) < 0.07


@pytest.mark.parametrize(("units", "activation", "positive"), [(2, "softmax", 1), (1, "sigmoid", 1), (1, "sigmoid", 0)])
def test_a_threshold_decides_labels_and_scores_alike(units, activation, positive, tmp_path):
    (x, y), (new, truth) = coins(4000, 0, bias=3), coins(8000, 1, bias=3)
    y, truth = (labels if positive else 1 - labels for labels in (y, truth))

    def f1_of(**keys):
        model = flexible(units, activation, positive=str(positive), task="classification")
        fit(model, x, y, validation=0.4, epochs=12, metrics=["f1"], **keys)
        model.save(tmp_path / "model.safetensors")
        model = gc.load(tmp_path / "model.safetensors")
        said, actual = model.predict_labels(new).ravel() == positive, truth == positive
        f1 = 2 * (said & actual).sum() / (said.sum() + actual.sum())
        assert model.evaluate(new, truth)["f1"] == pytest.approx(f1, abs=1e-3)
        return f1, said, model.predict_probabilities(new)[:, positive]

    assert f1_of(threshold="f1")[0] > f1_of()[0] + 0.1
    _, said, probabilities = f1_of(threshold=0.2)
    assert (said == (probabilities > 0.2)).all()


def skewed(rows, seed):
    """Errors are lopsided, and grow with the target."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1, (rows, 2)).astype(np.float32)
    return x, 100 + 50 * x[:, 0] + (1 + 9 * x[:, 0]) * rng.exponential(size=rows)


@pytest.mark.parametrize("keys", [{"validation": 0.5}, {"members": 10, "early_stopping": True}])
@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_an_interval_covers_its_share_of_new_rows(keys, coverage):
    model = gc.Model(gc.Input("x", shape=[2]) >> gc.Dense(1), data={"normalize": "standard"})
    fit(model, *skewed(4000, 0), optimizer={"adam": 0.01}, **keys)
    x, y = skewed(20_000, 1)
    lower, upper = (bound.ravel() for bound in model.predict_interval(x, coverage))
    for rows in (x[:, 0] < 0.5, x[:, 0] > 0.5):
        assert (y < lower)[rows].mean() == pytest.approx((1 - coverage) / 2, abs=0.03)
        assert (y > upper)[rows].mean() == pytest.approx((1 - coverage) / 2, abs=0.03)


def test_the_command_writes_the_same_bounds(tmp_path):
    (x, y), model = skewed(300, 0), line()
    fit(model, x, y, validation=0.3)
    model.save(tmp_path / "model.safetensors")
    np.save(tmp_path / "x.npy", x)
    done = graphc("predict", tmp_path / "model.safetensors", tmp_path / "x.npy", "--interval", 0.8)
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert list(rows[0]) == ["prediction", "lower", "upper"]
    for title, bound in zip(("lower", "upper"), model.predict_interval(x, 0.8), strict=True):
        np.testing.assert_allclose([float(row[title]) for row in rows], bound.ravel(), 1e-6)


@pytest.mark.parametrize(
    ("keys", "coverage", "message"),
    [({}, 0.9, "data.validation"), ({"validation": 10}, 0.9, "errors of 19"), ({"validation": 50}, 90, "such as 0.9")],
)
def test_an_interval_that_cannot_be_kept_is_refused(keys, coverage, message):
    fit(model := line(), *plane(), epochs=1, **keys)
    with pytest.raises(gc.GraphcError, match=message):
        model.predict_interval(plane()[0], coverage)


@pytest.mark.parametrize(
    ("make", "data", "keys", "message"),
    [
        (classifier, blobs(), {"calibrate": True}, "held-out rows"),
        (classifier, blobs(), {"threshold": 0.3}, "two classes"),
        (line, plane(), {"calibrate": True, "validation": 0.2}, "probabilities"),
    ],
)
def test_options_that_do_not_apply_are_refused(make, data, keys, message):
    with pytest.raises(gc.GraphcError, match=message):
        fit(make(), *data, **keys)
