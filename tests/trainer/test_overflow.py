"""Finite data never gives NaN, infinity, or an answer that hides one."""

import dataclasses
import math

import numpy as np
import pytest

import graphc as gc
from graphc import ops
from graphc_compiler.layers.scope import layer
from graphc_runtime.data import predictions
from support.commands import graphc
from support.models import LINE, blobs, classifier, fit, plane, write_spec

IN_ROW_7 = {"expected_exception": gc.GraphcError, "match": r"overflow float32, or become NaN, in row 7\b"}


def summing(*layers, weight=1.0):
    net = gc.Input("x", shape=[4]) >> gc.Dense(2, name="sums", kernel_initializer={"full": weight})
    for each in layers:
        net >>= each
    return gc.Model(net)


def rows_with(value):
    x = blobs(20)[0]
    x[7] = value
    return x


def test_every_way_of_asking_names_the_row():
    model, (x, y), wild = classifier(), blobs(20), rows_with(3e38)
    fit(model, x, y, epochs=1)
    model.params["dense_0"]["kernel"][:] = 1
    model.predict(x)
    state = model._state
    ensemble = gc.Model(dataclasses.replace(state, members=(state.weights,) * 2, weights=None))
    for each in (model, ensemble):
        for call in (each.predict, each.predict_labels, each.predict_probabilities, lambda x, m=each: m.evaluate(x, y)):
            with pytest.raises(**IN_ROW_7):
                call(wild)
    for call in (lambda x: model.activations(x, "dense_0"), lambda x: model.value_and_grad(x, y)):
        with pytest.raises(**IN_ROW_7):
            call(wild)
    model.predict(x[:1])
    with pytest.raises(gc.GraphcError, match="in row 0"):
        model.predict(wild[7:8])


@pytest.mark.parametrize(
    ("layers", "weight", "value"),
    [
        ([], 1, 3e38),
        ([gc.ReLU()], -1, 3e38),
        ([gc.Tanh()], 1, 3e38),
        ([gc.Sigmoid()], 1e30, 1e10),
        ([gc.RMSNorm()], 1, 1e20),
        ([gc.Exp(), gc.Dense(2, kernel_initializer={"full": -1}), gc.ReLU()], 1, 30),
    ],
    ids=["linear", "relu", "tanh", "large weights", "a square", "exp"],
)
def test_no_layer_hides_an_overflow(layers, weight, value):
    with pytest.raises(**IN_ROW_7):
        summing(*layers, weight=weight).predict(rows_with(value))


@pytest.mark.parametrize("rows", [1, 40])
def test_skipping_zeros_skips_no_nan(rows):
    x = np.zeros((rows, 512), np.float32)
    x[-1, 100] = np.nan
    with pytest.raises(gc.GraphcError, match=f"NaN in row {rows - 1}"):
        gc.Model(gc.Input("x", shape=[512]) >> gc.Dense(128)).predict(x)


def test_huge_values_that_do_not_overflow_are_answered():
    x = rows_with(1e30)
    np.testing.assert_allclose(summing(gc.ReLU()).predict(x)[:, 0], x.sum(1).clip(0), rtol=1e-5, atol=1e-5)


def test_a_loss_that_overflows_names_its_row():
    with pytest.raises(**IN_ROW_7):
        summing().evaluate(rows_with(1e25), np.zeros((20, 2)))


def test_a_maximum_hides_no_nan_from_a_users_layer(monkeypatch):
    monkeypatch.setattr(layer, "kinds", dict(layer.kinds))

    @gc.layer("root")
    class Root(gc.Layer):
        def forward(self, scope, x):
            return ops.sqrt(x)

    x = np.ones((20, 4, 2), np.float32)
    x[7, 0] = -1
    with pytest.raises(**IN_ROW_7):
        gc.Model(gc.Input("x", shape=[4, 2]) >> Root() >> gc.GlobalMaxPool()).predict(x)


def test_a_class_that_a_layer_rules_out_keeps_its_minus_infinity(monkeypatch):
    monkeypatch.setattr(layer, "kinds", dict(layer.kinds))

    @gc.layer("only_first")
    class OnlyFirst(gc.Layer):
        def forward(self, scope, x):
            return ops.where(ops.iota(x.shape, 1) > 0, -math.inf, x)

    model = summing(OnlyFirst(), gc.LogSoftmax())
    assert model.predict(rows_with(1e30)).tolist() == [[0, -math.inf]] * 20
    with pytest.raises(**IN_ROW_7):
        model.predict(rows_with(3e38))


@pytest.mark.parametrize("cell", [3e38, 1e36], ids=["in the network", "in the target's own units"])
def test_the_command_names_the_line(cell, tmp_path, monkeypatch):
    monkeypatch.setattr(predictions, "_VALUES_AT_ONCE", 10)
    x, y = plane(20)
    np.savetxt(tmp_path / "a.csv", np.c_[x, 1e6 * y], delimiter=",", header="a,b,y", comments="")
    spec = write_spec(tmp_path, LINE, data={"train": "a.csv", "target": "y"})
    model = gc.load(spec)
    fit(model)
    model.params["dense_0"]["kernel"][:] = 1
    model.save(tmp_path / "model.safetensors")
    np.savetxt(tmp_path / "b.csv", np.r_[x[:12], [[cell, cell]]], delimiter=",", header="a,b", comments="")
    assert "b.csv, line 14" in graphc("predict", tmp_path / "model.safetensors", tmp_path / "b.csv").stderr
