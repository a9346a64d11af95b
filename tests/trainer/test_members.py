"""An ensemble that one run trains, and weights that are averaged over steps."""

import copy
import pickle

import numpy as np
import pytest

import graphc as gc
from graphc.fitting.planning import plan_training
from support.commands import graphc
from support.models import CLASSIFIER, bits, blobs, classifier, fit, line, plane, write_blobs, write_spec

X, Y = blobs(200)


def test_each_member_is_the_model_of_its_seed_and_they_are_averaged():
    ensemble, alone = classifier(4), [classifier(seed) for seed in (4, 5, 6)]
    history = fit(ensemble, X, Y, members=3, epochs=3)
    histories = [fit(model, X, Y, epochs=3) for model in alone]
    assert bits(ensemble) == list(map(bits, alone))
    np.testing.assert_allclose(history["loss"], np.mean([each["loss"] for each in histories], 0), 1e-6)
    mean = np.mean([model.predict(X) for model in alone], 0)
    np.testing.assert_allclose(ensemble.predict(X), mean, atol=1e-6)
    assert ensemble.evaluate(X, Y)["loss"] == pytest.approx(-np.log(mean[np.arange(200), Y]).mean(), 1e-5)


def test_threads_change_no_bit():
    one, three = classifier(), classifier()
    fit(one, X, Y, members=4, threads=1, early_stopping=2)
    fit(three, X, Y, members=4, threads=3, early_stopping=2)
    assert bits(one) == bits(three)


def test_members_are_validated_only_on_rows_that_they_never_train_on():
    """Labels are random and each row has a copy, so any leak would show as skill."""
    rng = np.random.default_rng(0)
    x, y = np.tile(rng.normal(size=(150, 30)), (2, 1)), np.tile(rng.integers(2, size=150), 2)
    model = gc.Model(gc.Input("x", shape=[30]) >> gc.Dense(64, activation="relu") >> gc.Dense(2, activation="softmax"))
    history = fit(model, x, y, members=10, epochs=25, optimizer={"adam": 0.02}, early_stopping=100)
    assert history["accuracy"][-1] > 0.99
    assert history["val_accuracy"][-1] < 0.62


def test_folds_keep_groups_together_and_leave_the_test_rows_alone():
    groups = np.arange(200) // 4
    model = gc.Model(gc.Input("x") >> gc.Dense("auto", activation="softmax"), data={"group": "g", "test": 0.2})
    config = model._state.config_for_fit({"members": 4, "early_stopping": True})
    training = plan_training(model._state, config, x={"x": X, "g": groups}, y=Y)
    tested = set(groups[training.dataset.test.rows])
    for member, fold in zip(training.run.program.members, training.dataset.member_folds, strict=True):
        assert len(fold) == 16
        assert not set(groups[fold]) & (set(groups[member.batches.rows]) | tested)


def test_validation_rows_score_the_ensemble_as_a_whole():
    model, held_out = classifier(), blobs(50, seed=1)
    history = fit(model, X, Y, members=3, epochs=2, validation=held_out)
    assert history["val_loss"][-1] == pytest.approx(model.evaluate(*held_out)["loss"], 1e-5)


def test_it_is_one_model_when_saved_copied_resumed_and_trained_further(tmp_path):
    keys = {"members": 3, "average": True, "calibrate": True, "early_stopping": 50}
    whole, stopped, resumed = classifier(), classifier(), classifier()
    fit(whole, X, Y, epochs=6, **keys)
    fit(stopped, X, Y, epochs=2, checkpoint=tmp_path / "run.checkpoint", **keys)
    assert len(gc.load(tmp_path / "run.checkpoint").members) == 3
    fit(resumed, X, Y, epochs=6, checkpoint=tmp_path / "run.checkpoint", resume=True, **keys)
    assert bits(resumed) == bits(whole)

    whole.save(tmp_path / "model.safetensors")
    copies = [pickle.loads(pickle.dumps(whole)), copy.deepcopy(whole)]
    assert bits(gc.load(tmp_path / "model.safetensors")) == bits(whole) == bits(copies[0])
    for model in (whole, *copies):
        fit(model, *blobs(200, seed=3), epochs=2)
    assert bits(whole) == bits(copies[0]) == bits(copies[1]) != bits(resumed)
    assert "ensemble of 3" in whole.table()
    with pytest.raises(gc.GraphcError, match=r"without `train\.members: 3`"):
        fit(whole, X, Y, members=2)


def test_batch_norm_is_recalibrated_for_each_member():
    def make(seed):
        return gc.Model(gc.Input("x", shape=[4]) >> gc.BatchNorm() >> gc.Dense(3, activation="softmax"), seed=seed)

    fit(ensemble := make(0), 5 * X + 20, Y, members=2, epochs=1)
    for member in ensemble.members:
        np.testing.assert_allclose(member.params["batch_norm_0"]["mean"], (5 * X + 20).mean(0), 0.01)


def test_a_member_that_diverges_is_explained():
    with pytest.raises(gc.GraphcError, match=r"stopped at step \d+.*NaN or infinity first appears"):
        fit(line(), *plane(), members=3, optimizer={"sgd": 1e3})


def test_the_commands_and_a_sweep(tmp_path):
    data, model = write_blobs(tmp_path / "blobs.csv", 200), tmp_path / "model.safetensors"
    train = {"members": 3, "early_stopping": True, "epochs": 3}
    spec = write_spec(tmp_path, CLASSIFIER, data={"train": "blobs.csv", "target": "kind"}, train=train)
    assert graphc("train", spec, "-o", model, "--json").json["validation"]["rows"] == 60
    assert graphc("evaluate", model, data, "--json").json["members"] == 3
    assert graphc("predict", model, data).stdout.startswith(
        "prediction,probability_ant,probability_bee,probability_cat\n"
    )
    assert graphc("compile", spec, "--emit", "ir").status == 0
    best = gc.sweep(spec, over={"train.batch_size": [32]}, workers=1, progress=False).best
    assert bits(best) == bits(gc.load(model))


def test_the_average_is_that_of_the_weights_that_a_plain_run_goes_through():
    plain, averaged, keys = line(), line(), {"steps_per_epoch": 1, "epochs": 30, "optimizer": {"adam": 0.1}}
    path = fit(plain, *plane(), record=["dense_0.kernel"], **keys)["dense_0.kernel"][1:]
    fit(averaged, *plane(), average=True, **keys)
    steps = np.arange(1, 31)
    expected = np.average(path, 0, steps * (steps + 1) * (steps + 2))
    np.testing.assert_allclose(averaged.params["dense_0"]["kernel"], expected, 1e-4)


def test_averaging_refuses_batch_norm():
    model = gc.Model(gc.Input("x", shape=[4]) >> gc.BatchNorm() >> gc.Dense(3))
    with pytest.raises(gc.GraphcError, match="statistics of other weights"):
        fit(model, X, Y, average=True)


@pytest.mark.parametrize("tolerance", [0, 0.1])
def test_early_stopping_keeps_the_last_epoch_within_its_tolerance_of_the_best(tolerance):
    noise = np.random.default_rng(0).normal(0, 2, X.shape)
    stopping = {"patience": 40, "tolerance": tolerance}
    history = fit(
        classifier(), X + noise, Y, optimizer={"adam": 0.05}, validation=0.5, early_stopping=stopping, epochs=40
    )
    losses = np.array(history["val_loss"])
    assert history.best_epoch == 1 + np.flatnonzero(losses * (1 - tolerance) <= losses.min())[-1]
    assert (history.best_epoch > 1 + losses.argmin()) == bool(tolerance)
