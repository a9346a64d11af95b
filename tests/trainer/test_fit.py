import numpy as np
import pytest

import graphc as gc
from graphc_runtime.trainer import divergence, loop
from support.models import CLASSIFIER, LINE, bits, blobs, classifier, fit, line, plane, write_spec


def test_sgd_follows_the_steps_worked_in_numpy():
    model, (x, y) = line(), plane(25)
    kernel, bias, losses = model.params["dense_0"]["kernel"][:, 0].astype(float), 0.0, []
    for _ in range(2):
        errors = []
        for rows in (slice(0, 10), slice(10, 20), slice(20, 25)):
            error = x[rows] @ kernel + bias - y[rows]
            kernel, bias = kernel - 0.1 * 2 * x[rows].T @ error / len(error), bias - 0.1 * 2 * error.mean()
            errors.extend(error)
        losses.append(np.mean(np.square(errors)))
    history = fit(model, x, y, optimizer=gc.SGD(0.1), batch_size=10, epochs=2, shuffle=False)
    assert history["loss"] == pytest.approx(losses, rel=1e-5)
    np.testing.assert_allclose(model.params["dense_0"]["kernel"][:, 0], kernel, rtol=1e-5)


@pytest.mark.parametrize("batch_size", [4, "full"])
def test_every_row_weighs_the_same_in_the_history(batch_size):
    model, x = line(), np.zeros((5, 2), np.float32)
    history = fit(
        model,
        x,
        np.sqrt([0, 0, 0, 0, 10]),
        loss="mean_squared_error",
        optimizer=gc.SGD(1e-20),
        batch_size=batch_size,
        epochs=1,
    )
    assert history["loss"] == pytest.approx([2])


def test_two_fits_are_one_longer_fit():
    once, twice, data = classifier(), classifier(), blobs()
    whole = fit(once, *data, epochs=4)
    halves = [fit(twice, *data, epochs=2)["loss"] for _ in range(2)]
    assert bits(once) == bits(twice)
    assert whole["loss"] == halves[0] + halves[1]


def test_no_result_depends_on_how_steps_are_divided_among_calls(monkeypatch):
    keys = {"epochs": 4, "validation": 0.2, "early_stopping": 1, "schedule": {"cosine": {"warmup": 2}}}
    whole, stepwise = classifier(), classifier()
    history = fit(whole, *blobs(), **keys)
    monkeypatch.setattr(loop, "SECONDS_PER_CALL", 0)
    assert fit(stepwise, *blobs(), **keys) == history
    assert bits(stepwise) == bits(whole)


def test_the_seed_decides_everything():
    models = [classifier(seed=1), classifier(), classifier(seed=2)]
    for model, keys in zip(models, [{}, {"seed": 1}, {}], strict=True):
        fit(model, *blobs(), epochs=1, **keys)
    assert bits(models[0]) == bits(models[1]) != bits(models[2])


def test_dropout_differs_from_step_to_step():
    history = fit(classifier(), *blobs(32), optimizer=gc.Adam(1e-20), shuffle=False, epochs=3)
    assert len(set(history["loss"])) == 3


def test_arguments_then_the_spec_then_the_last_fit_decide(tmp_path):
    model = gc.load(write_spec(tmp_path, LINE, train={"epochs": 3, "batch_size": 10}))
    assert fit(model, *plane(), epochs=1, batch_size=32, optimizer="sgd", record=["dense_0.bias"]).epochs == 1
    assert (model.spec.train["epochs"], model.spec.train["batch_size"]) == (1, 32)
    assert list(fit(model, *plane())) == ["loss", "rmse", "r2"]
    assert [model.spec.train[key] for key in ("epochs", "batch_size", "optimizer")] == [3, 10, "sgd"]


def test_steps_per_epoch_cycles_through_the_data():
    cycling, plain, keys = line(), line(), {"optimizer": "sgd", "batch_size": 10}
    assert fit(cycling, *plane(30), steps_per_epoch=2, epochs=6, **keys).epochs == 6
    fit(plain, *plane(30), epochs=4, **keys)
    assert bits(cycling) == bits(plain)


def test_record_keeps_the_initial_value_and_one_per_epoch():
    model = line()
    initial = model.params["dense_0"]["kernel"].copy()
    path = fit(model, *plane(), optimizer="sgd", epochs=3, record=["dense_0.kernel"])["dense_0.kernel"]
    assert np.shape(path) == (4, 2, 1)
    np.testing.assert_array_equal([path[0], path[-1]], [initial, model.params["dense_0"]["kernel"]])


def test_a_callback_sees_each_epoch_and_can_stop_the_run():
    seen = {}
    callbacks = [lambda epoch, scores: seen.setdefault(epoch, scores), lambda epoch, scores: epoch == 2]
    history = fit(line(), *plane(), optimizer="sgd", validation=plane(seed=1), callbacks=callbacks)
    assert seen == {epoch + 1: {name: values[epoch] for name, values in history.items()} for epoch in range(2)}


def scripted(losses, **keys):
    """Trains nothing, but sets the bias so that the validation losses are these."""
    model, zeros = line(), (np.zeros((32, 2), np.float32), np.zeros(32))
    model.params["dense_0"]["bias"] = [np.sqrt(losses[0])]

    def next_loss(epoch, scores):
        model.params["dense_0"]["bias"] = [np.sqrt([*losses, 99][epoch])]

    keys = {"optimizer": gc.SGD(1e-20), "validation": zeros, "epochs": len(losses), **keys}
    return fit(model, *zeros, callbacks=[next_loss], **keys), model.evaluate(*zeros)["loss"]


@pytest.mark.parametrize(
    ("losses", "stopping", "epochs", "best"),
    [
        ([3, 1, 2, 2.5], {"patience": 10}, 4, 2),
        ([3, 1, 2, 2.5, 0.5], {"patience": 2}, 4, 2),
        ([3, 4, 2, 2.5, 0.5], {"patience": 2}, 5, 5),
        ([3, 2.9, 2.8, 1], {"patience": 2, "min_delta": 0.5}, 3, 3),
    ],
)
def test_early_stopping_keeps_the_best_weights_whether_or_not_it_fires(losses, stopping, epochs, best):
    history, final = scripted(losses, early_stopping=stopping)
    assert (history.epochs, history.best_epoch) == (epochs, best)
    assert final == pytest.approx(losses[best - 1])


def test_early_stopping_maximizes_an_accuracy():
    stopping = {"patience": 50, "monitor": "val_accuracy"}
    history = fit(classifier(), *blobs(), optimizer=gc.Adam(0.02), validation=0.3, early_stopping=stopping)
    assert history.best_epoch == np.argmax(history["val_accuracy"]) + 1 > 1


def rates_of(schedule, epochs, **keys):
    """With a constant gradient and a step per epoch, the bias's path shows each step's rate."""
    keys = {"loss": "mean_absolute_error", "optimizer": gc.SGD(1.0), "record": ["dense_0.bias"], **keys}
    history = fit(line(), np.zeros((32, 2), np.float32), np.full(32, 100.5), schedule=schedule, epochs=epochs, **keys)
    return np.diff(np.ravel(history["dense_0.bias"]))


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        ({"constant": 2}, [0, 0.5, 1, 1]),
        ("linear", [1, 0.75, 0.5, 0.25]),
        (gc.LinearDecay(steps=4, warmup=2, end=0.5), [0, 0.5, 1, 0.75, 0.5, 0.5]),
        ({"cosine": 3}, [1, 0.75, 0.25, 0, 0]),
        ({"polynomial": 2}, [1, 0.25, 0]),
        ({"exponential": {"factor": 0.25, "every": 2}}, [1, 0.5, 0.25]),
        ({"exponential": {"factor": 0.25, "every": 2, "staircase": True}}, [1, 1, 0.25]),
    ],
)
def test_schedules_set_the_rate_of_each_step(schedule, rates):
    np.testing.assert_allclose(rates_of(schedule, len(rates)), rates, atol=1e-6)


def test_the_rate_falls_on_a_plateau_down_to_its_floor():
    ever_worse = (np.zeros((32, 2), np.float32), np.full(32, -1.5))
    rates = rates_of(gc.ReduceOnPlateau(0.5, patience=1, end=0.2), 9, validation=ever_worse)
    np.testing.assert_allclose(rates, [1, 1, 1, 0.5, 0.5, 0.25, 0.25, 0.2, 0.2], atol=1e-6)


def test_class_weights_by_label_and_balanced():
    x, y = blobs(32)[0], np.repeat(["a", "b", "c"], [16, 8, 8])
    balanced, named = classifier(), classifier()
    fit(balanced, x, y, class_weights="balanced", epochs=1)
    fit(named, x, y, class_weights={"a": 2 / 3, "b": 4 / 3, "c": 4 / 3}, epochs=1)
    assert bits(balanced) == bits(named)
    with pytest.raises(gc.GraphcError, match="names d, but the classes are a, b, c"):
        fit(named, x, y, class_weights={"d": 2})


def test_batch_norm_never_trains_on_a_single_row():
    model, (x, y) = gc.Model(gc.Input("x", shape=[2]) >> gc.BatchNorm() >> gc.Dense(1)), plane(9)
    with pytest.raises(gc.GraphcError, match="at least 2"):
        fit(model, x, y, batch_size=1)
    assert np.isfinite(fit(model, x, y, batch_size=4)["loss"]).all()
    np.testing.assert_allclose(model.predict(x[:1]), model.predict(x)[:1], rtol=1e-5)


@pytest.mark.parametrize("seconds_per_snapshot", [0, 1000])
def test_divergence_names_the_step_and_the_node(monkeypatch, seconds_per_snapshot):
    monkeypatch.setattr(divergence, "SECONDS_PER_SNAPSHOT", seconds_per_snapshot)
    model = line()
    model.params["dense_0"]["bias"] = [1]
    # Each step multiplies the bias by -999, and the sum of 32 squares overflows once it is near 1e21.
    with pytest.raises(gc.GraphcError, match=r"(?s)step 8, in epoch 3: .*`dense_0`.*help: lower the learning rate"):
        fit(model, np.zeros((96, 2), np.float32), np.zeros(96), optimizer=gc.SGD(500))
    assert np.isfinite(model.params["dense_0"]["bias"]).all()


def test_a_first_fit_gives_the_warnings_of_check():
    model = line()
    with pytest.warns(gc.GraphcWarning, match="counts batches and not epochs") as caught:
        for _ in range(2):
            model.fit(*plane(), schedule={"cosine": 3}, epochs=3)
    assert len(caught) == 1


def test_a_last_update_that_overflows_fails_and_leaves_the_weights_as_they_were():
    model, (x, y) = line(), plane(32)
    before = bits(model)
    with pytest.raises(gc.GraphcError, match=r"(?s)step 1, .*update of `dense_0`.*scale it"):
        fit(model, x * 1000, y, optimizer=gc.SGD(1e36), epochs=1)
    assert bits(model) == before


def test_nan_in_the_validation_data_is_located():
    x, y = plane()
    y[3] = np.nan
    with pytest.raises(gc.GraphcError, match=r"validation failed.*target.*row 3"):
        fit(line(), *plane(), optimizer="sgd", validation=(x, y))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"epoch": 3}, "epochs"),
        ({"epochs": -1}, "epochs"),
        ({"epochs": 10**9}, "at most"),
        ({"record": ["dense_9.kernel"]}, "dense_0.kernel"),
        ({"early_stopping": {"monitor": "val_loss"}}, "data.validation"),
        ({"validation_data": blobs()}, "called `validation`"),
        ({"resume": True}, "checkpoint="),
    ],
)
def test_bad_keys_are_refused_before_training(keys, message):
    with pytest.raises(gc.GraphcError, match=message):
        fit(classifier(), *blobs(), **keys)


@pytest.fixture
def donor(tmp_path):
    model = gc.load(write_spec(tmp_path, CLASSIFIER, data={"dataset": "iris"}))
    fit(model, epochs=2)
    model.save(tmp_path / "donor.safetensors")
    return model


def fine_tuner(folder, units):
    nodes = ["input", {"dense": {"units": units, "activation": "relu", "frozen": True}}, {"dense": "auto"}]
    return gc.load(write_spec(folder, [{"input": "x"}, *nodes[1:]], train={"init_from": "donor.safetensors"}))


def test_init_from_copies_by_name_and_keeps_the_scaling(tmp_path, donor, capsys):
    x, y = blobs()
    model = fine_tuner(tmp_path, 8)
    model.fit(x, y + 0.5 * x[:, 0], epochs=2)
    report = capsys.readouterr().err
    assert "donor.safetensors: dense_0.kernel, dense_0.bias\nstarting afresh: dense_1.kernel" in report
    assert bits(model)["dense_0", "kernel"] == bits(donor)["dense_0", "kernel"]
    assert model._state.preprocessing.inputs["x"].scale == donor._state.preprocessing.inputs["x"].scale

    (tmp_path / "donor.safetensors").unlink()
    assert fit(model, x, y + 0.5 * x[:, 0], epochs=1).epochs == 1


def test_init_from_fails_if_a_frozen_node_gets_nothing(tmp_path, donor):
    with pytest.raises(gc.GraphcError, match=r"`dense_0` is frozen.*\(4, 8\)"):
        fit(fine_tuner(tmp_path, 9), *blobs())
