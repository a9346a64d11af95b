"""A target for each step of a padded text: what stands under the padding has no effect."""

import dataclasses
import pickle

import numpy as np
import pytest

import graphc as gc
from support.models import bits, fit
from support.texts import tagged_texts

X, LABELS = tagged_texts()
REAL = X > 0


def tagger(**last):
    net = gc.Input("x", dtype="int32", padded=True) >> gc.Embedding(4)
    return net >> gc.Dense("auto", **last)


def trained(filler, **train):
    model, y = gc.Model(tagger(activation="softmax")), np.where(REAL, LABELS, filler)
    return model, y, fit(model, X, y, validation=(X, y), epochs=2, **train)


def test_scores_are_those_of_the_real_steps(tmp_path):
    model, y, history = trained(-100)
    chances = model.predict_probabilities(X)[REAL]
    loss = -np.log(chances[np.arange(len(chances)), LABELS[REAL]]).mean()
    expected = pytest.approx({"loss": loss, "accuracy": (chances.argmax(1) == LABELS[REAL]).mean()}, rel=1e-5)
    model.save(tmp_path / "model.safetensors")
    state = model._state
    ensemble = gc.Model(dataclasses.replace(state, members=(state.weights,) * 2, weights=None))
    for each in (model, gc.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(model)), ensemble):
        assert each.evaluate(X, y) == expected
    assert {name: history[f"val_{name}"][-1] for name in ("loss", "accuracy")} == expected
    assert model.value_and_grad(X, y)[0] == pytest.approx(loss, rel=1e-5)
    fit(gc.load(tmp_path / "model.safetensors"), X, y, validation=(X, y), epochs=1)


@pytest.mark.parametrize("filler", [-1, 99, np.nan])
def test_any_label_under_the_padding_trains_the_same_model(filler):
    model = trained(filler, class_weights="balanced")[0]
    assert model.classes == (0, 1, 2)
    assert bits(model) == bits(trained(0, class_weights="balanced")[0])
    counts = np.bincount(LABELS[REAL])
    np.testing.assert_allclose(*model._state.class_weights.values(), counts.mean() / counts)


def test_a_real_step_needs_a_real_label():
    model, y, _ = trained(-1)
    y[7, REAL[7].argmax()] = -1
    for call in (lambda: model.evaluate(X, y), lambda: fit(gc.Model(tagger(activation="softmax")), X, y)):
        with pytest.raises(gc.GraphcError, match="has -1 in row 7"):
            call()


@pytest.mark.parametrize("shape", [X.shape, (*X.shape, 1)])
def test_quantities_are_scaled_and_scored_by_their_real_steps(shape):
    model, y = gc.Model(tagger(), data={"normalize": "standard"}), np.where(REAL, 100.0 + LABELS, np.nan)[..., None]
    fit(model, X, y.reshape(shape), epochs=1)
    error = np.mean((model.predict(X) - y)[REAL] ** 2)
    expected = {"loss": error / y[REAL].var(), "rmse": error**0.5, "r2": 1 - error / y[REAL].var()}
    assert model.evaluate(X, y) == pytest.approx(expected, abs=1e-4)
    y[7, REAL[7].argmax()] = np.nan
    with pytest.raises(gc.GraphcError, match="NaN in row 7"):
        model.evaluate(X, y)
