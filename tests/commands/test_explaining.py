"""`predict --explain` and `model.explain`, against Shapley values found by brute force."""

import io
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import graphc as gc
from graphc.predicting.shapley import _sampled, plan_for
from graphc_runtime.errors import GraphcError
from support.commands import graphc

ROWS = 301
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "size": np.where(rng.random(ROWS) < 0.1, np.nan, rng.normal(50, 10, ROWS)),
        "kind": rng.choice(["ant", "bee", "cow"], ROWS, p=[0.2, 0.6, 0.2]),
        "town": rng.choice(["Ely", "Rye", "Wye"], ROWS, p=[0.2, 0.2, 0.6]),
        "day": np.datetime_as_string(np.datetime64("2024-01-01") + rng.permutation(ROWS)),
        "note": rng.choice(["very good one", "a bad one", "good and cheap"], ROWS),
    }
)
TABLE["price"] = TABLE["size"].fillna(0) * (TABLE["kind"] == "ant") + 30 * TABLE["note"].str.contains("good") + 1000
TABLE["grade"] = pd.qcut(TABLE["price"] + rng.normal(size=ROWS), 3, ["low", "middle", "high"]).astype(str)
COLUMNS = ["size", "kind", "town", "day", "note"]
TYPICAL = {"size": TABLE["size"].median(), "kind": "bee", "town": "Wye", "day": "2024-05-30", "note": ""}
SPEC = """
nodes:
  - input: {name: plain, columns: [size, kind, day]}
  - input: {name: towns, columns: [town]}
  - embedding: 3
  - flatten: {name: place}
  - input: {name: words, columns: [note]}
  - embedding: 3
  - global_avg_pool: {name: text}
  - concatenate: {from: [plain, place, text]}
  - dense: {units: 16, activation: tanh}
  - dense: auto
data: {train: rows.csv, target: price, text: [note], dates: [day], flag_missing: true}
train: {epochs: 20, optimizer: {adam: 0.02}}
"""


def brute_force(value, players):
    """`value` takes a matrix of coalitions."""
    orders = np.array(list(permutations(range(players))))
    coalitions = orders[:, None] < np.arange(players + 1)[:, None]
    gains = np.diff(value(coalitions.reshape(-1, players)).reshape(len(orders), -1).astype(float))
    return np.take_along_axis(gains, orders, 1).mean(0)


@pytest.mark.parametrize("target", ["price", "grade"])
def test_shares_are_the_shapley_values_of_whole_columns(target, tmp_path):
    TABLE.to_csv(data := tmp_path / "rows.csv", index=False)
    (tmp_path / "spec.yaml").write_text(SPEC.replace("target: price", f"target: {target}"))
    model = gc.load(tmp_path / "spec.yaml")
    model.fit(progress=False)
    model.save(path := tmp_path / "model.safetensors")
    written = pd.read_csv(io.StringIO(graphc("predict", path, data, "--explain").stdout))
    explained = written.filter(regex="^(base|share_)")
    assert set(explained) == {"base", *(f"share_{name}" for name in COLUMNS)}
    whole = written["prediction"] if target == "price" else written.filter(like="probability_").max(axis=1)
    np.testing.assert_allclose(explained.sum(axis=1), whole, rtol=1e-6)
    alone = pd.DataFrame(model.explain(TABLE[5:6]))
    np.testing.assert_allclose(alone, explained[5:6], atol=1e-4)

    for row in (0, int(TABLE["size"].isna().argmax())):

        def value(coalitions, row=row):
            mixed = pd.DataFrame(
                {
                    name: [TABLE[name][row] if own else TYPICAL[name] for own in members]
                    for name, members in zip(COLUMNS, coalitions.T, strict=True)
                }
            )
            if target == "price":
                return model.predict(mixed)
            return model.predict_probabilities(mixed)[:, model.classes.index(written["prediction"][row])]

        found = explained.loc[row, [f"share_{name}" for name in COLUMNS]]
        np.testing.assert_allclose(found, brute_force(value, len(COLUMNS)), atol=2e-4)


def test_sampling_is_exact_for_pairs_and_close_beyond():
    linear, pairs = rng.normal(size=7), rng.normal(size=(7, 7))
    for value, tolerance in [
        (lambda c: c @ linear + ((c @ pairs) * c).sum(1), 1e-12),
        (lambda c: np.tanh(c @ linear / 2), 0.03),
    ]:
        for plan, allowed in ((_sampled(7), tolerance), (plan_for(7), 1e-12)):
            found = plan.shares(value(plan.coalitions)[None])[0]
            np.testing.assert_allclose(found, brute_force(value, 7), atol=allowed)


def test_an_array_with_an_unused_feature():
    x = rng.normal(size=(ROWS, 20)).astype(np.float32)
    model = gc.Model(gc.Input("x") >> gc.Dense(16, activation="relu") >> gc.Dense(1, activation="sigmoid"))
    model.fit(x, x[:, 0] * x[:, 1] > 0, epochs=5, progress=False)
    model.params["dense_0"]["kernel"][7] = 0
    found, probabilities = model.explain(x), model.predict_probabilities(x)
    assert list(found) == ["base", *(f"share_{n}" for n in range(20))] and not found["share_7"].any()
    np.testing.assert_allclose(sum(found.values()), probabilities.max(1), atol=1e-6)
    typical = model.predict_probabilities(np.median(x, 0, keepdims=True))[0]
    np.testing.assert_allclose(found["base"], typical[probabilities.argmax(1)], atol=1e-6)
    assert not len(model.explain(x[:0])["base"])


def test_an_additive_ensemble_of_quantiles():
    x = rng.normal(size=(ROWS, 12)).astype(np.float32)
    model = gc.Model(gc.Input("x") >> gc.Dense("auto"))
    best = gc.sweep(model, x, x.sum(1), seeds=2, loss={"quantile": [0.1, 0.5]}, workers=1, progress=False).best
    slopes = np.mean([each.params["dense_0"]["kernel"][:, 1] for each in best.members], 0)
    base, *shares = best.explain(x).values()
    np.testing.assert_allclose(base + sum(shares), best.predict(x)[:, 1], atol=1e-5)
    np.testing.assert_allclose(np.diff(shares).T, np.diff(x, axis=0) * slopes, atol=1e-5)


def test_what_cannot_be_explained():
    x, start = np.zeros((1, 3000), np.float32), gc.Input("x", shape=[3000])
    for outputs, reason in [
        (start >> gc.Dense(2), "several values for each row"),
        ([start >> gc.Dense(1), start >> gc.Dense(1)], "several outputs"),
        (start >> gc.Dense(1), "reads 3,000 features"),
    ]:
        with pytest.raises(GraphcError, match=reason):
            gc.Model(outputs).explain(x)
