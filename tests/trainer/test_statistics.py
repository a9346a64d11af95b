"""Batch norm's statistics must suit the weights that a run ends on, however short it was."""

import copy

import numpy as np
import pytest

import graphc as gc
from graphc_runtime.trainer.batch_norm import Recalibration
from support.models import bits, fit

rng = np.random.default_rng(0)
X = rng.normal(50, 1, (200, 2)).astype(np.float32)
Y = (X[:, 0] > X[:, 1]).astype(np.int32)
FAST = {"optimizer": {"adam": 0.1}, "batch_size": "full", "loss": "categorical_cross_entropy"}


def new_model(**norm):
    """The mean of `hidden` moves by many standard deviations at each step."""
    net = gc.Input("x", shape=[2]) >> gc.Dense(4, name="hidden") >> gc.BatchNorm(name="norm", **norm)
    return gc.Model(net >> gc.Dense(2))


def assert_settled(model, x=X, deviations=1e-3):
    hidden, found = x.astype(float) @ model.params["hidden"]["kernel"], model.params["norm"]
    lag = (found["mean"] - (hidden + model.params["hidden"]["bias"]).mean(0)) / hidden.std(0)
    np.testing.assert_allclose(lag, 0, atol=deviations)
    np.testing.assert_allclose(found["variance"], hidden.var(0, ddof=1), rtol=max(deviations, 0.1))


@pytest.mark.parametrize("options", [{}, {"batch_size": 64}, {"validation": (X, Y), "early_stopping": 3}])
def test_a_short_run_scores_as_it_trained(options):
    model = new_model()
    history = fit(model, X, Y, **FAST | options, epochs=20)
    assert_settled(model)
    assert model.evaluate(X, Y)["accuracy"] > 0.9
    if "validation" in options:
        assert model.evaluate(X, Y)["loss"] == pytest.approx(min(history["val_loss"]))


def test_so_does_each_of_many_short_fits():
    model = new_model()
    for _ in range(8):
        fit(model, X, Y, **FAST, epochs=1)
        assert_settled(model, deviations=1)
        model = copy.deepcopy(model)


def test_measuring_changes_nothing_else(monkeypatch):
    model, other = new_model(), new_model()
    for _ in range(2):
        fit(model, X, Y, **FAST, epochs=3)
    monkeypatch.setattr(Recalibration, "_recalibrate", lambda *_: None)
    for _ in range(2):
        fit(other, X, Y, **FAST, epochs=3)
    assert {key for key, value in bits(model).items() if bits(other)[key] != value} == {
        ("norm", "mean"),
        ("norm", "variance"),
    }


@pytest.mark.parametrize("rate", [0.1, 1e-5])
@pytest.mark.parametrize("validation", [None, 40])
def test_a_resumed_run_is_an_unbroken_one(rate, validation, tmp_path):
    train = FAST | {"optimizer": {"adam": rate}, "validation": validation, "checkpoint": tmp_path / "run.checkpoint"}
    whole, resumed = new_model(), new_model()
    fit(whole, X, Y, **train, epochs=6)
    fit(new_model(), X, Y, **train, epochs=3)
    fit(resumed, X, Y, **train, epochs=6, resume=True)
    assert bits(resumed) == bits(whole) == bits(gc.load(train["checkpoint"]))


def test_fine_tuning_measures_the_new_data_unless_the_norm_is_frozen_or_the_rows_are_few(tmp_path):
    donor, tune = new_model(), FAST | {"optimizer": {"sgd": 1e-6}, "init_from": tmp_path / "donor.safetensors"}
    fit(donor, X, Y, **FAST, epochs=2)
    donor.save(tune["init_from"])
    tuned, frozen, few = new_model(), new_model(frozen=True), new_model()
    for model, x in ((tuned, X + 5), (frozen, X + 5), (few, X[:4])):
        fit(model, x, Y[: len(x)], **tune, epochs=1)
    assert_settled(tuned, X + 5)
    assert bits(frozen)["norm", "mean"] == bits(donor)["norm", "mean"]
    assert_settled(few, deviations=0.2)


def test_nodes_that_share_statistics_measure_them_together():
    x = gc.Input("x", shape=[2])
    model = gc.Model((gc.BatchNorm(name="norm")(x) + gc.BatchNorm(share="norm")(x)) >> gc.Dense(2))
    fit(model, X, Y, **FAST, epochs=1)
    np.testing.assert_allclose(model.params["norm"]["mean"], X.mean(0), rtol=1e-5)


def test_averages_that_keep_up_are_not_measured_again(monkeypatch):
    model, slow = new_model(), FAST | {"optimizer": {"sgd": 1e-6}, "epochs": 1}
    for _ in range(2):
        fit(model, X, Y, **slow)
    monkeypatch.delattr(Recalibration, "_recalibrate")
    fit(model, X, Y, **slow)
