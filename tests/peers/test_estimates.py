"""The losses that define a model's output, from a CSV to ONNX."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import graphc as gc
from graphc_runtime.errors import GraphcError
from support.commands import graphc
from support.exports import Exported, assert_close

rng = np.random.default_rng(0)
X = rng.uniform(0, 1, 4000)
MEAN, DEVIATION, CLAIM = 500 + 100 * X, 5 + 20 * X, 200 * np.exp(2 * X - 1.5)
TABLE = pd.DataFrame({"x": X, "price": rng.normal(MEAN, DEVIATION), "claim": rng.gamma(rng.poisson(CLAIM / 200), 200)})
TABLE["stamp"] = TABLE["price"] + 1e9


def trained(folder, loss, target="price", units="auto"):
    """The model, what `evaluate` says of it, and its predictions. They are checked against Python's and ONNX's."""
    TABLE.to_csv(data := folder / "rows.csv", index=False)
    (spec := folder / "spec.yaml").write_text(f"""
nodes: [input, {{dense: {{units: 16, activation: tanh}}}}, {{dense: {units}}}]
data: {{train: rows.csv, target: {target}, features: [x]}}
train: {{loss: {loss}, epochs: 40, optimizer: {{adam: 0.01}}, schedule: cosine}}
""")
    path = folder / "model.safetensors"
    assert graphc("train", spec, "-o", path, "--json").json
    model, written = gc.load(path), pd.read_csv(io.StringIO(graphc("predict", path, data).stdout))
    np.testing.assert_allclose(written, model.predict(TABLE), rtol=1e-5)
    exported = Exported(model, folder)
    assert_close(exported(exported.encode(TABLE)), model.predict(TABLE))
    return model, graphc("evaluate", path, data, "--json").json, written


def test_one_quantile(tmp_path):
    _, scores, written = trained(tmp_path, "{quantile: 0.9}")
    assert list(written) == ["prediction"] and scores["coverage"] == pytest.approx(0.9, abs=0.02)
    assert scores["quantile_error"] == pytest.approx(sk.mean_pinball_loss(TABLE["price"], written, alpha=0.9), 1e-4)


def test_several_quantiles_never_cross(tmp_path):
    model, scores, written = trained(tmp_path, "{quantile: [0.1, 0.5, 0.9]}")
    assert list(written) == ["prediction_0.1", "prediction_0.5", "prediction_0.9"]
    np.testing.assert_allclose(written, MEAN[:, None] + DEVIATION[:, None] * [-1.2816, 0, 1.2816], atol=6)
    assert scores["coverage"] == pytest.approx(0.8, abs=0.02)
    median = sk.mean_absolute_error(TABLE["price"], written["prediction_0.5"])
    assert model.evaluate(TABLE, metrics=["mae"])["mae"] == pytest.approx(median, 1e-4)
    model.report(tmp_path / "report.html", tmp_path / "rows.csv")
    kernel = model.params["dense_1"]["kernel"]
    kernel[...] = 30 * rng.normal(size=kernel.shape)
    assert (np.diff(model.predict(TABLE)) >= 0).all()


def test_a_mean_and_a_deviation_for_each_column(tmp_path):
    model, _, written = trained(tmp_path, "gaussian", "[price, stamp]")
    assert list(written) == ["prediction_price", "prediction_stamp", "deviation_price", "deviation_stamp"]
    np.testing.assert_allclose(written, np.stack([MEAN, MEAN + 1e9, DEVIATION, DEVIATION], 1), atol=6, rtol=0)
    with pytest.raises(GraphcError, match="gives a mean and a deviation, but this loss needs plain values"):
        model.evaluate(TABLE, loss="huber")


def test_tweedie_predicts_the_mean(tmp_path):
    model, scores, written = trained(tmp_path, "{tweedie: 1.4}", "claim")
    claims = TABLE["claim"]
    np.testing.assert_allclose(written["prediction"], CLAIM, rtol=0.3)
    deviance = sk.mean_tweedie_deviance(claims / claims.mean(), written / claims.mean(), power=1.4)
    assert scores["loss"] == pytest.approx(deviance, 1e-4)
    assert scores["r2"] == pytest.approx(sk.r2_score(claims, written), 1e-3)
    with pytest.raises(GraphcError, match=r"column `claim`: `tweedie` takes no negative target, but this is -1"):
        model.evaluate(TABLE.assign(claim=-1.0))


def test_an_ensemble_of_arrays():
    x, y = X[:, None], (TABLE["price"].to_numpy() - 550) / 30
    model = gc.Model(gc.Input("x") >> gc.Dense("auto"))
    best = gc.sweep(model, x, y, seeds=2, loss="gaussian", epochs=20, workers=1, progress=False).best
    np.testing.assert_allclose(best.predict(x), np.mean([each.predict(x) for each in best.members], 0), atol=1e-5)
    assert best.evaluate(x, y)["r2"] == pytest.approx(sk.r2_score(y, best.predict(x)[:, 0]), 1e-3)


@pytest.mark.parametrize(
    ("units", "loss", "message"),
    [(3, "gaussian", "needs 2 units for each value"), (2, {"quantile": [0.9, 0.1]}, "must be in rising order")],
)
def test_mistakes(units, loss, message):
    with pytest.raises(GraphcError, match=message):
        gc.Model(gc.Input("x", shape=[1]) >> gc.Dense(units)).fit(X, X, loss=loss)
