"""The baseline that `evaluate` scores beside a model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import graphc as gc
from support.commands import graphc

rng = np.random.default_rng(0)


def rows(shift):
    y = rng.normal(100 + 5 * shift, 10, 200)
    kinds = {"kind": np.digitize(y, [95, 110]), "is_high": np.where(y > 105, "yes", "no")}
    return pd.DataFrame({"x": rng.normal(size=200), "y": y, "w": rng.random(200), **kinds})


OLD, NEW = rows(0), rows(1)


def evaluated(folder, target, ending=None, **train):
    model = gc.Model(
        gc.Input("x") >> gc.Dense("auto", activation=ending), data={"target": target, "features": ["x"], "weight": "w"}
    )
    model.fit(OLD, epochs=1, progress=False, **train)
    model.save(path := folder / "model.safetensors")
    NEW.to_csv(data := folder / "new.csv", index=False)
    baseline = graphc("evaluate", path, data, "--json").json["baseline"]
    return baseline, path, data


def mean(values, table=NEW):
    return np.average(values, weights=table["w"])


def test_a_quantity(tmp_path):
    baseline, path, data = evaluated(tmp_path, "y")
    assert baseline["rmse"] == pytest.approx(mean((NEW["y"] - mean(OLD["y"], OLD)) ** 2) ** 0.5, 1e-5)
    assert baseline["r2"] < 0 and baseline["predicts"] == "the training rows' mean"
    lines = graphc("evaluate", path, data).stdout.splitlines()
    assert [line.split()[0] for line in lines[1:3]] == ["model", "baseline"] and "training rows' mean" in lines[3]


def test_quantiles(tmp_path):
    baseline, *_ = evaluated(tmp_path, "y", loss={"quantile": [0.2, 0.9]})
    ends = np.quantile(OLD["y"], [0.2, 0.9], weights=OLD["w"], method="inverted_cdf")
    assert baseline["coverage"] == pytest.approx(mean(NEW["y"].between(*ends)), 1e-5)


@pytest.mark.parametrize(
    ("target", "ending", "loss"),
    [
        ("kind", None, "categorical_cross_entropy"),
        ("kind", "softmax", "categorical_cross_entropy"),
        ("is_high", None, "binary_cross_entropy"),
        ("is_high", "sigmoid", "binary_cross_entropy"),
    ],
)
def test_classes(target, ending, loss, tmp_path):
    baseline, *_ = evaluated(tmp_path, target, ending, loss=loss, metrics=["accuracy", "auc"])
    shares = OLD.groupby(target)["w"].sum() / OLD["w"].sum()
    expected = {"loss": mean(-np.log(shares[NEW[target]])), "accuracy": mean(NEW[target] == shares.idxmax())}
    assert baseline.pop("predicts") == "the training rows' class shares"
    assert baseline == pytest.approx({**expected, "auc": 0.5}, 1e-5)


def test_a_model_with_no_record_uses_the_scored_rows():
    folder = Path(__file__).parents[1] / "fixtures/version_2/table"
    model, data = folder / "model.safetensors", folder / "rows.csv"
    assert graphc("evaluate", model, data, "--json").json["baseline"]["predicts"].startswith("the scored rows'")
    assert "share_" in graphc("predict", model, data, "--explain").stdout
