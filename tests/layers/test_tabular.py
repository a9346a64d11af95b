"""The layers for tables, as they train."""

from unittest import mock

import numpy as np

import graphc as gc
from support.models import fit

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.integers(2, size=2000), RNG.exponential(size=2000), np.zeros(2000), RNG.normal(size=2000)])


def embedded(**options):
    return gc.Model(gc.Input("x", shape=[4]) >> gc.NumericEmbedding(name="e", numbers=2, **options) >> gc.Dense(1))


def test_the_first_fit_finds_the_numbers_and_their_quantiles_and_later_fits_keep_them():
    fit(model := embedded(bins=4), X, X[:, 0], epochs=1)
    states = {name: model.params["e"][name].copy() for name in ("picks", "others", "starts")}
    assert states["picks"].argmax(0).tolist() == [1, 3]
    assert states["others"].tolist() == [1, 0, 1, 0]
    np.testing.assert_allclose(states["starts"], np.quantile(X[:, [1, 3]], [0, 0.25, 0.5, 0.75], 0).T, atol=0.01)
    fit(model, 2 * X, X[:, 0], epochs=1)
    assert all((model.params["e"][name] == before).all() for name, before in states.items())


def test_it_learns_steps_that_a_line_cannot():
    y = np.floor(3 * X[:, 3]) % 2
    fit(model := embedded(bins=64), X, y, epochs=30, optimizer={"adam": 0.01}, loss="mean_squared_error")
    assert np.square(model.predict(X).ravel() - y).mean() < 0.25 * y.var()


def test_feature_selection_drops_what_does_not_help():
    model = gc.Model(gc.Input("x", shape=[4]) >> gc.FeatureSelection(l1=0.01) >> gc.Dense(1, l2=0.01))
    fit(model, X, 2 * X[:, 3], epochs=30, optimizer={"adam": 0.01}, schedule="cosine")
    *others, useful = np.abs(model.params["feature_selection_0"]["factors"])
    assert useful > 1
    assert max(others) < 0.01


@mock.patch.dict(gc.layer.kinds)
def test_a_parameter_takes_its_own_rate_and_decay():
    @gc.layer("three_speeds")
    class ThreeSpeeds(gc.Layer):
        def forward(self, scope, x):
            factors = {"plain": {}, "fast": {"rate": 3}, "kept": {"decay": 0}}
            return x + sum(scope.param(name, (1,), "ones", **options) for name, options in factors.items())

    model = gc.Model(gc.Input("x", shape=[1]) >> ThreeSpeeds(name="n"))
    fit(
        model,
        np.zeros((1, 1)),
        np.full((1, 1), 2.0),
        epochs=1,
        optimizer={"sgd": {"learning_rate": 0.1, "weight_decay": 0.5}},
    )
    np.testing.assert_allclose(np.concatenate(list(model.params["n"].values())), [0.75, 0.25, 0.8], 1e-6)
